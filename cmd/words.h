/* A command line that is being built. It is never freed, as the process execs or exits next. */
#pragma once

#include "base/platform.h"

#include <stdio.h>

struct words {
    char **list; /* ends in NULL */
    size_t count;
};

void words_add(struct words *words, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints one line, which a shell reads back as the same words. */
void words_print(const struct words *words, FILE *out);
