/* Not for programs: a copy in 16-byte accesses, whatever the alignment of its two ends. It touches
 * no byte outside them. */
#ifndef ISOMEM_CUDA_COPY_CUH
#define ISOMEM_CUDA_COPY_CUH

#include <isomem/cuda/scope.cuh>
#include <stdint.h>
#include <type_traits>

namespace shmemx::detail
{
/* `head` bytes, then vectors that are aligned in the destination, then the tail. In the source the
 * vectors lie `shift` bytes past alignment, so each is cut from two aligned ones. */
struct split {
    size_t head, vectors;
    unsigned shift;
};

ISOMEM_DEVICE split split_copy(uintptr_t dest, uintptr_t source, size_t bytes)
{
    size_t head = (0 - dest) % 16;
    auto shift = static_cast<unsigned>((source + head) % 16);
    if (head < shift)
        head += 16;
    if (head >= bytes)
        return {bytes, 0, shift};
    size_t loads = (bytes - head + shift) / 16;
    return {head, shift && loads ? loads - 1 : loads, shift};
}

/* Choosing among named words, where indexing an array would put it in local memory. */
ISOMEM_DEVICE uint4 cut(uint4 low, uint4 high, unsigned shift)
{
    if (shift & 8) {
        low = {low.z, low.w, high.x, high.y};
        high = {high.z, high.w, 0, 0};
    }
    if (shift & 4) {
        low = {low.y, low.z, low.w, high.x};
        high.x = high.y;
    }
    unsigned bits = shift % 4 * 8;
    return {__funnelshift_r(low.x, low.y, bits), __funnelshift_r(low.y, low.z, bits),
            __funnelshift_r(low.z, low.w, bits), __funnelshift_r(low.w, high.x, bits)};
}

template <class Unit>
ISOMEM_DEVICE void copy_units(void *dest, const void *source, size_t count, size_t rank,
                              size_t size)
{
#pragma unroll 1
    for (size_t i = rank; i < count; i += size)
        static_cast<Unit *>(dest)[i] = static_cast<const Unit *>(source)[i];
}

/* Loads come in fours before their stores, so that a thread has several under way. */
ISOMEM_DEVICE void copy_aligned(uint4 *dest, const uint4 *source, size_t count, size_t rank,
                                size_t size)
{
    size_t i = rank;
#pragma unroll 1
    for (; i + 3 * size < count; i += 4 * size) {
        uint4 a = source[i], b = source[i + size], c = source[i + 2 * size],
              d = source[i + 3 * size];
        dest[i] = a;
        dest[i + size] = b;
        dest[i + 2 * size] = c;
        dest[i + 3 * size] = d;
    }
    copy_units<uint4>(dest, source, count, i, size);
}

ISOMEM_DEVICE void copy_shifted(uint4 *dest, const uint4 *source, size_t count, unsigned shift,
                                size_t rank, size_t size)
{
#pragma unroll 1
    for (size_t i = rank; i < count; i += size)
        dest[i] = cut(source[i], source[i + 1], shift);
}

/* The widest word that an array of T is sure to consist of. */
template <class T>
using unit_of =
    std::conditional_t<alignof(T) >= 8, uint64_t,
                       std::conditional_t<alignof(T) == 4, uint32_t,
                                          std::conditional_t<alignof(T) == 2, uint16_t, uint8_t>>>;

/* The share of thread `rank` of `size`. Both addresses and `bytes` are multiples of a Unit. */
template <class Unit>
ISOMEM_DEVICE void copy(void *dest, const void *source, size_t bytes, size_t rank, size_t size)
{
    auto *to = static_cast<char *>(dest);
    const auto *from = static_cast<const char *>(source);
    split parts = split_copy(uintptr_t(to), uintptr_t(from), bytes);
    copy_units<Unit>(to, from, parts.head / sizeof(Unit), rank, size);
    auto *body = reinterpret_cast<uint4 *>(to + parts.head);
    const auto *aligned = reinterpret_cast<const uint4 *>(from + parts.head - parts.shift);
    if (parts.shift)
        copy_shifted(body, aligned, parts.vectors, parts.shift, rank, size);
    else
        copy_aligned(body, aligned, parts.vectors, rank, size);
    size_t done = parts.head + 16 * parts.vectors;
    copy_units<Unit>(to + done, from + done, (bytes - done) / sizeof(Unit), rank, size);
}
} // namespace shmemx::detail

#endif
