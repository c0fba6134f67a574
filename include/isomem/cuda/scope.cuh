/* Not for programs: the sets of threads that make a call together. Each has its threads' rank()
 * and size(), and a `crew`: the part of it that sync() holds together. A crew's
 * broadcast() syncs too, and gives all its threads the low four bits of the first one's value. */
#ifndef ISOMEM_CUDA_SCOPE_CUH
#define ISOMEM_CUDA_SCOPE_CUH

#include <isomem/cuda/base.h>
#ifndef __CUDACC_RTC__
#include <cuda_runtime.h>
#include <string.h>
#endif

#define ISOMEM_DEVICE __device__ __forceinline__
/* For code that is kept apart from its callers, whose registers and loops it would burden. */
#define ISOMEM_DEVICE_APART inline __device__ __attribute__((noinline))

/* What these headers would take from <stdint.h> and <type_traits>, which NVRTC lacks. */
namespace shmemx::detail
{
#ifdef __CUDACC_RTC__
using uint64_t = isomem_u64;
using uintptr_t = size_t;
#endif
constexpr size_t size_most = ~size_t{0};

template <class, class> inline constexpr bool is_same = false;
template <class T> inline constexpr bool is_same<T, T> = true;

template <class, class = void> inline constexpr bool is_integer = false;
template <class T> inline constexpr bool is_integer<T, decltype(void(T() % 2))> = true;

template <bool, class Then, class> struct conditional {
    using type = Then;
};
template <class Then, class Else> struct conditional<false, Then, Else> {
    using type = Else;
};
template <bool If, class Then, class Else>
using choose = typename conditional<If, Then, Else>::type;

/* Keeps a parameter out of the deduction of T. */
template <class T> using same = choose<true, T, T>;
} // namespace shmemx::detail

namespace shmemx
{
struct thread {
    using crew = thread;
    static ISOMEM_DEVICE unsigned rank() { return 0; }
    static ISOMEM_DEVICE unsigned size() { return 1; }
    /* Copies use other types than the program did, so the compiler must not move accesses past. */
    static ISOMEM_DEVICE void sync() { asm volatile("" ::: "memory"); }
    static ISOMEM_DEVICE unsigned broadcast(unsigned value)
    {
        sync();
        return value % 16;
    }
};

struct block {
    using crew = block;
    static ISOMEM_DEVICE unsigned rank()
    {
        return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    }
    static ISOMEM_DEVICE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static ISOMEM_DEVICE void sync() { __syncthreads(); }
    /* Bit by bit, because the program may need all of the block's shared memory. */
    static ISOMEM_DEVICE unsigned broadcast(unsigned value)
    {
        unsigned result = 0;
#pragma unroll 1
        for (unsigned bit = 1; bit < 16; bit *= 2)
            result |= __syncthreads_or(rank() == 0 && value & bit) ? bit : 0;
        return result;
    }
};

struct warp {
    using crew = warp;
    static ISOMEM_DEVICE unsigned rank() { return block::rank() % 32; }
    /* A block's last warp may be short. */
    static ISOMEM_DEVICE unsigned size()
    {
        unsigned rest = block::size() - (block::rank() - rank());
        return rest < 32 ? rest : 32;
    }
    static ISOMEM_DEVICE void sync() { __syncwarp(~0U >> (32 - size())); }
    static ISOMEM_DEVICE unsigned broadcast(unsigned value)
    {
        sync();
        return __shfl_sync(~0U >> (32 - size()), value % 16, 0);
    }
};

struct grid {
    using crew = block;
    static ISOMEM_DEVICE unsigned block_index()
    {
        return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    }
    static ISOMEM_DEVICE unsigned blocks() { return gridDim.x * gridDim.y * gridDim.z; }
    static ISOMEM_DEVICE size_t rank()
    {
        return size_t{block_index()} * block::size() + block::rank();
    }
    static ISOMEM_DEVICE size_t size() { return size_t{blocks()} * block::size(); }
};
} // namespace shmemx

#endif
