#include "product.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A patch of C stays in registers while it is computed. B is stored as panels of its width. */
enum { PATCH_ROWS = 4, LANES = 8, PATCH_COLUMNS = 2 * LANES };

typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* Small whole numbers keep every sum exact, in whatever order it is taken. */
static float entry(uint64_t seed, int row, int column)
{
    return (float)((int)(mix(seed, (uint64_t)row << 32 | (uint64_t)column) % 9) - 4);
}

static float a_entry(const struct product *product, int row, int k)
{
    return entry(mix(product->work.seed, product->round), row, k);
}

static float b_entry(const struct product *product, int k, int column)
{
    return entry(product->work.seed, k, column);
}

static int first_k(const struct product *product, int pe)
{
    return share_start(product->inner, pe, product->work.npes);
}

void product_open(struct product *product, int argc, char **argv)
{
    product->work.name = "matmul_allreduce";
    product->work.summary = "multiplies two matrices that are split along their inner dimension";
    product->rows = product->columns = 256, product->inner = 64;
    const struct option_row options[] = {
        {"rows", &product->rows, PATCH_ROWS, 1 << 20, "rows of the result, a multiple of 4", NULL},
        {"columns", &product->columns, PATCH_COLUMNS, 1 << 20, "its columns, a multiple of 16",
         NULL},
        {"inner", &product->inner, 1, 1 << 20, "the inner dimension, over all PEs", NULL},
        {"tile", &product->tile_rows, PATCH_ROWS, 1 << 20, "rows in a tile, a multiple of 4", NULL},
        {0}};
    workload_parse(&product->work, argc, argv, options);
    workload_need_multiple(&product->work, "rows", product->rows, PATCH_ROWS);
    workload_need_multiple(&product->work, "columns", product->columns, PATCH_COLUMNS);
    workload_need_multiple(&product->work, "tile", product->tile_rows, PATCH_ROWS);
    product->tiles = (product->rows + product->tile_rows - 1) / product->tile_rows;

    int first = first_k(product, product->work.pe);
    product->depth = first_k(product, product->work.pe + 1) - first;
    product->a = workload_allocate(product->rows, product->depth * sizeof(float));
    float *b = product->b = workload_allocate(product->columns, product->depth * sizeof(float));
    for (int panel = 0; panel < product->columns; panel += PATCH_COLUMNS)
        for (int k = 0; k < product->depth; k++)
            for (int column = panel; column < panel + PATCH_COLUMNS; column++)
                *b++ = b_entry(product, first + k, column);
}

void product_close(struct product *product)
{
    free(product->a);
    free(product->b);
}

static void product_prepare(void *state, uint64_t round)
{
    struct product *product = state;
    int first = first_k(product, product->work.pe);
    product->round = round;
    for (int row = 0; row < product->rows; row++)
        for (int k = 0; k < product->depth; k++)
            product->a[(size_t)row * product->depth + k] = a_entry(product, row, first + k);
}

static void patch(float *c, size_t columns, const float *a, const lanes *panel, size_t depth)
{
    lanes sums[PATCH_ROWS][2] = {0};
    for (size_t k = 0; k < depth; k++)
        for (size_t row = 0; row < PATCH_ROWS; row++) {
            sums[row][0] += a[row * depth + k] * panel[2 * k];
            sums[row][1] += a[row * depth + k] * panel[2 * k + 1];
        }
    for (size_t row = 0; row < PATCH_ROWS; row++) {
        *(lanes *)(c + row * columns) = sums[row][0];
        *(lanes *)(c + row * columns + LANES) = sums[row][1];
    }
}

void product_term(const struct product *product, int tile, float *term)
{
    size_t columns = product->columns, depth = product->depth;
    size_t rows = product_tile_size(product, tile) / columns;
    const float *a = product->a + (size_t)tile * product->tile_rows * depth;
    /* A strip of B stays in cache while the tile's rows pass by, and C is written in runs. */
    const size_t strip = 16 * PATCH_COLUMNS;
    for (size_t start = 0; start < columns; start += strip)
        for (size_t row = 0; row < rows; row += PATCH_ROWS)
            for (size_t column = start; column < start + strip && column < columns;
                 column += PATCH_COLUMNS)
                patch(term + row * columns + column, columns, a + row * depth,
                      (const lanes *)(product->b + column * depth), depth);
}

void product_add(float *restrict sum, const float *restrict term, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] += term[i];
}

/* The textbook product of the whole matrices. */
static bool product_check(void *state)
{
    const struct product *product = state;
    size_t columns = product->columns;
    float *b = workload_allocate(product->inner + 1, columns * sizeof *b);
    float *serial = b + product->inner * columns;
    for (int k = 0; k < product->inner; k++)
        for (size_t column = 0; column < columns; column++)
            b[k * columns + column] = b_entry(product, k, (int)column);
    int wrong = 0;
    for (int row = 0; row < product->rows && !wrong; row++) {
        memset(serial, 0, columns * sizeof *serial);
        for (int k = 0; k < product->inner; k++) {
            float a = a_entry(product, row, k);
            for (size_t column = 0; column < columns; column++)
                serial[column] += a * b[k * columns + column];
        }
        for (size_t column = 0; column < columns; column++)
            wrong += product->c[row * columns + column] != serial[column];
        if (wrong)
            fprintf(stderr, "PE %d, round %llu: %d values of row %d are wrong\n", product->work.pe,
                    (unsigned long long)product->round, wrong, row);
    }
    free(b);
    return !wrong;
}

void product_measure(struct product *product, void (*multiply)(void *product))
{
    struct round_steps steps = {product_prepare, multiply, product_check};
    double seconds = workload_measure(&product->work, &steps, product);
    double rate = (double)product->rows * product->columns / seconds * 1e-9;
    workload_report(&product->work, seconds, "%.1f GFLOP/s, %.2f GB/s of result",
                    2 * rate * product->inner, rate * sizeof(float));
}
