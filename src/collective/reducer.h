/* Element-wise operators, in the widest vectors that this processor has. */
#pragma once

#include "base/platform.h"

/* The values of both are those of SHMEMX_TYPE_* and SHMEMX_OP_*. */
enum reduce_type {
    REDUCE_INT8,
    REDUCE_INT16,
    REDUCE_INT32,
    REDUCE_INT64,
    REDUCE_UINT8,
    REDUCE_UINT16,
    REDUCE_UINT32,
    REDUCE_UINT64,
    REDUCE_FLOAT,
    REDUCE_DOUBLE,
    REDUCE_LONG_DOUBLE,
    REDUCE_COMPLEX_FLOAT,
    REDUCE_COMPLEX_DOUBLE,
    REDUCE_HALF,
    REDUCE_BFLOAT16,
    REDUCE_TYPES
};

enum reduce_op {
    REDUCE_SUM,
    REDUCE_PROD,
    REDUCE_MIN,
    REDUCE_MAX,
    REDUCE_AND,
    REDUCE_OR,
    REDUCE_XOR,
    REDUCE_AVG,
    REDUCE_OPS
};

/* out[i] = a[i] OP b[i]. `out` may be `a` or `b`, but no other overlap is allowed. */
typedef void combine_function(void *out, const void *a, const void *b, size_t count);
typedef void convert_function(void *out, const void *in, size_t count);

typedef void divide_function(void *values, size_t count, int divisor);

struct reducer {
    size_t bytes; /* of an element */
    combine_function *combine;
    /* The 16-bit floats keep partial results in float. `out` and `a` of `combine` are then floats,
     * and all three arrays of `combine_partials`. The next two convert; they are NULL otherwise. */
    combine_function *combine_partials;
    convert_function *widen, *narrow;
    /* An average is a sum, which at the end is divided by the number of members. */
    divide_function *divide;
    int members;
};

/* Returns false, with an error text, if there is no such operator for the type. */
bool reducer_find_at(struct reducer *reducer, enum vector_level level, int type, int op);

static inline bool reducer_find(struct reducer *reducer, int type, int op)
{
    return reducer_find_at(reducer, cpu_vector_level(), type, op);
}

static inline size_t reducer_element_bytes(const struct reducer *reducer, bool partial)
{
    return partial && reducer->widen ? sizeof(float) : reducer->bytes;
}

/* Combines `bytes` of each input, in their order. `out` may be one of them. With no inputs it is
 * zeroed. A partial result is neither divided nor rounded. */
void reducer_fold(const struct reducer *reducer, void *out, const char *const *inputs, int count,
                  size_t bytes, bool partial);

/* How to combine an array of ours with another PE's. Either may hold sources or partial results. */
struct combination {
    const struct reducer *reducer;
    char *out; /* may be `ours` */
    const char *ours;
    bool ours_partial, theirs_partial, theirs_first;
    bool finish; /* the result is final, and not partial */
};

/* `theirs` holds the `count` elements from `first` on. */
void reducer_combine(const struct combination *how, size_t first, const void *theirs, size_t count);

/* out[i] = out[i] OP in[i], rounded to the element type. */
void reducer_update(const struct reducer *reducer, void *out, const void *in, size_t count);

const char *reducer_type_name(size_t type);
const char *reducer_op_name(size_t op);
