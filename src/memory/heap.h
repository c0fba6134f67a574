/* One PE's own heap: its blocks, and the pages behind them. Nothing here involves other PEs. */
#pragma once

#include "memory/allocator.h"
#include "memory/pager.h"
#include "memory/segment.h"

struct heap {
    char *start;
    size_t bytes;
    size_t alignment; /* of `start`, on every PE */
    bool all_sparse;  /* every block is treated as if it had HEAP_SPARSE */
    const struct segment *segment;
    pthread_mutex_t lock;
    struct allocator allocator;
    /* For a forked child, which may find the allocator in the middle of a change. */
    _Atomic size_t used_end;
    struct pager pager;
};

/* The hint for a block that starts as zeros, and holds exactly the pages that are touched. */
#define HEAP_SPARSE 0x10000L
/* Our own hint for a block whose pages a device holds: it would not see any that replaced them. */
#define HEAP_PINNED (1L << 62)

struct heap_usage {
    size_t reserved, allocated, committed, peak;
};

struct heap_request {
    size_t bytes, alignment;
    long hints;
    bool zeroed;
};

/* What the heap's start must be a multiple of. */
size_t heap_alignment(size_t bytes);

/* The size to use if none is set, with up to `sharers` PEs on this machine. */
size_t heap_default_size(int sharers);

/* Takes over `memfd`, which is mapped at the segment's range. */
void heap_init(struct heap *heap, const struct segment *segment, int memfd, int sharers);
void heap_destroy(struct heap *heap);

/* These two return NULL, with an error text, if there is no room. */
void *heap_allocate(struct heap *heap, const struct heap_request *request);
void *heap_resize(struct heap *heap, void *block, size_t bytes);

void heap_free(struct heap *heap, void *block);

/* Makes a range inside one block read as zeros, and gives back the pages that it covers. */
int heap_discard(struct heap *heap, void *address, size_t bytes);

/* Committed bytes are the kernel's count, so they include what other PEs touched here. */
struct heap_usage heap_usage(struct heap *heap);

/* The start of the block that holds `address`, and the size that was asked for it; or NULL. */
void *heap_find(struct heap *heap, const void *address, size_t *bytes);

/* In a forked child: lets it read the heap, and keeps its writes to itself. */
void heap_make_private(const struct heap *heap);
