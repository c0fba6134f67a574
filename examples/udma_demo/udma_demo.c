/* UDMA's three transfers around a ring of PEs: a put, a get, and a put with a signal. */
#include "../example.h"

#define COUNT 16384

struct shared {
    int own[COUNT], put[COUNT], got[COUNT], signalled[COUNT];
    uint64_t signal;
};

static void kernel(void *arguments)
{
    struct shared *shared = arguments;
    int me = aclshmem_my_pe(), npes = aclshmem_n_pes();
    int next = (me + 1) % npes, previous = (me + npes - 1) % npes;

    aclshmemx_udma_put_nbi(shared->put, shared->own, WORKSPACE, WORKSPACE_SIZE, COUNT, next,
                           EVENT_ID0);
    aclshmemx_udma_quiet(next);
    aclshmem_barrier_all(); /* tells the next PE that the put is complete */

    aclshmemx_udma_get_nbi(shared->got, shared->own, WORKSPACE, WORKSPACE_SIZE, COUNT, previous,
                           EVENT_ID0);
    aclshmemx_udma_quiet(previous);

    /* The signal tells the receiver, so this needs no barrier. */
    aclshmemx_udma_put_signal_nbi(shared->signalled, shared->own, COUNT, &shared->signal, 1, next);
    aclshmem_signal_wait_until(&shared->signal, ACLSHMEM_CMP_EQ, 1);
    aclshmemx_udma_quiet(next);
}

int main(int argc, char **argv)
{
    struct example example = example_parse(argc, argv);
    example_start(&example, ACLSHMEM_DATA_OP_UDMA);
    struct shared *shared = example_calloc(1, sizeof *shared);
    for (int i = 0; i < COUNT; i++)
        shared->own[i] = example.pe * COUNT + i;
    aclshmem_barrier_all();

    shmemx_launch(example.stream, 1, kernel, shared, 0);
    example_try(aclrtSynchronizeStream(example.stream));

    bool right = true;
    int first = (example.pe + example.npes - 1) % example.npes * COUNT;
    for (int i = 0; i < COUNT; i++)
        right &= shared->put[i] == first + i && shared->got[i] == first + i &&
                 shared->signalled[i] == first + i;
    aclshmem_free(shared);
    return example_finish(&example, right);
}
