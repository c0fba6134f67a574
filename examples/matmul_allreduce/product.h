/* A tensor-parallel product C = A B without its communication. Each PE holds a slice of the inner
 * dimension, so it can compute one term of all of C, and every PE needs the sum. */
#pragma once

#include "../workload/workload.h"

struct product {
    struct workload work;
    int rows, columns, inner;
    int tile_rows; /* a tile is a band of whole rows */

    int tiles;
    int depth;    /* this PE's part of `inner` */
    float *a, *b; /* its slices */
    float *c;     /* the program allocates it */
    uint64_t round;
};

/* Reads the options, and allocates all but `c`. `tile_rows` holds its default. */
void product_open(struct product *product, int argc, char **argv);
void product_close(struct product *product);

/* Runs the rounds and prints the result. `multiply` gets the product, and makes its `c`. */
void product_measure(struct product *product, void (*multiply)(void *product));

/* Computes this PE's term of one tile. */
void product_term(const struct product *product, int tile, float *term);

void product_add(float *restrict sum, const float *restrict term, size_t count);

static inline float *product_tile(const struct product *product, int tile)
{
    return product->c + (size_t)tile * product->tile_rows * product->columns;
}

/* The last tile may be smaller than the others. */
static inline size_t product_tile_size(const struct product *product, int tile)
{
    int left = product->rows - tile * product->tile_rows;
    return (size_t)(left < product->tile_rows ? left : product->tile_rows) * product->columns;
}
