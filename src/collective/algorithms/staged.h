/* A small exchange among the members of one machine, in one sync. Each sender copies its data into
 * its sync line or staging buffer, and after the sync the receivers copy or combine it from there.
 * Where the sync is a tree, a reduction is combined on the way up. */
#pragma once

#include "collective/exchange.h"
#include "message/cache.h"

ALWAYS_INLINE bool staged_fits(const struct exchange *exchange, int members)
{
    return exchange_widest(exchange) *
               (exchange->pattern & SOURCE_HAS_PARTS ? (size_t)members : 1) <=
           STAGING_BYTES;
}

/* What a sender stages. Its parts follow each other from that for the next member on. */
ALWAYS_INLINE size_t staged_bytes(const struct sync *sync, const struct exchange *what)
{
    return what->longest * (what->pattern & SOURCE_HAS_PARTS ? (size_t)sync->count - 1 : 1);
}

ALWAYS_INLINE size_t staged_offset(const struct sync *sync, const struct exchange *what, int sender,
                                   int receiver)
{
    int distance = receiver - sender + (receiver < sender ? sync->count : 0);
    return what->pattern & SOURCE_HAS_PARTS ? (size_t)(distance - 1) * what->longest : 0;
}

ALWAYS_INLINE const char *staged_part(const struct sync *sync, const struct exchange *what,
                                      int sender)
{
    size_t bytes = staged_bytes(sync, what);
    return (bytes <= SYNC_LINE_DATA ? sync_data_of(sync, sender, bytes)
                                    : sync_staging(sync, sender, sync->turn)) +
           staged_offset(sync, what, sender, sync->me);
}

ALWAYS_INLINE void staged_copy(void *dest, const void *source, size_t bytes)
{
    if (bytes && dest != source)
        copy_bytes(dest, source, bytes);
}

ALWAYS_INLINE void staged_count(struct sync *sync, size_t bytes, size_t staged)
{
    sync->lines += staged <= SYNC_LINE_DATA ? sync->levels > 0 : size_divide_up(bytes, CACHE_LINE);
}

ALWAYS_INLINE bool staged_climbs(const struct sync *sync, const struct exchange *what)
{
    return UNLIKELY(sync->levels) && what->pattern & (REDUCE | ALLREDUCE) && what->longest;
}

sync_combiner staged_combine_branch;

/* The half before the sync. The exchange numbers the members of this machine from 0. */
ALWAYS_INLINE int staged_give(struct team *team, const struct exchange *what,
                              const struct signature *signature, const char *call)
{
    struct sync *sync = &team->sync;
    int me = sync->me;
    bool sends = exchange_sends(what, me), in_line = staged_bytes(sync, what) <= SYNC_LINE_DATA;
    sync->turn += !in_line;
    char *staging = in_line ? sync_data(sync) : sync_staging(sync, me, sync->turn);
    if (sends && what->pattern & SOURCE_HAS_PARTS) {
        for (int member = 0; member < sync->count; member++)
            if (member != me)
                staged_copy(staging + staged_offset(sync, what, me, member),
                            layout_at(&what->source, member), layout_bytes(&what->source, member));
    } else if (sends && (what->receiver != me || staged_climbs(sync, what))) {
        staged_copy(staging, what->source.base.at, what->source.bytes);
    }
    /* With a copy, the compiler need not assume that the exchange changes. */
    int status =
        staged_climbs(sync, what)
            ? sync_arrive(sync, signature, call, staged_combine_branch, (struct exchange[]){*what})
            : sync_arrive(sync, signature, call, NULL, NULL);
    /* Our own part is copied while the others arrive. */
    if (sends && !what->reducer && exchange_receives(what, me))
        staged_copy(layout_at(&what->dest, me), layout_at(&what->source, me),
                    layout_bytes(&what->source, me));
    return status;
}

/* True if this member alone reads what it takes, and the sender writes there next. */
ALWAYS_INLINE bool staged_dirties(struct team *team, const struct exchange *what)
{
    bool is_one_way = what->sender != EXCHANGE_ALL || what->receiver != EXCHANGE_ALL;
    return what->longest >= CACHE_DIRTY_FROM &&
           (team->sync.is_pair
                ? is_one_way
                : what->pattern & SOURCE_HAS_PARTS || what->receiver != EXCHANGE_ALL) &&
           cache_wants_dirtying(&team->instance->settings);
}

ALWAYS_INLINE void staged_take_moves(struct team *team, const struct exchange *what)
{
    struct sync *sync = &team->sync;
    /* Each member starts after itself, so that they do not all read one buffer at once. */
    for (int step = 1; step < sync->count; step++) {
        int sender = sync->me + step - (sync->me + step < sync->count ? 0 : sync->count);
        size_t bytes = layout_bytes(&what->dest, sender);
        if (!exchange_sends(what, sender) || !bytes)
            continue;
        const char *from = staged_part(sync, what, sender);
        copy_bytes(layout_at(&what->dest, sender), from, bytes);
        staged_count(sync, bytes, staged_bytes(sync, what));
        if (staged_dirties(team, what))
            cache_dirty(from, bytes);
    }
}

ALWAYS_INLINE void staged_take_reduction(struct team *team, const struct exchange *what)
{
    struct sync *sync = &team->sync;
    size_t bytes = layout_bytes(&what->source, sync->me);
    bool from_top = staged_climbs(sync, what);
    const int count = from_top ? 1 : sync->count;
    const char *inputs[count];
    for (int member = 0; member < count; member++) {
        inputs[member] = from_top ? sync_branch_data(sync, sync->way[sync->levels - 1].holder,
                                                     exchange_widest(what))
                         : member == sync->me ? layout_at(&what->source, member)
                                              : staged_part(sync, what, member);
        if (from_top || member != sync->me)
            staged_count(sync, bytes, staged_bytes(sync, what));
    }
    reducer_fold(&(struct fold){what->reducer, what->dest.base.at, inputs, count, bytes, from_top,
                                what->partial});
    for (int member = 0; !from_top && member < count && staged_dirties(team, what); member++)
        if (member != sync->me)
            cache_dirty(inputs[member], bytes);
}

/* The half after it. */
ALWAYS_INLINE void staged_take(struct team *team, const struct exchange *what)
{
    if (!what->longest || !exchange_receives(what, team->sync.me))
        return;
    if (what->reducer)
        staged_take_reduction(team, what);
    else
        staged_take_moves(team, what);
}

/* Staging pays only for new data. Lines that the program has not written since a neighbour read
 * them are still in that neighbour's cache (peerbench: fcollect_64k and alltoall_64k). */
#define STAGED_LENT_LEAST (16 * KIB)

ALWAYS_INLINE bool staged_may_lend(const struct operation *operation)
{
    return operation->exchange.longest >= STAGED_LENT_LEAST &&
           operation->exchange.pattern & (ALLGATHER | ALLTOALL) &&
           !operation->exchange.dest.parts && !(operation->signature.step & SIGNATURE_ANY_MEMORY) &&
           operation->team->sync.is_pair &&
           !(operation->team->instance->settings.flipped & SHORTCUT_LENDING);
}

/* In place of staged_run(), for such an operation. A member whose part looks as it did in the last
 * one has the other read it in place, which takes a second sync. */
int staged_run_or_lend(const struct operation *operation);

/* Both halves, and the wait between them. */
ALWAYS_INLINE int staged_run(struct team *team, const struct exchange *what,
                             const struct signature *signature, const char *call)
{
    int status = staged_give(team, what, signature, call) ?: sync_await(&team->sync);
    if (LIKELY(!status))
        staged_take(team, what);
    return status;
}
