/* isomem beside the bare machine, on 2 PEs. Each pair is timed in turn, and the median of their
 * ratios is printed.
 *
 *   oshrun -np 2 corebench
 *   ISOMEM_ENGINE_THREAD=on oshrun -np 2 corebench overlap */
#include "timing.h"

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)
#define LARGE (64 * MIB)
#define OVERLAPPED (16 * MIB)
#define CALLS 1000000
#define ROUNDS 15

static char *source, *dest;
static long global_word, *word, *mapped_word;
static long work_steps;

static double seconds(void (*run)(void))
{
    double start = nanoseconds();
    run();
    return (nanoseconds() - start) * 1e-9;
}

static void put_and_quiet(void)
{
    long *target = word;
    for (long i = 0; i < CALLS; i++) {
        shmem_long_p(target, i, 1);
        shmem_quiet();
    }
}

static void store_and_fence(void)
{
    volatile long *target = mapped_word;
    for (long i = 0; i < CALLS; i++) {
        *target = i;
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    }
}

static volatile long fetched;

static void fetch_add(void)
{
    long *target = word;
    for (long i = 0; i < CALLS; i++)
        fetched = shmem_long_atomic_fetch_add(target, 1, 1);
}

static void bare_fetch_add(void)
{
    long *target = mapped_word;
    for (long i = 0; i < CALLS; i++)
        fetched = __atomic_fetch_add(target, 1, __ATOMIC_SEQ_CST);
}

static void put_large(void)
{
    shmem_putmem(dest, source, LARGE, 1);
    shmem_quiet();
}

static void copy_large(void) { memcpy(dest, source, LARGE); }

static void compute(void)
{
    unsigned long state = 1;
    for (long i = 0; i < work_steps; i++)
        state = (state ^ state >> 7) * 6364136223846793005U;
    fetched = (long)state;
}

static void copy_overlapped(void) { memcpy(dest, source, OVERLAPPED); }

static void put_overlapped(void)
{
    shmem_putmem_nbi(dest, source, OVERLAPPED, 1);
    shmem_quiet();
}

static void put_and_compute(void)
{
    shmem_putmem_nbi(dest, source, OVERLAPPED, 1);
    compute();
    shmem_quiet();
}

static void compare(const char *name, void (*ours)(void), void (*bare)(void), double operations)
{
    double times[2][ROUNDS], ratios[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        times[0][i] = seconds(ours);
        times[1][i] = seconds(bare);
        ratios[i] = times[0][i] / times[1][i];
    }
    printf("%-28s %12.2f %12.2f %6.2f\n", name, median(times[0], ROUNDS) / operations * 1e9,
           median(times[1], ROUNDS) / operations * 1e9, median(ratios, ROUNDS));
}

static void compare_words(const char *put_name, const char *add_name, long *target)
{
    word = target;
    mapped_word = shmem_ptr(target, 1);
    compare(put_name, put_and_quiet, store_and_fence, CALLS);
    compare(add_name, fetch_add, bare_fetch_add, CALLS);
}

/* Of the transfer's time, the part that does not add to a computation of the same length. */
static void overlap(const char *name, void (*transfer)(void))
{
    double hidden[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        double alone = seconds(transfer);
        work_steps = CALLS;
        work_steps = (long)(alone / seconds(compute) * CALLS);
        double computing = seconds(compute);
        hidden[i] = 1 - (seconds(put_and_compute) - computing) / alone;
    }
    printf("hidden behind computation as long as %s: %.0f%%\n", name, 100 * median(hidden, ROUNDS));
}

int main(int argc, char **argv)
{
    shmem_init();
    source = shmem_malloc(LARGE);
    dest = shmem_calloc(LARGE, 1);
    long *heap_word = shmem_malloc(sizeof *heap_word);
    if (!source || !dest || !shmem_ptr(heap_word, 1)) {
        fprintf(stderr, "corebench: needs 2 PEs on one machine, and 130 MiB of heap\n");
        shmem_global_exit(2);
    }
    memset(source, 7, LARGE);
    shmem_barrier_all();
    size_t moved = LARGE;
    if (argc > 1 && !strcmp(argv[1], "overlap")) {
        moved = OVERLAPPED;
        if (shmem_my_pe() == 0) {
            overlap("a memcpy of 16 MiB", copy_overlapped);
            overlap("the put alone, which both cores share", put_overlapped);
        }
    } else if (shmem_my_pe() == 0) {
        printf("%-28s %12s %12s %6s\n", "ns per operation", "isomem", "bare", "ratio");
        compare_words("put and quiet, heap", "fetch-add, heap", heap_word);
        compare_words("put and quiet, global", "fetch-add, global", &global_word);
        compare("64 MiB put, against memcpy", put_large, copy_large, 1);
    }
    shmem_barrier_all();
    if (shmem_my_pe() == 1 && memcmp(dest, source, moved) != 0) {
        fprintf(stderr, "corebench: the data did not arrive\n");
        shmem_global_exit(1);
    }
    shmem_finalize();
    return 0;
}
