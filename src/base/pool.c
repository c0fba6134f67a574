#include "base/pool.h"

#include "base/error.h"

#include <stdlib.h>

void *pool_allocate(size_t bytes)
{
    return bytes < PTRDIFF_MAX ? aligned_alloc(CACHE_LINE, size_round_up(bytes, CACHE_LINE)) : NULL;
}

void pool_release(void *block) { free(block); }

void pool_fail(size_t bytes)
{
    error_exhausted("isomem", "no private memory is left for %zu bytes", bytes);
}

void pool_clear(struct pool *pool)
{
    for (size_t class = 0; class < POOL_CLASSES; class ++) {
        for (struct pooled *block; (block = pool->lists[class]); free(block))
            pool->lists[class] = block->next;
    }
    pool->idle_bytes = 0;
}
