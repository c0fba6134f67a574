#include "refuse.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void say(const char *format, va_list values, const char *end)
{
    fputs("oshrun: ", stderr);
    vfprintf(stderr, format, values);
    fputs(end, stderr);
}

void refuse(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    say(format, values, "; see oshrun --help\n");
    va_end(values);
    /* The callers free nothing, which a leak checker's exit handler would report. */
    _Exit(2);
}

void note_unused(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    say(format, values, "\n");
    va_end(values);
}
