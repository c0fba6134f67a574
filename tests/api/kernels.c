/* Streams, kernels and notifies, and collectives from them. */
#include "models.h"

#include <errno.h>

static shmemx_stream_t stream;

struct step {
    int *counter, expected;
};

static void count_in_order(void *arguments)
{
    const struct step *step = arguments;
    CHECK_EQUAL(*step->counter, step->expected);
    shmemx_block_sync();
    if (shmemx_block_index() == shmemx_block_count() - 1)
        ++*step->counter;
}

CASE(a_stream_runs_kernels_in_order_on_copied_arguments)
{
    int counter = 0;
    CHECK(shmemx_block_index() == 0 && shmemx_block_count() == 1);
    CHECK(!shmemx_stream_create(&stream));
    struct step step = {&counter, 0};
    for (; step.expected < 50; step.expected++)
        shmemx_launch(stream, 1 + step.expected % 4, count_in_order, &step, sizeof step);
    CHECK(!shmemx_stream_synchronize(stream) && counter == 50);
    shmemx_launch(NULL, 2, count_in_order, &step, 0);
    CHECK_EQUAL(counter, 51);
    step.expected++;
    shmemx_launch(stream, 3, count_in_order, &step, 0);
    CHECK(!shmemx_stream_destroy(stream) && counter == 52);
}

#define BLOCKS 40
#define PART (70 * KIB)

static void exchange_parts(void *arguments)
{
    static uint64_t arrived[BLOCKS];
    char(*parts)[2][PART] = arguments;
    int block = shmemx_block_index(), blocks = shmemx_block_count();
    shmem_ctx_t ctx;
    CHECK(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx));
    pattern_fill(parts[block][0], PART, (uint64_t)me * BLOCKS + (uint64_t)block);
    int to = (block + 1) % blocks, from = (block + blocks - 1) % blocks;
    shmem_ctx_putmem_signal_nbi(ctx, parts[to][1], parts[block][0], PART, &arrived[to], 1,
                                SHMEM_SIGNAL_SET, next);
    shmem_signal_wait_until(&arrived[block], SHMEM_CMP_EQ, 1);
    CHECK(pattern_holds(parts[block][1], PART, (uint64_t)previous * BLOCKS + (uint64_t)from));
    shmem_ctx_destroy(ctx);
}

CASE(all_blocks_run_at_once_and_wait_for_other_pes)
{
    void *parts = shmem_malloc(2 * PART * BLOCKS);
    shmemx_launch(NULL, npes > 3 ? BLOCKS / 5 : BLOCKS, exchange_parts, parts, 0);
    shmem_free(parts);
}

static const struct routine *inner;

static void call_from_each_block(void *arguments)
{
    struct call call = *(const struct call *)arguments;
    int status = -1;
    call.returned = &status;
    inner->run(&call);
    CHECK_EQUAL(status, 0);
}

static void run_in_kernel(const struct call *call)
{
    shmemx_launch(stream, 3, call_from_each_block, call, sizeof *call);
    *(int *)call->returned = shmemx_stream_synchronize(stream);
}

static void run_on_stream(const struct call *call)
{
    if (op_has(inner, "broadcast"))
        shmemx_broadcastmem_on_stream(call->team, call->dest, call->source, call->nelems,
                                      call->PE_root, stream);
    else if (op_has(inner, "reduce"))
        shmemx_reduce_on_stream(call->team, call->dest, call->source, call->nelems,
                                SHMEMX_TYPE_INT32, SHMEMX_OP_MIN, stream);
    else
        (op_has(inner, "alltoall")   ? shmemx_alltoallmem_on_stream
         : op_has(inner, "fcollect") ? shmemx_fcollectmem_on_stream
                                     : shmemx_collectmem_on_stream)(
            call->team, call->dest, call->source, call->nelems, stream);
    *(int *)call->returned = shmemx_stream_synchronize(stream);
}

CASE(collectives_from_kernels_and_on_streams)
{
    static const char *const names[] = {"shmem_broadcastmem", "shmem_collectmem",
                                        "shmem_fcollectmem", "shmem_alltoallmem",
                                        "shmem_int32_min_reduce"};
    static int32_t dest[PARTY_ELEMENTS(200, PES_MOST)], source[COUNT_OF(dest)];
    struct party party = {team_reversed(), npes - 1, -1, npes, (char *)dest, (char *)source};
    CHECK(!shmemx_stream_create(&stream));
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        inner = routine_find(named_collectives, names[i / 2]);
        struct routine outer = {inner->name, inner->op, inner->type,
                                i % 2 ? run_on_stream : run_in_kernel};
        check_collective(&outer, &party, 2, false);
        check_collective(&outer, &party, 200, false);
    }
    inner = routine_find(named_old_collectives, "shmem_int_sum_to_all");
    check_collective(&(struct routine){inner->name, inner->op, inner->type, run_in_kernel},
                     &(struct party){SHMEM_TEAM_WORLD, 0, 1, npes, party.dest, party.source}, 9,
                     false);
    CHECK(!shmemx_stream_destroy(stream));
    shmem_team_destroy(party.team);
}

