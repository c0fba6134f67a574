/* What a collective does with data, in terms that hold for any memory and any set of members. */
#pragma once

#include "collective/reducer.h"

#define EXCHANGE_ALL (-1)

/* As shmemx_part_t. */
struct part {
    size_t offset, count;
};

/* A buffer with a part for each member. With a step of 0 and no table, all parts are the same. A
 * member that does not use the buffer has no base, but knows the sizes. */
struct layout {
    char *base;
    size_t bytes, step;       /* of equal parts */
    const struct part *parts; /* or NULL; by member, in bytes */
};

static inline size_t layout_bytes(const struct layout *layout, int member)
{
    return layout->parts ? layout->parts[member].count : layout->bytes;
}

static inline size_t layout_offset(const struct layout *layout, int member)
{
    return layout->parts ? layout->parts[member].offset : (size_t)member * layout->step;
}

/* Where an array of no bytes may have no address. */
static inline char *bytes_after(const void *base, size_t offset)
{
    return (char *)((uintptr_t)base + offset);
}

static inline char *layout_at(const struct layout *layout, int member)
{
    return bytes_after(layout->base, layout_offset(layout, member));
}

enum exchange_kind { EXCHANGE_MOVE, EXCHANGE_REDUCE, EXCHANGE_INSCAN, EXCHANGE_EXSCAN };

/* Each sender has a part of `source` for each receiver. A move puts it in the receiver's `dest`, as
 * the part of that sender. The other kinds combine all that a receiver gets, in the members' order.
 * An exchange of no bytes is a sync. */
struct exchange {
    enum exchange_kind kind;
    int sender, receiver; /* one member, or EXCHANGE_ALL */
    bool distinct;        /* receivers get different parts: scatter, alltoall, reduce-scatter */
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

static inline bool exchange_is_alltoall(const struct exchange *exchange)
{
    return exchange->kind == EXCHANGE_MOVE && exchange->distinct &&
           exchange->sender == EXCHANGE_ALL;
}
