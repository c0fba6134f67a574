#include "profile/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

static _Noreturn void out_of_memory(void) { error_exhausted("profile", "out of memory"); }

char *text_format(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0)
        out_of_memory();
    return text;
}

FILE *text_open(char **text, size_t *length)
{
    FILE *out = open_memstream(text, length);
    if (!out)
        out_of_memory();
    return out;
}

void *array_grow(void *array, size_t count, size_t size)
{
    if (!(array = reallocarray(array, size_max(count, 1), size)))
        out_of_memory();
    return array;
}

/* Three digits of a value, in the largest unit that it reaches. */
static struct phrase in_units(double value, double step, const char *const *units, size_t count)
{
    size_t unit = 0;
    for (; unit + 1 < count && value >= 999.5; unit++)
        value /= step;
    int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    int64_t scale = decimals == 2 ? 100 : decimals ? 10 : 1;
    int64_t digits = (int64_t)(value * (double)scale + 0.5);
    return decimals ? phrase_of("%" PRId64 ".%0*" PRId64 " %s", digits / scale, decimals,
                                digits % scale, units[unit])
                    : phrase_of("%" PRId64 " %s", digits, units[unit]);
}

struct phrase text_time(int64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    return nanoseconds > 0 ? in_units((double)nanoseconds, 1000, units, COUNT_OF(units))
                           : phrase_of("0");
}

struct phrase text_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    return bytes ? in_units((double)bytes, 1024, units, COUNT_OF(units)) : phrase_of("0");
}

struct phrase text_count(uint64_t count)
{
    return count < 1000 ? phrase_of("%d", (int)count)
                        : phrase_of("%s,%03d", text_count(count / 1000).text, (int)(count % 1000));
}

struct phrase text_percent(double part, double whole)
{
    return phrase_of("%d%%", whole > 0 ? (int)(100 * (part < whole ? part / whole : 1) + 0.5) : 0);
}

struct phrase text_line(const char *file, uint64_t offset, bool is_line)
{
    struct phrase line = *file ? site_line_in(file, offset, is_line) : phrase_of("-");
    text_clean(line.text);
    return line;
}

/* The length of the character at `text`, or 0 if it is no printable one. */
static size_t printable_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, ' ', 0xa0, 0x800, 0x10000};
    size_t length = *text < 0x7f   ? 1
                    : *text < 0xc0 ? 0
                    : *text < 0xe0 ? 2
                    : *text < 0xf0 ? 3
                    : *text < 0xf8 ? 4
                                   : 0;
    uint32_t code = length > 1 ? *text & 0x7fU >> length : *text;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code >= least[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}

void text_clean(char *text)
{
    while (*text) {
        size_t length = printable_length((unsigned char *)text);
        if (!length)
            *text = '?';
        text += length ?: 1;
    }
}

void text_write_json(FILE *out, const char *text)
{
    for (; *text; text++)
        fprintf(out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
}

void text_write_html(FILE *out, const char *text)
{
    for (; *text; text++)
        fprintf(out, strchr("<>&\"'", *text) ? "&#%d;" : "%c", *text);
}
