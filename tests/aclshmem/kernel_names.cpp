/* A kernel that uses the accelerator's further names, and hands a TBuf to each form of call. */
#include "check.h"

#include <aclshmem.hpp>

namespace
{

constexpr int count = 100;
constexpr int last_frame = ACLSHMEM_CYCLE_PROF_FRAME_CNT - 1;

/* The positions' short names are free for programs. */
[[maybe_unused]] constexpr int GM = 0, VECOUT = 0;

struct shared {
    int source[count], dest[5][count];
};

template <typename T> ACLSHMEM_DEVICE AscendC::GlobalTensor<T> tensor(__gm__ T *data)
{
    if (!data)
        aclshmemi_kernel_abort("there is no data for %d elements\n", count);
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(data, count);
    return tensor;
}

ACLSHMEM_DEVICE AscendC::LocalTensor<int> workspace()
{
    AscendC::LocalTensor<int> buf;
    buf.address_.logicPos = TPosition::VECOUT;
    CHECK_EQUAL(buf.address_.logicPos, static_cast<uint8_t>(AscendC::TPosition::VECOUT));
    buf.address_.bufferAddr = 1024;
    buf.address_.dataLen = 64;
    return buf;
}

__global__ __aicore__ void fetch(__gm__ shared *on_device, __gm__ shared *on_host, int next)
{
    using namespace AscendC;
    TBuf<TPosition::VECOUT> buf;
    const auto source = tensor(on_host->source);
    SHMEMI_PROF_START(last_frame);
    aclshmemx_sdma_get_nbi(tensor(on_device->dest[0]), source, buf, count, next, EVENT_ID0);
    aclshmemx_sdma_quiet(buf, EVENT_ID0);
    aclshmemx_sdma_get_nbi(on_device->dest[1], on_host->source, buf, 64, count, next, EVENT_ID0);
    aclshmemx_sdma_quiet(buf, 64, EVENT_ID0);
    aclshmemx_sdma_qp_get_nbi(tensor(on_device->dest[2]), source, workspace(), count, next, 0, 0);
    aclshmemx_sdma_qp_quiet(buf, 0, EVENT_ID0);
    aclshmemx_sdma_qp_quiet(buf, 64, 0, EVENT_ID0);
    PipeBarrier<PIPE_MTE3>();
    aclshmemx_mte_get_nbi(tensor(on_device->dest[3]), source, buf, count, next, EVENT_ID0);
    aclshmem_quiet();
    pipe_barrier(PIPE_ALL);
    aclshmemx_udma_get_nbi(on_device->dest[4], on_host->source, buf, 64, count, next, EVENT_ID0);
    aclshmemx_udma_quiet(next);
    SHMEMI_PROF_END(last_frame);
}

} // namespace

int main()
{
    aclshmemx_init_attr_t attr = {};
    attr.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_UDMA;
    CHECK(!aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr));
    int me = aclshmem_my_pe(), next = (me + 1) % aclshmem_n_pes();
    auto *on_device = static_cast<shared *>(aclshmemx_malloc(sizeof(shared), DEVICE_SIDE));
    auto *on_host = static_cast<shared *>(aclshmemx_malloc(sizeof(shared), HOST_SIDE));
    for (int i = 0; i < count; i++)
        on_host->source[i] = me + i + 1;
    aclshmem_barrier_all();

    aclshmemx_launch(fetch, 1, nullptr, on_device, on_host, next);
    pipe_barrier(PIPE_MTE3);
    for (const auto &dest : on_device->dest)
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(dest[i], next + i + 1);
    CHECK_EQUAL(aclshmemx_prof_take(0, last_frame).calls, 1);
    aclshmemx_free(on_host, HOST_SIDE);
    aclshmemx_free(on_device, DEVICE_SIDE);
    return aclshmem_finalize();
}
