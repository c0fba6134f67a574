/* atomicbench atomics|loops: each PE updates random words of the next PE, with shmemx's atomics or
 * with loops of compare-and-swap. It takes its orders from bench/turns. A row's time is that of one
 * update. The row long_add is the standard's atomic, which has no loop. */
#include "orders.h"
#include "timing.h"

#include <shmemx.h>
#include <stdbool.h>
#include <string.h>

#define WORDS 4096
#define UPDATES 2048
/* In one round, so that a round of atomics is long beside its barrier. */
#define PASSES 32

enum row { LONG_ADD, DOUBLE_ADD, LONG_MIN_WINS, LONG_MIN_LOSES, ROWS };
static const char *const names[] = {"long_add", "double_add", "long_min_wins", "long_min_loses"};

static union word {
    long integer;
    double real;
} words[WORDS], expected[WORDS];

static int places[UPDATES];
static bool uses_loops;

static void add_by_loop(union word *word, double value, int pe)
{
    union word old = {shmem_long_atomic_fetch(&word->integer, pe)};
    for (long seen;; old.integer = seen) {
        union word sum = {.real = old.real + value};
        seen = shmem_long_atomic_compare_swap(&word->integer, old.integer, sum.integer, pe);
        if (seen == old.integer)
            return;
    }
}

static void min_by_loop(long *word, long value, int pe)
{
    for (long old = shmem_long_atomic_fetch(word, pe), seen; value < old; old = seen)
        if ((seen = shmem_long_atomic_compare_swap(word, old, value, pe)) == old)
            return;
}

static long offer(enum row row, long number) { return row == LONG_MIN_WINS ? -number : number; }

static void run(enum row row, long updates)
{
    int pe = (shmem_my_pe() + 1) % shmem_n_pes();
    for (long i = 0; i < updates; i++) {
        union word *word = &words[places[i % UPDATES]];
        if (row == LONG_ADD)
            shmem_long_atomic_add(&word->integer, 1, pe);
        else if (row == DOUBLE_ADD && uses_loops)
            add_by_loop(word, 0.5, pe);
        else if (row == DOUBLE_ADD)
            shmemx_double_atomic_add(&word->real, 0.5, pe);
        else if (uses_loops)
            min_by_loop(&word->integer, offer(row, i), pe);
        else
            shmemx_long_atomic_min(&word->integer, offer(row, i), pe);
    }
    shmem_barrier_all();
}

/* All PEs draw the same places, so each knows what its own words must hold. */
static void check(enum row row, long updates)
{
    memset(expected, 0, sizeof expected);
    for (long i = 0; i < updates; i++) {
        union word *word = &expected[places[i % UPDATES]];
        if (row == LONG_ADD)
            word->integer++;
        else if (row == DOUBLE_ADD)
            word->real += 0.5;
        else if (offer(row, i) < word->integer)
            word->integer = offer(row, i);
    }
    for (int i = 0; i < WORDS; i++) {
        if (words[i].integer != expected[i].integer) {
            fprintf(stderr, "atomicbench: word %d of %s is wrong\n", i, names[row]);
            shmem_global_exit(1);
        }
    }
}

static double take_turn(const char *name, long count)
{
    static uint64_t state;
    enum row row = 0;
    while (row < ROWS && strcmp(name, names[row]) != 0)
        row++;
    if (row == ROWS || (uses_loops && row == LONG_ADD))
        return NAN;
    /* A loop across machines waits for every update, and needs only one pass. */
    bool waits = uses_loops && !shmem_ptr(words, (shmem_my_pe() + 1) % shmem_n_pes());
    long updates = waits ? UPDATES : UPDATES * PASSES;
    double time = 0;
    for (long round = 0; round < count; round++) {
        for (int i = 0; i < UPDATES; i++) {
            state = state * 6364136223846793005U + 1;
            places[i] = (int)(state >> 40) % WORDS;
        }
        memset(words, 0, sizeof words);
        shmem_barrier_all();
        double start = nanoseconds();
        run(row, updates);
        time += nanoseconds() - start;
        check(row, updates);
    }
    return time / (double)count / (double)updates;
}

int main(int argc, char **argv)
{
    if (argc != 2 || (strcmp(argv[1], "atomics") != 0 && strcmp(argv[1], "loops") != 0)) {
        fprintf(stderr, "usage: atomicbench atomics|loops\n");
        return 2;
    }
    uses_loops = !strcmp(argv[1], "loops");
    shmem_init();
    orders_serve(shmem_my_pe(), shmem_n_pes(), take_turn);
    shmem_finalize();
}
