/* examples/matmul_allreduce on MPI_Allreduce. Each tile is reduced while it is still in cache; a
 * --tile as large as --rows gives the plain product and one reduction. */
#include "../../examples/matmul_allreduce/product.h"
#include "mpi_job.h"

#include <limits.h>
#include <stdlib.h>

static void multiply(void *state)
{
    const struct product *product = state;
    for (int tile = 0; tile < product->tiles; tile++) {
        product_term(product, tile, product_tile(product, tile));
        MPI_Allreduce(MPI_IN_PLACE, product_tile(product, tile),
                      (int)product_tile_size(product, tile), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    struct product product = {.work = mpi_start(), .tile_rows = 32};
    product_open(&product, argc, argv);
    if (product_tile_size(&product, 0) > INT_MAX)
        workload_refuse(&product.work, "a tile has more values than MPI can count; lower --tile");
    product.c = workload_allocate(product.rows, product.columns * sizeof(float));
    product_measure(&product, multiply);
    free(product.c);
    product_close(&product);
    MPI_Finalize();
}
