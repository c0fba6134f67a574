/* aclshmem kernels that give the same results on a CPU and on a GPU. */
#include <aclshmem.hpp>

#include "../../../examples/example.h"
#include "../../support/check.h"

#include <vector>

constexpr int blocks = 4, part = 1001, count = blocks * part;
enum { OWN, MTE, SDMA, TENSOR, BATCH, SIGNALLED, NOTIFIED, ROWS };

struct table {
    int16_t rows[ROWS][count];
    uint64_t signals[blocks], seen[blocks];
    int64_t total, fetched[8];
    int32_t word, greeting;
    struct {
        int line; /* of a check that failed */
        int words[4], strided[12];
        double real;
        char letters[8];
        uint64_t signal;
    } typed;
};

/* A function that kernels call. */
__device__ __aicore__ inline int next_pe() { return (aclshmem_my_pe() + 1) % aclshmem_n_pes(); }

__global__ __aicore__ void transfers(__gm__ table *t)
{
    auto qp = uint32_t(AscendC::GetBlockIdx());
    int first = int(qp) * part, next = next_pe();
    int previous = (aclshmem_my_pe() + aclshmem_n_pes() - 1) % aclshmem_n_pes();
    int16_t *own = t->rows[OWN] + first;
    aclshmemx_mte_put_nbi(t->rows[MTE] + first, own, 1024, 1024, part, next, EVENT_ID0);
    aclshmem_quiet();
    aclshmemx_sdma_qp_get_nbi(t->rows[SDMA] + first, own, 1024, 64, part, previous, qp, EVENT_ID0);
    aclshmemx_sdma_qp_quiet(1024, 64, qp, EVENT_ID0);

    AscendC::GlobalTensor<int16_t> to, from;
    AscendC::LocalTensor<int16_t> workspace;
    workspace.address_.bufferAddr = 1024;
    workspace.address_.dataLen = 64;
    to.SetGlobalBuffer(t->rows[TENSOR] + first, part);
    from.SetGlobalBuffer(own, part);
    aclshmemx_sdma_qp_put_nbi(to, from, workspace, part, next, qp, EVENT_ID0);
    aclshmemx_sdma_qp_quiet(workspace, qp, EVENT_ID0);

    aclshmemx_submit_state_t state{};
    int16_t *batch = t->rows[BATCH] + first;
    aclshmemx_udma_qp_put_nbi(batch, own, 1024, 128, 1, next, qp, 0, aclshmemx_defer_t{&state});
    aclshmemx_udma_qp_put_nbi(batch + 1, own + 1, 1024, 128, part - 1, next, qp, 0,
                              aclshmemx_submit_t{&state});
    aclshmemx_udma_qp_put_signal_nbi<int16_t, ACLSHMEMX_UDMA_OP_CONFIG_SO>(
        t->rows[SIGNALLED] + first, own, part, t->signals + qp, 40 + qp, next, qp);
    aclshmemx_udma_qp_quiet(next, qp);
    t->seen[qp] = aclshmem_signal_wait_until(t->signals + qp, ACLSHMEM_CMP_NE, 0);
    aclshmem_barrier_all();

    aclshmemx_sdma_qp_get_nbi(t->rows[NOTIFIED] + first, t->rows[MTE] + first, 1024, 64, part, next,
                              qp, EVENT_ID0);
    aclshmemx_sdma_qp_notify_record(1024, 64, qp, EVENT_ID0);
}

/* Each takes effect once for the block, however many threads a GPU gives it. */
__global__ __aicore__ void atomics(__gm__ table *t)
{
    int next = next_pe();
    int64_t start = AscendC::GetSystemCycle();
    aclshmemx_udma_atomic_add(&t->total, int64_t{1} << 40, 0);
    aclshmemx_udma_atomic_inc(&t->total, 0);
    aclshmemx_udma_atomic_set(&t->word, -7, next);
    aclshmemx_udma_quiet(next);
    t->fetched[0] = aclshmemx_udma_atomic_fetch_add(&t->word, 19, next);
    t->fetched[1] = aclshmemx_udma_atomic_fetch_or(&t->word, 3, next);
    t->fetched[2] = aclshmemx_udma_atomic_fetch_and(&t->word, 6, next);
    t->fetched[3] = aclshmemx_udma_atomic_fetch_xor(&t->word, 3, next);
    t->fetched[4] = aclshmemx_udma_atomic_compare_swap(&t->word, 5, 8, next);
    t->fetched[5] = aclshmemx_udma_atomic_swap(&t->word, 1, next);
    t->fetched[6] = aclshmemx_udma_atomic_fetch(&t->word, next);
    t->fetched[7] =
        AscendC::GetBlockNum() * AscendC::GetSubBlockNum() + (AscendC::GetSystemCycle() >= start);
    if (void *theirs = aclshmem_ptr(&t->greeting, next))
        *static_cast<int32_t *>(theirs) = aclshmem_my_pe();
    else
        aclshmem_int32_p(&t->greeting, aclshmem_my_pe(), next);
    aclshmem_fence();
    AscendC::PipeBarrier<PIPE_ALL>();
    aclshmemx_udma_quiet(0);
}

#define EXPECT(condition) ((condition) ? 0 : t->typed.line = __LINE__)

