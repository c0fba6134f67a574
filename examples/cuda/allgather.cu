/* One kernel computes its PE's part of an array, and gathers the parts of all. */
#include <shmem.h>
#include <shmemx_cuda.cuh>

#include <cstdio>
#include <vector>

__global__ void fill_and_gather(int *all, int count)
{
    int first = shmemx::my_pe() * count;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        all[first + i] = first + i;
    shmemx::allgather<shmemx::grid>(shmemx::world(), all, all + first, count);
}

int main()
{
    constexpr int count = 1 << 18;
    shmem_init();
    std::vector<int> result(shmem_n_pes() * size_t{count});
    size_t bytes = result.size() * sizeof(int);
    if (shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, bytes))
        return 1;
    auto *all = static_cast<int *>(shmemx_cuda_malloc(bytes));
    if (!all || shmemx::launch(fill_and_gather, 8, 256, 0, nullptr, all, count) ||
        cudaDeviceSynchronize())
        return 1;

    bool right = cudaMemcpy(result.data(), all, bytes, cudaMemcpyDefault) == cudaSuccess;
    for (size_t i = 0; i < result.size(); i++)
        right &= result[i] == int(i);
    printf("PE %d gathered %zu numbers: %s\n", shmem_my_pe(), result.size(),
           right ? "right" : "WRONG");
    shmemx_cuda_free(all);
    shmem_finalize();
    return !right;
}
