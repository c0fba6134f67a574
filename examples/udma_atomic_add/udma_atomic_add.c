/* A kernel adds 10 to a number on the next PE. */
#include "../example.h"

static void add_kernel(void *number)
{
    int next = (aclshmem_my_pe() + 1) % aclshmem_n_pes();
    aclshmemx_udma_atomic_add((int32_t *)number, 10, next);
    aclshmemx_udma_quiet(next);
}

int main(int argc, char **argv)
{
    struct example example = example_parse(argc, argv);
    example_start(&example, ACLSHMEM_DATA_OP_UDMA);
    int32_t *number = example_calloc(1, sizeof *number);
    int32_t value = example.pe + 10, expected = example.pe + 20;
    example_try(aclrtMemcpy(number, sizeof value, &value, sizeof value, ACL_MEMCPY_HOST_TO_DEVICE));
    /* Without this, a quick neighbour's addition could be overwritten. */
    aclshmem_barrier_all();

    shmemx_launch(example.stream, 1, add_kernel, number, 0);
    example_try(aclrtSynchronizeStream(example.stream));
    aclshmem_barrier_all();

    example_try(aclrtMemcpy(&value, sizeof value, number, sizeof value, ACL_MEMCPY_DEVICE_TO_HOST));
    if (value == expected)
        printf("check transport result success, pe=%d\n", example.pe);
    else
        printf("pe %d has %d, and expected %d\n", example.pe, value, expected);
    aclshmem_free(number);
    return example_finish(&example, value == expected);
}
