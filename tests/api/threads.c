/* Several threads of each PE in the library at once. */
#include "cases.h"

#include <pthread.h>

#define THREADS 4
#define ROUNDS 50

static void in_threads(void *(*run)(void *))
{
    static int numbers[THREADS] = {0, 1, 2, 3};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, run, &numbers[i]));
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

static long total;

static void *add_or_wait(void *number)
{
    if (*(int *)number == 0)
        shmem_long_wait_until(&total, SHMEM_CMP_EQ, 3L * ROUNDS * (THREADS - 1));
    for (int round = 0; *(int *)number && round < ROUNDS; round++) {
        shmem_long_atomic_fetch_inc(&total, next);
        shmem_ctx_long_atomic_add(SHMEM_CTX_DEFAULT, &total, 2, next);
    }
    return NULL;
}

CASE(a_waiting_thread_does_not_stall_the_others)
{
    in_threads(add_or_wait);
    CHECK_EQUAL(total, 3 * ROUNDS * (THREADS - 1));
}

#define PART (300 * KIB)
static char (*parts)[2][PART];

static void *put_and_get(void *number)
{
    int thread = *(int *)number;
    char *local = parts[thread][0], *remote = parts[thread][1];
    for (int round = 0; round < 4; round++) {
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
        CHECK(round % 2 || !shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx));
        uint64_t seed = (uint64_t)round * THREADS + (uint64_t)thread;
        pattern_fill(local, PART, seed);
        shmem_ctx_putmem_nbi(ctx, remote, local, PART, next);
        shmem_ctx_quiet(ctx);
        memset(local, 0, PART);
        shmem_ctx_getmem_nbi(ctx, local, remote, PART, next);
        (round % 2 ? shmem_ctx_quiet : shmem_ctx_destroy)(ctx);
        CHECK(pattern_holds(local, PART, seed));
    }
    return NULL;
}

CASE(threads_transfer_on_shared_and_private_contexts)
{
    parts = shmem_malloc(THREADS * sizeof *parts);
    in_threads(put_and_get);
    shmem_free(parts);
}

static shmem_team_t teams[THREADS];

static void *reduce_on_own_team(void *number)
{
    static long sources[THREADS][8], sums[THREADS][2][8];
    int thread = *(int *)number;
    shmem_team_t child;
    CHECK(!shmem_team_split_strided(teams[thread], 0, 1, npes, NULL, 0, &child));
    for (int round = 0; round < ROUNDS; round++) {
        long *sum = sums[thread][round % 2];
        sources[thread][0] = round * THREADS + thread;
        shmem_long_sum_reduce(round % 3 ? child : teams[thread], sum, sources[thread],
                              1 + (size_t)round % 8);
        CHECK_EQUAL(*sum, (round * THREADS + thread) * npes);
    }
    shmem_team_destroy(child);
    return NULL;
}

CASE(each_thread_runs_collectives_on_its_own_team)
{
    for (int i = 0; i < THREADS; i++)
        teams[i] = team_reversed();
    in_threads(reduce_on_own_team);
    for (int i = 0; i < THREADS; i++)
        shmem_team_destroy(teams[i]);
}

static long left_old_team, made_new_team;

static shmem_team_t team_of_first_two(void)
{
    shmem_team_t team;
    CHECK(!shmemx_team_create(SHMEM_TEAM_WORLD, (int[]){0, 1}, 2, &team));
    return team;
}

static void reduce_on(int which)
{
    static long sources[2], sums[2];
    sources[which] = which + 1;
    shmem_long_sum_reduce(teams[which], &sums[which], &sources[which], 1);
    CHECK_EQUAL(sums[which], 2 * (which + 1));
}

static void *use_old_or_new_team(void *number)
{
    if (*(int *)number == 0) {
        reduce_on(0);
        shmem_team_destroy(teams[0]);
        shmem_long_atomic_set(&left_old_team, 1, 0);
    } else if (*(int *)number == 1) {
        shmem_long_wait_until(&made_new_team, SHMEM_CMP_EQ, 1);
        reduce_on(1);
    }
    return NULL;
}

/* PE 0 is the last to leave the old team, and gives its slot to the new one. Two threads of PE 1
 * write there, and only PE 0 orders them. */
CASE(a_thread_takes_over_the_slot_that_another_has_left)
{
    if (me > 1 || npes == 1)
        return;
    teams[0] = team_of_first_two();
    if (me == 0) {
        reduce_on(0);
        shmem_long_wait_until(&left_old_team, SHMEM_CMP_EQ, 1);
        shmem_team_destroy(teams[0]);
        teams[1] = team_of_first_two();
        shmem_long_atomic_set(&made_new_team, 1, 1);
        reduce_on(1);
    } else {
        teams[1] = team_of_first_two();
        in_threads(use_old_or_new_team);
    }
    shmem_team_destroy(teams[1]);
}

static long locks[2], guarded[2];

static void *count_under_lock(void *number)
{
    int which = *(int *)number % 2;
    for (int round = 0; round < ROUNDS / 10; round++) {
        shmem_set_lock(&locks[which]);
        shmem_long_p(&guarded[which], shmem_long_g(&guarded[which], 0) + 1, 0);
        shmem_clear_lock(&locks[which]);
    }
    return NULL;
}

CASE(threads_take_turns_at_locks)
{
    in_threads(count_under_lock);
    shmem_barrier_all();
    for (int i = 0; i < 2; i++)
        CHECK(shmem_long_g(&guarded[i], 0) == npes * (THREADS / 2) * (ROUNDS / 10));
}
