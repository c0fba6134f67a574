/* Small calls, for bench/turns. versus-profile runs it with a profile and without. PE 0 makes the
 * one-sided calls, towards PE 1. */
#include "orders.h"
#include "timing.h"

#include <shmemx.h>
#include <string.h>

#define WORDS 512

static long *words, sum;

static void put(long i) { shmem_long_p(&words[i % WORDS], i, 1); }
static void get(long i) { sum += shmem_long_g(&words[i % WORDS], 1); }
static void put_64(long i) { shmem_putmem_nbi(&words[i * 8 % WORDS], words, 64, 1); }
static void add(long i) { shmem_long_atomic_add(&words[i % WORDS], 1, 1); }
static void fetch_add(long i) { sum += shmem_long_atomic_fetch_add(&words[i % WORDS], 1, 1); }
static void quiet(long i) { (void)i, shmem_quiet(); }
static void test(long i) { sum += shmem_long_test(words, SHMEM_CMP_NE, -1 - i); }
static void barrier(long i) { (void)i, shmem_barrier_all(); }
static void allreduce(long i) { (void)i, shmem_long_max_reduce(SHMEM_TEAM_WORLD, words, words, 1); }

/* A round is a message each way, and so two calls on each PE. */
static void round_trip(long i)
{
    for (int sender = 0; sender < 2; sender++)
        if (shmem_my_pe() == sender)
            shmemx_team_send(SHMEM_TEAM_WORLD, &i, sizeof i, !sender, 0, NULL);
        else
            shmemx_team_recv(SHMEM_TEAM_WORLD, &i, sizeof i, sender, 0, NULL, NULL);
}

/* The loop is written out for each row, so that the calls stay inline. */
#define ROW(name, is_collective)                                                                   \
    if (!strcmp(row, #name)) {                                                                     \
        double start = nanoseconds();                                                              \
        for (long i = 0, end = (is_collective) || !me ? count : 0; i < end; i++)                   \
            name(i);                                                                               \
        shmem_quiet();                                                                             \
        taken = (nanoseconds() - start) / (double)count;                                           \
    }

static double take_turn(const char *row, long count)
{
    int me = shmem_my_pe();
    double taken = NAN;
    shmem_barrier_all();
    ROW(put, 0)
    ROW(get, 0)
    ROW(put_64, 0)
    ROW(add, 0)
    ROW(fetch_add, 0)
    ROW(quiet, 0)
    ROW(test, 0)
    ROW(barrier, 1)
    ROW(allreduce, 1)
    ROW(round_trip, 1)
    shmem_barrier_all(); /* in which PE 1 serves the network meanwhile */
    return taken;
}

int main(void)
{
    shmem_init();
    if (shmem_n_pes() != 2) {
        fprintf(stderr, "profilebench needs 2 PEs\n");
        shmem_global_exit(2);
    }
    words = shmem_calloc(WORDS, sizeof *words);
    take_turn("round_trip", 1); /* which makes the connections */
    take_turn("get", 1);
    orders_serve(shmem_my_pe(), 2, take_turn);
    shmem_finalize();
}
