/* UDMA: transfers, signals, batches and atomics. */
#include "engines.h"

#define SO ACLSHMEMX_UDMA_OP_CONFIG_SO
#define NO_CQE ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE
#define CQE ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT
#define BATCH 7

static uint64_t flag;

/* The quiet for a PE covers every QP. */
static void put_on_all_qps(void *count)
{
    size_t part = *(size_t *)count / UDMA_QPS;
    aclshmemx_udma_put_nbi(dest, source, BUF, 64, part, next, EVENT_ID0, NO_CQE);
    for (int qp = 1; qp < UDMA_QPS; qp++)
        aclshmemx_udma_qp_put_nbi(dest + qp * part, source + qp * part, BUF, 64, part, next, qp, 0);
    aclshmemx_udma_quiet(next);
}

static void get_by_blocks(void *count)
{
    int qp = shmemx_block_index();
    size_t part = *(size_t *)count / UDMA_QPS;
    aclshmemx_udma_qp_get_nbi(dest + qp * part, source + qp * part, BUF, 64, part, next, qp, 0);
    aclshmemx_udma_qp_quiet(next, qp);
}

/* A fenced get reads back what the put before it wrote. */
static void put_then_fenced_get(void *count)
{
    static uint32_t last;
    size_t words = *(size_t *)count;
    aclshmemx_udma_put_nbi(dest, source, BUF, 64, words, next, EVENT_ID0);
    aclshmemx_udma_get_nbi(&last, dest + words - 1, BUF, 64, 1, next, EVENT_ID0,
                           ((aclshmemx_udma_op_config_t){.cqe = 1, .fence = 1}));
    aclshmemx_udma_quiet(next);
    CHECK_EQUAL(last, source[words - 1]);
}

/* A small signal after a large one must be the one that stays. */
static void two_signals(void *count)
{
    size_t words = *(size_t *)count;
    aclshmemx_udma_qp_put_signal_nbi(dest, source, words - 1, &flag, words, next, 2);
    aclshmemx_udma_qp_put_signal_nbi(dest + words - 1, source + words - 1, 1, &flag, words + 1,
                                     next, 2, SO);
    aclshmem_signal_wait_until(&flag, ACLSHMEM_CMP_EQ, words + 1);
    aclshmemx_udma_qp_quiet(next, 2);
    aclshmem_barrier_all();
    CHECK_EQUAL(aclshmem_signal_fetch(&flag), words + 1);
}

/* One state serves a batch of puts for the first half, and another for the second. */
static void put_batches(void *count)
{
    size_t part = *(size_t *)count / (2 * BATCH);
    aclshmemx_submit_state_t state = {0};
    for (size_t i = 0, at = 0; i < 2 * BATCH; i++, at += part) {
        if ((i + 1) % BATCH)
            aclshmemx_udma_put_nbi(dest + at, source + at, BUF, BATCH * 64, part, next, i / BATCH,
                                   NO_CQE, (aclshmemx_defer_t){&state});
        else
            aclshmemx_udma_put_nbi(dest + at, source + at, BUF, BATCH * 64, part, next, i / BATCH,
                                   CQE, (aclshmemx_submit_t){&state});
    }
    aclshmemx_udma_quiet(next);
}

static void get_batch(void *count)
{
    size_t part = *(size_t *)count / (2 * BATCH);
    aclshmemx_submit_state_t state = {0};
    for (size_t i = 0, at = 0; i < 2 * BATCH; i++, at += part)
        aclshmemx_udma_qp_get_nbi(dest + at, source + at, BUF, UB_SIZE, part, next, 1, 0, NO_CQE,
                                  (aclshmemx_defer_t){&state});
    aclshmemx_udma_qp_get_nbi(dest, source, BUF, UB_SIZE, 0, next, 1, 0, CQE,
                              (aclshmemx_submit_t){&state});
    aclshmemx_udma_qp_quiet(next, 1);
}

/* The submit alone must release the batch: the receivers wait, and nobody quiets until then. */
static void batch_without_quiet(void *count)
{
    static uint32_t done, one = 1;
    aclshmemx_submit_state_t state = {0};
    aclshmemx_udma_put_nbi(dest, source, BUF, UB_SIZE, *(size_t *)count, next, 0, NO_CQE,
                           (aclshmemx_defer_t){&state});
    aclshmemx_udma_put_nbi(&done, &one, BUF, UB_SIZE, 1, next, 0, SO, (aclshmemx_submit_t){&state});
    aclshmem_wait_until(&done, ACLSHMEM_CMP_EQ, 1);
    aclshmemx_udma_quiet(next);
}

