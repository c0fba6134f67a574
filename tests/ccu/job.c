/* CCU schedules on a ring of PEs, whether or not they share a machine. */
#include "check.h"

#include <ccu.h>
#include <shmemx.h>
#include <stdlib.h>
#include <string.h>

#define WORDS ((size_t)100000) /* several stripes of a reduction, and enough for the engine */
#define OK(call) CHECK_EQUAL(call, CCU_SUCCESS)

static int me, npes, next_pe, previous_pe;
static EndpointHandle endpoint;
static ChannelHandle next, previous;
static shmemx_stream_t stream;
static uint64_t *mine, *theirs; /* symmetric */
static uint64_t *own;           /* private */
static int recordings;

static uint64_t at(const void *address) { return (uintptr_t)address; }
static LocalAddr local(const void *address) { return CcuLocal(CcuConstant(at(address))); }
static RemoteAddr remote(const void *address) { return CcuRemote(CcuConstant(at(address))); }

static Variable word_of(const void *array, Variable index)
{
    return CcuCompute(CcuConstant(at(array)), CCU_ADD, CcuCompute(index, CCU_MUL, CcuConstant(8)));
}

static CcuKernelHandle kernel_of(CcuResult (*function)(CcuKernelArg), void *argument)
{
    CcuKernelHandle kernel;
    OK(HcommCcuKernelRegister(function, argument, &kernel));
    return kernel;
}

static void launch(CcuKernelHandle kernel, uint64_t first, uint64_t second, uint64_t third)
{
    OK(HcommCcuKernelLaunch(kernel, (uint64_t[]){first, second, third}, 3, stream));
}

static void finish(void)
{
    CHECK_EQUAL(shmemx_stream_synchronize(stream), 0);
    shmem_barrier_all();
}

static uint64_t pattern(int pe, size_t i) { return (uint64_t)(pe + 1) * 1000000 + i; }

static void reset(void)
{
    shmem_barrier_all();
    for (size_t i = 0; i < WORDS; i++) {
        mine[i] = pattern(me, i);
        theirs[i] = own[i] = 0;
    }
    shmem_barrier_all();
}

static CcuResult write_range(__attribute__((unused)) CcuKernelArg argument)
{
    recordings++;
    return Write(next, CcuRemote(CcuArgument(0)), CcuLocal(CcuArgument(1)), CcuArgument(2),
                 CcuEventCreate());
}

static void each_launch_has_its_own_values(void)
{
    reset();
    CcuKernelHandle kernel = kernel_of(write_range, NULL);
    CHECK_EQUAL(theirs[0], 0);
    shmem_barrier_all();
    launch(kernel, at(theirs), at(mine + 5), 8);
    launch(kernel, at(theirs + 2), at(mine + 2), (WORDS - 3) * 8);
    launch(kernel, 0, 0, 0);
    OK(HcommCcuKernelDestroy(kernel));
    shmem_barrier_all();
    CHECK_EQUAL(recordings, 1);
    CHECK_EQUAL(theirs[0], pattern(previous_pe, 5));
    CHECK_EQUAL(theirs[1] | theirs[WORDS - 1], 0);
    for (size_t i = 2; i < WORDS - 1; i++)
        CHECK_EQUAL(theirs[i], pattern(previous_pe, i));
}

static CcuResult read_then_copy(__attribute__((unused)) CcuKernelArg argument)
{
    Event event = CcuEventCreate();
    Variable half = CcuConstant(WORDS * 4);
    Read(next, local(own), remote(mine), half, event, 0x8000);
    Read(previous, local(own + WORDS / 2), remote(mine + WORDS / 2), half, event, 2);
    EventWait(event, 0x8002);
    CcuLocalCopy(local(theirs), local(own), CcuConstant(WORDS * 8), event, 1);
    EventWait(event);
    return CcuLocalCopy(local(own + 1), local(own), half, event, 1);
}

static void a_wait_makes_reads_visible(void)
{
    reset();
    launch(kernel_of(read_then_copy, NULL), 0, 0, 0);
    finish();
    for (size_t i = 0; i < WORDS; i++)
        CHECK_EQUAL(theirs[i], pattern(i < WORDS / 2 ? next_pe : previous_pe, i));
    for (size_t i = 0; i < WORDS / 2; i++)
        CHECK_EQUAL(own[i + 1], pattern(next_pe, i));
}

