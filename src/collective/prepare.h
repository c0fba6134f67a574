/* Checks the arguments of a collective, and turns them into an exchange. */
#pragma once

#include "collective/collective.h"

struct prepared {
    struct operation operation; /* that of a collect lacks the parts of dest */
    const struct collective *what;
    struct reducer reducer;
    size_t bytes;                    /* `count` elements */
    size_t dest_bytes, source_bytes; /* as far as this PE uses them */
    bool is_strided;
    struct strides shape; /* of an alltoall's part for one PE */
};

static inline size_t prepare_parts_needed(const struct team *team, const struct collective *what)
{
    return what->dest_parts || what->source_parts ? 2 * (size_t)team->size : 0;
}

ALWAYS_INLINE enum pattern prepare_pattern(enum step step)
{
    static const enum pattern patterns[] = {
        [STEP_BARRIER] = BARRIER,   [STEP_BROADCAST] = BROADCAST,
        [STEP_COLLECT] = ALLGATHER, [STEP_FCOLLECT] = ALLGATHER,
        [STEP_GATHER] = GATHER,     [STEP_SCATTER] = SCATTER,
        [STEP_ALLTOALL] = ALLTOALL, [STEP_ALLREDUCE] = ALLREDUCE,
        [STEP_REDUCE] = REDUCE,     [STEP_REDUCE_SCATTER] = REDUCE_SCATTER,
        [STEP_INSCAN] = INSCAN,     [STEP_EXSCAN] = EXSCAN,
    };
    return patterns[step];
}

/* These two are for equal parts of so many bytes. */
ALWAYS_INLINE struct signature prepare_signature(const struct collective *what, enum step step,
                                                 size_t bytes)
{
    return (struct signature){
        step | (what->any_memory ? SIGNATURE_ANY_MEMORY : 0),
        {step == STEP_COLLECT ? 0 : bytes, signature_detail(what->root, what->type, what->op)}};
}

ALWAYS_INLINE struct exchange prepare_exchange(const struct collective *what, enum pattern pattern,
                                               size_t bytes, const struct reducer *reducer)
{
    return (struct exchange){
        pattern,
        pattern & (BROADCAST | SCATTER) ? what->root : EXCHANGE_ALL,
        pattern & (GATHER | REDUCE) ? what->root : EXCHANGE_ALL,
        .partial = false,
        .dest = {buffer_private(what->dest), bytes, pattern & DEST_HAS_PARTS ? bytes : 0, NULL},
        .source = {buffer_private(what->source), bytes, pattern & SOURCE_HAS_PARTS ? bytes : 0,
                   NULL},
        .longest = bytes,
        .reducer = pattern >= REDUCE ? reducer : NULL};
}

/* What the symaddrs of a symmetric call's buffers add to the second value of its signature. */
ALWAYS_INLINE uint64_t prepare_arrays(enum step step, size_t bytes, uint64_t dest, uint64_t source)
{
    return prepare_pattern(step) >= REDUCE && bytes > (step == STEP_ALLREDUCE ? SYNC_LINE_DATA : 0)
               ? signature_arrays(dest, source)
               : 0;
}

/* `parts` has room for as many as are needed, and lasts as long as `prepared`. */
int prepare(struct prepared *prepared, struct team *team, const struct collective *what,
            struct part *parts);

/* A collect learns late how much it writes, and where its own part goes. */
int prepare_collected(struct prepared *prepared, size_t bytes, size_t own_offset);
