/* The library's one kernel, which carries out a stream's signals, waits, barriers and notifies. */

/* The plugin finds the view by its name. */
#define ISOMEM_CUDA_VIEW_LINKAGE

#include "gpu/driver.h"

#include <isomem/cuda/collective.cuh>

using namespace shmemx;

static ISOMEM_DEVICE void notify_wait(int notify, uint64_t timeout, const char *call)
{
    unsigned *records = detail::notify_word(notify, call);
    auto take = [=] {
        unsigned seen = detail::load(records);
        return seen && atomicCAS(records, seen, seen - 1) == seen;
    };
    if (!detail::await(timeout ? timeout : isomem_cuda_current.timeout, take))
        detail::fail(ISOMEM_CUDA_NOTIFY_EXPIRED, call, 0, nullptr, uint64_t(notify));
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
