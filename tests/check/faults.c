/* What `oshrun --check` finds in a program that was built as usual. */
#include "pair.h"

#include <pthread.h>
#include <unistd.h>

#define WORLD SHMEM_TEAM_WORLD

PAIR(put_past_the_end, 2, "bytes 0 to 43 of the 40 bytes allocated at")
{
    int *block = AT(shmem_malloc(40));
    AT(shmem_int_put(block, data, fixed ? 10 : 11, !me));
}

PAIR(index_one_too_high, 2, "bytes 64 to 67 of the 64 bytes")
{
    int *block = AT(shmem_malloc(64));
    shmem_malloc(64);
    for (int i = 0; i < (fixed ? 16 : 17); i++)
        AT(shmem_int_p(&block[i], i, !me));
}

PAIR(index_far_too_high, 2, "in no allocation")
{
    int *block = shmem_malloc(64);
    AT(shmem_int_g(&block[fixed ? 1 : 1000], !me));
}

PAIR(get_past_a_variable, 2, "'x' (4 bytes), so it runs past the end")
{
    int two[2];
    AT(shmem_int_get(two, fixed ? data : &x, 2, !me));
}

PAIR(put_past_a_static_of_a_function, 2, "inbox' (4 bytes), so it runs past the end")
{
    static int inbox;
    AT(shmem_int_put(&inbox, data, fixed ? 1 : 2, !me));
}

PAIR(local_side_past_the_end, 2, "dest on PE")
{
    int *block = shmem_malloc(8);
    AT(shmem_int_get(block, data, fixed ? 2 : 3, !me));
}

PAIR(strides_past_the_end, 2, "runs past the end")
{
    int *block = shmem_malloc(40);
    AT(shmem_int_iput(block, data, fixed ? 3 : 4, 1, 4, !me));
}

PAIR(collect_past_the_end, 2, "runs past the end")
{
    int *block = shmem_malloc(fixed ? 16 : 8);
    AT(shmem_int_collect(WORLD, block, data, 2));
}

PAIR(put_after_free, 2, "and freed at")
{
    int *block = AT(shmem_malloc(40));
    EITHER(AT(shmem_free(block)), 0);
    AT(shmem_int_p(block, 1, !me));
}

PAIR(put_after_realloc, 2, "and freed at")
{
    int *block = shmem_malloc(40);
    shmem_malloc(40);
    int *moved = AT(shmem_realloc(block, 4000));
    AT(shmem_int_atomic_inc(fixed ? moved : block, !me));
}

PAIR(misaligned_atomic, 2, "misaligned")
{
    char *block = shmem_calloc(1, 64);
    AT(shmem_long_atomic_inc((long *)(block + (fixed ? 8 : 4)), !me));
}

PAIR(misaligned_signal, 2, "misaligned")
{
    char *block = shmem_calloc(1, 64);
    AT(shmem_signal_set((uint64_t *)(block + (fixed ? 8 : 4)), 1, !me));
}

PAIR(pe_out_of_range, 1, "out of range") { AT(shmem_int_p(&x, 1, !fixed)); }

PAIR(collectives_differ, 2, "the same collective calls")
{
    if (me || fixed)
        AT(shmem_barrier_all());
    else
        AT(shmem_int_sum_reduce(WORLD, &x, &y, 1));
}

PAIR(roots_differ, 2, "from root 1") { AT(shmem_int_broadcast(WORLD, &x, &y, 1, me || fixed)); }

PAIR(counts_differ, 2, "of 8 bytes")
{
    AT(shmem_int_sum_reduce(WORLD, data, data + 8, fixed ? 1 : 1 + (size_t)me));
}

PAIR(types_differ, 2, "shmem_float_fcollect")
{
    if (me || fixed)
        AT(shmem_int_fcollect(WORLD, data, &x, 1));
    else
        AT(shmem_float_fcollect(WORLD, (float *)data, (float *)&x, 1));
}

PAIR(buffers_differ, 2, "source: byte 0 of 'y'")
{
    AT(shmem_int_max_reduce(WORLD, data, me || fixed ? &x : &y, 1));
}

PAIR(lock_set_twice, 1, "not reentrant")
{
    AT(shmem_set_lock(&lock));
    FIX(shmem_clear_lock(&lock));
    AT(shmem_set_lock(&lock));
    shmem_clear_lock(&lock);
}

PAIR(lock_not_held, 1, "does not hold")
{
    FIX(shmem_set_lock(&lock));
    AT(shmem_clear_lock(&lock));
}

PAIR(lock_never_cleared, 1, "still held at finalize")
{
    AT(shmem_set_lock(&lock));
    FIX(shmem_clear_lock(&lock));
}

