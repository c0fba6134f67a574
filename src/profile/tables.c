/* Makes the tables of a job's profile, which both the report and the page show. */
#include "profile/report.h"

#include <stdlib.h>

#define TEXTS(...) ((const char *const[COLUMNS_MOST]){__VA_ARGS__})

static void table_add(struct table *table, const char *const *cells)
{
    size_t columns = (size_t)table->columns, first = table->rows++ * columns;
    table->cells = array_grow(table->cells, first + columns, sizeof *table->cells);
    for (size_t i = 0; i < columns; i++)
        table->cells[first + i] = text_format("%s", cells[i]);
}

/* Takes over the title. */
static struct table table_begin(char *title, int figures, const char *const *headings)
{
    struct table table = {.figures = figures};
    table.title = title;
    while (table.columns < COLUMNS_MOST && headings[table.columns])
        table.columns++;
    table_add(&table, headings);
    return table;
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->rows * (size_t)table->columns; i++)
        free(table->cells[i]);
    free(table->cells);
    free(table->title);
}

char *table_headline(const struct job *job)
{
    double elapsed = 0, inside = 0;
    for (int pe = 0; pe < job->npes; pe++) {
        elapsed += (double)job->pes[pe].elapsed;
        inside += (double)job->pes[pe].inside;
    }
    struct phrase part =
        job->pes_come < job->npes ? phrase_of("only %d of ", job->pes_come) : phrase_of("%s", "");
    return text_format(
        "%s%d %s on %d %s: %s, of which %s in isomem%s", part.text, job->npes,
        job->npes == 1 ? "PE" : "PEs", job->machines, job->machines == 1 ? "machine" : "machines",
        text_time(job->elapsed).text, text_percent(inside, elapsed).text,
        job->is_crowded ? "; the PEs outnumber the cores, so the times include waiting for one"
                        : "");
}

/* ---- Lines and routines ---- */

static int by_call(const void *left, const void *right)
{
    return strcmp(((const struct row *)left)->call, ((const struct row *)right)->call);
}

