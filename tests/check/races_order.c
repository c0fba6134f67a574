/* Races that a fence, a quiet, a barrier, a context or a team decides. */
#include "pair.h"

#include <string.h>

PAIR(put_and_load, 2, "'x'")
{
    if (me == 0)
        AT(shmem_int_p(&x, 1, 1));
    FIX(shmem_barrier_all());
    if (me == 1)
        AT(LOAD(x));
}

PAIR(store_and_put, 2, "nothing orders them")
{
    if (me == 1)
        AT(STORE(x, 2));
    FIX(shmem_sync_all());
    if (me == 0)
        AT(shmem_int_p(&x, 1, 1));
}

PAIR(store_and_get, 2, "read by PE 0: shmem_int_g")
{
    if (me == 1)
        AT(STORE(x, 2));
    FIX(shmem_sync_all());
    if (me == 0)
        AT(shmem_int_g(&x, 1));
}

PAIR(two_puts, 3, "on PE 2")
{
    if (me == 0)
        AT(shmem_int_p(&x, 1, 2));
    if (me == 1)
        AT(shmem_int_p(fixed ? &y : &x, 1, 2));
}

PAIR(put_and_get, 3, "data race")
{
    if (me == 0)
        EITHER(AT(shmem_int_p(&x, 1, 2)), shmem_int_g(&x, 2));
    if (me == 1)
        AT(shmem_int_g(&x, 2));
}

PAIR(one_byte_overlaps, 3, "byte 70 of the 200 bytes allocated at")
{
    char *block = AT(shmem_malloc(200)), source[100] = {0};
    if (me == 0)
        AT(shmem_putmem(block, source, fixed ? 70 : 71, 2));
    if (me == 1)
        AT(shmem_putmem(block + 70, source, 100, 2));
}

PAIR(strides_meet, 3, "'data'")
{
    int source[16] = {0};
    if (me == 0)
        AT(shmem_int_iput(data, source, 2, 1, 16, 2));
    if (me == 1)
        AT(shmem_int_iput(data + 1, source, fixed ? 2 : 3, 1, 16, 2));
}

PAIR(strided_get_and_store, 2, "byte 32 of 'data'")
{
    int dest[8];
    if (me == 0)
        AT(shmem_int_ibget(dest, data, 2, 4, 2, 4, 1));
    else
        AT(STORE(data[fixed ? 6 : 8], 1));
}

PAIR(memset_and_put, 2, "a store")
{
    if (me == 1)
        AT(memset(data, 1, sizeof data));
    FIX(shmem_barrier_all());
    if (me == 0)
        AT(shmem_int_p(&data[40], 1, 1));
}

PAIR(memcpy_and_put, 2, "a load")
{
    int copy[64];
    if (me == 1)
        AT(memcpy(copy, data, fixed ? 160 : 161));
    else
        AT(shmem_int_p(&data[40], 1, 1));
}

PAIR(loop_over_a_large_block, 2, "byte 399996 of")
{
    enum { COUNT = 100000 };
    int *block = shmem_calloc(COUNT, sizeof *block);
    for (int i = 0; me == 1 && i < COUNT - fixed; i++)
        STORE(block[i], i);
    if (me == 0)
        AT(shmem_int_g(&block[COUNT - 1], 1));
}

PAIR(pointer_store_and_load_on_one_machine, 2, "write by PE 0: a store")
{
    int *there = shmem_ptr(&x, 1);
    if (me == 0)
        AT(STORE(*there, 1));
    FIX(shmem_sync_all());
    if (me == 1)
        AT(LOAD(x));
}

PAIR(sync_does_not_complete, 2, "call quiet")
{
    if (me == 0)
        AT(shmem_int_p(&x, 1, 1));
    EITHER(shmem_sync_all(), shmem_barrier_all());
    if (me == 1)
        AT(LOAD(x));
}

PAIR(fence_does_not_complete, 2, "call quiet")
{
    if (me == 0)
        AT(shmem_int_p(&x, 1, 1));
    EITHER(shmem_fence(), shmem_quiet());
    shmem_sync_all();
    if (me == 1)
        AT(LOAD(x));
}

PAIR(quiet_after_the_sync, 2, "data race")
{
    if (me == 0)
        AT(shmem_int_p(&x, 1, 1));
    shmem_sync_all();
    shmem_quiet();
    FIX(shmem_sync_all());
    if (me == 1)
        AT(LOAD(x));
}

PAIR(own_puts_overtake, 2, "call fence")
{
    AT(shmem_int_p(&x, 1, !me));
    FIX(shmem_fence());
    AT(shmem_int_p(&x, 2, !me));
}

PAIR(get_after_own_put, 2, "call quiet")
{
    AT(shmem_int_p(&x, 1, !me));
    FIX(shmem_quiet());
    AT(shmem_int_g(&x, !me));
}

PAIR(put_to_self, 1, "call quiet")
{
    AT(shmem_int_p(&x, 1, 0));
    FIX(shmem_quiet());
    AT(LOAD(x));
}

