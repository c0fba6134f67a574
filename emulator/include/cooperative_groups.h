/* Cooperative groups for the emulated GPU: the grid, the block, and tiles of up to a warp. */
#ifndef ISOMEM_EMULATOR_COOPERATIVE_GROUPS_H
#define ISOMEM_EMULATOR_COOPERATIVE_GROUPS_H

#include <cuda_runtime.h>

#define ISOMEM_GROUP __device__ __forceinline__

/* clang-format off */
namespace cooperative_groups
{
struct thread_block {
    static ISOMEM_GROUP void sync() { __syncthreads(); }
    static ISOMEM_GROUP unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
    static ISOMEM_GROUP unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    static ISOMEM_GROUP unsigned size() { return num_threads(); }
    static ISOMEM_GROUP dim3 group_index() { return blockIdx; }
    static ISOMEM_GROUP dim3 thread_index() { return threadIdx; }
    static ISOMEM_GROUP dim3 dim_threads() { return blockDim; }
};

struct grid_group {
    static ISOMEM_GROUP unsigned long long block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + 1ULL * gridDim.y * blockIdx.z); }
    static ISOMEM_GROUP unsigned long long num_blocks() { return 1ULL * gridDim.x * gridDim.y * gridDim.z; }
    static ISOMEM_GROUP unsigned long long thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
    static ISOMEM_GROUP unsigned long long num_threads() { return num_blocks() * thread_block::size(); }
    static ISOMEM_GROUP unsigned long long size() { return num_threads(); }
    /* The instruction is the emulator's own. */
    static ISOMEM_GROUP void sync()
    {
        __syncthreads();
        if (thread_block::thread_rank() == 0)
            asm volatile("barrier.grid;" ::: "memory");
        __syncthreads();
    }
};

template <unsigned Size> class thread_block_tile
{
    static_assert(Size && Size <= 32 && !(Size & (Size - 1)), "a tile has 1, 2, 4, 8, 16 or 32 threads");
    static ISOMEM_GROUP unsigned first() { return thread_block::thread_rank() % 32 / Size * Size; }
    static ISOMEM_GROUP unsigned mask() { return ~0U >> (32 - Size) << first(); }

public:
    static ISOMEM_GROUP void sync() { __syncwarp(mask()); }
    static ISOMEM_GROUP unsigned thread_rank() { return thread_block::thread_rank() % Size; }
    static ISOMEM_GROUP constexpr unsigned num_threads() { return Size; }
    static ISOMEM_GROUP constexpr unsigned size() { return Size; }
    static ISOMEM_GROUP unsigned meta_group_rank() { return thread_block::thread_rank() / Size; }
    static ISOMEM_GROUP unsigned meta_group_size() { return (thread_block::size() + Size - 1) / Size; }
    static ISOMEM_GROUP unsigned ballot(int holds) { return __ballot_sync(mask(), holds) >> first(); }
    static ISOMEM_GROUP int any(int holds) { return __any_sync(mask(), holds); }
    static ISOMEM_GROUP int all(int holds) { return __all_sync(mask(), holds); }
    template <class T> static ISOMEM_GROUP T shfl(T value, int rank) { return __shfl_sync(mask(), value, rank, Size); }
    template <class T> static ISOMEM_GROUP T shfl_up(T value, int delta) { return __shfl_up_sync(mask(), value, delta, Size); }
    template <class T> static ISOMEM_GROUP T shfl_down(T value, int delta) { return __shfl_down_sync(mask(), value, delta, Size); }
    template <class T> static ISOMEM_GROUP T shfl_xor(T value, int bits) { return __shfl_xor_sync(mask(), value, bits, Size); }
};

ISOMEM_GROUP thread_block this_thread_block() { return {}; }
ISOMEM_GROUP grid_group this_grid() { return {}; }
template <unsigned Size> ISOMEM_GROUP thread_block_tile<Size> tiled_partition(const thread_block &) { return {}; }
template <class Group> ISOMEM_GROUP void sync(const Group &group) { group.sync(); }
} // namespace cooperative_groups
/* clang-format on */

#undef ISOMEM_GROUP

#endif
