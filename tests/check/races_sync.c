/* Races that atomics, signals, waits, locks, streams and notifies decide. */
#include "pair.h"

PAIR(atomic_and_load, 2, "make both atomic")
{
    if (me == 0)
        AT(shmem_int_atomic_add(&x, 1, 1));
    else
        EITHER(AT(LOAD(x)), shmem_int_atomic_fetch(&x, 1));
}

PAIR(atomic_and_put, 2, "data race")
{
    if (me == 0)
        AT(shmem_int_atomic_fetch_inc(&x, 1));
    else
        EITHER(AT(shmem_int_p(&x, 1, 1)), shmem_int_atomic_set(&x, 1, 1));
}

PAIR(atomic_and_get, 3, "data race")
{
    if (me == 0)
        AT(shmem_int_atomic_swap(&x, 1, 2));
    if (me == 1)
        EITHER(AT(shmem_int_g(&x, 2)), shmem_int_atomic_fetch(&x, 2));
}

PAIR(atomic_fetch_and_store, 2, "data race")
{
    if (me == 0)
        AT(shmem_int_atomic_fetch(&x, 1));
    else
        EITHER(AT(STORE(x, 1)), LOAD(x));
}

PAIR(atomics_of_two_sizes, 2, "differ in their type")
{
    if (me == 0)
        AT(shmem_long_atomic_add(&lock, 1, 1));
    else
        EITHER(AT(shmem_int_atomic_add((int *)&lock, 1, 1)), shmem_int64_atomic_inc(&lock, 1));
}

PAIR(atomics_of_two_signs, 2, "differ in their type")
{
    if (me == 0)
        AT(shmem_int_atomic_add(&x, 1, 1));
    else
        EITHER(AT(shmem_uint_atomic_or((unsigned *)&x, 1, 1)), shmem_int32_atomic_or(&x, 1, 1));
}

PAIR(atomics_of_int_and_float, 2, "differ in their type")
{
    if (me == 0)
        AT(shmem_int_atomic_set(&x, 1, 1));
    FIX(shmem_barrier_all());
    if (me == 1)
        AT(shmem_float_atomic_set((float *)&x, 1, 1));
}

PAIR(atomics_of_two_domains_on_one_machine, 2, "atomicity domain")
{
    shmem_ctx_t ctx;
    shmem_team_create_ctx(fixed ? new_team(0, 1, 2) : SHMEM_TEAM_SHARED, 0, &ctx);
    if (me == 0)
        AT(shmem_int_atomic_inc(&x, 1));
    else
        AT(shmem_ctx_int_atomic_inc(ctx, &x, 1));
}

PAIR(only_a_fetching_atomic_is_complete, 2, "call quiet")
{
    EITHER(AT(shmem_int_atomic_add(&x, 1, !me)), shmem_int_atomic_fetch_add(&x, 1, !me));
    shmem_sync_all();
    AT(LOAD(x));
}

PAIR(fetched_value_read_too_early, 2, "has this buffer")
{
    int old;
    AT(shmem_int_atomic_fetch_add_nbi(&old, &x, 1, !me));
    EITHER(shmem_fence(), shmem_quiet());
    AT(LOAD(old));
    shmem_quiet();
}

PAIR(counter_of_many_writers, 4, "'data'")
{
    if (me) {
        AT(shmem_int_p(&data[me], 1, 0));
        if (fixed || me != 2)
            shmem_fence();
        shmem_int_atomic_inc(&flag, 0);
        return;
    }
    shmem_int_wait_until(&flag, SHMEM_CMP_EQ, 3);
    for (int pe = 1; pe < 4; pe++)
        AT(LOAD(data[pe]));
}

PAIR(last_to_arrive_reads, 8, "'data'")
{
    AT(shmem_int_p(&data[me], 1, 0));
    FIX(shmem_quiet());
    if (shmem_int_atomic_fetch_inc(&flag, 1) == 7)
        AT(shmem_int_get((int[8]){0}, data, 8, 0));
}

PAIR(polling_by_fetch, 2, "'x'")
{
    if (me == 0) {
        AT(shmem_int_p(&x, 1, 0));
        FIX(shmem_fence());
        raise_flag(0);
        return;
    }
    while (!shmem_int_atomic_fetch(&flag, 0)) {}
    AT(shmem_int_g(&x, 0));
}

PAIR(lock_of_compare_and_swap, 2, "'x'")
{
    while (shmem_int_atomic_compare_swap(&flag, 0, 1, 1)) {}
    AT(shmem_int_p(&x, me, 0));
    EITHER(shmem_fence(), shmem_quiet());
    shmem_int_atomic_set(&flag, 0, 1);
}

PAIR(c11_atomics_through_a_pointer_on_one_machine, 2, "'x'")
{
    if (me == 0) {
        AT(shmem_int_p(&x, 1, 1));
        FIX(shmem_quiet());
        __atomic_store_n((int *)shmem_ptr(&flag, 1), 1, __ATOMIC_RELEASE);
        return;
    }
    while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) {}
    AT(LOAD(x));
}