PAIR(fence_does_not_order_gets, 2, "shmem_int_get_nbi")
{
    int value;
    AT(shmem_int_get_nbi(&value, &x, 1, !me));
    EITHER(shmem_fence(), shmem_quiet());
    AT(shmem_int_p(&x, 1, !me));
    shmem_quiet();
}

PAIR(flag_without_fence, 2, "'x'")
{
    if (me == 0) {
        AT(shmem_int_p(&x, 1, 1));
        FIX(shmem_fence());
        raise_flag(1);
    } else {
        await_flag();
        AT(LOAD(x));
    }
}

PAIR(fence_is_for_one_target, 3, "on PE 2")
{
    if (me == 0) {
        AT(shmem_int_p(&x, 1, 2));
        EITHER(shmem_fence(), shmem_quiet());
        raise_flag(1);
    } else if (me == 1) {
        await_flag();
        AT(shmem_int_g(&x, 2));
    }
}

PAIR(fenced_order_is_passed_on, 3, "on PE 1")
{
    if (me == 0) {
        AT(shmem_int_p(&x, 1, 1));
        FIX(shmem_fence());
        raise_flag(1);
        return;
    }
    await_flag();
    if (me == 1)
        raise_flag(2);
    else
        AT(shmem_int_g(&x, 1));
}

PAIR(quiet_of_another_pe, 3, "call quiet")
{
    if (me == 0)
        AT(shmem_int_p(&x, 1, 1));
    shmem_pe_quiet((int[]){fixed ? 1 : 2}, 1);
    shmem_sync_all();
    if (me == 1)
        AT(LOAD(x));
}

PAIR(next_round_too_early, 2, "data race")
{
    for (int round = 0; round < 3; round++) {
        AT(shmem_int_p(&x, round, !me));
        shmem_barrier_all();
        AT(LOAD(x));
        FIX(shmem_sync_all());
    }
}

PAIR(barrier_completes_only_the_default_context, 2, "shmem_ctx_int_p")
{
    shmem_ctx_t ctx = new_context(0);
    AT(shmem_ctx_int_p(ctx, &x, 1, !me));
    FIX(shmem_ctx_quiet(ctx));
    shmem_barrier_all();
    AT(LOAD(x));
}

PAIR(quiet_of_another_context, 2, "call shmem_ctx_quiet")
{
    shmem_ctx_t ctx = new_context(0), other = new_context(0);
    AT(shmem_ctx_int_p(ctx, &x, 1, !me));
    shmem_ctx_quiet(fixed ? ctx : other);
    shmem_sync_all();
    AT(LOAD(x));
}

PAIR(quiet_of_the_default_context, 2, "barriers and locks act only on the default context")
{
    shmem_ctx_t ctx = new_context(0);
    AT(shmem_ctx_int_p(ctx, &x, 1, !me));
    EITHER(shmem_quiet(), shmem_ctx_quiet(ctx));
    shmem_barrier_all();
    AT(LOAD(x));
}

PAIR(buffer_of_a_context, 2, "call shmem_ctx_quiet first")
{
    shmem_ctx_t ctx = new_context(0);
    int local;
    AT(shmem_ctx_int_get_nbi(ctx, &local, &x, 1, !me));
    EITHER(shmem_quiet(), shmem_ctx_quiet(ctx));
    AT(LOAD(local));
    shmem_ctx_destroy(ctx);
}

PAIR(puts_overtake_on_a_context, 2, "call shmem_ctx_fence between them")
{
    shmem_ctx_t ctx = new_context(0);
    AT(shmem_ctx_int_p(ctx, &x, 1, !me));
    EITHER(shmem_fence(), shmem_ctx_fence(ctx));
    AT(shmem_ctx_int_p(ctx, &x, 2, !me));
}

PAIR(fence_of_another_context, 2, "or shmem_ctx_fence if a flag")
{
    shmem_ctx_t ctx = new_context(0);
    AT(shmem_ctx_int_p(ctx, &x, 1, !me));
    EITHER(shmem_fence(), shmem_ctx_fence(ctx));
    shmem_ctx_int_atomic_set(ctx, &flag, 1, !me);
    await_flag();
    AT(LOAD(x));
}

PAIR(flag_on_another_context, 2, "'x'")
{
    shmem_ctx_t ctx = new_context(0);
    AT(shmem_ctx_int_p(ctx, &x, 1, !me));
    EITHER(shmem_ctx_fence(ctx), shmem_ctx_quiet(ctx));
    raise_flag(!me);
    await_flag();
    AT(LOAD(x));
}

PAIR(destroy_completes, 2, "call shmem_ctx_quiet")
{
    shmem_ctx_t ctx = new_context(0);
    AT(shmem_ctx_int_p(ctx, &x, 1, !me));
    FIX(shmem_ctx_destroy(ctx));
    shmem_sync_all();
    AT(LOAD(x));
}

