#include "collective/buffers.h"

#include "core/instance.h"

#include <errno.h>
#include <stdlib.h>

int buffers_reject_range(struct instance *instance, const void *buffer, size_t bytes,
                         const char *role, const char *call)
{
    if (bytes > BUFFER_BYTES_MOST)
        return failure_raise(instance, EINVAL, call,
                             "%s %p has a size that overflows; check the counts and offsets", role,
                             buffer);
    return failure_raise(instance, EINVAL, call,
                         "%s is a null pointer, but has %zu bytes; give a buffer", role, bytes);
}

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

/* Buffers in different heap objects overlap only because one runs past the end of its object. Such
 * an overrun ends no job elsewhere, and programs that ignore the result have them. */
static bool warn_of_overrun(struct heap *heap, const void *dest, size_t dest_bytes,
                            const void *source, size_t source_bytes, const char *call)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    size_t dest_room, source_room;
    const void *dest_object = heap_find(heap, dest, &dest_room);
    const void *source_object = heap_find(heap, source, &source_room);
    if (!dest_object || !source_object || dest_object == source_object)
        return false;
    bool is_dest = dest < source;
    if (!atomic_flag_test_and_set(&warned))
        error_warn(call,
                   "%s %p (%zu bytes) runs past the end of its object of %zu bytes and into %s, "
                   "so the result may be wrong; allocate more",
                   is_dest ? "dest" : "source", is_dest ? dest : source,
                   is_dest ? dest_bytes : source_bytes, is_dest ? dest_room : source_room,
                   is_dest ? "source" : "dest");
    return true;
}

int buffers_reject(struct instance *instance, const void *dest, size_t dest_bytes,
                   const void *source, size_t source_bytes, const char *call)
{
    if (warn_of_overrun(&instance->space.heap, dest, dest_bytes, source, source_bytes, call))
        return 0;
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

static int by_start(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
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
    qsort(all, count, sizeof *all, by_start);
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

int buffers_check_parts(struct instance *instance, const struct exchange *exchange, int me,
                        int size, const char *call)
{
    bool uses[] = {exchange_sends(exchange, me), exchange_receives(exchange, me)};
    bool in_place = uses[1] && layout_at(&exchange->dest, me) == layout_at(&exchange->source, me);
    struct interval *all = error_calloc(2 * (size_t)size, sizeof *all, call);
    size_t count = 0;
    int status = 0;
    for (int is_dest = 0; is_dest < 2; is_dest++) {
        const struct layout *layout = is_dest ? &exchange->dest : &exchange->source;
        for (int member = 0; !status && member < size; member++) {
            size_t bytes = layout_bytes(layout, member), end = layout_offset(layout, member);
            if (!bytes || (!layout->parts && member != me))
                continue;
            if (__builtin_add_overflow(end, bytes, &end))
                end = SIZE_MAX;
            if (uses[is_dest] || end > BUFFER_BYTES_MOST)
                status =
                    buffers_check(instance, layout->base, end, is_dest ? "dest" : "source", call);
            uintptr_t start = (uintptr_t)layout_at(layout, member);
            if (uses[is_dest] && (is_dest || member != me || !in_place))
                all[count++] = (struct interval){start, start + bytes, member, is_dest};
        }
    }
    if (!status)
        status = check_intervals(instance, all, count, call);
    free(all);
    return status;
}
