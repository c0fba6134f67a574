/* What the job's profile shows, as sentences and tables. The report and the page are made of the
 * same ones. All their text is clean (text.h). */
#pragma once

#include "profile/job.h"
#include "profile/text.h"

#define ADVICE_MOST 3
#define COLUMNS_MOST 8

/* ---- advice.c ---- */

/* Gives at least one sentence, the weightiest first, and returns how many. The caller frees them.
 */
int advice_find(const struct job *job, char *sentences[ADVICE_MOST]);

/* ---- tables.c ---- */

struct table {
    char *title;
    int columns;
    int figures;  /* the first so many columns hold figures, and the rest names */
    char **cells; /* by row, with the headings first */
    size_t rows;
    size_t left_out;
};

enum table_name {
    TABLE_LINES,
    TABLE_ROUTINES,
    TABLE_SIZES,
    TABLE_PES,
    TABLE_WAITS,
    TABLE_TRAFFIC,
    TABLES
};

/* It has at most `most` rows below the headings, and may have none. */
struct table table_make(const struct job *job, enum table_name name, size_t most);
void table_free(struct table *table);

/* The job's size, and how much of its time was spent in the library. The caller frees it. */
char *table_headline(const struct job *job);

/* "3", or in a large job "12-15". */
struct phrase table_group(const struct job *job, int group);

/* The cells of the matrix that have any of a quantity, the largest first. The caller frees them. */
struct pair {
    int from, to;
    uint64_t value;
};

typedef uint64_t cell_quantity(const struct cell *cell);
cell_quantity cell_bytes, cell_waited;
struct pair *table_pairs(const struct job *job, cell_quantity *quantity, size_t *count);

/* ---- report.c and page.c ---- */

void report_write(const struct job *job, FILE *out);

/* For a job that is only traced: the bytes between the PEs. */
void report_write_bytes(const struct job *job, FILE *out);

void page_write(const struct job *job, const char *program, FILE *out);
