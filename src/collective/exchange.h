/* What a collective does with data, in terms that hold for any memory and any set of members. */
#pragma once

#include "collective/reducer.h"
#include "team/team.h"

#define EXCHANGE_ALL (-1)

/* As shmemx_part_t. */
struct part {
    size_t offset, count;
};

/* A buffer with a part for each member. With a step of 0 and no table, all parts are the same. A
 * member that does not use the buffer has no base, but knows the sizes. */
struct layout {
    struct buffer base;
    size_t bytes, step;       /* of equal parts */
    const struct part *parts; /* or NULL; by member, in bytes */
};

static inline struct layout layout_whole(struct buffer base, size_t bytes)
{
    return (struct layout){base, bytes, 0, NULL};
}

static inline size_t layout_bytes(const struct layout *layout, int member)
{
    return layout->parts ? layout->parts[member].count : layout->bytes;
}

static inline size_t layout_offset(const struct layout *layout, int member)
{
    return layout->parts ? layout->parts[member].offset : (size_t)member * layout->step;
}

static inline struct buffer layout_part(const struct layout *layout, int member)
{
    return buffer_after(layout->base, layout_offset(layout, member));
}

static inline char *layout_at(const struct layout *layout, int member)
{
    return layout_part(layout, member).at;
}

/* Bits, so that a table can name several. */
enum pattern {
    BARRIER = 1 << 0,
    BROADCAST = 1 << 1,
    GATHER = 1 << 2,
    ALLGATHER = 1 << 3,
    SCATTER = 1 << 4,
    ALLTOALL = 1 << 5,
    ALLTOALL_UNEQUAL = 1 << 6, /* only the two members of a part know its size */
    REDUCE = 1 << 7,
    ALLREDUCE = 1 << 8,
    REDUCE_SCATTER = 1 << 9,
    INSCAN = 1 << 10,
    EXSCAN = 1 << 11,
    /* Those in which receivers get different parts, and those in which they get several. */
    SOURCE_HAS_PARTS = SCATTER | ALLTOALL | ALLTOALL_UNEQUAL | REDUCE_SCATTER,
    DEST_HAS_PARTS = GATHER | ALLGATHER | ALLTOALL | ALLTOALL_UNEQUAL,
};

/* Each sender has a part of `source` for each receiver. Without a reducer, that goes to the
 * receiver's `dest`, as the part of that sender. A reducer combines all that a receiver gets. */
struct exchange {
    enum pattern pattern;
    int sender, receiver; /* one member, or EXCHANGE_ALL */
    bool partial;         /* `dest` takes a reduction's partial result, which is not rounded yet */
    struct layout dest, source;
    size_t longest; /* of the parts; in an alltoall of unequal ones, of this member's */
    const struct reducer *reducer;
};

static inline bool exchange_sends(const struct exchange *exchange, int member)
{
    return exchange->sender == EXCHANGE_ALL || exchange->sender == member;
}

static inline bool exchange_receives(const struct exchange *exchange, int member)
{
    return exchange->receiver == EXCHANGE_ALL || exchange->receiver == member;
}

/* True for the root of a broadcast or scatter that works in place. Its buffer may be constant. */
static inline bool exchange_only_reads(const struct exchange *exchange, int member)
{
    return exchange->sender == member &&
           exchange->dest.base.at == layout_at(&exchange->source, member);
}

/* The most that a part takes on its way, as partial results may be wider than sources. */
static inline size_t exchange_widest(const struct exchange *exchange)
{
    return exchange->reducer ? reducer_widened(exchange->reducer, exchange->longest)
                             : exchange->longest;
}

/* An exchange among all members of a team, as one call. */
struct operation {
    struct team *team;
    struct signature signature;
    const char *call;
    struct exchange exchange;
    /* A higher layer may bring an algorithm of its own, and whatever that needs to know. */
    const struct algorithm *algorithm;
    void *state;
};

/* True if the results of this machine's members are more than the caches hold, and so are better
 * written past them (collbench, with 4 PEs: the rows of 4m). */
static inline bool operation_streams(const struct operation *operation)
{
    const struct team *team = operation->team;
    const struct exchange *what = &operation->exchange;
    size_t bytes = what->longest * (what->pattern & DEST_HAS_PARTS ? (size_t)team->size : 1);
    /* In place, each line has just been read (torchbench: all_reduce_25m). */
    if (what->pattern == ALLREDUCE && what->dest.base.at == what->source.base.at)
        return false;
    return bytes >= COPY_STREAM_FROM / 4 && bytes * (size_t)team->sync.count >= COPY_STREAM_FROM;
}
