/* Not for programs: a copy in 16-byte accesses, whatever the alignment of its two ends. It touches
 * no byte outside them. */
#ifndef ISOMEM_CUDA_COPY_CUH
#define ISOMEM_CUDA_COPY_CUH

#include <isomem/cuda/scope.cuh>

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

/* A thread's place among those that copy: `rank` of `size` in its crew, which is one of `crews`. */
struct share {
    unsigned rank, size, crew, crews;

    ISOMEM_DEVICE size_t first() const { return size_t{crew} * size + rank; }
    ISOMEM_DEVICE size_t all() const { return size_t{crews} * size; }
};

template <class Unit>
ISOMEM_DEVICE void copy_units(void *dest, const void *source, size_t count, share mine)
{
#pragma unroll 1
    for (size_t i = mine.first(); i < count; i += mine.all())
        static_cast<Unit *>(dest)[i] = static_cast<const Unit *>(source)[i];
}

/* The loads come before the stores, so that all are under way at once. */
template <unsigned Count, bool Shifted, class Index>
ISOMEM_DEVICE void copy_batch(uint4 *dest, const uint4 *source, Index step, unsigned shift)
{
    uint4 vectors[Count];
#pragma unroll
    for (unsigned i = 0; i < Count; i++)
        vectors[i] =
            Shifted ? cut(source[i * step], source[i * step + 1], shift) : source[i * step];
#pragma unroll
    for (unsigned i = 0; i < Count; i++)
        dest[i * step] = vectors[i];
}

/* Crews take turns at tiles of eight loads a thread (cuda_bench), and all share the rest. */
template <bool Shifted>
ISOMEM_DEVICE void copy_vectors(uint4 *dest, const uint4 *source, size_t count, unsigned shift,
                                share mine)
{
    constexpr unsigned batch = Shifted ? 4 : 8;
    size_t i = mine.first(), all = mine.all();
    if (count > all) {
        /* Or the addresses would stay in registers all through a loop of the caller's. */
        asm volatile("" : "+r"(mine.size), "+r"(mine.rank));
        i = mine.first(), all = mine.all();
        unsigned tile = batch * mine.size;
        size_t start = size_t{mine.crew} * tile;
#pragma unroll 1
        for (; start + tile <= count; start += size_t{mine.crews} * tile)
            copy_batch<batch, Shifted>(dest + start + mine.rank, source + start + mine.rank,
                                       mine.size, shift);
        i += mine.crews > 1 ? count - count % tile : start;
        if (!Shifted && i + 3 * all < count) {
            copy_batch<4, Shifted>(dest + i, source + i, all, shift);
            i += 4 * all;
        }
#pragma unroll 1
        for (; i + all < count; i += 2 * all)
            copy_batch<2, Shifted>(dest + i, source + i, all, shift);
    }
    if (i < count)
        copy_batch<1, Shifted>(dest + i, source + i, all, shift);
}

/* The widest word that an array of T is sure to consist of. */
template <class T>
using unit_of = choose<
    alignof(T) >= 8, uint64_t,
    choose<alignof(T) == 4, unsigned, choose<alignof(T) == 2, unsigned short, unsigned char>>>;

/* Both addresses and `bytes` are multiples of a Unit. */
template <class Unit>
ISOMEM_DEVICE void copy(void *dest, const void *source, size_t bytes, share mine)
{
    auto *to = static_cast<char *>(dest);
    const auto *from = static_cast<const char *>(source);
    size_t vectors = bytes / 16;
    if ((uintptr_t(to) | uintptr_t(from) | bytes) % 16) {
        split parts = split_copy(uintptr_t(to), uintptr_t(from), bytes);
        size_t done = parts.head + 16 * parts.vectors;
        copy_units<Unit>(to, from, parts.head / sizeof(Unit), mine);
        copy_units<Unit>(to + done, from + done, (bytes - done) / sizeof(Unit), mine);
        to += parts.head, from += parts.head - parts.shift, vectors = parts.vectors;
        if (parts.shift)
            return copy_vectors<true>(reinterpret_cast<uint4 *>(to),
                                      reinterpret_cast<const uint4 *>(from), vectors, parts.shift,
                                      mine);
    }
    copy_vectors<false>(reinterpret_cast<uint4 *>(to), reinterpret_cast<const uint4 *>(from),
                        vectors, 0, mine);
}
} // namespace shmemx::detail

#endif