static void longest_batch(void *count)
{
    const uint32_t room = ACLSHMEMX_UDMA_MAX_BATCH * ACLSHMEMX_UDMA_ENTRY_SIZE;
    size_t last = *(size_t *)count - 1;
    aclshmemx_submit_state_t state = {0};
    for (size_t i = 0; i < last; i++)
        aclshmemx_udma_put_nbi(dest + i, source + i, 0, room, 1, next, 0, NO_CQE,
                               (aclshmemx_defer_t){&state});
    aclshmemx_udma_put_nbi(dest + last, source + last, 0, room, 1, next, 0, CQE,
                           (aclshmemx_submit_t){&state});
    aclshmemx_udma_quiet(next);
}

/* The words on either side must stay 0. */
#define TEST_ATOMICS(T)                                                                            \
    do {                                                                                           \
        static T words[3];                                                                         \
        T *word = &words[1];                                                                       \
        aclshmemx_udma_atomic_set(word, -2, next, SO);                                             \
        CHECK(aclshmemx_udma_atomic_fetch_inc(word, next, SO) == (T)-2);                           \
        aclshmemx_udma_atomic_inc(word, next, SO);                                                 \
        aclshmemx_udma_atomic_add(word, 12, next, SO);                                             \
        CHECK(aclshmemx_udma_atomic_fetch_add(word, -2, next, SO) == 12);                          \
        CHECK(aclshmemx_udma_atomic_compare_swap(word, 9, 1, next) == 10);                         \
        CHECK(aclshmemx_udma_atomic_compare_swap(word, 10, -1, next) == 10);                       \
        CHECK(aclshmemx_udma_atomic_compare_swap(word, -1, 7, next) == (T)-1);                     \
        CHECK(aclshmemx_udma_atomic_swap(word, 0xff, next) == 7);                                  \
        CHECK(aclshmemx_udma_atomic_fetch_and(word, 0x3c, next) == 0xff);                          \
        CHECK(aclshmemx_udma_atomic_fetch_or(word, 0x0f, next) == 0x3c);                           \
        CHECK(aclshmemx_udma_atomic_fetch_xor(word, 0x11, next) == 0x3f);                          \
        aclshmemx_udma_atomic_and(word, 0x27, next, SO);                                           \
        aclshmemx_udma_atomic_or(word, 0x03, next, SO);                                            \
        aclshmemx_udma_atomic_xor(word, 0x41, next, SO);                                           \
        aclshmemx_udma_quiet(next);                                                                \
        CHECK(aclshmemx_udma_atomic_fetch(word, next) == 0x66);                                    \
        aclshmem_barrier_all();                                                                    \
        CHECK(!words[0] && words[1] == 0x66 && !words[2]);                                         \
    } while (0)

void test_udma(void)
{
    /* Each is a multiple of the QPs and of two batches. */
    const size_t counts[] = {28, 28 * 3, 28 * 500, 28 * 9000};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        void (*puts[])(void *) = {put_on_all_qps, put_then_fenced_get, two_signals, put_batches};
        for (size_t k = 0; k < sizeof puts / sizeof *puts; k++) {
            launch(1, puts[k], counts[i]);
            expect(previous, counts[i]);
        }
        launch(UDMA_QPS, get_by_blocks, counts[i]);
        expect(next, counts[i]);
        launch(1, get_batch, counts[i]);
        expect(next, counts[i]);
    }
    /* A put is a plain store, so ThreadSanitizer objects if its own process waits for it. */
    if (npes > 1) {
        launch(1, batch_without_quiet, WORDS_MOST);
        expect(previous, WORDS_MOST);
    }
    launch(1, longest_batch, ACLSHMEMX_UDMA_MAX_BATCH);
    expect(previous, ACLSHMEMX_UDMA_MAX_BATCH);

    TEST_ATOMICS(int32_t);
    TEST_ATOMICS(uint32_t);
    TEST_ATOMICS(int64_t);
    TEST_ATOMICS(uint64_t);
}
