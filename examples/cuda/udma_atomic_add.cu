/* A kernel adds 10 to a number on the next PE. Built by nvcc it runs on a GPU; built as C++, on the
 * CPU. */
#include <aclshmem.hpp>

#include "../example.h"

__global__ __aicore__ void add_kernel(__gm__ int32_t *number)
{
    int next = (aclshmem_my_pe() + 1) % aclshmem_n_pes();
    aclshmemx_udma_atomic_add(number, 10, next);
    aclshmemx_udma_quiet(next);
}

int main(int argc, char **argv)
{
    example job = example_parse(argc, argv);
    example_start(&job, ACLSHMEM_DATA_OP_UDMA);
    auto *number = static_cast<int32_t *>(example_calloc(1, sizeof(int32_t)));
    int32_t value = job.pe + 10, expected = job.pe + 20;
    example_try(aclrtMemcpy(number, sizeof value, &value, sizeof value, ACL_MEMCPY_HOST_TO_DEVICE));
    /* Without this, a quick neighbour's addition could be overwritten. */
    aclshmem_barrier_all();

    aclshmemx_launch(add_kernel, 1, job.stream, number);
    example_try(aclrtSynchronizeStream(job.stream));
    aclshmem_barrier_all();

    example_try(aclrtMemcpy(&value, sizeof value, number, sizeof value, ACL_MEMCPY_DEVICE_TO_HOST));
    if (value == expected)
        printf("check transport result success, pe=%d\n", job.pe);
    else
        printf("pe %d has %d, and expected %d\n", job.pe, value, expected);
    aclshmem_free(number);
    return example_finish(&job, value == expected);
}
