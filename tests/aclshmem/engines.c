/* MTE, SDMA, notifies and the host's runtime. With the argument "roce", UDMA uses the network. */
#include "engines.h"

#include <stdlib.h>
#include <string.h>

int me, npes, next, previous;
uint32_t *source, *dest;
static aclrtStream stream;
static uint32_t generation;

static uint32_t value(int pe, size_t i) { return (generation * 8 + pe) * WORDS_MOST + i; }

/* Gives `source` new values on all PEs, and clears `dest`. */
static void refill(void)
{
    aclshmem_barrier_all();
    generation++;
    for (size_t i = 0; i < WORDS_MOST; i++)
        source[i] = value(me, i);
    memset(dest, 0, WORDS_MOST * sizeof *dest);
    aclshmem_barrier_all();
}

static void expect_now(int pe, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK(dest[i] == value(pe, i));
    CHECK(count == WORDS_MOST || !dest[count]);
}

void expect(int pe, size_t count)
{
    aclshmem_barrier_all();
    expect_now(pe, count);
}

void launch(int blocks, void (*kernel)(void *), size_t count)
{
    refill();
    shmemx_launch(stream, blocks, kernel, &count, sizeof count);
    CHECK(!aclrtSynchronizeStream(stream));
}

struct part {
    size_t first, count;
    int qp;
};

static struct part own_part(const void *count)
{
    size_t all = *(const size_t *)count, block = shmemx_block_index(), n = shmemx_block_count();
    return (struct part){all * block / n, all * (block + 1) / n - all * block / n, (int)block};
}

static void mte_put(void *count)
{
    struct part p = own_part(count);
    aclshmemx_mte_put_nbi(dest + p.first, source + p.first, 32, 4, p.count, next, EVENT_ID0);
    aclshmem_quiet();
}

static void mte_get(void *count)
{
    struct part p = own_part(count);
    aclshmemx_mte_get_nbi(dest + p.first, source + p.first, 0, UB_SIZE, p.count, next, EVENT_ID1);
    aclshmem_quiet();
}

static void sdma_put(void *count)
{
    aclshmemx_sdma_put_nbi(dest, source, (uint8_t *)BUF, 64, *(size_t *)count, next, EVENT_ID0);
    aclshmemx_sdma_quiet(BUF, 64, EVENT_ID0);
}

/* The local side may be any memory. */
static void sdma_get(void *count)
{
    size_t words = *(size_t *)count;
    uint32_t *private = calloc(words + 1, sizeof *private);
    aclshmemx_sdma_get_nbi(private, source, 0, 64, words, next, EVENT_ID0);
    aclshmemx_sdma_quiet(0, 64, EVENT_ID0);
    size_t bytes = words * sizeof *dest;
    CHECK(!aclrtMemcpy(dest, bytes, private, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    free(private);
}

/* The blocks take the QPs in reverse, since nothing ties the two numbers. */
static void sdma_qp_put(void *count)
{
    struct part p = own_part(count);
    int qp = SDMA_QPS - 1 - p.qp;
    aclshmemx_sdma_qp_put_nbi(dest + p.first, source + p.first, BUF, 64, p.count, next, qp, 0);
    aclshmemx_sdma_qp_quiet(BUF, 64, qp, EVENT_ID0);
}

static void sdma_qp_get_notify(void *count)
{
    struct part p = own_part(count);
    aclshmemx_sdma_qp_get_nbi(dest + p.first, source + p.first, BUF, 64, p.count, next, p.qp, 0);
    if (p.qp)
        aclshmemx_sdma_qp_notify_record(BUF, 64, p.qp, EVENT_ID0);
    else
        aclshmemx_sdma_notify_record(BUF, 64, EVENT_ID0);
}

static void test_transfers(size_t count)
{
    launch(5, mte_put, count);
    expect(previous, count);
    launch(5, mte_get, count);
    expect_now(next, count);
    launch(1, sdma_put, count);
    expect(previous, count);
    launch(1, sdma_get, count);
    expect_now(next, count);
    launch(count == WORDS_MOST ? SDMA_QPS : 3, sdma_qp_put, count);
    expect(previous, count);
    launch(3, sdma_qp_get_notify, count);
    for (int qp = 0; qp < 3; qp++)
        CHECK(!aclrtWaitAndResetNotify(aclshmemx_sdma_get_notify(qp), NULL, 0));
    expect_now(next, count);
}

static void timed(void *unused)
{
    (void)unused;
    for (int i = 0; i <= shmemx_block_index(); i++) {
        SHMEMI_PROF_START(5);
        usleep(1000);
        SHMEMI_PROF_END(5);
    }
}

static void test_timing(void)
{
    shmemx_launch(NULL, 3, timed, NULL, 0);
    for (int block = 0; block < 3; block++) {
        aclshmemx_prof_t sums = aclshmemx_prof_take(block, 5);
        CHECK_EQUAL(sums.calls, block + 1);
        CHECK(sums.nanoseconds >= sums.calls * 1000000);
        CHECK_EQUAL(aclshmemx_prof_take(block, 5).nanoseconds, 0);
        CHECK_EQUAL(aclshmemx_prof_take(block, 4).calls, 0);
    }
}

int main(int argc, char **argv)
{
    int roce = argc > 1 && !strcmp(argv[1], "roce");
    data_op_engine_type_t udma = roce ? ACLSHMEM_DATA_OP_ROCE : ACLSHMEM_DATA_OP_UDMA;
    aclshmemx_init_attr_t attr = {.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_SDMA | udma};
    CHECK(!aclInit(NULL) && !aclrtSetDevice(3) && !aclrtCreateStream(&stream));
    CHECK(!aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_SDMA, SDMA_QPS));
    CHECK(!aclshmemx_set_qp_num(udma, UDMA_QPS));
    CHECK(!aclshmemx_set_udma_config(189 * 1024, 128, 0));
    CHECK(!aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr));
    me = aclshmem_my_pe();
    npes = aclshmem_n_pes();
    next = (me + 1) % npes;
    previous = (me + npes - 1) % npes;
    source = aclshmem_malloc(WORDS_MOST * sizeof *source);
    dest = aclshmem_align(4096, WORDS_MOST * sizeof *dest);
    CHECK(source && dest && (uintptr_t)dest % 4096 == 0);

    /* Nothing, a word, a copy at issue, one that may be queued, and one that may be shared. */
    const size_t counts[] = {0, 1, 1001, 30001, WORDS_MOST};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        test_transfers(counts[i]);
    test_udma();
    test_high_level();
    test_timing();

    aclshmem_free(dest);
    aclshmem_free(source);
    CHECK(!aclrtDestroyStream(stream) && !aclshmem_finalize());
    CHECK(!aclrtResetDevice(3) && !aclFinalize());
    return 0;
}
