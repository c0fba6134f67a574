/* Whether the two buffers of a collective overlap. */
#pragma once

#include "base/copy.h"

static inline bool buffers_overlap(const void *dest, size_t dest_bytes, const void *source,
                                   size_t source_bytes)
{
    uintptr_t to = (uintptr_t)dest, from = (uintptr_t)source;
    return dest_bytes && source_bytes && (to - from < source_bytes || from - to < dest_bytes);
}

/* True if no block of `dest` touches a block of `source`. */
bool buffers_interleave(const void *dest, const void *source, const struct strides *shape);

_Noreturn void buffers_reject(const void *dest, size_t dest_bytes, const void *source,
                              size_t source_bytes, const char *call) __attribute__((cold));
