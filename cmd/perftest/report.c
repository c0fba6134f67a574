#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct size_text {
    char text[24];
};

static struct size_text size_text(size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; unit < 3 && bytes >= 1024; unit++)
        bytes /= 1024;
    struct size_text size;
    snprintf(size.text, sizeof size.text, "%zu %s", bytes, units[unit]);
    return size;
}

static void name_file(struct test_report *report)
{
    const struct plan *plan = &report->options->plan;
    char prefix[16] = "", qps[16] = "";
    if (plan->engine != ENGINE_MTE) {
        snprintf(prefix, sizeof prefix, "%s_%s_", engine_names[plan->engine],
                 metric_names[plan->metric]);
        if (plan->blocks.first > 1)
            snprintf(qps, sizeof qps, "_qp%d", plan->blocks.first);
    }
    snprintf(report->path, sizeof report->path, OUTPUT_FOLDER "/%s%s_%s%s_%d.csv", prefix,
             test_names[report->test], type_names[report->type], qps, report->pe);
}

static void note_failure(struct test_report *report)
{
    if (!report->failed)
        complain("cannot write %s: %s", report->path, strerror(errno));
    report->failed = true;
}

static void print_table(const struct test_report *report)
{
    int test = report->test, type = report->type, pe = report->pe;
    const struct plan *plan = &report->options->plan;
    printf("\n%s %s of %s from PE %d to PE %d, %d calls, ", engine_names[plan->engine],
           test_names[test], type_names[type], pe, (pe + 1) % report->options->pes, plan->calls);
    if (plan->batch)
        printf("a quiet after every %d", plan->batch);
    else
        printf(plan->metric == METRIC_LAT ? "without the quiet" : "one quiet");
    printf(": %s\n", report->path);
    if ((size_t)1 << plan->exponents.first < type_widths[type])
        printf("Sizes below one element, %zu bytes, are left out.\n", type_widths[type]);
    printf("%9s %7s %10s %10s %14s %14s\n%s\n", "size", "blocks", "GB/s", "GiB/s", "slowest us",
           "mean us", report->rows_text);
}

static const char *span_name(struct number_range span, const char *const *names)
{
    return span.first == span.last ? names[span.first] : "all";
}

void report_start(const struct test_options *options, int pe)
{
    const struct plan *plan = &options->plan;
    printf("[INFO] %s_perftest start, pe=%d, t=%s, d=%s, exp=%d-%d, loop=%d, ub=%dKB, metric=%s, "
           "batch=%d\n",
           engine_names[plan->engine], pe, span_name(plan->tests, test_names),
           span_name(plan->types, type_names), plan->exponents.first, plan->exponents.last,
           plan->calls, plan->workspace_kib, metric_names[plan->metric],
           plan->batch ?: plan->calls);
}

void report_begin(struct test_report *report, const struct test_options *options, int test,
                  int type, int pe, bool issues)
{
    *report = (struct test_report){.options = options, .pe = pe, .test = test, .type = type};
    if (!issues)
        return;
    int issuer = options->plan.issuer;
    bool issuer_is_here =
        issuer >= options->first_pe && issuer < options->first_pe + options->pes_here;
    report->prints = pe == (issuer_is_here ? issuer : options->first_pe);
    name_file(report);
    report->file = fopen(report->path, "we");
    if (report->file)
        fputs("DataSize/B,Npus,Blocks,UBsize/KB,Bandwidth/GB/s,CoreMaxTime/us,SingleCoreTime/us,"
              "Bandwidth/GiB/s(1024)\n",
              report->file);
    else
        note_failure(report);
    if (!report->prints)
        return;
    report->rows = open_memstream(&report->rows_text, &report->rows_bytes);
    if (!report->rows) {
        complain("no memory is left for the table");
        aclshmem_global_exit(EXIT_FAILURE);
    }
}

void report_measuring(const struct test_report *report, const struct point *point, uint64_t number)
{
    if (report->prints)
        printf("pe: %d size(per QP): %zuB, total: %zuB frame_id: %" PRIu64 "\n", report->pe,
               point->bytes, point->bytes * (size_t)point->blocks, number);
}

void report_checking(const struct test_report *report)
{
    if (report->prints)
        printf("[Verification] %s: checking...\n", test_names[report->test]);
}

void report_point(struct test_report *report, const struct point *point,
                  const struct timed_window *windows, bool verified)
{
    if (!report->file && !report->prints)
        return;
    /* The slowest block's time counts from the first block's start. Blocks that take turns on a
     * core would otherwise each seem to have had it alone, and add up to a rate that nobody got. */
    struct timed_window whole = windows[0];
    double sum = 0;
    for (int i = 0; i < point->blocks; i++) {
        whole.start = windows[i].start < whole.start ? windows[i].start : whole.start;
        whole.end = windows[i].end > whole.end ? windows[i].end : whole.end;
        sum += (double)(windows[i].end - windows[i].start);
    }
    /* A coarse clock may not have moved at all. */
    double slowest_us =
        (whole.end > whole.start ? (double)(whole.end - whole.start) : 1) / 1e3 / point->calls;
    double mean_us = sum / point->blocks / 1e3 / point->calls;
    double gb = point->issue_only ? 0 : (double)point->bytes * point->blocks / slowest_us / 1e3;
    double gib = gb * 1e9 / (1 << 30);

    /* Each row is flushed, so an interrupted run keeps what it has measured. */
    if (report->file &&
        (fprintf(report->file, "%zu,%d,%d,%d,%.6f,%.6f,%.6f,%.6f\n", point->bytes,
                 report->options->pes, point->blocks, report->options->plan.workspace_kib, gb,
                 slowest_us, mean_us, gib) < 0 ||
         fflush(report->file)))
        note_failure(report);
    if (!report->prints)
        return;
    printf("[Verification] %s\n", verified ? "SUCCESS" : "FAILED");
    fprintf(report->rows, "%9s %7d %10.3f %10.3f %14.4f %14.4f%s\n", size_text(point->bytes).text,
            point->blocks, gb, gib, slowest_us, mean_us, verified ? "" : "   wrong data");
}

bool report_end(struct test_report *report)
{
    if (report->prints && !fclose(report->rows))
        print_table(report);
    free(report->rows_text);
    if (report->file && fclose(report->file))
        note_failure(report);
    return !report->failed;
}
