/* A device reads the next PE's host memory, and writes what it read back beside it. */
#include <aclshmem.hpp>

#include "../example.h"

constexpr int count = 4096;

struct mailbox {
    int32_t sent[count], returned[count];
};

__global__ __aicore__ void echo_kernel(__gm__ mailbox *on_host, __gm__ int32_t *on_device)
{
    int next = (aclshmem_my_pe() + 1) % aclshmem_n_pes();
    aclshmemx_mte_get_nbi(on_device, on_host->sent, WORKSPACE, WORKSPACE_SIZE, count, next,
                          EVENT_ID0);
    aclshmem_quiet();
    aclshmemx_mte_put_nbi(on_host->returned, on_device, WORKSPACE, WORKSPACE_SIZE, count, next,
                          EVENT_ID0);
    aclshmem_quiet();
}

int main(int argc, char **argv)
{
    example job = example_parse(argc, argv);
    example_start(&job, ACLSHMEM_DATA_OP_MTE);
    auto *on_device = static_cast<int32_t *>(example_calloc(count, sizeof(int32_t)));
    auto *on_host = static_cast<mailbox *>(aclshmemx_malloc(sizeof(mailbox), HOST_SIDE));
    example_try(!on_host);
    for (int i = 0; i < count; i++) {
        on_host->sent[i] = job.pe * count + i;
        on_host->returned[i] = -1;
    }
    aclshmem_barrier_all();

    aclshmemx_launch(echo_kernel, 1, job.stream, on_host, on_device);
    example_try(aclrtSynchronizeStream(job.stream));
    aclshmem_barrier_all();

    bool right = !memcmp(on_host->sent, on_host->returned, sizeof on_host->sent);
    aclshmemx_free(on_host, HOST_SIDE);
    aclshmem_free(on_device);
    return example_finish(&job, right);
}
