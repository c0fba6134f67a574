/* Random calls on any memory, and what each must leave in its buffers. All PEs draw the same
 * numbers, so each knows what the others give. */
#pragma once

#include "../api/cases.h"

struct random_team {
    shmem_team_t handle;
    int size, me; /* `me` is -1 outside the team */
    int pes[PES_MOST];
};

enum call_kind {
    BARRIER,
    BROADCAST,
    GATHER,
    ALLGATHER,
    SCATTER,
    ALLTOALL,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    SHIFT,    /* each member sends to the one `root` places on */
    FROM_ANY, /* all send to the root, which receives from any PE */
    CALL_KINDS
};

struct random_call {
    const struct random_team *team;
    enum call_kind kind;
    uint64_t seed;
    int root, tag;
    size_t count; /* the most that a part holds */
    bool unequal, in_place;
    shmemx_type_t type;
    shmemx_op_t op;

    /* The rest is this PE's. */
    char *memory, *expected, *dest, *source;
    size_t bytes, dest_bytes;
    shmemx_part_t dest_parts[PES_MOST], source_parts[PES_MOST];
    shmemx_message_t messages[PES_MOST];
    shmemx_request_t requests[PES_MOST + 1];
};

/* A number below `limit`. */
size_t random_below(uint64_t *state, size_t limit);

void random_team_make(struct random_team *team, uint64_t *state);
void random_call_draw(struct random_call *call, const struct random_team *team, int tag,
                      uint64_t *state);

/* These two are for members. The second waits, compares, and frees the buffers. */
void random_call_start(struct random_call *call, bool blocks);
void random_call_finish(struct random_call *call, bool by_testing);
