/* The report as one HTML page. It has no script and loads nothing, and its policy forbids both. */
#include "profile/report.h"

#include <stdlib.h>

#define ROWS_MOST 256
#define PAIRS_MOST 16
/* Of a matrix, in the units of its picture. */
#define SIDE 384
#define MARGIN 52
#define LABELS_MOST 8

static const char head[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: #fff;\n"
    "       max-width: 78em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }\n"
    "h1 { font-size: 1.5em; margin: 0 } h2 { font-size: 1.05em; margin: 1.6em 0 .4em }\n"
    "ol { background: #f3f6fa; border-left: 4px solid #0b4f9e; padding: .7em 1em .7em 2.2em }\n"
    "li:first-child { font-weight: 600 } li + li { margin-top: .4em }\n"
    ".parts { display: flex; flex-wrap: wrap; gap: 0 2.5em } section { max-width: 100% }\n"
    ".rows { overflow: auto; max-height: 32em }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .15em .7em; text-align: right; white-space: nowrap }\n"
    "th { position: sticky; top: 0; background: #fff; box-shadow: 0 1px #99a }\n"
    "tr:nth-child(odd) td { background: #f6f8fa } .name { text-align: left }\n"
    "td.name { font-family: ui-monospace, monospace; font-size: .9em }\n"
    "svg { width: 23.5em; max-width: 100%; font-size: 13px } text { text-anchor: middle }\n"
    ".note { color: #57606a; margin: .3em 0 }\n</style>\n";

static void write_element(FILE *out, const char *tag, const char *attributes, const char *text)
{
    fprintf(out, "<%s%s>", tag, attributes);
    text_write_html(out, text);
    fprintf(out, "</%s>", tag);
}

static void write_table(const struct job *job, enum table_name name, FILE *out)
{
    struct table table = table_make(job, name, name >= TABLE_WAITS ? PAIRS_MOST : ROWS_MOST);
    if (table.rows > 1) {
        fputs("<section>", out);
        write_element(out, "h2", "", table.title);
        fputs("<div class=\"rows\"><table>", out);
        for (size_t i = 0, columns = (size_t)table.columns; i < table.rows * columns; i++) {
            fputs(i % columns ? "" : "\n<tr>", out);
            write_element(out, i < columns ? "th" : "td",
                          (int)(i % columns) < table.figures ? "" : " class=\"name\"",
                          table.cells[i]);
        }
        fputs("</table></div>", out);
        if (table.left_out)
            fprintf(out, "<p class=\"note\">and %s more</p>", text_count(table.left_out).text);
        fputs("</section>\n", out);
    }
    table_free(&table);
}

/* ---- Matrices ---- */

struct matrix {
    const char *title, *rows, *columns;
    cell_quantity *quantity;
    struct phrase (*format)(uint64_t value);
    int hue;
};

static uint64_t cell_calls(const struct cell *cell) { return cell->calls; }

static struct phrase text_waited(uint64_t value) { return text_time((int64_t)value); }

static int edge_of(const struct job *job, int group) { return MARGIN + group * SIDE / job->groups; }

static void write_axes(const struct job *job, const struct matrix *matrix, FILE *out)
{
    fprintf(out,
            "<text x=\"%d\" y=\"16\">%s</text>"
            "<text transform=\"translate(14 %d) rotate(-90)\">%s</text>\n",
            MARGIN + SIDE / 2, matrix->columns, MARGIN + SIDE / 2, matrix->rows);
    for (int group = 0; group < job->groups; group += (job->groups - 1) / LABELS_MOST + 1) {
        int middle = (edge_of(job, group) + edge_of(job, group + 1)) / 2;
        int pe = group * job->group_size;
        fprintf(out, "<text x=\"%d\" y=\"%d\">%d</text><text x=\"%d\" y=\"%d\">%d</text>\n", middle,
                MARGIN - 8, pe, MARGIN - 17, middle + 4, pe);
    }
}

/* The least value still differs from none. A small matrix has room for its figures. */
static void write_cell(const struct job *job, const struct matrix *matrix, const struct pair *pair,
                       uint64_t largest, FILE *out)
{
    int x = edge_of(job, pair->to), width = edge_of(job, pair->to + 1) - x;
    int y = edge_of(job, pair->from), height = edge_of(job, pair->from + 1) - y;
    int lightness = 92 - (int)(62 * (double)pair->value / (double)largest);
    struct phrase value = matrix->format(pair->value);
    fprintf(out,
            "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"hsl(%d 75%% %d%%)\">"
            "<title>%s %s %s: %s</title></rect>\n",
            x, y, width, height, matrix->hue, lightness, table_group(job, pair->from).text,
            matrix->columns, table_group(job, pair->to).text, value.text);
    if (width >= 64)
        fprintf(out, "<text x=\"%d\" y=\"%d\" fill=\"%s\">%s</text>\n", x + width / 2,
                y + height / 2 + 4, lightness < 55 ? "#fff" : "#000", value.text);
}

static void write_matrix(const struct job *job, const struct matrix *matrix, FILE *out)
{
    size_t count;
    struct pair *pairs = table_pairs(job, matrix->quantity, &count);
    if (count) {
        fprintf(out,
                "<section><h2>%s</h2><svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
                matrix->title, MARGIN + SIDE + 2, MARGIN + SIDE + 2, matrix->title);
        write_axes(job, matrix, out);
        for (size_t i = 0; i < count; i++)
            write_cell(job, matrix, &pairs[i], pairs->value, out);
        fprintf(out,
                "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"none\" stroke=\"#99a\"/>"
                "</svg><p class=\"note\">White is none, and the darkest is %s.",
                MARGIN, MARGIN, SIDE, SIDE, matrix->format(pairs->value).text);
        if (job->group_size > 1)
            fprintf(out, "<br>Each row and column sums %d PEs.", job->group_size);
        fputs("</p></section>\n", out);
    }
    free(pairs);
}

void page_write(const struct job *job, const char *program, FILE *out)
{
    static const struct matrix matrices[] = {
        {"Bytes", "from PE", "to PE", cell_bytes, text_bytes, 212},
        {"One-sided calls, sends and batches", "from PE", "to PE", cell_calls, text_count, 265},
        {"Waiting", "PE", "waited for PE", cell_waited, text_waited, 18}};
    char *title = text_format("Profile of %s", program), *headline = table_headline(job);
    char *sentences[ADVICE_MOST];
    text_clean(title);
    fputs(head, out);
    write_element(out, "title", "", title);
    write_element(out, "h1", "", title);
    write_element(out, "p", " class=\"note\"", headline);
    free(title);
    free(headline);

    fputs("\n<h2>What to change first</h2><ol>", out);
    int count = advice_find(job, sentences);
    for (int i = 0; i < count; i++) {
        write_element(out, "li", "", sentences[i]);
        free(sentences[i]);
    }
    fputs("</ol>\n<div class=\"parts\">\n", out);
    for (size_t i = 0; i < COUNT_OF(matrices); i++)
        write_matrix(job, &matrices[i], out);
    fputs("</div><div class=\"parts\">\n", out);
    for (enum table_name name = 0; name < TABLES; name++)
        write_table(job, name, out);
    fputs("</div></html>\n", out);
}
