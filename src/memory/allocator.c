#include "memory/allocator.h"

#include "base/error.h"

#include <search.h>
#include <stdlib.h>

/* Free extents of a request's own size class may be too small. After this many, larger classes
 * are tried first, so that a fragmented heap does not make each request slow. */
#define QUICK_TRIES 8

static unsigned size_class(size_t bytes) { return 63 - (unsigned)__builtin_clzl(bytes); }

static int extent_compare(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return a->offset + a->bytes <= b->offset ? -1 : a->offset >= b->offset + b->bytes;
}

static void list_free(struct allocator *allocator, struct extent *extent)
{
    extent->asked = 0;
    allocator->free_bytes += extent->bytes;
    LIST_INSERT_HEAD(&allocator->free[size_class(extent->bytes)], extent, by_size);
}

static void unlist_free(struct allocator *allocator, struct extent *extent)
{
    allocator->free_bytes -= extent->bytes;
    LIST_REMOVE(extent, by_size);
}

static _Noreturn void reject_records(void)
{
    error_exhausted("allocation", "no private memory is left for the heap's records");
}

static size_t gap_before(const struct extent *extent, size_t alignment)
{
    return -extent->offset & (alignment - 1);
}

/* Cuts an extent after `bytes`, and returns the rest. */
static struct extent *split(struct allocator *allocator, struct extent *extent, size_t bytes)
{
    /* calloc() would pass by the C library's per-thread cache (peerbench: malloc_free). */
    struct extent *rest = malloc(sizeof *rest);
    if (!rest)
        reject_records();
    *rest = (struct extent){.offset = extent->offset + bytes, .bytes = extent->bytes - bytes};
    extent->bytes = bytes;
    TAILQ_INSERT_AFTER(&allocator->extents, extent, rest, by_offset);
    return rest;
}

static void absorb_if_free(struct allocator *allocator, struct extent *extent,
                           struct extent *beside)
{
    if (!beside || beside->asked)
        return;
    unlist_free(allocator, beside);
    extent->offset = size_min(extent->offset, beside->offset);
    extent->bytes += beside->bytes;
    TAILQ_REMOVE(&allocator->extents, beside, by_offset);
    free(beside);
}

/* The extent after `block` is in use. */
static void trim(struct allocator *allocator, struct extent *block, size_t asked)
{
    size_t bytes = size_round_up(asked + allocator->guard, ALLOCATOR_GRAIN);
    block->asked = asked;
    if (block->bytes > bytes)
        list_free(allocator, split(allocator, block, bytes));
}

void allocator_init(struct allocator *allocator, size_t bytes)
{
    *allocator = (struct allocator){.bytes = size_round_down(bytes, ALLOCATOR_GRAIN)};
    TAILQ_INIT(&allocator->extents);
    if (!allocator->bytes)
        return;
    struct extent *all = error_calloc(1, sizeof *all, "init");
    all->bytes = allocator->bytes;
    TAILQ_INSERT_HEAD(&allocator->extents, all, by_offset);
    list_free(allocator, all);
}

static void keep(void *extent) { (void)extent; }

void allocator_destroy(struct allocator *allocator)
{
    tdestroy(allocator->used, keep);
    for (struct extent *at = TAILQ_FIRST(&allocator->extents), *next; at; at = next) {
        next = TAILQ_NEXT(at, by_offset);
        free(at);
    }
    *allocator = (struct allocator){0};
}

static struct extent *find_room(const struct allocator *allocator, size_t bytes, size_t alignment,
                                size_t tries)
{
    for (unsigned size = size_class(bytes); size < COUNT_OF(allocator->free); size++) {
        struct extent *extent = LIST_FIRST(&allocator->free[size]);
        for (size_t i = 0; extent && i < tries; i++, extent = LIST_NEXT(extent, by_size))
            if (gap_before(extent, alignment) + bytes <= extent->bytes)
                return extent;
    }
    return NULL;
}

struct extent *allocator_take(struct allocator *allocator, size_t bytes, size_t alignment)
{
    if (bytes > allocator->free_bytes)
        return NULL;
    struct extent *block = find_room(allocator, bytes + allocator->guard, alignment, QUICK_TRIES);
    if (!block && !(block = find_room(allocator, bytes, alignment, SIZE_MAX)))
        return NULL;
    unlist_free(allocator, block);
    if (gap_before(block, alignment)) {
        struct extent *gap = block;
        block = split(allocator, gap, gap_before(gap, alignment));
        list_free(allocator, gap);
    }
    trim(allocator, block, bytes);
    block->hints = 0;
    if (allocator->newest && !tsearch(allocator->newest, &allocator->used, extent_compare))
        reject_records();
    allocator->newest = block;
    return block;
}

bool allocator_resize(struct allocator *allocator, struct extent *block, size_t bytes)
{
    struct extent *next = TAILQ_NEXT(block, by_offset);
    if (bytes > block->bytes + (next && !next->asked ? next->bytes : 0))
        return false;
    absorb_if_free(allocator, block, next);
    trim(allocator, block, bytes);
    return true;
}

void allocator_give(struct allocator *allocator, struct extent *block)
{
    if (block == allocator->newest)
        allocator->newest = NULL;
    else
        tdelete(block, &allocator->used, extent_compare);
    absorb_if_free(allocator, block, TAILQ_NEXT(block, by_offset));
    absorb_if_free(allocator, block, TAILQ_PREV(block, extent_list, by_offset));
    list_free(allocator, block);
}

struct extent *allocator_find(const struct allocator *allocator, size_t offset)
{
    if (offset >= allocator->bytes)
        return NULL;
    struct extent byte = {.offset = offset, .bytes = 1};
    if (allocator->newest && !extent_compare(&byte, allocator->newest))
        return allocator->newest;
    struct extent **found = tfind(&byte, &allocator->used, extent_compare);
    return found ? *found : NULL;
}

size_t allocator_largest_free(const struct allocator *allocator)
{
    size_t largest = 0;
    const struct extent *extent;
    for (size_t size = COUNT_OF(allocator->free); size-- && !largest;)
        LIST_FOREACH (extent, &allocator->free[size], by_size)
            largest = size_max(largest, extent->bytes);
    return largest;
}