/* A queue's batches take no time of their own, but hold all its bytes. */
static int by_time(const void *left, const void *right)
{
    const struct totals *a = &((const struct row *)left)->totals;
    const struct totals *b = &((const struct row *)right)->totals;
    return a->time != b->time ? (a->time < b->time) - (a->time > b->time)
                              : (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static size_t merge_routines(struct row *rows, size_t count)
{
    qsort(rows, count, sizeof *rows, by_call);
    size_t merged = 0;
    for (size_t i = 0; i < count; i++)
        if (merged && !by_call(&rows[merged - 1], &rows[i]))
            totals_add(&rows[merged - 1].totals, &rows[i].totals);
        else
            rows[merged++] = rows[i];
    return merged;
}

/* The row with the most bytes is always shown. */
static void keep_largest(struct row *rows, size_t count, size_t most)
{
    size_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = rows[i].totals.bytes > rows[largest].totals.bytes ? i : largest;
    if (largest >= most)
        rows[most - 1] = rows[largest];
}

static struct table table_of_calls(const struct job *job, bool by_line, size_t most)
{
    struct row *rows = error_calloc(job->row_count + 1, sizeof *rows, "profile");
    size_t count = 0;
    for (uint32_t i = 0; i < job->row_count; i++)
        if (job->rows[i].totals.calls)
            rows[count++] = job->rows[i];
    count = by_line ? count : merge_routines(rows, count);
    qsort(rows, count, sizeof *rows, by_time);
    keep_largest(rows, count, most);
    struct table table = table_begin(
        text_format("By %s, summed over the PEs", by_line ? "line" : "routine"), 5,
        TEXTS("time", "share", "calls", "each", "bytes", "routine", by_line ? "line" : NULL));
    for (const struct row *row = rows; row < rows + size_min(count, most); row++) {
        const struct totals *totals = &row->totals;
        table_add(&table, TEXTS(text_time(totals->time).text,
                                text_percent((double)totals->time, (double)job->time).text,
                                text_count(totals->calls).text,
                                text_time(totals->time / (int64_t)totals->calls).text,
                                text_bytes(totals->bytes).text, row->call, row->line));
    }
    table.left_out = count - size_min(count, most);
    free(rows);
    return table;
}

/* ---- Sizes ---- */

/* Each row has three binary digits more than the last. */
static struct table table_of_sizes(const struct job *job)
{
    struct table table = table_begin(text_format("Calls by size"), 4,
                                     TEXTS("under", "one-sided", "messages", "collectives"));
    for (int first = 1, last = 4; last < SIZE_CLASSES - 1; first = last + 1, last += 3) {
        uint64_t calls[FLOWS] = {0};
        for (int flow = 0; flow < FLOWS; flow++)
            for (int size = first; size <= last; size++)
                calls[flow] += job->sizes[flow][size];
        if (calls[FLOW_ONE_SIDED] | calls[FLOW_MESSAGES] | calls[FLOW_COLLECTIVES])
            table_add(&table, TEXTS(text_bytes((uint64_t)1 << last).text,
                                    text_count(calls[FLOW_ONE_SIDED]).text,
                                    text_count(calls[FLOW_MESSAGES]).text,
                                    text_count(calls[FLOW_COLLECTIVES]).text));
    }
    return table;
}

/* ---- PEs ---- */

static int by_computed(const void *left, const void *right, void *job)
{
    int64_t a = job_computed(job, *(const int *)left), b = job_computed(job, *(const int *)right);
    return (a < b) - (a > b);
}

/* Where there are too many, it shows those that compute most, and the one that computes least. */
static struct table table_of_pes(const struct job *job, size_t most)
{
    int *pes = error_calloc((size_t)job->npes, sizeof *pes, "profile");
    size_t count = 0;
    int64_t sum = 0, longest = 0;
    for (int pe = 0; pe < job->npes; pe++) {
        if (job->pes[pe].has_come)
            pes[count++] = pe;
        sum += job_computed(job, pe);
        longest = time_max(longest, job_computed(job, pe));
    }
    if (count > most) {
        qsort_r(pes, count, sizeof *pes, by_computed, (void *)job);
        pes[most - 1] = pes[count - 1];
    }
    struct table table =
        table_begin(text_format("Imbalance: the busiest PE computes for %s, and the mean is %s",
                                text_time(longest).text, text_time(sum / job->pes_come).text),
                    8,
                    TEXTS("PE", "computes", "in isomem", "waits", "is awaited", "sends", "receives",
                          "calls to it"));
    for (size_t i = 0; i < size_min(count, most); i++) {
        const struct job_pe *pe = &job->pes[pes[i]];
        table_add(&table,
                  TEXTS(phrase_of("%d", pes[i]).text, text_time(job_computed(job, pes[i])).text,
                        text_time(pe->inside).text, text_time(pe->waited).text,
                        text_time(pe->kept_waiting).text, text_bytes(pe->sent).text,
                        text_bytes(pe->received).text, text_count(pe->calls_to).text));
    }
    table.left_out = count - size_min(count, most);
    free(pes);
    return table;
}

/* ---- Pairs ---- */

uint64_t cell_bytes(const struct cell *cell)
{
    return cell->bytes[FLOW_ONE_SIDED] + cell->bytes[FLOW_MESSAGES] + cell->bytes[FLOW_COLLECTIVES];
}

uint64_t cell_waited(const struct cell *cell) { return (uint64_t)cell->waited; }

struct phrase table_group(const struct job *job, int group)
{
    int first = group * job->group_size, last = first + job->group_size - 1;
    last = last < job->npes ? last : job->npes - 1;
    return first == last ? phrase_of("%d", first) : phrase_of("%d-%d", first, last);
}

static int by_value(const void *left, const void *right)
{
    const struct pair *a = left, *b = right;
    return (a->value < b->value) - (a->value > b->value) ?: a->from - b->from ?: a->to - b->to;
}

struct pair *table_pairs(const struct job *job, cell_quantity *quantity, size_t *count)
{
    int cells = job->groups * job->groups;
    struct pair *pairs = error_calloc((size_t)cells, sizeof *pairs, "profile");
    *count = 0;
    for (int i = 0; i < cells; i++)
        if (quantity(&job->cells[i]))
            pairs[(*count)++] =
                (struct pair){i / job->groups, i % job->groups, quantity(&job->cells[i])};
    qsort(pairs, *count, sizeof *pairs, by_value);
    return pairs;
}

static struct table table_of_pairs(const struct job *job, bool of_waits, size_t most)
{
    size_t count;
    struct pair *pairs = table_pairs(job, of_waits ? cell_waited : cell_bytes, &count);
    struct table table =
        of_waits ? table_begin(text_format("Who waited for whom"), 3, TEXTS("PE", "for PE", "time"))
                 : table_begin(
                       text_format("Traffic"), 6,
                       TEXTS("from PE", "to PE", "bytes", "one-sided", "messages", "collectives"));
    for (const struct pair *pair = pairs; pair < pairs + size_min(count, most); pair++) {
        const struct cell *cell = &job->cells[pair->from * job->groups + pair->to];
        table_add(&table,
                  TEXTS(table_group(job, pair->from).text, table_group(job, pair->to).text,
                        of_waits ? text_time(cell->waited).text : text_bytes(pair->value).text,
                        text_bytes(cell->bytes[FLOW_ONE_SIDED]).text,
                        text_bytes(cell->bytes[FLOW_MESSAGES]).text,
                        text_bytes(cell->bytes[FLOW_COLLECTIVES]).text));
    }
    table.left_out = count - size_min(count, most);
    free(pairs);
    return table;
}

struct table table_make(const struct job *job, enum table_name name, size_t most)
{
    switch (name) {
    case TABLE_LINES:
    case TABLE_ROUTINES: return table_of_calls(job, name == TABLE_LINES, most);
    case TABLE_SIZES: return table_of_sizes(job);
    case TABLE_PES: return table_of_pes(job, most);
    default: return table_of_pairs(job, name == TABLE_WAITS, most);
    }
}
