/* Signatures. A signature describes the collective call that a PE is in. The members of a team
 * compare theirs when they sync, and so find calls that do not match. */
#pragma once

#include "base/hash.h"

/* The kinds of call. Each comment says what the signature's two values hold. */
enum step {
    STEP_SYNC = 1,
    STEP_FINISH, /* a later sync inside a collective that all have agreed on */
    STEP_FINALIZE,
    STEP_ALLOCATE, /* bytes, alignment */
    STEP_RESIZE,   /* bytes, the block's offset */
    STEP_FREE,     /* bytes, the block's offset */
    STEP_GPU_OPEN, /* bytes, as for the next two */
    STEP_GPU_ALLOCATE,
    STEP_GPU_ALLOCATE_HOST,
    STEP_GPU_FREE, /* as STEP_FREE */
    STEP_SPLIT,    /* size, start and stride */
    STEP_DESTROY,
    STEP_SAVE,     /* bytes, a hash of the name and the sizes */
    STEP_RESTORE,  /* 0, a hash of the name */
    STEP_ROUTE,    /* the slots of a token, a hash of the layer's attributes */
    STEP_DISPATCH, /* the bytes of a row; the routing's number above a hash of the rows' format */
    STEP_COMBINE,  /* the same */
    /* From here on: the bytes of one part, and signature_detail(). */
    STEP_BARRIER,
    STEP_BROADCAST,
    STEP_COLLECT,
    STEP_FCOLLECT,
    STEP_GATHER,
    STEP_SCATTER,
    STEP_ALLTOALL,
    STEP_ALLREDUCE,
    STEP_REDUCE,
    STEP_REDUCE_SCATTER,
    STEP_INSCAN,
    STEP_EXSCAN,
    STEP_BUFFERS, /* a tool's: dest and source. It adds a number for the elements' type */
};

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

const char *reduce_type_name(size_t type);
const char *reduce_op_name(size_t op);

/* Flags of a step. With unequal parts, the first value is a hash of their sizes. */
#define SIGNATURE_ANY_MEMORY (1U << 16)
#define SIGNATURE_UNEQUAL (1U << 17)

struct signature {
    uint32_t step;
    uint64_t values[2];
};

static inline uint32_t signature_step(const struct signature *signature)
{
    return signature->step % SIGNATURE_ANY_MEMORY;
}

static inline uint64_t signature_detail(int root, int type, int op)
{
    return (uint64_t)root << 16 | (uint64_t)type << 8 | (uint64_t)op;
}

/* Added to the detail of a reduction on symmetric buffers, which must be the same on all PEs. */
#define SIGNATURE_SOURCE_MASK (UINT64_C(0xfff) << 40)
#define SIGNATURE_DEST_MASK (UINT64_C(0xfff) << 52)

static inline uint64_t signature_arrays(uint64_t dest, uint64_t source)
{
    return (dest * HASH_SPREAD & SIGNATURE_DEST_MASK) |
           (source * HASH_SPREAD >> 12 & SIGNATURE_SOURCE_MASK);
}

static inline bool signatures_agree(const struct signature *a, const struct signature *b)
{
    return a->step == b->step && a->values[0] == b->values[0] && a->values[1] == b->values[1];
}

static inline uint64_t signature_hash(const struct signature *signature)
{
    uint64_t hash = (signature->step * HASH_SPREAD ^ signature->values[0]) * HASH_SPREAD;
    return (hash ^ hash >> 32 ^ signature->values[1]) * HASH_SPREAD;
}

#define CALL_NAME_MAX 48

/* One side of a disagreement. */
struct mismatch_side {
    int pe;
    struct signature signature;
    const char *call;
};

struct team;

/* These fail the instance, or the team if it is isolated, and return the status. */
int signature_reject(const struct team *team, struct mismatch_side ours,
                     struct mismatch_side theirs) __attribute__((cold));
int signature_reject_length(const struct team *team, int sender, size_t sent, size_t expected,
                            const char *call) __attribute__((cold));
