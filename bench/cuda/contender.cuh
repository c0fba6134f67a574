/* The kernels that cuda_bench times, written once for any library. */
#pragma once

#include <cstddef>
#include <cstdint>

/* A build for the emulated GPU gives a smaller one. */
#ifndef LARGEST
#define LARGEST (256 << 20)
#endif

constexpr size_t largest = LARGEST, source_bytes = largest + 16;
constexpr int threads = 256;

/* All calls go from PE 0 to PE 1, on the default stream, and end with a quiet. */
struct contender {
    char *dest, *source; /* symmetric */
    char *theirs;        /* PE 1's dest */
    void (*put)(int blocks, char *dest, const char *source, size_t bytes, int times);
    void (*put_words)(int blocks, uint64_t *dest, size_t count);
    void (*finish)();
};

/* Each block sends its own slice, of whole 512-byte lines. */
template <class Library>
static __global__ void put_kernel(char *dest, const char *source, size_t bytes, int times)
{
    size_t slice = (bytes / gridDim.x + 511) / 512 * 512, start = blockIdx.x * slice;
    if (start >= bytes)
        return;
    for (int i = 0; i < times; i++) {
        Library::put(dest + start, source + start, min(slice, bytes - start));
        Library::quiet();
    }
}

template <class Library> static __global__ void word_kernel(uint64_t *dest, size_t count)
{
    for (size_t i = blockIdx.x * threads + threadIdx.x; i < count; i += gridDim.x * threads)
        Library::put_word(dest + i, i);
    Library::quiet();
}

template <class Library> static contender enter(void *dest, void *source, void *theirs)
{
    return {static_cast<char *>(dest),
            static_cast<char *>(source),
            static_cast<char *>(theirs),
            [](int blocks, char *to, const char *from, size_t bytes, int times) {
                put_kernel<Library><<<blocks, threads>>>(to, from, bytes, times);
            },
            [](int blocks, uint64_t *to, size_t count) {
                word_kernel<Library><<<blocks, threads>>>(to, count);
            },
            Library::finish};
}

/* What the peer's module exports. Collective. `share` gives all PEs the bytes of PE 0. */
extern "C" bool start_peer(int pe, void (*share)(void *data, size_t bytes), contender *peer);
