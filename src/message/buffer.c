#include "message/buffer.h"

#include <errno.h>

THREAD_LOCAL struct recent_objects buffer_recent_objects;
_Atomic uint64_t buffer_heap_changes;

/* For an address in our heap or a neighbour's, which has the same objects. */
static size_t offset_of(const struct space *space, const void *address)
{
    const struct window *window = &space->segments[SEGMENT_HEAP].window;
    return (size_t)((const char *)address - window->start) % window->stride;
}

/* It has no bytes if there is none. */
static struct range object_at(struct space *space, const void *address)
{
    const char *ours = space->heap.start + offset_of(space, address);
    size_t bytes;
    const char *start = heap_find(&space->heap, ours, &bytes);
    return (struct range){(uintptr_t)address - (start ? (size_t)(ours - start) : 0), bytes};
}

static bool search_objects(struct space *space, const void *buffer, size_t bytes)
{
    struct recent_objects *recent = &buffer_recent_objects;
    uint64_t changes = buffer_heap_changes;
    if (recent->changes != changes)
        *recent = (struct recent_objects){.changes = changes};
    struct range object = object_at(space, buffer);
    recent->ranges[recent->next++ % COUNT_OF(recent->ranges)] = object;
    return range_holds(object, (uintptr_t)buffer, bytes);
}

static int reject_object(struct instance *instance, const void *buffer, size_t bytes,
                         const char *role, const char *call)
{
    struct range object = object_at(&instance->space, buffer);
    char origin[ERROR_TEXT_MAX / 2] = "";
    OPS_EVENT(instance->ops, describe_object, instance, offset_of(&instance->space, buffer), origin,
              sizeof origin);
    if (!object.bytes)
        return failure_raise(instance, EINVAL, call,
                             "%s %p is in the symmetric heap, but in none of its objects%s; check "
                             "the index, and that it has not been freed",
                             role, buffer, origin);
    size_t first = (uintptr_t)buffer - object.start;
    return failure_raise(instance, EINVAL, call,
                         "%s %p is bytes %zu to %zu of a heap object of %zu bytes%s, so it runs "
                         "past the end; allocate more, or check the count",
                         role, buffer, first, first + bytes - 1, object.bytes, origin);
}

int buffer_check_slowly(struct instance *instance, struct buffer *buffer, size_t bytes,
                        const char *role, const char *call)
{
    struct space *space = &instance->space;
    if (bytes > BUFFER_BYTES_MOST)
        return failure_raise(instance, EINVAL, call,
                             "%s %p has a size that overflows; check the counts and offsets", role,
                             (void *)buffer->at);
    if (!buffer->at)
        return failure_raise(instance, EINVAL, call,
                             "%s is a null pointer, but has %zu bytes; give a buffer", role, bytes);
    if (window_holds(&space->segments[SEGMENT_HEAP].window, buffer->at, 1))
        return search_objects(space, buffer->at, bytes)
                   ? 0
                   : reject_object(instance, buffer->at, bytes, role, call);
    if (instance->gpu && instance->gpu_hides(instance->gpu, buffer->at))
        return failure_raise(
            instance, EINVAL, call,
            "%s %p is GPU memory, which the host's collectives and messages do not "
            "take; use puts, or a kernel's allgather or sum",
            role, (void *)buffer->at);
    return 0;
}
