/* What moe, matmul_allreduce and work_queue have in common: options, seeded numbers, and the loop
 * that times and checks. Nothing here communicates, so their MPI versions use it too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct option_row {
    const char *name; /* NULL ends a list */
    int *value;       /* holds the default */
    int least, most;
    const char *meaning;
    const char *const *words; /* if set, the names of the values 0 to `most` */
};

struct workload {
    const char *name, *summary;
    int pe, npes;
    double (*largest)(double mine); /* collective: the largest of all PEs' values */
    void (*finalize)(void);
    int rounds, repeat, seconds, seed; /* options of every workload */
    /* If the first is set, there is an option --file, and the second gets its value or NULL. */
    const char *file_meaning, *file;
};

/* One round. Only `run` is timed. `check` compares with a serial result, and prints what differs.
 */
struct round_steps {
    void (*prepare)(void *state, uint64_t round);
    void (*run)(void *state);
    bool (*check)(void *state);
};

/* Collective. After --help or a mistake, it ends the program. */
void workload_parse(struct workload *work, int argc, char **argv, const struct option_row *options);

/* Collective: says why the options cannot be used, and ends the program. */
_Noreturn void workload_refuse(const struct workload *work, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void workload_need_multiple(const struct workload *work, const char *option, int value, int unit);

/* Collective. Returns the median seconds of a run on the slowest PE, or ends the program if a
 * result is wrong. It adds no meeting of the PEs between the rounds. */
double workload_measure(const struct workload *work, const struct round_steps *steps, void *state);

/* PE 0 prints the time, the rates in `format`, and [SUCCESS]. */
void workload_report(const struct workload *work, double seconds, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Seconds on a steady clock. */
double workload_now(void);

/* Zeroed private memory. Ends the program if there is none. */
void *workload_allocate(size_t count, size_t size);

/* Seeded numbers need no state, so any PE can make any part of the data. */
static inline uint64_t mix(uint64_t seed, uint64_t index)
{
    uint64_t bits = (seed + 1) * 0x9e3779b97f4a7c15U + index;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32;
}

/* From 0 up to, but not including, 1. */
static inline double mix_fraction(uint64_t seed, uint64_t index)
{
    return (double)(mix(seed, index) >> 11) * 0x1p-53;
}

/* Where part `part` of `parts` nearly equal ones starts. */
static inline int share_start(int total, int part, int parts)
{
    return (int)(((int64_t)total * part + parts - 1) / parts);
}

/* The part that holds `index`. */
static inline int share_owner(int total, int index, int parts)
{
    return (int)((int64_t)index * parts / total);
}
