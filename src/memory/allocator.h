/* Hands out ranges of offsets. The same calls give the same offsets on every PE. The records lie
 * in private memory, so a stray put cannot harm them and one block can take the whole heap. */
#pragma once

#include "base/platform.h"

#include <sys/queue.h>

/* Blocks share no cache line, and suit every C type. */
#define ALLOCATOR_GRAIN ((size_t)CACHE_LINE)

struct extent {
    size_t offset, bytes;
    size_t asked; /* 0 while free */
    long hints;
    TAILQ_ENTRY(extent) by_offset;
    LIST_ENTRY(extent) by_size;
};

struct allocator {
    size_t bytes, free_bytes;
    size_t guard; /* kept free behind each block, where there is room, so that overruns show */
    TAILQ_HEAD(extent_list, extent) extents;
    LIST_HEAD(, extent) free[64]; /* by the highest bit of their size */
    void *used;                   /* a search tree */
    /* The last block enters the tree only when another is taken, as it is often freed before. */
    struct extent *newest;
};

void allocator_init(struct allocator *allocator, size_t bytes);
void allocator_destroy(struct allocator *allocator);

/* `bytes` is not 0 and `alignment` is a power of two. Returns NULL if nothing fits. */
struct extent *allocator_take(struct allocator *allocator, size_t bytes, size_t alignment);

/* Changes a block's size where it lies, if there is room. */
bool allocator_resize(struct allocator *allocator, struct extent *block, size_t bytes);

void allocator_give(struct allocator *allocator, struct extent *block);

/* The block that holds an offset, or NULL. */
struct extent *allocator_find(const struct allocator *allocator, size_t offset);

/* The offset from which on all is free. */
static inline size_t allocator_used_end(const struct allocator *allocator)
{
    const struct extent *last = TAILQ_LAST(&allocator->extents, extent_list);
    return last && !last->asked ? last->offset : allocator->bytes;
}

size_t allocator_largest_free(const struct allocator *allocator);
