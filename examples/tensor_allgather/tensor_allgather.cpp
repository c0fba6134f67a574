/* The kernels of the sdma example with tensors, as they are written for an accelerator. */
#include "../example.h"

#include <aclshmem.hpp>

#include <algorithm>

constexpr uint64_t segment = 16 << 20; /* elements that each PE contributes */
constexpr int blocks = 40;

template <typename T> __aicore__ AscendC::LocalTensor<T> workspace()
{
    AscendC::LocalTensor<T> tensor;
    tensor.address_.logicPos = static_cast<uint8_t>(AscendC::TPosition::VECOUT);
    tensor.address_.bufferAddr = WORKSPACE;
    tensor.address_.dataLen = WORKSPACE_SIZE;
    return tensor;
}

template <typename T> __global__ __aicore__ void send_kernel(GM_ADDR data)
{
    int me = aclshmem_my_pe();
    AscendC::GlobalTensor<T> own;
    own.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(data) + me * segment, segment);
    aclshmemx_sdma_put_nbi(own, own, workspace<T>(), segment, (me + 1) % aclshmem_n_pes(),
                           EVENT_ID0);
    aclshmemx_sdma_quiet(workspace<T>(), EVENT_ID0);
}

template <typename T> __global__ __aicore__ void allgather_kernel(GM_ADDR data, bool get)
{
    if ASCEND_IS_AIV {
        int me = aclshmem_my_pe(), npes = aclshmem_n_pes();
        uint64_t block = AscendC::GetBlockIdx();
        uint64_t workers = AscendC::GetBlockNum() * AscendC::GetSubBlockNum();
        uint64_t first = block * (segment / workers) + std::min(block, segment % workers);
        uint64_t count = segment / workers + (block < segment % workers);
        for (int step = 1; step < npes; step++) {
            int peer = (me + step) % npes, owner = get ? peer : me;
            AscendC::GlobalTensor<T> part;
            part.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(data) + owner * segment + first,
                                 count);
            if (get)
                aclshmemx_sdma_qp_get_nbi(part, part, workspace<T>(), count, peer, block,
                                          EVENT_ID0);
            else
                aclshmemx_sdma_qp_put_nbi(part, part, workspace<T>(), count, peer, block,
                                          EVENT_ID0);
        }
        aclshmemx_sdma_qp_quiet(workspace<T>(), block, EVENT_ID0);
    }
}

static uint8_t value(uint64_t index, int step) { return index % 251 + step; }

/* Step 1 sends to the next PE, step 2 gathers by put, and step 3 by get. */
static bool run_step(const example &job, uint8_t *data, int step)
{
    for (uint64_t i = job.pe * segment; i < (job.pe + 1) * segment; i++)
        data[i] = value(i, step);
    aclshmem_barrier_all();
    if (step == 1)
        aclshmemx_launch(send_kernel<uint8_t>, 1, job.stream, data);
    else
        aclshmemx_launch(allgather_kernel<uint8_t>, blocks, job.stream, data, step == 3);
    example_try(aclrtSynchronizeStream(job.stream));
    aclshmem_barrier_all();

    uint64_t first = step == 1 ? (job.pe + job.npes - 1) % job.npes * segment : 0;
    uint64_t count = step == 1 ? segment : job.npes * segment;
    bool right = true;
    for (uint64_t i = first; i < first + count; i++)
        right &= data[i] == value(i, step);
    return right;
}

int main(int argc, char **argv)
{
    example job = example_parse(argc, argv);
    example_try(aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_SDMA, blocks));
    example_start(&job, ACLSHMEM_DATA_OP_SDMA);
    auto *data = static_cast<uint8_t *>(example_calloc(job.npes, segment));
    bool right = true;
    for (int step = 1; step <= 3; step++)
        right &= run_step(job, data, step);
    aclshmem_free(data);
    return example_finish(&job, right);
}
