/* What <aclshmem.hpp> asks of the library in a file that nvcc compiles. */
#include "front/aclshmem/front.h"
#include "gpu/host_rma.h"
#include "kernel/launch.h"

_Static_assert(ISOMEM_CUDA_FRAMES == ACLSHMEM_CYCLE_PROF_FRAME_CNT &&
                   ISOMEM_CUDA_PROFILED_BLOCKS == BLOCKS_MAX,
               "a GPU has the frames that a CPU has");

/* In the words that the same mistake gets on a CPU. */
static void reject(const struct isomem_cuda_fault *fault, const char *call)
{
    if (fault->pe == ISOMEM_CUDA_RULE_QP)
        isomem_acl_quiet(0, (uint32_t)fault->value, fault->seen & ISOMEM_ACL_ENGINE, call);
    else
        isomem_acl_refuse((enum isomem_acl_rule)fault->pe, fault->value, fault->seen, call);
}

int isomem_cuda_open_acl(int device, size_t heap_bytes)
{
    const char *call = "aclshmemx_init_attr";
    const struct front *front = front_current(call);
    struct gpu_request request = {device, heap_bytes, .profiled = true, .reject = reject};
    const struct instance *instance = instance_current(call);
    request.networked = instance->context.local_ranks != instance->local_ranks;
    _Static_assert(COUNT_OF(front->engines) <= ISOMEM_CUDA_ENGINES, "the view has room for all");
    for (size_t i = 0; i < COUNT_OF(front->engines); i++)
        request.queues[i] = front->engines[i].count;
    return gpu_open(&request, call);
}

struct isomem_cuda_frame isomem_cuda_take_frame(int block, int frame)
{
    const char *call = "aclshmemx_prof_take";
    const struct gpu *gpu = instance_find() ? instance_find()->gpu : NULL;
    struct isomem_cuda_frame sums = {0}, cleared = {0};
    if (!gpu || !gpu->view.frames)
        return sums;
    struct isomem_cuda_frame *own = &gpu->view.frames[block * ISOMEM_CUDA_FRAMES + frame];
    host_copy(gpu, &sums, own, sizeof sums, call);
    cleared.started = sums.started;
    host_copy(gpu, own, &cleared, sizeof cleared, call);
    return sums;
}
