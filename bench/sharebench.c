/* Ways of waiting, for jobs that share their cores. `sharing` runs it in each setting.
 *
 *   oshrun -np N sharebench ROW...
 *
 * Prints "ROW<TAB>nanoseconds per round". The mean counts, since a lost time slice is rare and
 * long. */
#include "timing.h"

#include <shmemx.h>
#include <stdio.h>
#include <string.h>

#define ROW_NANOSECONDS 4e8
#define BLOCKS 8

static int me, npes;
static long token, lock, count, batch;

static void compute(double microseconds)
{
    for (double end = nanoseconds() + microseconds * 1e3; nanoseconds() < end;) {}
}

static void barrier(long rounds)
{
    for (long round = 0; round < rounds; round++)
        shmem_barrier_all();
}

/* One PE at a time computes for 50 microseconds. */
static void uneven_step(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        if (round % npes == me)
            compute(50);
        shmem_barrier_all();
    }
}

/* All PEs do the same few milliseconds of work, so the cores must stay evenly loaded. */
static void long_step(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        for (volatile long i = 0; i < 1000000; i++) {}
        shmem_barrier_all();
    }
}

/* A token goes round all PEs, each of which polls for it. */
static void test_ring(long rounds)
{
    for (long round = 1; round <= rounds; round++) {
        while (!shmem_long_test(&token, SHMEM_CMP_GE, me ? round : round - 1)) {}
        shmem_long_atomic_set(&token, round, (me + 1) % npes);
    }
    shmem_barrier_all();
    token = 0;
}

static void count_and_unlock(void)
{
    shmem_long_p(&count, shmem_long_g(&count, 0) + 1, 0);
    shmem_clear_lock(&lock);
}

static void set_lock(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        shmem_set_lock(&lock);
        count_and_unlock();
    }
}

static void test_lock(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        while (shmem_test_lock(&lock)) {}
        count_and_unlock();
    }
}

static void barrier_kernel(void *rounds) { barrier(*(long *)rounds); }

static void block_barrier(long rounds)
{
    shmemx_launch(NULL, BLOCKS, barrier_kernel, &rounds, sizeof rounds);
}

/* Runs batches that grow until PE 0 has seen enough time pass. */
static double measure(void (*run)(long rounds))
{
    run(1);
    shmem_barrier_all();
    double start = nanoseconds(), spent = 0;
    long done = 0;
    for (long rounds = 4; rounds; rounds = shmem_long_g(&batch, 0)) {
        shmem_barrier_all();
        run(rounds);
        shmem_barrier_all();
        done += rounds;
        spent = nanoseconds() - start;
        batch = spent < ROW_NANOSECONDS ? 4 + done / 4 : 0;
        shmem_barrier_all();
    }
    return spent / (double)done;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long rounds);
    } rows[] = {{"barrier", barrier},
                {"uneven_step", uneven_step},
                {"long_step", long_step},
                {"test_ring", test_ring},
                {"set_lock", set_lock},
                {"test_lock", test_lock},
                {"block_barrier", block_barrier}};
    const size_t row_count = sizeof rows / sizeof *rows;
    shmem_init();
    me = shmem_my_pe();
    npes = shmem_n_pes();
    for (int i = 1; i < argc; i++) {
        size_t row = 0;
        while (row < row_count && strcmp(argv[i], rows[row].name) != 0)
            row++;
        if (row == row_count) {
            fprintf(stderr, "sharebench: there is no row '%s'\n", argv[i]);
            shmem_global_exit(2);
        }
        double time = measure(rows[row].run);
        if (me == 0)
            printf("%s\t%.0f\n", argv[i], time);
    }
    shmem_finalize();
    return 0;
}
