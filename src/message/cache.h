/* How data passes from one core's cache to another's.
 *
 * On AMD processors, writing a line again that another core has only read takes three to six times
 * as long as writing one that the other core has written (collbench: broadcast_4k, roundtrip_64k).
 * So the only reader of a buffer writes to each line when it is done. */
#pragma once

#include "base/settings.h"

#define CACHE_DIRTY_FROM KIB

static inline bool cache_wants_dirtying(const struct settings *settings)
{
#if defined(__x86_64__)
    bool rewrites_slowly = __builtin_cpu_is("amd");
#else
    bool rewrites_slowly = false;
#endif
    return rewrites_slowly != !!(settings->flipped & SHORTCUT_DIRTYING);
}

/* Spoils the data, which nobody may need any more. */
static inline void cache_dirty(const char *data, size_t bytes)
{
    for (size_t at = 0; bytes >= CACHE_DIRTY_FROM && at < bytes; at += CACHE_LINE)
        ((volatile char *)data)[at] = 0;
}

/* The same for the line of one byte, whose value stays. Nobody else may be writing it. */
static inline void cache_rewrite_line(const void *data)
{
    *(volatile char *)data = *(const volatile char *)data;
}

static inline void cache_rewrite(const char *data, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        cache_rewrite_line(data + at);
}
