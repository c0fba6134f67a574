/* The kernel of a stream's collectives. It is part of step.cu, whose view it shares. */
#ifndef ISOMEM_PLUGIN_COLLECTIVE_CUH
#define ISOMEM_PLUGIN_COLLECTIVE_CUH

#include "gpu/driver.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <isomem/cuda/current.cuh>

static ISOMEM_DEVICE_APART void fold_as(shmemx_type_t type, shmemx::team members,
                                        shmemx::detail::run work, int op)
{
    auto fold = [=](auto zero) {
        shmemx::detail::fold<shmemx::grid, decltype(zero)>(ISOMEM_CUDA_JOB, members, work, op);
    };
    switch (type) {
    case SHMEMX_TYPE_INT8: return fold(int8_t());
    case SHMEMX_TYPE_INT16: return fold(int16_t());
    case SHMEMX_TYPE_INT32: return fold(int32_t());
    case SHMEMX_TYPE_INT64: return fold(int64_t());
    case SHMEMX_TYPE_UINT8: return fold(uint8_t());
    case SHMEMX_TYPE_UINT16: return fold(uint16_t());
    case SHMEMX_TYPE_UINT32: return fold(uint32_t());
    case SHMEMX_TYPE_UINT64: return fold(uint64_t());
    case SHMEMX_TYPE_HALF: return fold(__half());
    case SHMEMX_TYPE_BFLOAT16: return fold(__nv_bfloat16());
    case SHMEMX_TYPE_FLOAT: return fold(float());
    default: return fold(double());
    }
}

static ISOMEM_DEVICE const char *name_of(isomem_cuda_task_kind kind)
{
    switch (kind) {
    case ISOMEM_CUDA_ALLREDUCE: return "shmemx_cuda_allreduce";
    case ISOMEM_CUDA_REDUCE_SCATTER: return "shmemx_cuda_reduce_scatter";
    case ISOMEM_CUDA_ALLGATHER: return "shmemx_cuda_allgather";
    case ISOMEM_CUDA_ALLTOALL: return "shmemx_cuda_alltoall";
    default: return "shmemx_cuda_broadcast";
    }
}

extern "C" __global__ void __launch_bounds__(GPU_COLLECTIVE_THREADS, 2)
    isomem_cuda_collective(gpu_collective given)
{
    isomem_cuda_task task = given.task;
    shmemx::detail::collective<shmemx::grid> collective(ISOMEM_CUDA_JOB, task, name_of(task.kind));
    if (task.element)
        collective.reduce(
            [=](shmemx::detail::run work) { fold_as(given.type, task.team, work, task.argument); });
    else
        collective.move();
}

#endif
