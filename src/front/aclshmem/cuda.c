/* What <aclshmem.hpp> asks of the library in a file that nvcc compiles. */
#include "front/aclshmem/front.h"
#include "gpu/gpu.h"

/* In the words that the same mistake gets on a CPU. */
static void reject(const struct isomem_cuda_fault *fault, const char *call)
{
    if (fault->pe == ISOMEM_CUDA_RULE_QP)
        isomem_acl_quiet(0, (uint32_t)fault->value, fault->seen & ISOMEM_ACL_ENGINE, call);
    else
        isomem_acl_refuse((enum isomem_acl_rule)fault->pe, fault->value, fault->seen, call);
}

int isomem_cuda_open_acl_1(int device, size_t heap_bytes)
{
    const char *call = "aclshmemx_init_attr";
    const struct front *front = front_current(call);
    struct gpu_request request = {device, heap_bytes, .reject = reject};
    _Static_assert(COUNT_OF(front->engines) <= ISOMEM_CUDA_ENGINES, "the view has room for all");
    for (size_t i = 0; i < COUNT_OF(front->engines); i++)
        request.queues[i] = front->engines[i].count;
    return gpu_open(&request, call);
}
