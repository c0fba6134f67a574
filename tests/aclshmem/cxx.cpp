/* The C++ forms: templates with configs, tensors, and the launch. With an argument, it makes a
 * transfer longer than its tensor. */
#include "check.h"

#include <aclshmem.hpp>

namespace
{

constexpr int count = 12000;
constexpr aclshmemx_udma_op_config_t fenced = {1, 0, 1, 0};

struct shared {
    float source[count], dest[8][count];
    int64_t word;
    uint64_t signal;
};

AscendC::GlobalTensor<float> tensor(float *data)
{
    AscendC::GlobalTensor<float> tensor;
    tensor.SetGlobalBuffer(data, count);
    return tensor;
}

__global__ __aicore__ void tensors(GM_ADDR memory, int next, int elements)
{
    auto *s = reinterpret_cast<__gm__ shared *>(memory);
    AscendC::LocalTensor<float> buf;
    buf.address_.bufferAddr = 1024;
    buf.address_.dataLen = 64;
    int64_t start = AscendC::GetSystemCycle();
    CHECK_EQUAL(AscendC::GetBlockNum() * AscendC::GetSubBlockNum(), 2);
    if (AscendC::GetBlockIdx() == 0) {
        aclshmemx_sdma_get_nbi(tensor(s->dest[0]), tensor(s->source), buf, elements, next, 0);
        aclshmemx_sdma_notify_record(buf, EVENT_ID0);
        aclshmemx_mte_get_nbi(tensor(s->dest[1]), tensor(s->source), buf, count, next, EVENT_ID0);
        aclshmem_quiet();
    } else {
        aclshmemx_sdma_qp_get_nbi(tensor(s->dest[2]), tensor(s->source), buf, count, next, 1, 0);
        aclshmemx_sdma_qp_notify_record(buf, 1, EVENT_ID0);
    }
    AscendC::PipeBarrier<PIPE_ALL>();
    CHECK(AscendC::GetSystemCycle() > start);
}

void templates(shared *s, int next, int previous)
{
    auto *buf = reinterpret_cast<__ubuf__ float *>(1024);
    aclshmemx_submit_state_t state = {};
    aclshmemx_udma_get_nbi(s->dest[3], s->source, buf, 128, count, next, 0,
                           aclshmemx_defer_t{&state});
    aclshmemx_udma_get_nbi(s->dest[4], s->source, buf, 128, count, next, 0,
                           aclshmemx_submit_t{&state});
    aclshmemx_udma_qp_put_nbi<float, fenced>(s->dest[5], s->source, buf, 64, count, previous, 0, 0);
    aclshmemx_udma_put_signal_nbi(s->dest[6], s->source, count, &s->signal, 5, previous);
    CHECK_EQUAL(aclshmem_signal_wait_until(&s->signal, ACLSHMEM_CMP_NE, 0), 5);
    aclshmem_get(s->dest[7], s->source, count, next);

    aclshmemx_udma_atomic_set<int64_t, ACLSHMEMX_UDMA_OP_CONFIG_SO>(&s->word, -4, next);
    aclshmemx_udma_atomic_inc<int64_t, ACLSHMEMX_UDMA_OP_CONFIG_SO>(&s->word, next);
    aclshmemx_udma_quiet(next);
    CHECK_EQUAL(aclshmemx_udma_atomic_fetch_add(&s->word, 1, next), -3);
    CHECK_EQUAL(aclshmemx_udma_atomic_compare_swap(&s->word, -2, 6, next), -2);
    CHECK_EQUAL(aclshmemx_udma_atomic_fetch_xor(&s->word, 3, next), 6);
    CHECK_EQUAL(aclshmemx_udma_atomic_fetch(&s->word, next), 5);
    aclshmemx_udma_quiet(previous);
}

} // namespace

int main(int argc, char **)
{
    aclshmemx_init_attr_t attr = {};
    attr.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_UDMA;
    CHECK(!aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_SDMA, 2));
    CHECK(!aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr));
    int me = aclshmem_my_pe(), npes = aclshmem_n_pes(), next = (me + 1) % npes;
    auto *s = static_cast<shared *>(aclshmem_calloc(1, sizeof(shared)));
    for (int i = 0; i < count; i++)
        s->source[i] = me + i + 1;
    aclshmem_barrier_all();

    aclrtStream stream;
    CHECK(!aclrtCreateStream(&stream));
    aclshmemx_launch(tensors, 2, stream, reinterpret_cast<uint8_t *>(s), next, count + argc - 1);
    for (int qp = 0; qp < 2; qp++)
        CHECK(!aclrtWaitAndResetNotify(aclshmemx_sdma_get_notify(qp), stream, 0));
    aclshmemx_launch(templates, 1, stream, s, next, (me + npes - 1) % npes);
    CHECK(!aclrtDestroyStream(stream));
    aclshmem_barrier_all();
    for (const auto &dest : s->dest)
        for (int i = 0; i < count; i++)
            CHECK(dest[i] == next + i + 1);
    return aclshmem_finalize();
}
