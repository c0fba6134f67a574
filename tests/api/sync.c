/* Atomics under contention, waits that really wait, and locks. */
#include "cases.h"

#define ROUNDS 100

CASE(each_fetching_atomic_sees_a_different_value)
{
    static long counter, swapped, drawn, total;
    for (int round = 0; round < ROUNDS; round++)
        drawn += round % 2
                     ? shmem_long_atomic_fetch_inc(&counter, npes - 1)
                     : shmem_ctx_long_atomic_fetch_add(SHMEM_CTX_DEFAULT, &counter, 1, npes - 1);
    for (long done = 0, guess = 0; done < ROUNDS / 10;) {
        long found = shmem_long_atomic_compare_swap(&swapped, guess, guess + 1, 0);
        done += found == guess;
        guess = found + (found == guess);
    }
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &total, &drawn, 1);
    CHECK(total == npes * ROUNDS * (npes * ROUNDS - 1) / 2);
    CHECK(shmem_long_atomic_fetch(&swapped, 0) == npes * (ROUNDS / 10));
}

/* The standard lacks these names, so no list of its routines would miss them. */
CASE(the_bitwise_atomics_of_open_mpi_take_signed_types)
{
    static int bits;
    static long cleared = -1;
    static long long flipped = -1;
    int mine = 1 << me, all = (1 << npes) - 1;
    CHECK(!(shmem_int_atomic_fetch_or(&bits, mine, 0) & mine));
    shmem_long_atomic_and(&cleared, ~(long)mine, 0);
    CHECK(shmem_longlong_atomic_fetch_xor(&flipped, mine, 0) < 0);
    shmem_barrier_all();
    CHECK(me || (bits == all && cleared == ~all && flipped == ~all));
}

CASE(waiting_for_all_outlasts_the_first)
{
    static int flags[4];
    shmem_int_wait_until_all(flags, 4, (const int[]){1, 1, 1, 1}, SHMEM_CMP_EQ, 1);
    if (me == 0) {
        for (int i = 0; i < 4; i++) {
            usleep(i == 1 ? 30000 : 0);
            for (int pe = 0; pe < npes; pe++)
                shmem_int_atomic_set(&flags[i], 1, pe);
        }
    }
    CHECK(shmem_int_wait_until_any(flags, 4, NULL, SHMEM_CMP_EQ, 1) < 4);
    shmem_int_wait_until_all(flags, 4, NULL, SHMEM_CMP_EQ, 1);
    CHECK(flags[0] && flags[1] && flags[2] && flags[3]);
}

CASE(repeated_calls_report_every_ready_word)
{
    static long words[2][4] = {{1, 1, 1, 1}, {1, 1, 1, 1}};
    unsigned seen[2] = {0};
    for (int round = 0; round < 400; round++)
        seen[round % 2] |= 1U << shmem_long_test_any(words[round % 2], 4, NULL, SHMEM_CMP_EQ, 1);
    CHECK(seen[0] == 15 && seen[1] == 15);
}

CASE(polling_with_a_test_makes_progress)
{
    static long ball;
    for (long round = 1; round <= 10; round++) {
        if (me == 0)
            shmem_long_atomic_set(&ball, round, next);
        while (!shmem_long_test(&ball, SHMEM_CMP_EQ, round))
            continue;
        if (me)
            shmem_long_atomic_set(&ball, round, next);
    }
    CHECK_EQUAL(ball, 10);
}

CASE(a_lock_excludes_and_completes_puts)
{
    static long global_lock, counter;
    long *locks[] = {&global_lock, shmem_calloc(1, sizeof(long))};
    for (size_t i = 0; i < COUNT_OF(locks); i++) {
        for (int round = 0; round < ROUNDS / 4; round++) {
            if (round % 3 || shmem_test_lock(locks[i]))
                shmem_set_lock(locks[i]);
            shmem_long_p(&counter, shmem_long_g(&counter, npes / 2) + 1, npes / 2);
            shmem_clear_lock(locks[i]);
        }
        shmem_barrier_all();
    }
    CHECK(shmem_long_g(&counter, npes / 2) == 2 * npes * (ROUNDS / 4));
    shmem_free(locks[1]);
}

CASE(a_held_lock_cannot_be_tried)
{
    static long lock;
    CHECK(me != 0 || !shmem_test_lock(&lock));
    shmem_barrier_all();
    CHECK(me == 0 || shmem_test_lock(&lock));
    shmem_barrier_all();
    if (me == 0)
        shmem_clear_lock(&lock);
}

/* Nothing shows that a PE has joined the queue, so they arrive ever further apart, until the order
 * is beyond doubt. A lock that is not fair keeps failing. */
CASE(a_lock_is_granted_in_the_order_of_arrival)
{
    static long lock, turn, served;
    static int fair, all_fair;
    for (unsigned gap = 2000, streak = 0; streak < 2; gap *= all_fair ? 1 : 2) {
        CHECK(gap < 1000000);
        turn = served = 0;
        if (me == 0)
            shmem_set_lock(&lock);
        shmem_barrier_all();
        /* PE 0 starts a chain downwards, and queues again itself as the last. */
        if (me == 0)
            shmem_long_atomic_set(&turn, 1, previous);
        shmem_long_wait_until(&turn, SHMEM_CMP_EQ, 1);
        usleep(gap);
        if (me)
            shmem_long_atomic_set(&turn, 1, previous);
        else
            shmem_clear_lock(&lock);
        shmem_set_lock(&lock);
        fair = shmem_long_atomic_fetch_inc(&served, 0) == npes - 1 - me;
        shmem_clear_lock(&lock);
        shmem_barrier_all();
        shmem_int_min_reduce(SHMEM_TEAM_WORLD, &all_fair, &fair, 1);
        streak = all_fair ? streak + 1 : 0;
    }
}
