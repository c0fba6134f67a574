/* examples/moe on MPI_Alltoallv. As there, a token travels once to each PE that needs it, and not
 * at all to its own. Tokens go in batches of --window, so that the buffers can stay in cache; the
 * counts of all batches go first, in one call. */
#include "../../examples/moe/layer.h"
#include "mpi_job.h"

#include <stdlib.h>
#include <string.h>

struct moe {
    struct layer layer;
    int batches;
    int *out_counts, *in_counts;   /* by PE and batch */
    int *out, *in, *starts, *used; /* by PE, for one batch */
    char *outgoing, *incoming;
    const bfloat16 **parts;
    MPI_Datatype message;
};

static struct route *slot(const struct moe *moe, char *buffer, int pe, int number)
{
    return (struct route *)(buffer + (moe->starts[pe] + number) * layer_message_bytes(&moe->layer));
}

static void exchange_batch(struct moe *moe, int first, int end)
{
    const struct layer *layer = &moe->layer;
    int npes = layer->work.npes;
    for (int pe = 0; pe < npes; pe++)
        for (int token = first, count = 0; token < end; token++)
            if (layer_sends(layer, token, pe)) {
                struct route *message = slot(moe, moe->outgoing, pe, count++);
                *message = layer->routes[token];
                memcpy(message + 1, layer_token(layer, token), layer->hidden * sizeof(bfloat16));
            }
    MPI_Alltoallv(moe->outgoing, moe->out, moe->starts, moe->message, moe->incoming, moe->in,
                  moe->starts, moe->message, MPI_COMM_WORLD);
    for (int pe = 0; pe < npes; pe++)
        for (int i = 0; i < moe->in[pe]; i++) {
            struct route *message = slot(moe, moe->incoming, pe, i);
            layer_run_experts(layer, (bfloat16 *)(message + 1), message);
        }
    MPI_Alltoallv(moe->incoming, moe->in, moe->starts, moe->message, moe->outgoing, moe->out,
                  moe->starts, moe->message, MPI_COMM_WORLD);
    memset(moe->used, 0, npes * sizeof *moe->used);
    for (int token = first; token < end; token++) {
        int count = 0;
        for (int pe = 0; pe < npes; pe++)
            if (layer_sends(layer, token, pe))
                moe->parts[count++] =
                    (bfloat16 *)(slot(moe, moe->outgoing, pe, moe->used[pe]++) + 1);
        layer_combine(layer, token, moe->parts, count);
    }
}

static void exchange(void *state)
{
    struct moe *moe = state;
    const struct layer *layer = &moe->layer;
    int npes = layer->work.npes, batches = moe->batches;
    memset(moe->out_counts, 0, (size_t)npes * batches * sizeof(int));
    for (int pe = 0; pe < npes; pe++)
        for (int token = 0; token < layer->count; token++)
            moe->out_counts[pe * batches + token / layer->window] += layer_sends(layer, token, pe);
    MPI_Alltoall(moe->out_counts, batches, MPI_INT, moe->in_counts, batches, MPI_INT,
                 MPI_COMM_WORLD);
    for (int batch = 0; batch < batches; batch++) {
        for (int pe = 0; pe < npes; pe++) {
            moe->out[pe] = moe->out_counts[pe * batches + batch];
            moe->in[pe] = moe->in_counts[pe * batches + batch];
        }
        int end = (batch + 1) * layer->window;
        exchange_batch(moe, batch * layer->window, end < layer->count ? end : layer->count);
    }
}

int main(int argc, char **argv)
{
    struct moe moe = {.layer = {.work = mpi_start(), .window = 32}};
    struct layer *layer = &moe.layer;
    layer_open(layer, argc, argv);
    size_t npes = layer->work.npes;
    layer->input = workload_allocate(layer->tokens, layer->hidden * sizeof(bfloat16));
    moe.batches = (layer->tokens + layer->window - 1) / layer->window;
    moe.out_counts = workload_allocate(npes, moe.batches * sizeof(int));
    moe.in_counts = workload_allocate(npes, moe.batches * sizeof(int));
    moe.out = workload_allocate(npes, 4 * sizeof(int));
    moe.in = moe.out + npes, moe.starts = moe.in + npes, moe.used = moe.starts + npes;
    for (size_t pe = 0; pe < npes; pe++)
        moe.starts[pe] = (int)pe * layer->window;
    moe.outgoing = workload_allocate(npes * layer->window, layer_message_bytes(layer));
    moe.incoming = workload_allocate(npes * layer->window, layer_message_bytes(layer));
    moe.parts = workload_allocate(npes, sizeof *moe.parts);
    MPI_Type_contiguous((int)layer_message_bytes(layer), MPI_BYTE, &moe.message);
    MPI_Type_commit(&moe.message);

    layer_measure(layer, exchange);

    MPI_Type_free(&moe.message);
    free(moe.parts);
    free(moe.incoming);
    free(moe.outgoing);
    free(moe.out);
    free(moe.in_counts);
    free(moe.out_counts);
    free(layer->input);
    layer_close(layer);
    MPI_Finalize();
}
