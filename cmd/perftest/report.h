/* What one PE shows of a series of points: lines for each, a table, and a CSV file. */
#pragma once

#include "options.h"

#include <stdio.h>

#define OUTPUT_FOLDER "output"

struct test_report {
    const struct test_options *options;
    bool prints; /* one PE of each host does */
    int pe, test, type;
    FILE *rows; /* of the table, which is printed after the last point */
    char *rows_text;
    size_t rows_bytes;
    FILE *file; /* NULL on a PE that issues nothing */
    char path[96];
    bool failed; /* to write the file; the reason has been printed */
};

void report_start(const struct test_options *options, int pe);

void report_begin(struct test_report *report, const struct test_options *options, int test,
                  int type, int pe, bool issues);

/* These three come before a point's transfers, before their check, and after it. */
void report_measuring(const struct test_report *report, const struct point *point, uint64_t number);
void report_checking(const struct test_report *report);
void report_point(struct test_report *report, const struct point *point,
                  const struct timed_window *windows, bool verified);

/* Returns false if the file could not be written. */
bool report_end(struct test_report *report);
