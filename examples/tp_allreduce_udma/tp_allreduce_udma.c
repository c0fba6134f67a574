/* The allreduce of tensor parallelism, with signals and no barrier. Each PE has a partial result
 * of a layer. It sends every peer that peer's slice, sums its own slice, and sends all the sum. */
#include "../example.h"

#define SLICE 16384
#define LAYERS 4

struct args {
    float *partial, *inbox, *sum; /* each has a slice for every PE */
    uint64_t *arrived, *summed;   /* by PE: the last layer that it has sent */
    uint64_t layer;
};

static void allreduce_kernel(void *arguments)
{
    const struct args *args = arguments;
    int me = aclshmem_my_pe(), npes = aclshmem_n_pes();
    for (int pe = 0; pe < npes; pe++)
        aclshmemx_udma_put_signal_nbi(args->inbox + me * SLICE, args->partial + pe * SLICE, SLICE,
                                      &args->arrived[me], args->layer, pe);

    /* Once all have sent this layer's slices, none is still reading the last layer's sum. */
    aclshmem_wait_until_all(args->arrived, npes, NULL, ACLSHMEM_CMP_GE, args->layer);
    float *own = args->sum + me * SLICE;
    memset(own, 0, SLICE * sizeof *own);
    for (int pe = 0; pe < npes; pe++)
        for (int i = 0; i < SLICE; i++)
            own[i] += args->inbox[pe * SLICE + i];

    for (int pe = 0; pe < npes; pe++)
        aclshmemx_udma_put_signal_nbi(own, own, pe == me ? 0 : SLICE, &args->summed[me],
                                      args->layer, pe);
    aclshmem_wait_until_all(args->summed, npes, NULL, ACLSHMEM_CMP_GE, args->layer);
    for (int pe = 0; pe < npes; pe++)
        aclshmemx_udma_quiet(pe);
}

int main(int argc, char **argv)
{
    struct example example = example_parse(argc, argv);
    example_start(&example, ACLSHMEM_DATA_OP_UDMA);
    int npes = example.npes, count = npes * SLICE, weights = npes * (npes + 1) / 2;
    float *data = example_calloc(3 * (size_t)count, sizeof *data);
    uint64_t *signals = example_calloc(2 * (size_t)npes, sizeof *signals);
    struct args args = {data, data + count, data + 2 * count, signals, signals + npes, 0};

    bool right = true;
    for (int layer = 1; layer <= LAYERS; layer++) {
        for (int i = 0; i < count; i++)
            args.partial[i] = (float)((example.pe + 1) * (i % 101 + layer));
        args.layer = layer;
        shmemx_launch(example.stream, 1, allreduce_kernel, &args, sizeof args);
        example_try(aclrtSynchronizeStream(example.stream));
        for (int i = 0; i < count; i++)
            right &= args.sum[i] == (float)(weights * (i % 101 + layer));
    }
    aclshmem_free(signals);
    aclshmem_free(data);
    return example_finish(&example, right);
}
