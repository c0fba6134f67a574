/* cmocka tests that list themselves. listed.c has the main() that runs them, or a scenario. */
#pragma once

#include "harness.h"

#include <stdlib.h>
#include <string.h>

#define LISTED_TEST(name)                                                                          \
    TEST(name);                                                                                    \
    __attribute__((constructor)) static void list_##name(void) { test_list(#name, name); }         \
    TEST(name)

void test_list(const char *name, CMUnitTestFunction run);

#define SKIP_IF(condition, why)                                                                    \
    do {                                                                                           \
        if (condition) {                                                                           \
            print_message("skipped: %s\n", why);                                                   \
            skip();                                                                                \
        }                                                                                          \
    } while (0)

/* Like asprintf(). A text is reused after 64 more. */
const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A number below `limit`. Each test gets the same sequence on every run. */
uint64_t draw(uint64_t limit);
