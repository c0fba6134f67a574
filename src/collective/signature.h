/* What a PE says it is doing when it meets the others. All must say the same. */
#pragma once

#include "base/platform.h"

enum step {
    STEP_SYNC = 1,
    STEP_FINISH, /* a later meeting inside a collective that all have agreed on */
    STEP_FINALIZE,
    STEP_ALLOCATE, /* bytes, alignment */
    STEP_RESIZE,   /* bytes, the block's offset */
    STEP_FREE,     /* bytes, the block's offset */
    STEP_GPU_OPEN, /* bytes; so are the next two */
    STEP_GPU_ALLOCATE,
    STEP_GPU_ALLOCATE_HOST,
    STEP_GPU_FREE, /* as STEP_FREE */
    STEP_SPLIT,    /* size, start and stride */
    STEP_DESTROY,
    STEP_BROADCAST, /* bytes, root */
    STEP_COLLECT,
    STEP_FCOLLECT, /* bytes */
    STEP_ALLTOALL, /* bytes */
    STEP_REDUCE,   /* bytes, type and operator; so are the next three */
    STEP_REDUCE_SCATTER,
    STEP_INSCAN,
    STEP_EXSCAN,
    STEP_BUFFERS, /* a tool's: dest and source. It adds a number for the elements' type */
};

struct signature {
    uint32_t step;
    uint64_t values[2];
};

#define CALL_NAME_MAX 48

/* One side of a disagreement. */
struct claim {
    int pe;
    struct signature signature;
    const char *call;
};

_Noreturn void signature_reject(struct claim ours, struct claim theirs) __attribute__((cold));
