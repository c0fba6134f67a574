/* The timed loops, as a kernel on a GPU. */
#include <aclshmem.hpp>

/* The program's streams are the CPU's, so the kernel runs on CUDA's default one. */
#undef aclrtStream
#include "device.h"

namespace
{
/* A GPU copies the same way for every type. */
__device__ void transfer(const point &point, uint32_t qp, bool defer,
                         aclshmemx_submit_state_t *batch)
{
    bool gets = point.operation == OPERATION_GET;
#define TRANSFER(put, get, ...)                                                                    \
    (gets ? get(point.dest, point.source, WORKSPACE, point.workspace_bytes, point.bytes,           \
                point.peer, __VA_ARGS__)                                                           \
          : put(point.dest, point.source, WORKSPACE, point.workspace_bytes, point.bytes,           \
                point.peer, __VA_ARGS__))
#define UDMA(...) TRANSFER(aclshmemx_udma_qp_put_nbi, aclshmemx_udma_qp_get_nbi, qp, __VA_ARGS__)
    if (point.engine == ENGINE_MTE)
        TRANSFER(aclshmemx_mte_put_nbi, aclshmemx_mte_get_nbi, EVENT_ID0);
    else if (point.engine == ENGINE_SDMA)
        TRANSFER(aclshmemx_sdma_qp_put_nbi, aclshmemx_sdma_qp_get_nbi, qp, EVENT_ID0);
    else if (point.batch < 2)
        UDMA(EVENT_ID0);
    else if (defer)
        UDMA(EVENT_ID0, aclshmemx_defer_t{batch});
    else
        UDMA(EVENT_ID0, aclshmemx_submit_t{batch});
}

/* Each block completes only its own QP. */
__device__ void quiet(const point &point, uint32_t qp)
{
    if (point.engine == ENGINE_MTE ||
        (point.engine == ENGINE_SDMA && point.operation == OPERATION_PUT_SIGNAL))
        aclshmem_quiet();
    else if (point.engine == ENGINE_SDMA)
        aclshmemx_sdma_qp_quiet(WORKSPACE, point.workspace_bytes, qp, EVENT_ID0);
    else
        aclshmemx_udma_qp_quiet(point.peer, qp);
}

/* Only UDMA has a put with a signal. */
__device__ void put_signal(point &point, uint32_t qp)
{
    if (point.engine == ENGINE_MTE || point.engine == ENGINE_SDMA)
        aclshmem_putmem_signal(point.dest, point.source, point.bytes, point.signals,
                               point.first_signal++, ACLSHMEM_SIGNAL_SET, point.peer);
    else
        aclshmemx_udma_qp_put_signal_nbi(point.dest, point.source, point.bytes, point.signals,
                                         point.first_signal++, point.peer, qp);
}

__device__ timed_window run(point &point, uint32_t qp, uint32_t calls)
{
    timed_window span = {AscendC::GetSystemCycle(), 0};
    for (uint32_t count; calls; calls -= count) {
        count = point.batch && point.batch < calls ? point.batch : calls;
        aclshmemx_submit_state_t batch{};
#pragma unroll 1
        for (uint32_t i = 1; i <= count; i++)
            if (point.operation == OPERATION_PUT_SIGNAL)
                put_signal(point, qp);
            else
                transfer(point, qp, i < count, &batch);
        if (point.issue_only)
            span.end = AscendC::GetSystemCycle();
        quiet(point, qp);
    }
    if (!point.issue_only)
        span.end = AscendC::GetSystemCycle();
    return span;
}

__global__ void kernel(point point, timed_window *windows)
{
    uint32_t block = shmemx::grid::block_index();
    point.dest += block * point.stride;
    point.source += block * point.stride;
    point.signals += block;
#pragma unroll 1
    for (int timed = 0; timed < 2; timed++) {
        shmemx::barrier<shmemx::grid>({shmemx::my_pe(), 1, 1});
        timed_window span = run(point, block, timed ? point.calls : WARM_UP_CALLS);
        if (shmemx::block::rank() == 0)
            windows[block] = span;
    }
}

timed_window *gpu_windows;

/* With fewer GPUs than PEs, they are shared. With none, init says so once for all PEs. */
aclError choose(int32_t number)
{
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess && count ? aclrtSetDevice(number % count) : 0;
}

int init(aclshmemx_bootstrap_t how, const aclshmemx_init_attr_t *attr)
{
    if (int status = aclshmemx_init_attr(how, attr))
        return status;
    gpu_windows = static_cast<timed_window *>(aclshmem_malloc(BLOCKS_MOST * sizeof(timed_window)));
    return gpu_windows ? 0 : -ENOMEM;
}

int measure(const point *point, aclrtStream, timed_window *windows)
{
    size_t bytes = size_t(point->blocks) * sizeof(timed_window);
    aclshmemx_launch(kernel, point->blocks, nullptr, *point, gpu_windows);
    return aclrtMemcpy(windows, bytes, gpu_windows, bytes, ACL_MEMCPY_DEVICE_TO_HOST);
}
} // namespace

extern "C" {
__attribute__((visibility("default")))
device_calls isomem_perftest_cuda = {choose, init, aclshmem_malloc, aclrtMemcpy, measure};
}
