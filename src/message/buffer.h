/* The buffers that a program gives to messages and collectives: which kind of memory they are, and
 * whether they make sense. */
#pragma once

#include "core/instance.h"

enum memory {
    MEMORY_PRIVATE, /* only this process has it */
    MEMORY_MAPPED,  /* the machine's other PEs have it too, so they can read it in place */
    MEMORY_SHELF,   /* the same, but it is the library's (inbox.h) */
};

struct buffer {
    char *at;
    enum memory memory;
};

/* Where an array of no bytes may have no address. */
static inline char *bytes_after(const void *base, size_t offset)
{
    return (char *)((uintptr_t)base + offset);
}

static inline struct buffer buffer_after(struct buffer buffer, size_t offset)
{
    return (struct buffer){bytes_after(buffer.at, offset), buffer.memory};
}

static inline struct buffer buffer_private(const void *at)
{
    return (struct buffer){(char *)at, MEMORY_PRIVATE};
}

/* More than any address space. */
#define BUFFER_BYTES_MOST ((size_t)1 << 56)

/* The heap's objects that a thread has used lately. Programs use a few again and again, and a
 * search of the heap takes its lock (collbench: allreduce_8_sym). */
struct recent_objects {
    uint64_t changes; /* the value of `buffer_heap_changes` for which the ranges hold */
    struct range ranges[4];
    unsigned next;
};

extern THREAD_LOCAL struct recent_objects buffer_recent_objects;
extern _Atomic uint64_t buffer_heap_changes;

/* Follows each change of a heap's objects. */
static inline void buffer_note_heap_change(void)
{
    atomic_fetch_add_explicit(&buffer_heap_changes, 1, memory_order_relaxed);
}

int buffer_check_slowly(struct instance *instance, struct buffer *buffer, size_t bytes,
                        const char *role, const char *call);

/* Finds the buffer's kind of memory, and returns true if a glance shows that it makes sense. */
ALWAYS_INLINE bool buffer_is_plain(const struct instance *instance, struct buffer *buffer,
                                   size_t bytes)
{
    const struct segment *segments = instance->space.segments;
    uintptr_t at = (uintptr_t)buffer->at;
    if (!window_holds(&segments[SEGMENT_HEAP].window, buffer->at, 1)) {
        buffer->memory = range_holds(segments[SEGMENT_GLOBALS].range, at, bytes) ? MEMORY_MAPPED
                                                                                 : MEMORY_PRIVATE;
        return LIKELY(at && bytes <= BUFFER_BYTES_MOST && !instance->gpu) || !bytes;
    }
    const struct recent_objects *recent = &buffer_recent_objects;
    buffer->memory = MEMORY_MAPPED;
    if (LIKELY(recent->changes == atomic_load_explicit(&buffer_heap_changes, memory_order_relaxed)))
        for (size_t i = 0; i < COUNT_OF(recent->ranges); i++)
            if (range_holds(recent->ranges[i], at, bytes))
                return true;
    return !bytes;
}

/* The same, but it fails the instance if the buffer is null, is the GPU's, or leaves its heap
 * object; the sizes of variables and of private memory are not known here. `role` is such as
 * "dest". */
ALWAYS_INLINE int buffer_check(struct instance *instance, struct buffer *buffer, size_t bytes,
                               const char *role, const char *call)
{
    return buffer_is_plain(instance, buffer, bytes)
               ? 0
               : buffer_check_slowly(instance, buffer, bytes, role, call);
}

static inline bool buffers_overlap(const void *dest, size_t dest_bytes, const void *source,
                                   size_t source_bytes)
{
    uintptr_t to = (uintptr_t)dest, from = (uintptr_t)source;
    return dest_bytes && source_bytes && (to - from < source_bytes || from - to < dest_bytes);
}
