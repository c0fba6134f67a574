#include "workload.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <time.h>

#define OPTIONS_MAX 16
#define TIMES_KEPT 4096
#define HUGE_PAGE ((size_t)2 << 20)

static _Noreturn void leave(const struct workload *work, int status)
{
    fflush(stdout);
    work->finalize();
    exit(status);
}

void workload_refuse(const struct workload *work, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (work->pe == 0)
        fprintf(stderr, "%s: %s; see --help\n", work->name, text);
    leave(work, 2);
}

void workload_need_multiple(const struct workload *work, const char *option, int value, int unit)
{
    if (value % unit)
        workload_refuse(work, "--%s is %d, and must be a multiple of %d", option, value, unit);
}

static void print_help(const struct workload *work, const struct option_row *rows)
{
    printf("%s: %s\n\n", work->name, work->summary);
    for (const struct option_row *row = rows; row->name; row++) {
        printf("  --%-10s %s (", row->name, row->meaning);
        for (int i = 0; row->words && i <= row->most; i++)
            printf("%s%s", row->words[i], i < row->most ? ", " : "; default ");
        if (row->words)
            printf("%s)\n", row->words[*row->value]);
        else
            printf("%d to %d; default %d)\n", row->least, row->most, *row->value);
    }
    if (work->file_meaning)
        printf("  --%-10s %s\n", "file", work->file_meaning);
}

static int parse_value(const struct workload *work, const struct option_row *row, const char *text)
{
    if (row->words) {
        for (int i = 0; i <= row->most; i++)
            if (!strcasecmp(text, row->words[i]))
                return i;
        workload_refuse(work, "'%s' is not a choice of --%s", text, row->name);
    }
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < row->least || value > row->most)
        workload_refuse(work, "--%s is '%s', and must be a whole number from %d to %d", row->name,
                        text, row->least, row->most);
    return (int)value;
}

void workload_parse(struct workload *work, int argc, char **argv, const struct option_row *options)
{
    work->rounds = 10;
    work->repeat = work->seed = 1;
    struct option_row rows[OPTIONS_MAX] = {
        {"rounds", &work->rounds, 1, INT_MAX, "rounds, each with new data and a check", NULL},
        {"repeat", &work->repeat, 1, INT_MAX, "runs in a round, with no pause between them", NULL},
        {"seconds", &work->seconds, 0, INT_MAX, "start more rounds until this time is up", NULL},
        {"seed", &work->seed, 0, INT_MAX, "selects the data", NULL}};
    struct option known[OPTIONS_MAX + 2] = {{"help", no_argument, NULL, 'h'},
                                            {"file", required_argument, NULL, 'f'}};
    int fixed = work->file_meaning ? 2 : 1;
    for (int i = 0; rows[i].name || options->name; i++) {
        rows[i] = rows[i].name ? rows[i] : *options++;
        known[i + fixed] = (struct option){rows[i].name, required_argument, NULL, i};
    }

    for (int found; (found = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (found == 'h') {
            if (work->pe == 0)
                print_help(work, rows);
            leave(work, 0);
        }
        if (found == '?' && optopt)
            workload_refuse(work, "-%c is not an option", optopt);
        if (found == '?' || found == ':')
            workload_refuse(work, "%s %s", argv[optind - 1],
                            found == ':' ? "needs a value" : "is not an option");
        if (found == 'f')
            work->file = optarg;
        else
            *rows[found].value = parse_value(work, &rows[found], optarg);
    }
    if (optind < argc)
        workload_refuse(work, "%s is not an option", argv[optind]);
}

double workload_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double workload_measure(const struct workload *work, const struct round_steps *steps, void *state)
{
    double started = workload_now(), times[TIMES_KEPT];
    uint64_t round = 0, runs = 0;
    do {
        bool wrong = false;
        for (int i = 0; i < work->rounds; i++) {
            steps->prepare(state, round++);
            for (int run = 0; run < work->repeat; run++) {
                double start = workload_now();
                steps->run(state);
                times[runs++ % TIMES_KEPT] = workload_now() - start;
            }
            wrong = wrong || !steps->check(state);
        }
        if (work->largest(wrong) > 0) {
            if (work->pe == 0)
                printf("[FAILURE] %s differs from the serial result\n", work->name);
            leave(work, 1);
        }
    } while (work->largest(workload_now() - started) < work->seconds);
    if (work->pe == 0)
        printf("%s: %llu rounds on %d PEs\n", work->name, (unsigned long long)round, work->npes);
    size_t kept = runs < TIMES_KEPT ? runs : TIMES_KEPT;
    qsort(times, kept, sizeof *times, by_value);
    return work->largest(times[kept / 2]);
}

void workload_report(const struct workload *work, double seconds, const char *format, ...)
{
    if (work->pe != 0)
        return;
    printf("%.1f us a run: ", seconds * 1e6);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n[SUCCESS] %s equals the serial result\n", work->name);
}

void *workload_allocate(size_t count, size_t size)
{
    /* Large arrays get huge pages, as large symmetric objects do. */
    size_t bytes = count * size, alignment = bytes >= HUGE_PAGE / 8 ? HUGE_PAGE : 64;
    size_t rounded = (bytes / alignment + 1) * alignment;
    void *memory = aligned_alloc(alignment, rounded);
    if (!memory) {
        fprintf(stderr, "no memory for %zu bytes; choose smaller sizes\n", bytes);
        exit(1);
    }
    if (alignment == HUGE_PAGE)
        madvise(memory, rounded, MADV_HUGEPAGE);
    return memset(memory, 0, bytes);
}
