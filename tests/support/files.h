/* Reads the files that a program under test has written. */
#pragma once

#include "harness.h"

#include <stdio.h>
#include <unistd.h>

/* The text lasts until the next call. */
static inline const char *contents(const char *path)
{
    static char text[1 << 22];
    FILE *file = fopen(path, "r");
    if (!file)
        fail_msg("%s is missing", path);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

static inline const char *take_file(const char *path)
{
    const char *text = contents(path);
    unlink(path);
    return text;
}
