/* Ends oshrun for a mistake in how it was called. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static inline _Noreturn __attribute__((format(printf, 1, 2))) void refuse(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fputs("oshrun: ", stderr);
    vfprintf(stderr, format, values);
    fputs("; see oshrun --help\n", stderr);
    va_end(values);
    exit(2);
}