PAIR(puts_on_two_contexts, 2, "data race")
{
    shmem_ctx_t ctx = new_context(0);
    AT(shmem_int_p(&x, 1, !me));
    EITHER(shmem_fence(), shmem_quiet());
    AT(shmem_ctx_int_p(ctx, &x, 2, !me));
}

PAIR(sync_of_a_team_without_the_reader, 3, "nothing orders them")
{
    shmem_team_t team = new_team(0, fixed ? 2 : 1, 2);
    if (me == 0)
        AT(STORE(x, 1));
    if (team != SHMEM_TEAM_INVALID)
        shmem_team_sync(team);
    if (me == 2)
        AT(shmem_int_g(&x, 0));
}

PAIR(order_passes_from_team_to_team, 3, "data race")
{
    shmem_team_t teams[] = {new_team(0, 1, 2), new_team(1, 1, 2)};
    if (me == 0)
        AT(STORE(x, 1));
    for (int i = 0; i < 2; i++)
        if (teams[i == fixed] != SHMEM_TEAM_INVALID)
            shmem_team_sync(teams[i == fixed]);
    if (me == 2)
        AT(shmem_int_g(&x, 0));
}

PAIR(team_context_numbers, 3, "on PE 2")
{
    shmem_ctx_t ctx;
    shmem_team_create_ctx(new_team(2, -1, 3), 0, &ctx);
    if (me == 1)
        AT(shmem_ctx_int_p(ctx, &x, 1, fixed ? 2 : 0));
    if (me == 2)
        AT(LOAD(x));
}

PAIR(active_set_sync_does_not_complete, 2, "call quiet")
{
    static long work[SHMEM_BARRIER_SYNC_SIZE];
    AT(shmem_int_p(&x, 1, !me));
    EITHER(shmem_sync(0, 0, 2, work), shmem_barrier(0, 0, 2, work));
    AT(LOAD(x));
}

PAIR(reduction_does_not_complete, 2, "call quiet")
{
    AT(shmem_int_p(&x, 1, !me));
    FIX(shmem_quiet());
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, data, data + 1, 1);
    AT(LOAD(x));
}

PAIR(put_to_the_source_of_a_reduction, 2, "shmem_int_sum_reduce")
{
    AT(shmem_int_p(&x, 1, !me));
    EITHER(shmem_sync_all(), shmem_barrier_all());
    AT(shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &y, &x, 1));
}

PAIR(get_from_the_dest_of_a_collect, 2, "write by PE 1: shmem_int_collect")
{
    AT(shmem_int_collect(SHMEM_TEAM_WORLD, data, &x, 1));
    FIX(shmem_sync_all());
    if (me == 0)
        AT(shmem_int_g(&data[1], 1));
}

PAIR(broadcast_tells_only_of_its_root, 2, "nothing orders them")
{
    if (me == 1)
        AT(STORE(x, 1));
    shmem_int_broadcast(SHMEM_TEAM_WORLD, data, &y, 1, fixed);
    if (me == 0)
        AT(shmem_int_g(&x, 1));
}

PAIR(initialised_after_the_allocation, 2, "allocated at")
{
    int *block = AT(fixed ? shmem_calloc(1, 4) : shmem_malloc(4));
    if (!fixed)
        AT(STORE(*block, 0));
    AT(shmem_int_p(block, 1, !me));
}

PAIR(source_changed_too_early, 2, "a local buffer")
{
    int value = 1;
    AT(shmem_int_put_nbi(&x, &value, 1, !me));
    EITHER(shmem_fence(), shmem_quiet());
    AT(STORE(value, 2));
    shmem_quiet();
}

PAIR(symmetric_source_changed_too_early, 2, "has this buffer")
{
    AT((fixed ? shmem_int_put : shmem_int_put_nbi)(&x, &y, 1, !me));
    LOAD(y);
    AT(STORE(y, 2));
}

PAIR(result_read_too_early, 2, "has this buffer")
{
    int values[8];
    AT(shmem_int_get_nbi(values, data, 8, !me));
    FIX(shmem_quiet());
    AT(LOAD(values[7]));
    shmem_quiet();
}

PAIR(result_passed_on_too_early, 2, "a local buffer")
{
    int value;
    AT(shmem_int_get_nbi(&value, &x, 1, !me));
    EITHER(shmem_fence(), shmem_quiet());
    AT(shmem_int_put(&y, &value, 1, !me));
    shmem_quiet();
}

PAIR(two_gets_into_one_buffer, 2, "a local buffer")
{
    int values[2];
    AT(shmem_int_get_nbi(values, &x, 1, !me));
    AT(shmem_int_get_nbi(values + fixed, &y, 1, !me));
    shmem_quiet();
}

PAIR(put_into_the_source_of_a_put, 2, "data race on PE 1")
{
    if (me == 1)
        AT(shmem_int_put(&y, &x, 1, 0));
    FIX(shmem_sync_all());
    if (me == 0)
        AT(shmem_int_p(&x, 1, 1));
}
