/* Not for programs: the sets of threads that make a call together. Each has its threads' rank()
 * and size(), and a `crew`: the part of it that sync() holds together. */
#ifndef ISOMEM_CUDA_SCOPE_CUH
#define ISOMEM_CUDA_SCOPE_CUH

#include <cuda_runtime.h>
#include <stddef.h>

#define ISOMEM_DEVICE __device__ __forceinline__

namespace shmemx
{
struct thread {
    using crew = thread;
    static ISOMEM_DEVICE unsigned rank() { return 0; }
    static ISOMEM_DEVICE unsigned size() { return 1; }
    /* Copies use other types than the program did, so the compiler must not move accesses past. */
    static ISOMEM_DEVICE void sync() { asm volatile("" ::: "memory"); }
};

struct block {
    using crew = block;
    static ISOMEM_DEVICE unsigned rank()
    {
        return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    }
    static ISOMEM_DEVICE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static ISOMEM_DEVICE void sync() { __syncthreads(); }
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
