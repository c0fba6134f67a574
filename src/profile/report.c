/* The report for a terminal. Its length does not grow with the job. */
#include "profile/report.h"

#include <inttypes.h>
#include <stdlib.h>

#define LINES_MOST 12
#define ROWS_MOST 8
#define TRACED_PAIRS_MOST 64

static void write_table(const struct table *table, FILE *out)
{
    size_t columns = (size_t)table->columns, widths[COLUMNS_MOST] = {0};
    for (size_t i = 0; i < table->rows * columns; i++)
        widths[i % columns] = size_max(widths[i % columns], strlen(table->cells[i]));
    fprintf(out, "\n\n%s:", table->title);
    for (size_t i = 0; i < table->rows * columns; i++) {
        size_t column = i % columns;
        int width = (int)widths[column];
        if ((int)column >= table->figures)
            width = column + 1 < columns ? -width : 0;
        fprintf(out, "%s  %*s", column ? "" : "\n", width, table->cells[i]);
    }
    if (table->left_out)
        fprintf(out, "\n  and %s more", text_count(table->left_out).text);
}

void report_write(const struct job *job, FILE *out)
{
    char *headline = table_headline(job), *sentences[ADVICE_MOST];
    fprintf(out, "profile of %s\n", headline);
    free(headline);
    int count = advice_find(job, sentences);
    for (int i = 0; i < count; i++) {
        fprintf(out, "\n%s %s", i ? "Then: " : "First:", sentences[i]);
        free(sentences[i]);
    }
    for (enum table_name name = 0; name < TABLES; name++) {
        struct table table = table_make(job, name, name == TABLE_LINES ? LINES_MOST : ROWS_MOST);
        if (table.rows > 1)
            write_table(&table, out);
        table_free(&table);
    }
}

void report_write_bytes(const struct job *job, FILE *out)
{
    size_t count;
    struct pair *pairs = table_pairs(job, cell_bytes, &count);
    fprintf(out, "; bytes moved between the PEs:\n%8s%8s%16s", "from PE", "to PE", "bytes");
    for (size_t i = 0; i < size_min(count, TRACED_PAIRS_MOST); i++)
        fprintf(out, "\n%8s %7s%16" PRIu64, table_group(job, pairs[i].from).text,
                table_group(job, pairs[i].to).text, pairs[i].value);
    if (count > TRACED_PAIRS_MOST)
        fprintf(out, "\n  and %s more", text_count(count - TRACED_PAIRS_MOST).text);
    free(pairs);
}
