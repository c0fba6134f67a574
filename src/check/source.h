/* What the source plugin offers: a program's lines and variables, from its files. Addresses are
 * those in the file. One thread at a time may call. */
#pragma once

#include "base/platform.h"

struct variable {
    uintptr_t address;
    size_t bytes;
    const char *name;
};

struct source_operations {
    /* Writes "file.c:12". Inline code from isomem's headers counts as the line that called it. */
    bool (*line)(const char *path, uintptr_t address, char *text, size_t room);
    /* Returns the variable that holds the address, or NULL. */
    const struct variable *(*variable)(const char *path, uintptr_t address);
};
