#include "collective/buffers.h"

#include <errno.h>

bool buffers_interleave(const void *dest, const void *source, const struct strides *shape)
{
    for (size_t i = 0, j = 0; i < shape->count && j < shape->count;) {
        uintptr_t to = (uintptr_t)dest + i * shape->dest_step;
        uintptr_t from = (uintptr_t)source + j * shape->source_step;
        if (to + shape->bytes <= from)
            i++;
        else if (from + shape->bytes <= to)
            j++;
        else
            return false;
    }
    return true;
}

int buffers_reject(struct instance *instance, const void *dest, size_t dest_bytes,
                   const void *source, size_t source_bytes, const char *call)
{
    return failure_raise(
        instance, EINVAL, call,
        "dest %p (%zu bytes) and source %p (%zu bytes) overlap, which would spoil the "
        "result; use two buffers that lie apart",
        dest, dest_bytes, source, source_bytes);
}

struct interval {
    uintptr_t start, end;
    int member;
    bool is_dest;
};

/* A Shell sort, since qsort() would allocate. */
static void sort_by_start(struct interval *all, size_t count)
{
    for (size_t gap = count; gap > 1;) {
        gap = size_max(gap * 2 / 5, 1);
        for (size_t i = gap; i < count; i++) {
            struct interval moved = all[i];
            size_t at = i;
            for (; at >= gap && all[at - gap].start > moved.start; at -= gap)
                all[at] = all[at - gap];
            all[at] = moved;
        }
    }
}

static int reject_intervals(struct instance *instance, const struct interval *a,
                            const struct interval *b, const char *call)
{
    if (a->is_dest && b->is_dest)
        return failure_raise(
            instance, EINVAL, call,
            "the parts of dest for PE %d and PE %d overlap; give each its own place", a->member,
            b->member);
    const struct interval *dest = a->is_dest ? a : b, *source = a->is_dest ? b : a;
    return buffers_reject(instance, (void *)dest->start, dest->end - dest->start,
                          (void *)source->start, source->end - source->start, call);
}

static int check_intervals(struct instance *instance, struct interval *all, size_t count,
                           const char *call)
{
    sort_by_start(all, count);
    const struct interval *furthest[2] = {NULL, NULL}; /* of source and of dest so far */
    for (const struct interval *at = all; at < all + count; at++) {
        for (int other = !at->is_dest; other < 2; other++)
            if (furthest[other] && furthest[other]->end > at->start)
                return reject_intervals(instance, furthest[other], at, call);
        if (!furthest[at->is_dest] || furthest[at->is_dest]->end < at->end)
            furthest[at->is_dest] = at;
    }
    return 0;
}

int buffers_check_parts(struct operation *operation, size_t *source_bytes)
{
    struct instance *instance = operation->team->instance;
    struct exchange *exchange = &operation->exchange;
    int me = operation->team->me, size = operation->team->size;
    const char *call = operation->call;
    bool uses[] = {exchange_sends(exchange, me), exchange_receives(exchange, me)};
    bool in_place = uses[1] && layout_at(&exchange->dest, me) == layout_at(&exchange->source, me);
    struct interval *all =
        messages_lock_for_scratch(instance->messages, 2 * (size_t)size * sizeof *all, call);
    size_t count = 0, extents[2] = {0, 0};
    int status = all ? 0 : instance_status(instance);
    for (int is_dest = 0; !status && is_dest < 2; is_dest++) {
        struct layout *layout = is_dest ? &exchange->dest : &exchange->source;
        for (int member = 0; member < size; member++) {
            size_t bytes = layout_bytes(layout, member), end = layout_offset(layout, member);
            if (!bytes || (!layout->parts && member != me))
                continue;
            if (__builtin_add_overflow(end, bytes, &end))
                end = SIZE_MAX;
            if (uses[is_dest] || end > BUFFER_BYTES_MOST)
                extents[is_dest] = size_max(extents[is_dest], end);
            uintptr_t start = (uintptr_t)layout_at(layout, member);
            if (uses[is_dest] && (is_dest || member != me || !in_place))
                all[count++] = (struct interval){start, start + bytes, member, is_dest};
        }
        status = buffer_check(instance, &layout->base, extents[is_dest],
                              is_dest ? "dest" : "source", call);
    }
    *source_bytes = extents[0];
    status = status ?: check_intervals(instance, all, count, call);
    return status ?: messages_lock_to_give(instance->messages, all);
}