PAIR(team_destroyed, 1, "the team was destroyed by shmem_team_destroy")
{
    shmem_team_t team = new_team(0, 1, 1);
    EITHER(AT(shmem_team_destroy(team)), 0);
    AT(shmem_team_sync(team));
}

PAIR(context_destroyed, 1, "the context was destroyed by shmem_ctx_destroy")
{
    shmem_ctx_t ctx = new_context(0);
    EITHER(AT(shmem_ctx_destroy(ctx)), 0);
    AT(shmem_ctx_int_p(ctx, &x, 1, 0));
}

PAIR(context_of_a_destroyed_team, 1, "destroyed by shmem_team_destroy")
{
    shmem_ctx_t ctx;
    shmem_team_t team = new_team(0, 1, 1);
    shmem_team_create_ctx(team, 0, &ctx);
    EITHER(AT(shmem_team_destroy(team)), 0);
    AT(shmem_ctx_destroy(ctx));
}

static void *use_context(void *ctx) { return AT(shmem_ctx_int_p(ctx, &x, 1, 0)), NULL; }

PAIR(private_context_shared, 1, "private to the thread")
{
    pthread_t thread;
    pthread_create(&thread, NULL, use_context,
                   new_context(fixed ? SHMEM_CTX_SERIALIZED : SHMEM_CTX_PRIVATE));
    pthread_join(thread, NULL);
}

static void *sync_team(void *team) { return AT(shmem_team_sync(team)), NULL; }

/* PE 1 comes late, so that both of PE 0's threads are in the call. */
PAIR(two_threads_on_one_team, 2, "another thread is in shmem_team_sync")
{
    shmem_team_t teams[] = {new_team(0, 1, 2), new_team(0, 1, 2)};
    pthread_t thread;
    if (me && !fixed)
        sleep(30);
    pthread_create(&thread, NULL, sync_team, teams[0]);
    sync_team(teams[fixed]);
    pthread_join(thread, NULL);
}

static void put_on(void *ctx) { AT(shmem_ctx_int_p(ctx, &data[shmemx_block_index()], 1, 0)); }

PAIR(blocks_share_a_serialized_context, 1, "use one context at once")
{
    shmemx_launch(NULL, 2, put_on, new_context(fixed ? 0 : SHMEM_CTX_SERIALIZED), 0);
}

PAIR(source_changed, 2, "changed before it was complete")
{
    int value = 1;
    AT(shmem_int_put_nbi(&x, &value, 1, !me));
    FIX(shmem_quiet());
    STORE(value, 2);
    shmem_quiet();
}

PAIR(deadlock_of_a_missing_signal, 3, "'signal_word' (8 bytes) is 0, and must be >= 1")
{
    if (me == 1)
        FIX(shmem_signal_add(&signal_word, 1, 0));
    if (me == 0)
        AT(shmem_signal_wait_until(&signal_word, SHMEM_CMP_GE, 1));
    else
        AT(shmem_barrier_all());
    if (me == 0)
        shmem_barrier_all();
}

PAIR(deadlock_of_two_locks, 2, "is a lock that another PE must clear first; 2 hold it")
{
    long *locks[] = {&lock, &other_lock};
    shmem_set_lock(locks[me]);
    shmem_barrier_all();
    FIX(shmem_clear_lock(locks[me]));
    AT(shmem_set_lock(locks[!me]));
    shmem_clear_lock(locks[!me]);
}

static void await_in_blocks(void *unused)
{
    (void)unused;
    AT(shmem_int_wait_until(&flag, SHMEM_CMP_EQ, 1));
}

PAIR(deadlock_in_a_kernel, 1, "PE 0, blocks 0-3: shmem_int_wait_until")
{
    shmemx_stream_t stream = new_stream();
    shmemx_launch(stream, 4, await_in_blocks, NULL, 0);
    FIX(raise_flag(0));
    shmemx_stream_destroy(stream);
}

static void *await_in_thread(void *unused) { return await_in_blocks(unused), NULL; }

/* The twin's first thread is slow, but not waiting. */
PAIR(deadlock_behind_a_join, 1, "every thread of every PE waits")
{
    pthread_t thread;
    pthread_create(&thread, NULL, await_in_thread, NULL);
    FIX(usleep(900000));
    FIX(raise_flag(0));
    pthread_join(thread, NULL);
}

PAIR(reduction_overlaps_its_source, 2, "overlap")
{
    AT(shmem_int_sum_reduce(SHMEM_TEAM_WORLD, data + (fixed ? 32 : 1), data, 32));
}
