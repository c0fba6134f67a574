/* Element-wise operators, in the widest vectors that this processor has. Their results do not
 * depend on the calling thread's floating-point mode. */
#pragma once

#include "team/signature.h"

/* out[i] = a[i] OP b[i]. `out` may be `a` or `b`, but no other overlap is allowed. */
typedef void combine_function(void *out, const void *a, const void *b, size_t count);
typedef void convert_function(void *out, const void *in, size_t count);

typedef void divide_function(void *values, size_t count, int divisor);

struct reducer {
    size_t bytes; /* of an element */
    /* Gives the final result of two sources, unless that must be divided. */
    combine_function *combine_pair;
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

/* From the size of sources to that of their partial results. */
static inline size_t reducer_widened(const struct reducer *reducer, size_t bytes)
{
    return reducer->widen ? 2 * bytes : bytes;
}

/* Combines the inputs in the order of team/span.h. `out` may be one of them. A partial result is
 * neither divided nor rounded. */
struct fold {
    const struct reducer *reducer;
    char *out;
    const char *const *inputs;
    int count;
    size_t bytes; /* of a source */
    bool from_partials, to_partial;
};

void reducer_fold_tiles(const struct fold *fold);

ALWAYS_INLINE void reducer_fold(const struct fold *fold)
{
    const struct reducer *reducer = fold->reducer;
    /* Sizes of elements are powers of two, and a division takes as long as a small fold. */
    if (fold->count == 2 && !reducer->divide &&
        !(reducer->widen && (fold->from_partials || fold->to_partial)))
        reducer->combine_pair(fold->out, fold->inputs[0], fold->inputs[1],
                              fold->bytes >> __builtin_ctzl(reducer->bytes));
    else
        reducer_fold_tiles(fold);
}

/* out[i] = out[i] OP in[i], rounded to the element type. */
void reducer_update(const struct reducer *reducer, void *out, const void *in, size_t count);
