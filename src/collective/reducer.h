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
    REDUCE_OPS
};

/* out[i] = a[i] OP b[i]. `out` may be `a` or `b`, but no other overlap is allowed. */
typedef void combine_function(void *out, const void *a, const void *b, size_t count);
typedef void convert_function(void *out, const void *in, size_t count);

struct reducer {
    size_t bytes; /* of an element */
    combine_function *combine;
    /* The 16-bit floats accumulate in float: `out` and `a` of `combine` are then floats, and these
     * two convert. NULL for other types. */
    convert_function *widen, *narrow;
};

/* Ends the job if there is no such operator for the type. */
struct reducer reducer_find_at(enum vector_level level, int type, int op, const char *call);

static inline struct reducer reducer_find(int type, int op, const char *call)
{
    return reducer_find_at(cpu_vector_level(), type, op, call);
}

/* out[i] = out[i] OP in[i], rounded to the element type. */
void reducer_update(const struct reducer *reducer, void *out, const void *in, size_t count);

const char *reducer_type_name(size_t type);
const char *reducer_op_name(size_t op);