/* Every thread of a GPU's block checks every result. */
__global__ __aicore__ void typed_calls(__gm__ table *t)
{
    int next = next_pe(), *words = t->typed.words;
    int numbers[4] = {1, 12, 7, 12}, got[4] = {}, fetched = 0;
    SHMEMI_PROF_START(5);
    aclshmem_int_put_nbi(words, numbers, 4, next);
    aclshmem_p(&t->typed.real, 2.5, next);
    aclshmem_int_ibput(t->typed.strided, numbers, 5, 2, 2, 2, next);
    aclshmem_quiet();
    EXPECT(aclshmem_int_atomic_fetch_add(words, 4, next) == 1);
    EXPECT(aclshmem_atomic_compare_swap(words, 5, 6, next) == 5);
    aclshmem_int32_atomic_xor(words, 3, next);
    aclshmem_fence();
    aclshmem_int_atomic_swap_nbi(&fetched, words, 2, next);
    aclshmem_quiet();
    EXPECT(fetched == 5 && aclshmem_double_g(&t->typed.real, next) == 2.5);
    aclshmem_int_iget(got, t->typed.strided + 1, 2, 5, 2, next);
    EXPECT(got[0] == 12 && got[1] == 0 && got[2] == 12);
    aclshmem_get32(got, words, 4, next);
    EXPECT(got[0] == 2 && got[3] == 12);
    aclshmem_putmem_signal(t->typed.letters, "letters", 8, &t->typed.signal, 3, ACLSHMEM_SIGNAL_ADD,
                           next);
    SHMEMI_PROF_END(5);

    aclshmem_uint64_wait_until(&t->typed.signal, ACLSHMEM_CMP_NE, 0);
    EXPECT(aclshmem_signal_fetch(&t->typed.signal) == 3 && t->typed.letters[6] == 's');
    size_t indices[4] = {};
    int all_but_last[4] = {1, 1, 1, 0};
    EXPECT(aclshmem_test(words, ACLSHMEM_CMP_EQ, 2) &&
           !aclshmem_int_test(words, ACLSHMEM_CMP_GT, 2));
    EXPECT(aclshmem_int_wait_until_any(words, 4, nullptr, ACLSHMEM_CMP_EQ, 7) == 2);
    EXPECT(aclshmem_int_wait_until_any(words, 3, all_but_last, ACLSHMEM_CMP_EQ, 7) == SIZE_MAX);
    EXPECT(aclshmem_int_test_some(words, 4, indices, nullptr, ACLSHMEM_CMP_GT, 7) == 2);
    EXPECT(indices[0] == 1 && indices[1] == 3);
    EXPECT(!aclshmem_int_test_all_vector(words, 4, nullptr, ACLSHMEM_CMP_EQ, numbers));
    aclshmem_int_wait_until_all(words, 4, all_but_last, ACLSHMEM_CMP_EQ, 12);
    SHMEMI_PROF_START(5);
    aclshmem_sync_all();
    SHMEMI_PROF_END(5);
}

static int16_t value(int pe, int i) { return int16_t(pe * count + i + 1); }

static void check_results(const example &job, const table &t)
{
    int previous = (job.pe + job.npes - 1) % job.npes;
    for (int row = MTE; row < ROWS; row++)
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(t.rows[row][i], value(row == NOTIFIED ? job.pe : previous, i));
    for (int qp = 0; qp < blocks; qp++)
        CHECK_EQUAL(t.seen[qp], 40 + qp);
    CHECK(std::vector<int64_t>(t.fetched, t.fetched + 8) ==
          (std::vector<int64_t>{-7, 12, 15, 6, 5, 8, 1, 2}));
    CHECK_EQUAL(t.total, job.pe ? 0 : job.npes * ((int64_t{1} << 40) + 1));
    CHECK_EQUAL(t.greeting, previous);
    CHECK_EQUAL(t.typed.line, 0);
    aclshmemx_prof_t timed = aclshmemx_prof_take(0, 5);
    CHECK(timed.calls == 2 && timed.nanoseconds > 0 && aclshmemx_prof_take(0, 5).calls == 0);
}

int main(int argc, char **argv)
{
    example job = example_parse(argc, argv);
    example_try(aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_SDMA, blocks));
    example_try(aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_UDMA, blocks));
    example_start(&job, ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_UDMA);
    auto *symmetric = static_cast<table *>(example_calloc(1, sizeof(table)));
    void *aligned = aclshmem_align(256, 1);
    CHECK(aligned && uintptr_t(aligned) % 256 == 0);
    aclshmem_free(aligned);
    static table own;
    for (int i = 0; i < count; i++)
        own.rows[OWN][i] = value(job.pe, i);
    example_try(aclrtMemcpy(symmetric, sizeof own, &own, sizeof own, ACL_MEMCPY_HOST_TO_DEVICE));
    aclshmem_barrier_all();

    aclshmemx_launch(atomics, 1, nullptr, symmetric);
    aclshmemx_launch(typed_calls, 1, nullptr, symmetric);
    aclshmemx_launch(transfers, blocks, job.stream, symmetric);
    for (uint32_t qp = 0; qp < blocks; qp++)
        example_try(aclrtWaitAndResetNotify(aclshmemx_sdma_get_notify(qp), nullptr, 0));
    example_try(aclrtSynchronizeStream(job.stream));
    aclshmem_barrier_all();

    example_try(aclrtMemcpy(&own, sizeof own, symmetric, sizeof own, ACL_MEMCPY_DEVICE_TO_HOST));
    check_results(job, own);
    CHECK(aclshmem_g(&symmetric->typed.real, 0) == 2.5);
    aclshmem_free(symmetric);
    return example_finish(&job, true);
}
