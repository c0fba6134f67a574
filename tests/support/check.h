/* Assertions for code that runs in a PE. A failure ends the process, and so the job. */
#pragma once

#include <stdio.h>
#include <unistd.h>

#define CHECK(condition) check_true(!!(condition), #condition, __FILE__, __LINE__)
#define CHECK_EQUAL(actual, expected)                                                              \
    check_equal((long double)(actual), (long double)(expected), #actual, __FILE__, __LINE__)

#define CHECK_FAILED 99

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

static inline void check_true(int holds, const char *text, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    _exit(CHECK_FAILED);
}

static inline void check_equal(long double actual, long double expected, const char *text,
                               const char *file, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: %s is %.21Lg, not %.21Lg\n", file, line, text, actual, expected);
    _exit(CHECK_FAILED);
}
