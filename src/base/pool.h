/* Keeps freed blocks for reuse, so that warm paths neither allocate nor take page faults. A pool
 * starts zeroed, and its owner's lock guards it. Its blocks come from the C library, so free() may
 * release one too. */
#pragma once

#include "base/platform.h"

#define POOL_LEAST_BITS 6
#define POOL_CLASSES 21

struct pool {
    struct pooled {
        struct pooled *next;
    } * lists[POOL_CLASSES]; /* by the logarithm of the size */
    size_t idle_bytes;
};

/* The slow ways of the functions below. */
void *pool_allocate(size_t bytes);
void pool_release(void *block);

static inline size_t pool_class(size_t bytes)
{
    return (size_t)(64 - __builtin_clzl((bytes - !!bytes) | ((1U << POOL_LEAST_BITS) - 1))) -
           POOL_LEAST_BITS;
}

static inline size_t pool_class_bytes(size_t class)
{
    return (size_t)1 << (class + POOL_LEAST_BITS);
}

/* The block is aligned to a cache line, and not zeroed. Gives NULL if there is no memory. */
static inline void *pool_try(struct pool *pool, size_t bytes)
{
    size_t class = pool_class(bytes);
    if (UNLIKELY(class >= POOL_CLASSES))
        return pool_allocate(bytes);
    struct pooled *block = pool->lists[class];
    if (UNLIKELY(!block))
        return pool_allocate(pool_class_bytes(class));
    pool->lists[class] = block->next;
    pool->idle_bytes -= pool_class_bytes(class);
    return block;
}

_Noreturn void pool_fail(size_t bytes) __attribute__((cold));

/* Ends the job if there is no memory. */
static inline void *pool_take(struct pool *pool, size_t bytes)
{
    void *block = pool_try(pool, bytes);
    if (UNLIKELY(!block))
        pool_fail(bytes);
    return block;
}

/* `bytes` is what the block was taken with. A pool keeps no more than its largest class. */
static inline void pool_give(struct pool *pool, void *block, size_t bytes)
{
    size_t class = pool_class(bytes);
    if (UNLIKELY(class >= POOL_CLASSES ||
                 pool->idle_bytes + pool_class_bytes(class) > pool_class_bytes(POOL_CLASSES - 1))) {
        pool_release(block);
        return;
    }
    ((struct pooled *)block)->next = pool->lists[class];
    pool->lists[class] = block;
    pool->idle_bytes += pool_class_bytes(class);
}

/* Frees the blocks that were given back. */
void pool_clear(struct pool *pool);
