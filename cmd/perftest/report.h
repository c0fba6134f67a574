/* What one PE shows of a series of points: a table, a CSV file, and progress on a terminal. */
#pragma once

#include "options.h"

#include <stdio.h>

#define OUTPUT_FOLDER "output"

struct report {
    const struct options *options;
    bool prints; /* one PE of each host does */
    FILE *file;  /* NULL on a PE that issues nothing */
    char path[96];
    bool failed; /* to write the file; the reason has been printed */
};

struct report report_begin(const struct options *options, int test, int type, int pe, bool issues);
void report_progress(const struct report *report, uint64_t number, uint64_t count,
                     const struct point *point);
void report_point(struct report *report, const struct point *point, const struct window *windows,
                  bool verified);

/* Returns false if the file could not be written. */
bool report_end(struct report *report);
