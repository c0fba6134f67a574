#include "base/copy_pieces.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

void copy_short(void *dest, const void *source, size_t bytes)
{
    isomem_copy_bytes(dest, source, bytes);
}

ALWAYS_INLINE void copy_blocks(char *dest, const char *source, struct strides shape, size_t bytes)
{
    for (size_t i = 0; i < shape.count; i++)
        copy_bytes(dest + i * shape.dest_step, source + i * shape.source_step, bytes);
}

void copy_strided(void *dest, const void *source, const struct strides *shape)
{
    /* A size known to the compiler makes each block one move instead of a call. */
    switch (shape->bytes) {
    case 1: copy_blocks(dest, source, *shape, 1); break;
    case 2: copy_blocks(dest, source, *shape, 2); break;
    case 4: copy_blocks(dest, source, *shape, 4); break;
    case 8: copy_blocks(dest, source, *shape, 8); break;
    case 16: copy_blocks(dest, source, *shape, 16); break;
    default: copy_blocks(dest, source, *shape, shape->bytes);
    }
}

#if defined(__x86_64__)
VECTOR_256_TARGET static void stream_lines(char *dest, const char *source, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE) {
        __m256i low = _mm256_loadu_si256((const __m256i *)(source + at));
        __m256i high = _mm256_loadu_si256((const __m256i *)(source + at) + 1);
        _mm256_stream_si256((__m256i *)(dest + at), low);
        _mm256_stream_si256((__m256i *)(dest + at) + 1, high);
    }
}
#endif

void copy_streaming_piece(void *dest, const void *source, size_t bytes)
{
    size_t done = 0;
#if defined(__x86_64__)
    if (cpu_vector_level() >= VECTOR_256) {
        size_t head = size_min(-(uintptr_t)dest % CACHE_LINE, bytes);
        size_t lines = size_round_down(bytes - head, CACHE_LINE);
        memcpy(dest, source, head);
        stream_lines((char *)dest + head, (const char *)source + head, lines);
        done = head + lines;
    }
#endif
    memcpy((char *)dest + done, (const char *)source + done, bytes - done);
}

void copy_streaming_end(void)
{
#if defined(__x86_64__)
    _mm_sfence();
#endif
}

void copy_streaming(void *dest, const void *source, size_t bytes)
{
    copy_streaming_piece(dest, source, bytes);
    copy_streaming_end();
}
