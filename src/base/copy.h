/* Copies between mapped memory by one core. */
#pragma once

#include "base/platform.h"

#include <isomem/fast.h>
#include <string.h>

void copy_short(void *dest, const void *source, size_t bytes);

/* Allows overlap. A short copy writes each element once, and whole. */
ALWAYS_INLINE void copy_bytes(void *dest, const void *source, size_t bytes)
{
    /* Hides the objects, or compilers warn of the sizes below that they are too small for. */
    if (!__builtin_constant_p(bytes))
        __asm__("" : "+r"(dest), "+r"(source));
    if (__builtin_constant_p(bytes) || bytes == sizeof(uint64_t))
        isomem_copy_bytes(dest, source, bytes);
    else if (bytes > ISOMEM_COPY_ONCE_MOST)
        memmove(dest, source, bytes);
    else /* A call, so that the caller needs no registers for it (peerbench: put_nbi_64). */
        copy_short(dest, source, bytes);
}

/* `count` blocks of `bytes`, whose starts lie `dest_step` and `source_step` bytes apart. */
struct strides {
    size_t bytes, count;
    size_t dest_step, source_step;
};

/* From the first byte to the last; SIZE_MAX on overflow. */
static inline size_t strides_extent(const struct strides *shape, size_t step)
{
    size_t extent;
    if (!shape->count || !shape->bytes)
        return 0;
    return __builtin_add_overflow(size_multiply(shape->count - 1, step), shape->bytes, &extent)
               ? SIZE_MAX
               : extent;
}

static inline bool strides_are_contiguous(const struct strides *shape)
{
    return shape->count < 2 ||
           (shape->dest_step == shape->bytes && shape->source_step == shape->bytes);
}

void copy_strided(void *dest, const void *source, const struct strides *shape);

/* A transfer this large would only flush the caches (peerbench: put_64m). */
#define COPY_STREAM_FROM (16 * MIB)

/* For a piece of one: writes past the caches. */
void copy_streaming(void *dest, const void *source, size_t bytes);
