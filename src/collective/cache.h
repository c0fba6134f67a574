/* How data passes from one core's cache to another's.
 *
 * On AMD processors, writing a line again that another core has only read takes three to six times
 * as long as writing one that the other core has written (collbench: the rows of 64k). So the only
 * reader of a buffer writes to each line when it is done, and data for several readers is written
 * past the caches. */
#pragma once

#include "base/copy.h"

#define CACHE_DIRTY_FROM KIB
#define CACHE_STREAM_FROM (16 * KIB)

static inline bool cache_rewrites_slowly(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/* Spoils the data, which nobody may need any more. */
static inline void cache_finish_reading(const char *data, size_t bytes)
{
    if (bytes >= CACHE_DIRTY_FROM && cache_rewrites_slowly())
        for (size_t at = 0; at < bytes; at += CACHE_LINE)
            ((volatile char *)data)[at] = 0;
}

static inline void cache_write_for_several(void *dest, const void *source, size_t bytes)
{
    if (bytes >= CACHE_STREAM_FROM && cache_rewrites_slowly())
        copy_streaming(dest, source, bytes);
    else if (bytes)
        copy_bytes(dest, source, bytes);
}
