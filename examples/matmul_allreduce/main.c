/* A tensor-parallel product that sends each tile while it computes the next.
 *
 * Tiles are dealt to the PEs in turn, and a step is one tile of each. In a step a PE computes its
 * term of every tile, and sends it to the tile's owner. A step later the owner adds up the terms,
 * which have arrived meanwhile, and puts the sum into everyone's result. No PE waits for another
 * unless that one is a whole step behind. */
#include "../workload/job.h"
#include "product.h"

#include <shmemx.h>

/* An owner has room for this many steps' terms. Its sum says that a place is free again. */
#define PLACES 4

struct fused {
    struct product product;
    float *terms; /* symmetric: by PE and place, a tile */
    /* Symmetric signals, by sender. Each counts steps from the start, so none is ever reset. */
    uint64_t *terms_arrived, *sums_arrived;
    uint64_t before; /* steps in earlier runs */
};

static float *place(const struct fused *fused, int pe, int step)
{
    return fused->terms + (pe * PLACES + step % PLACES) * product_tile_size(&fused->product, 0);
}

static void compute(const struct fused *fused, int step, int owner)
{
    const struct product *product = &fused->product;
    int me = product->work.pe, tile = step * product->work.npes + owner;
    if (tile >= product->tiles)
        return;
    float *term = product_tile(product, tile);
    product_term(product, tile, term);
    if (owner == me)
        return;
    if (step >= PLACES)
        shmem_signal_wait_until(&fused->sums_arrived[owner], SHMEM_CMP_GT,
                                fused->before + step - PLACES);
    /* An owner on this machine reads the term where it lies. */
    size_t size = shmem_ptr(term, owner) ? 0 : product_tile_size(product, tile);
    shmem_fence(); /* a signal follows our stores, and the signal before it */
    shmem_float_put_signal_nbi(place(fused, me, step), term, size, &fused->terms_arrived[me],
                               fused->before + step + 1, SHMEM_SIGNAL_SET, owner);
}

static void add_up(const struct fused *fused, int step)
{
    const struct product *product = &fused->product;
    int me = product->work.pe, npes = product->work.npes, tile = step * npes + me;
    if (tile >= product->tiles)
        return;
    float *sum = product_tile(product, tile);
    size_t size = product_tile_size(product, tile);
    for (int turn = 1; turn < npes; turn++) {
        int pe = (me + turn) % npes;
        shmem_signal_wait_until(&fused->terms_arrived[pe], SHMEM_CMP_GT, fused->before + step);
        const float *direct = shmem_ptr(sum, pe);
        product_add(sum, direct ? direct : place(fused, pe, step), size);
    }
    shmem_fence();
    for (int turn = 1; turn < npes; turn++)
        shmem_float_put_signal_nbi(sum, sum, size, &fused->sums_arrived[me],
                                   fused->before + step + 1, SHMEM_SIGNAL_SET, (me + turn) % npes);
}

static void multiply(void *state)
{
    struct fused *fused = state;
    int me = shmem_my_pe(), npes = shmem_n_pes(), tiles = fused->product.tiles;
    int steps = (tiles + npes - 1) / npes;
    for (int step = 0; step <= steps; step++) {
        /* Our own tile comes last, as it has no way to go. */
        for (int turn = 1; turn <= npes; turn++)
            compute(fused, step, (me + turn) % npes);
        if (step > 0)
            add_up(fused, step - 1);
    }
    for (int owner = 0; owner < npes && owner < tiles; owner++)
        if (owner != me)
            shmem_signal_wait_until(&fused->sums_arrived[owner], SHMEM_CMP_GT,
                                    fused->before + (tiles - 1 - owner) / npes);
    shmem_quiet(); /* the next run overwrites what our puts read */
    fused->before += steps;
}

int main(int argc, char **argv)
{
    struct fused fused = {.product = {.work = job_start(), .tile_rows = 16}};
    struct product *product = &fused.product;
    const struct workload *work = &product->work;
    product_open(product, argc, argv);
    size_t tile_bytes = product_tile_size(product, 0) * sizeof(float);
    product->c = job_need(work, shmem_calloc(product->rows, product->columns * sizeof(float)));
    fused.terms = job_need(
        work, shmem_malloc_with_hints(tile_bytes * PLACES * work->npes, SHMEMX_MALLOC_SPARSE));
    fused.terms_arrived = job_need(work, shmem_calloc(work->npes, sizeof(uint64_t)));
    fused.sums_arrived = job_need(work, shmem_calloc(work->npes, sizeof(uint64_t)));

    product_measure(product, multiply);

    shmem_free(fused.sums_arrived);
    shmem_free(fused.terms_arrived);
    shmem_free(fused.terms);
    shmem_free(product->c);
    product_close(product);
    shmem_finalize();
}
