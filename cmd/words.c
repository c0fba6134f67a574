#include "words.h"

#include "base/error.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void words_add(struct words *words, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char **list = reallocarray(words->list, words->count + 2, sizeof *list);
    if (!list || vasprintf(&list[words->count++], format, values) < 0)
        error_fatal("command line", "no memory is left");
    va_end(values);
    list[words->count] = NULL;
    words->list = list;
}

/* Prints a word so that a shell reads it back unchanged. */
static void print_quoted(const char *word, FILE *out)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-";
    const char *at = word;
    while (*at && (strchr(plain, *at) || (unsigned char)*at > 127))
        at++;
    if (*word && !*at) {
        fputs(word, out);
        return;
    }
    putc('\'', out);
    for (; *word; word++)
        *word == '\'' ? fputs("'\\''", out) : putc(*word, out);
    putc('\'', out);
}

void words_print(const struct words *words, FILE *out)
{
    for (size_t i = 0; i < words->count; i++) {
        print_quoted(words->list[i], out);
        putc(i + 1 < words->count ? ' ' : '\n', out);
    }
}
