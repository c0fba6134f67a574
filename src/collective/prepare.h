/* Checks the arguments of a collective, and turns them into an exchange. */
#pragma once

#include "base/hash.h"
#include "collective/collective.h"

struct prepared {
    struct team *team;
    const struct collective *what;
    struct call_state state;
    struct exchange exchange; /* of a collect, only `source` */
    struct reducer reducer;
    size_t bytes; /* `count` elements */
    /* The rest is for symmetric buffers. A constant source has no address. */
    uint64_t dest, source;
    bool is_strided;
    struct strides shape; /* of an alltoall's part for one PE */
};

static inline size_t prepare_parts_needed(const struct team *team, const struct collective *what)
{
    return what->dest_parts || what->source_parts ? 2 * (size_t)team->size : 0;
}

/* `parts` has room for as many as are needed, and lasts as long as `prepared`. */
int prepare(struct prepared *prepared, struct team *team, const struct collective *what,
            struct part *parts);

/* A collect learns late how much it writes, and where its own part goes. */
int prepare_collected(struct prepared *prepared, size_t bytes, size_t own_offset);

/* A reduction on symmetric buffers would otherwise use whatever lies at our addresses on the other
 * PEs. So those of the team's first member come to all, in a word that is never 0. */
static inline uint64_t prepare_arrays(uint64_t dest, uint64_t source)
{
    return (dest * HASH_SPREAD & ~(uint64_t)UINT32_MAX) | (source * HASH_SPREAD) >> 32 | 1;
}

/* `first` is that word, or 0 if the collective carries none. */
int prepare_check_arrays(const struct prepared *prepared, uint64_t first);
int prepare_reject_arrays(const struct team *team, uint64_t first, uint64_t ours, const char *call)
    __attribute__((cold));
