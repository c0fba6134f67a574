/* A kernel starts a get on each of its QPs, queues a notify behind it, and ends without a quiet.
 * A second stream waits for the notifies, and its kernel then sees the data. */
#include "../example.h"

#define QPS 4
#define PART 65536 /* elements for each QP */

struct args {
    int *offered, *fetched;
    int peer;
    int *wrong;
};

static void fetch_kernel(void *arguments)
{
    const struct args *args = arguments;
    int qp = shmemx_block_index();
    aclshmemx_sdma_qp_get_nbi(args->fetched + qp * PART, args->offered + qp * PART, WORKSPACE,
                              WORKSPACE_SIZE, PART, args->peer, qp, EVENT_ID0);
    aclshmemx_sdma_qp_notify_record(WORKSPACE, WORKSPACE_SIZE, qp, EVENT_ID0);
}

static void check_kernel(void *arguments)
{
    const struct args *args = arguments;
    for (int i = 0; i < QPS * PART; i++)
        *args->wrong += args->fetched[i] != args->peer + i + 1;
}

int main(int argc, char **argv)
{
    struct example example = example_parse(argc, argv);
    example_try(aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_SDMA, QPS));
    example_start(&example, ACLSHMEM_DATA_OP_SDMA);
    int wrong = 0;
    int *offered = example_calloc(2 * QPS * PART, sizeof *offered);
    struct args args = {offered, offered + QPS * PART, (example.pe + 1) % example.npes, &wrong};
    for (int i = 0; i < QPS * PART; i++)
        offered[i] = example.pe + i + 1;
    aclshmem_barrier_all();

    aclrtStream consumer;
    example_try(aclrtCreateStream(&consumer));
    for (int qp = 0; qp < QPS; qp++)
        example_try(aclrtWaitAndResetNotify(aclshmemx_sdma_get_notify(qp), consumer, 0));
    shmemx_launch(consumer, 1, check_kernel, &args, sizeof args);
    shmemx_launch(example.stream, QPS, fetch_kernel, &args, sizeof args);
    example_try(aclrtDestroyStream(consumer));
    example_try(aclrtSynchronizeStream(example.stream));

    aclshmem_free(offered);
    return example_finish(&example, !wrong);
}