/* own[k] = mine[first OP second] for each operator, and then counts of the turns of loops. */
static CcuResult calculate(__attribute__((unused)) CcuKernelArg argument)
{
    Event event = CcuEventCreate();
    Variable word = CcuConstant(8), sum = CcuConstant(0);
    for (int op = CCU_ADD; op <= CCU_MAX; op++) {
        Variable index = CcuCompute(CcuArgument(0), (CcuOperator)op, CcuArgument(1));
        CcuLocalCopy(local(own + op), CcuLocal(word_of(mine, index)), word, event, 1);
    }
    Variable count = CcuArgument(2);
    Variable outer = CcuLoopBegin(count);
    Variable inner = CcuLoopBegin(outer);
    CcuAssign(sum, CcuCompute(sum, CCU_ADD, inner));
    CcuLoopEnd();
    /* Neither changes how often the loop runs. */
    CcuAssign(outer, CcuConstant(0));
    CcuAssign(count, CcuConstant(0));
    CcuLoopEnd();
    return CcuLocalCopy(local(own + 7), CcuLocal(word_of(mine, sum)), word, event, 1);
}

static void arithmetic_and_loops_match_c(void)
{
    reset();
    CcuKernelHandle kernel = kernel_of(calculate, NULL);
    unsigned seed = 1;
    for (uint64_t turns = 0; turns < 40; turns++) {
        uint64_t b = 1 + (uint64_t)rand_r(&seed) % 100, a = b + (uint64_t)rand_r(&seed) % 500;
        uint64_t expected[8] = {a + b, a - b, a * b, a / b, a % b, b, a, 0};
        for (uint64_t outer = 0; outer < turns; outer++)
            for (uint64_t inner = 0; inner < outer; inner++)
                expected[7] += inner;
        OK(HcommCcuKernelLaunch(kernel, (uint64_t[]){a, b, turns}, 3, NULL));
        for (int i = 0; i < 8; i++)
            CHECK_EQUAL(own[i], pattern(me, expected[i]));
    }
}

/* Round r sends the words from mine[r], and the receiver keeps the last that it sees. */
static CcuResult hand_over(__attribute__((unused)) CcuKernelArg argument)
{
    Event event = CcuEventCreate();
    Variable bytes = CcuCompute(CcuArgument(1), CCU_MUL, CcuConstant(8));
    Variable last = word_of(theirs - 1, CcuArgument(1));
    Variable round = CcuLoopBegin(CcuArgument(0));
    Write(next, remote(theirs), CcuLocal(word_of(mine, round)), bytes, event);
    CcuNotifyRecord(next, 0);
    CcuNotifyWait(previous, 0);
    CcuLocalCopy(CcuLocal(word_of(own, round)), CcuLocal(last), CcuConstant(8), event, 2);
    EventWait(event, 2);
    CcuNotifyRecord(previous, 15);
    CcuNotifyWait(next, 15);
    return CcuLoopEnd();
}

static void a_notify_follows_the_data(size_t rounds, size_t words)
{
    reset();
    launch(kernel_of(hand_over, NULL), rounds, words, 0);
    finish();
    for (size_t round = 0; round < rounds; round++)
        CHECK_EQUAL(own[round], pattern(previous_pe, round + words - 1));
}

struct reduction {
    ChannelHandle channel;
    CcuDataType type;
    CcuReduceOp op;
};

static CcuResult reduce(CcuKernelArg argument)
{
    const struct reduction *how = argument;
    CcuLoopBegin(CcuArgument(1));
    CcuWriteReduce(how->channel, remote(theirs), local(mine), CcuArgument(0), how->type, how->op,
                   CcuEventCreate(), 1);
    return CcuLoopEnd();
}

static void reductions_into_one_range_lose_nothing(void)
{
    struct reduction how = {0, CCU_TYPE_UINT64, CCU_REDUCE_SUM};
    ChannelHandle channel;
    for (int pe = 0; pe < npes; pe++)
        OK(HcommChannelCreate(endpoint, pe, pe ? &channel : &how.channel));
    reset();
    CcuKernelHandle kernel = kernel_of(reduce, &how);
    launch(kernel, WORDS * 8, 10, 0);
    OK(HcommCcuKernelLaunch(kernel, (uint64_t[]){WORDS * 8, 10}, 2, NULL));
    finish();
    for (size_t i = 0; me == 0 && i < WORDS; i++) {
        uint64_t sum = 0;
        for (int pe = 0; pe < npes; pe++)
            sum += 20 * pattern(pe, i);
        CHECK_EQUAL(theirs[i], sum);
    }
}