PAIR(payload_read_before_the_signal, 2, "shmem_int_put_signal")
{
    AT(shmem_int_put_signal(&x, &y, 1, &signal_word, 1, SHMEM_SIGNAL_SET, !me));
    FIX(shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, 1));
    AT(LOAD(x));
}

PAIR(signal_vouches_only_for_its_payload, 2, "'x'")
{
    AT(shmem_int_p(&x, 1, !me));
    FIX(shmem_fence());
    shmem_int_put_signal(data, &y, 1, &signal_word, 1, SHMEM_SIGNAL_SET, !me);
    shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, 1);
    LOAD(data[0]);
    AT(LOAD(x));
}

PAIR(later_signal_may_overtake, 2, "'x'")
{
    static uint64_t second;
    AT(shmem_int_put_signal(&x, &y, 1, &signal_word, 1, SHMEM_SIGNAL_SET, !me));
    shmem_int_put_signal(data, &y, 1, &second, 1, SHMEM_SIGNAL_SET, !me);
    shmem_signal_wait_until(fixed ? &signal_word : &second, SHMEM_CMP_EQ, 1);
    AT(LOAD(x));
}

PAIR(later_value_may_overtake, 2, "'x'")
{
    int op = fixed ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET;
    shmem_signal_fetch(&signal_word);
    shmem_sync_all();
    AT(shmem_int_put_signal(&x, &y, 1, &signal_word, 1, op, !me));
    shmem_int_put_signal(data, &y, 1, &signal_word, 2, op, !me);
    shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, fixed ? 3 : 2);
    AT(LOAD(x));
}

PAIR(signals_of_two_operators, 2, "signal operator")
{
    if (me == 0)
        AT(shmem_signal_add(&signal_word, 1, 0));
    else
        EITHER(AT(shmem_signal_set(&signal_word, 1, 0)), shmem_signal_add(&signal_word, 1, 0));
}

PAIR(signal_read_by_a_load, 2, "'signal_word'")
{
    AT(shmem_signal_set(&signal_word, 1, !me));
    EITHER(AT(LOAD(signal_word)), shmem_signal_fetch(&signal_word));
}

PAIR(answer_before_the_payload_is_read, 2, "'x'")
{
    for (int round = 1; round <= 20; round++) {
        if (me == 0) {
            AT(shmem_int_put_signal(&x, &round, 1, &signal_word, 1, SHMEM_SIGNAL_ADD, 1));
            shmem_int_wait_until(&flag, SHMEM_CMP_EQ, round);
            continue;
        }
        shmem_signal_wait_until(&signal_word, SHMEM_CMP_GE, (uint64_t)round);
        FIX(LOAD(x));
        shmem_int_atomic_set(&flag, round, 0);
        if (!fixed)
            AT(LOAD(x));
    }
}

PAIR(wait_for_another_flag, 3, "'x'")
{
    if (me == 0) {
        AT(shmem_int_p(&x, 1, 2));
        shmem_fence();
        shmem_int_p(&flag, 1, 2);
    } else if (me == 1) {
        shmem_int_p(&other_flag, 1, 2);
    } else {
        shmem_int_wait_until(fixed ? &flag : &other_flag, SHMEM_CMP_EQ, 1);
        AT(LOAD(x));
    }
}

PAIR(wait_for_some_only, 3, "'data'")
{
    static int flags[2];
    if (me < 2) {
        AT(shmem_int_p(&data[me], 1, 2));
        shmem_fence();
        shmem_int_atomic_set(&flags[me], 1, 2);
        return;
    }
    shmem_int_wait_until_all(flags, 2, (int[]){0, !fixed}, SHMEM_CMP_EQ, 1);
    AT(LOAD(data[1]));
}

PAIR(test_that_failed, 2, "'x'")
{
    AT(shmem_int_p(&x, 1, !me));
    shmem_fence();
    raise_flag(!me);
    while (!shmem_int_test(&flag, SHMEM_CMP_EQ, fixed ? 1 : 2) && fixed) {}
    AT(LOAD(x));
}

PAIR(flag_reset_after_the_answer, 2, "'flag'")
{
    if (me == 0) {
        raise_flag(1);
        await_flag();
        AT(shmem_int_atomic_set(&flag, 2, 1));
        return;
    }
    await_flag();
    FIX(STORE(flag, 0));
    raise_flag(0);
    if (!fixed)
        AT(STORE(flag, 0));
}

PAIR(one_side_takes_no_lock, 2, "'x'")
{
    if (fixed || me)
        shmem_set_lock(&lock);
    AT(shmem_int_p(&x, me, 0));
    if (fixed || me)
        shmem_clear_lock(&lock);
}

PAIR(two_locks, 2, "'x'")
{
    long *mine = fixed || me ? &lock : &other_lock;
    shmem_set_lock(mine);
    AT(shmem_int_p(&x, me, 0));
    shmem_clear_lock(mine);
}

