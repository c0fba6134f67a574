/* The library's own kernels: a stream's calls, atomics for the host's threads, and the inbox. */

/* The plugin finds the view by its name. */
#define ISOMEM_CUDA_VIEW_LINKAGE

#include "gpu/driver.h"

#include "collective.cuh"

#include <isomem/cuda/current.cuh>

using namespace shmemx;

static ISOMEM_DEVICE void notify_wait(int notify, uint64_t timeout, const char *call)
{
    unsigned *records = detail::notify_word(ISOMEM_CUDA_JOB, notify, call);
    auto take = [=] {
        unsigned seen = detail::load(records);
        return seen && atomicCAS(records, seen, seen - 1) == seen;
    };
    if (!detail::await(ISOMEM_CUDA_JOB, timeout ? timeout : isomem_cuda_current.timeout, take))
        detail::expire(ISOMEM_CUDA_JOB, ISOMEM_CUDA_NOTIFY_EXPIRED, call, 0, nullptr,
                       uint64_t(notify));
}

extern "C" __global__ void isomem_cuda_step(gpu_step step)
{
    switch (step.kind) {
    case GPU_SIGNAL:
        shmemx::signal(step.word, step.value, step.operation, step.pe, "shmemx_cuda_signal");
        break;
    case GPU_WAIT:
        wait_until(step.word, step.operation, step.value, "shmemx_cuda_signal_wait_until");
        break;
    case GPU_BARRIER: barrier(step.team, "shmemx_cuda_barrier"); break;
    case GPU_NOTIFY_RECORD: notify_record(step.operation, "shmemx_cuda_notify_record"); break;
    case GPU_NOTIFY_WAIT: notify_wait(step.operation, step.value, "shmemx_cuda_notify_wait"); break;
    }
}

/* It ends with a quiet, so that the stream goes on only when the data has arrived. */
extern "C" __global__ void isomem_cuda_transfer(gpu_transfer copy)
{
    if (copy.is_get)
        detail::transfer_slowly<grid, true>(ISOMEM_CUDA_JOB, copy.symmetric, copy.local, copy.bytes,
                                            copy.pe, 0, "shmemx_cuda_getmem");
    else
        detail::transfer_slowly<grid, false>(ISOMEM_CUDA_JOB, copy.symmetric, copy.local,
                                             copy.bytes, copy.pe, 0, "shmemx_cuda_putmem");
    quiet<block>();
}

extern "C" __global__ void isomem_cuda_serve(uint64_t end)
{
    while (detail::serve<block>(ISOMEM_CUDA_JOB, end)) {}
}

extern "C" __global__ void isomem_cuda_atomic(gpu_atomic atomic)
{
    /* The stream's earlier copies come before it, as they would before a signal. */
    __threadfence_system();
    detail::carry_out<thread>({static_cast<char *>(atomic.word),
                               reinterpret_cast<char *>(atomic.fetched), atomic.value,
                               atomic.expected, atomic.bytes, atomic.kind});
}