static void put_then_barrier(void *arguments)
{
    int *words = arguments, block = shmemx_block_index(), blocks = shmemx_block_count();
    for (int round = 1; round <= 5; round++) {
        shmem_int_p(&words[block], round, next);
        shmem_barrier_all();
        for (int i = 0; i < blocks; i++)
            CHECK_EQUAL(words[i], round);
        shmem_sync_all();
    }
}

CASE(a_barrier_in_a_kernel_covers_every_block)
{
    static int words[4];
    shmemx_launch(NULL, 4, put_then_barrier, words, 0);
}

CASE(transfers_on_a_stream_keep_their_order)
{
    static char buffers[4][100 * KIB];
    static uint64_t arrived;
    size_t bytes = sizeof *buffers;
    pattern_fill(buffers[0], bytes, (uint64_t)me);
    CHECK(!shmemx_stream_create(&stream));
    shmemx_putmem_signal_on_stream(buffers[1], buffers[0], bytes, &arrived, 1, SHMEM_SIGNAL_ADD,
                                   next, stream);
    shmemx_signal_wait_until_on_stream(&arrived, SHMEM_CMP_EQ, 1, stream);
    shmemx_putmem_on_stream(buffers[2], buffers[1], bytes, previous, stream);
    shmemx_barrier_all_on_stream(stream);
    shmemx_getmem_on_stream(buffers[3], buffers[2], bytes, next, stream);
    shmemx_team_sync_on_stream(SHMEM_TEAM_WORLD, stream);
    CHECK(!shmemx_stream_destroy(stream));
    CHECK(pattern_holds(buffers[2], bytes, (uint64_t)me));
    CHECK(pattern_holds(buffers[3], bytes, (uint64_t)next));
}

struct fetch {
    shmemx_notify_t notify;
    shmem_ctx_t ctx;
    char *local, *remote;
};

static void fetch_and_record(void *arguments)
{
    const struct fetch *fetch = arguments;
    shmem_ctx_getmem_nbi(fetch->ctx, fetch->local, fetch->remote, MIB, next);
    shmemx_notify_record(fetch->notify, fetch->ctx);
}

static void use_fetched(void *arguments)
{
    CHECK(pattern_holds(((const struct fetch *)arguments)->local, MIB, (uint64_t)next));
}

CASE(a_notify_holds_a_stream_back_until_the_data_is_there)
{
    struct fetch fetch = {.local = calloc(MIB, 1), .remote = shmem_malloc(MIB)};
    CHECK(fetch.local && !shmemx_notify_create(&fetch.notify) && !shmem_ctx_create(0, &fetch.ctx));
    pattern_fill(fetch.remote, MIB, (uint64_t)me);
    shmem_barrier_all();
    CHECK(!shmemx_stream_create(&stream));
    CHECK(!shmemx_notify_wait(fetch.notify, 0, stream));
    shmemx_launch(stream, 1, use_fetched, &fetch, sizeof fetch);
    shmemx_launch(NULL, 1, fetch_and_record, &fetch, 0);
    CHECK(!shmemx_stream_destroy(stream));
    shmem_ctx_destroy(fetch.ctx);
    shmemx_notify_destroy(fetch.notify);
    shmem_free(fetch.remote);
    free(fetch.local);
}

CASE(each_record_satisfies_one_wait)
{
    shmemx_notify_t notify;
    if (me)
        return;
    CHECK(!shmemx_notify_create(&notify) && !shmemx_stream_create(&stream));
    shmemx_notify_record(notify, SHMEM_CTX_DEFAULT);
    shmemx_notify_record(notify, SHMEM_CTX_DEFAULT);
    CHECK(!shmemx_notify_wait(notify, 0, NULL) && !shmemx_notify_wait(notify, 60, NULL));
    CHECK_EQUAL(shmemx_notify_wait(notify, 0.001, NULL), -ETIME);
    CHECK(!shmemx_notify_wait(notify, 0.001, stream));
    CHECK_EQUAL(shmemx_stream_synchronize(stream), -ETIME);
    CHECK(!shmemx_stream_destroy(stream));
    shmemx_notify_destroy(notify);
}
