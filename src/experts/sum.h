/* Weighted sums of rows, which give the same bits on every processor. */
#pragma once

#include "base/platform.h"

#include <isomem/moe.h>

static inline size_t row_type_bytes(shmemx_row_type_t type)
{
    return type == SHMEMX_ROW_FLOAT ? 4 : type <= SHMEMX_ROW_BFLOAT16 ? 2 : 1;
}

struct term {
    const void *values;
    const float *scales; /* or NULL */
    float weight;
    shmemx_row_type_t type;
    bool rewrites; /* the values are a neighbour's, and are written back as they are (cache.h) */
};

/* From 0, each term adds (value * scale) * weight in float, and the result is rounded once. */
struct sum {
    void *dest;
    shmemx_row_type_t type; /* not float8 */
    size_t hidden;
    size_t block; /* the values that share a scale; `hidden` if no term has scales */
    const struct term *terms;
    size_t count;
};

void sum_run(const struct sum *sum, enum vector_level level);
