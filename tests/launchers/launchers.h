/* Runs a shell script as the PEs of a job, under each launcher that is installed. */
#pragma once

#include "../job/jobs.h"

enum launcher { BY_OSHRUN, BY_HAND, BY_MPICH, BY_OPEN_MPI };

/* In the script, $0 is this test program. The test is skipped if the launcher is missing. Each PE
 * is a machine of its own, so that addresses are fetched after the start too. */
struct process *launch(enum launcher launcher, int npes, const char *script);

/* Status 0, nothing on standard error, and `line` so many times on standard output. */
void assert_says(const struct process *job, const char *line, int times);

/* Defines a test for each launcher, from a function that takes one. */
#define UNDER_EVERY_LAUNCHER(name)                                                                 \
    static void name(enum launcher launcher);                                                      \
    LISTED_TEST(name##_under_oshrun) { name(BY_OSHRUN); }                                          \
    LISTED_TEST(name##_by_hand) { name(BY_HAND); }                                                 \
    LISTED_TEST(name##_under_mpich) { name(BY_MPICH); }                                            \
    LISTED_TEST(name##_under_open_mpi) { name(BY_OPEN_MPI); }                                      \
    static void name(enum launcher launcher)

/* Every PE reads from every other, and prints "one of N". The scenarios "count", "count_twice",
 * "count_and_exec" and "counts_neighbours" run it. */
void count_pes(void);