PAIR(unlock_completes_only_the_default_context, 2, "call shmem_ctx_quiet")
{
    shmem_ctx_t ctx = new_context(0);
    while (shmem_test_lock(&lock)) {}
    AT(shmem_ctx_int_p(ctx, &x, me, 0));
    FIX(shmem_ctx_quiet(ctx));
    shmem_clear_lock(&lock);
}

PAIR(load_after_the_unlock, 2, "'x'")
{
    if (me == 0)
        shmem_set_lock(&lock);
    shmem_sync_all();
    if (me == 1) {
        shmem_set_lock(&lock);
        AT(shmem_int_p(&x, 1, 0));
    }
    FIX(me || *(volatile int *)&x);
    shmem_clear_lock(&lock);
    if (me == 0 && !fixed)
        AT(LOAD(x));
}

static shmem_ctx_t contexts[2];
static shmemx_notify_t notify;

static void get_and_notify(void *unused)
{
    (void)unused;
    AT(shmem_ctx_int_get_nbi(contexts[0], &x, &y, 1, !me));
    shmemx_notify_record(notify, contexts[0]);
}

PAIR(notify_not_waited_for, 2, "'x'")
{
    shmemx_stream_t stream = new_stream();
    contexts[0] = new_context(0);
    shmemx_notify_create(&notify);
    shmemx_launch(stream, 1, get_and_notify, NULL, 0);
    FIX(shmemx_notify_wait(notify, 0, stream));
    shmemx_stream_destroy(stream);
    AT(LOAD(x));
    shmemx_notify_destroy(notify);
}

PAIR(notify_of_another_context, 2, "'x'")
{
    contexts[0] = new_context(0);
    contexts[1] = new_context(0);
    shmemx_notify_create(&notify);
    AT(shmem_ctx_int_get_nbi(contexts[0], &x, &y, 1, !me));
    shmemx_notify_record(notify, contexts[!fixed]);
    shmemx_notify_wait(notify, 0, NULL);
    AT(LOAD(x));
    shmemx_notify_destroy(notify);
}

PAIR(work_after_the_notify, 2, "'x'")
{
    shmemx_notify_create(&notify);
    if (!fixed)
        shmemx_notify_record(notify, SHMEM_CTX_DEFAULT);
    AT(shmem_int_get_nbi(&x, &y, 1, !me));
    FIX(shmemx_notify_record(notify, SHMEM_CTX_DEFAULT));
    shmemx_notify_wait(notify, 0, NULL);
    AT(LOAD(x));
    shmemx_notify_destroy(notify);
}

PAIR(stream_not_synchronized, 2, "shmemx_getmem_on_stream")
{
    shmemx_stream_t stream = new_stream();
    AT(shmemx_getmem_on_stream(&x, &y, sizeof x, !me, stream));
    FIX(shmemx_stream_synchronize(stream));
    AT(LOAD(x));
    shmemx_stream_destroy(stream);
}

PAIR(two_streams, 2, "shmemx_putmem_on_stream")
{
    shmemx_stream_t streams[] = {new_stream(), new_stream()};
    AT(shmemx_putmem_on_stream(&x, &y, sizeof x, !me, streams[0]));
    AT(shmemx_putmem_on_stream(&x, &y, sizeof x, !me, streams[!fixed]));
    shmemx_stream_destroy(streams[0]);
    shmemx_stream_destroy(streams[1]);
}

static void fill_and_send(void *unused)
{
    (void)unused;
    AT(STORE(data[shmemx_block_index()], 1));
    FIX(shmemx_block_sync());
    if (shmemx_block_index() == 0)
        AT(shmem_int_put(data + 32, data, 12, !me));
}

PAIR(blocks_without_a_sync, 2, "'data'") { shmemx_launch(NULL, 12, fill_and_send, NULL, 0); }

static void all_await(void *unused)
{
    (void)unused;
    await_flag();
    AT(LOAD(x));
}

PAIR(many_blocks_await_one_flag, 2, "'x'")
{
    AT(shmem_int_p(&x, 1, !me));
    FIX(shmem_fence());
    raise_flag(!me);
    shmemx_launch(NULL, 12, all_await, NULL, 0);
}

static void put_counted(int *dest)
{
    AT(shmem_int_put_signal_nbi(dest, &y, 1, &signal_word, 1, SHMEM_SIGNAL_ADD, 1));
}

/* The report needs the receiver to run while a put is held back, so there are several rounds. */
PAIR(count_of_signals, 2, "'data'")
{
    for (int round = 0; round < 8; round++) {
        for (int i = 0; me == 0 && i < 2; i++) {
            put_counted(&data[i]);
            FIX(shmem_fence());
        }
        for (int i = 0; me == 1 && i < 2; i++) {
            shmem_signal_wait_until(&signal_word, SHMEM_CMP_GE, (uint64_t)2 * round + i + 1);
            AT(LOAD(data[i]));
        }
        shmem_barrier_all();
    }
}