static void each_type_reduces_as_itself(void)
{
    /* Bits of the target, the source and the result. */
    static const struct {
        CcuDataType type;
        CcuReduceOp op;
        uint64_t bytes, target, source, result;
    } cases[] = {
        {CCU_TYPE_INT8, CCU_REDUCE_MIN, 1, 1, 0xff, 0xff},
        {CCU_TYPE_UINT8, CCU_REDUCE_MIN, 1, 1, 0xff, 1},
        {CCU_TYPE_INT16, CCU_REDUCE_MAX, 2, 0x8000, 1, 1},
        {CCU_TYPE_UINT16, CCU_REDUCE_MAX, 2, 0x8000, 1, 0x8000},
        {CCU_TYPE_INT32, CCU_REDUCE_PROD, 4, 3, 0xffffffff, 0xfffffffd},
        {CCU_TYPE_UINT32, CCU_REDUCE_SUM, 4, 2, 0xffffffff, 1},
        {CCU_TYPE_INT64, CCU_REDUCE_MIN, 8, 2, UINT64_MAX, UINT64_MAX},
        {CCU_TYPE_FLOAT, CCU_REDUCE_SUM, 4, 0x3f800000, 0x40000000, 0x40400000},
        {CCU_TYPE_DOUBLE, CCU_REDUCE_PROD, 8, 1UL << 62, 1UL << 62, 0x401UL << 52},
        {CCU_TYPE_HALF, CCU_REDUCE_SUM, 2, 0x3c00, 0x4000, 0x4200},
        {CCU_TYPE_BFLOAT16, CCU_REDUCE_SUM, 2, 0x3f80, 0x4000, 0x4040},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        theirs[0] = cases[i].target;
        mine[0] = cases[i].source;
        shmem_barrier_all();
        struct reduction how = {next, cases[i].type, cases[i].op};
        launch(kernel_of(reduce, &how), cases[i].bytes, 1, 0);
        finish();
        CHECK_EQUAL(theirs[0], cases[i].result);
    }
}

static void memory_may_be_registered_late(void)
{
    static uint64_t global;
    reset();
    OK(HcommMemReg(endpoint, &global, sizeof global));
    shmem_barrier_all();
    launch(kernel_of(write_range, NULL), at(&global), at(mine), 8);
    finish();
    CHECK_EQUAL(global, pattern(previous_pe, 0));
}

static void connect_ring(void)
{
    OK(HcommEndpointCreate((uint32_t)me, &endpoint));
    OK(HcommMemReg(endpoint, mine, WORDS * 8));
    OK(HcommMemReg(endpoint, theirs, WORDS * 8));
    OK(HcommMemReg(endpoint, own, WORDS * 8));
    OK(HcommChannelCreate(endpoint, next_pe, &next));
    OK(HcommChannelCreate(endpoint, previous_pe, &previous));
    CHECK_EQUAL(next == previous, npes < 3);
    for (CcuChannelStatus status = CCU_CHANNEL_CONNECTING; status != CCU_CHANNEL_READY;)
        OK(HcommChannelGetStatus(next, &status));
}

int main(void)
{
    shmem_init();
    me = shmem_my_pe();
    npes = shmem_n_pes();
    next_pe = (me + 1) % npes;
    previous_pe = (me + npes - 1) % npes;
    mine = shmem_malloc(WORDS * 8);
    theirs = shmem_malloc(WORDS * 8);
    own = malloc(WORDS * 8);
    CHECK(mine && theirs && own);
    CHECK_EQUAL(shmemx_stream_create(&stream), 0);
    connect_ring();

    each_launch_has_its_own_values();
    a_wait_makes_reads_visible();
    arithmetic_and_loops_match_c();
    a_notify_follows_the_data(200, 1);
    a_notify_follows_the_data(20, WORDS / 2);
    reductions_into_one_range_lose_nothing();
    each_type_reduces_as_itself();
    memory_may_be_registered_late();

    /* A new endpoint in the old one's place counts notifies afresh. Finalize takes it down. */
    OK(HcommEndpointDestroy(endpoint));
    connect_ring();
    a_notify_follows_the_data(10, 1);
    shmemx_stream_destroy(stream);
    shmem_finalize();
    free(own);
}
