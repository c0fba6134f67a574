/* A segment is a range of symmetric memory: the heap, the globals, or the GPU's heap. A symaddr
 * names a byte of one in a form that all PEs share: the segment's number and an offset. */
#pragma once

#include "memory/range.h"
#include "memory/window.h"

enum segment_number { SEGMENT_HEAP, SEGMENT_GLOBALS, SEGMENT_GPU, SEGMENT_COUNT };

enum memory_kind { MEMORY_HOST, MEMORY_CUDA };

/* How a transport follows the blocks of a heap; the globals have none. The hooks run in the thread
 * that allocates or frees, under the heap's lock, and each may be NULL.
 *
 * Pages are freed in a sparse block, by a discard, and in whole huge pages that a released range
 * covers, perhaps seconds later. */
struct segment_hooks {
    /* The range is becoming part of a block. Its pages need not exist; pinning would create them,
     * which a sparse block asks us not to do. */
    void (*commit)(void *user, size_t offset, size_t bytes, bool sparse);
    /* The range has left its block. Its pages are still there. */
    void (*release)(void *user, size_t offset, size_t bytes);
    /* Takes the place of pager_remove() in a discard, which other PEs do not hear of. It must keep
     * the pages for which they may hold a key, and zero those. */
    void (*discard)(void *user, size_t offset, size_t bytes);
    void *user;
};

struct segment {
    struct range range;   /* this PE's own copy; empty if the job has no such segment */
    struct window window; /* the copies of this machine's PEs, by local rank; empty for a GPU's */
    enum memory_kind kind;
    struct segment_hooks hooks;
};

static inline void segment_commit(const struct segment *segment, size_t offset, size_t bytes,
                                  bool sparse)
{
    if (segment->hooks.commit && bytes)
        segment->hooks.commit(segment->hooks.user, offset, bytes, sparse);
}

static inline void segment_release(const struct segment *segment, size_t offset, size_t bytes)
{
    if (segment->hooks.release && bytes)
        segment->hooks.release(segment->hooks.user, offset, bytes);
}

#define SYMADDR_OFFSET_BITS 62
/* Its segment is SEGMENT_COUNT or more. */
#define SYMADDR_NONE UINT64_MAX

static inline uint64_t symaddr_make(enum segment_number segment, size_t offset)
{
    return (uint64_t)segment << SYMADDR_OFFSET_BITS | offset;
}

static inline enum segment_number symaddr_segment(uint64_t symaddr)
{
    return (enum segment_number)(symaddr >> SYMADDR_OFFSET_BITS);
}

static inline size_t symaddr_offset(uint64_t symaddr)
{
    return symaddr & ((UINT64_C(1) << SYMADDR_OFFSET_BITS) - 1);
}
