/* Puts from a kernel of PE 0 to PE 1, beside cudaMemcpyAsync between the same buffers. One way
 * only, since PEs that share a GPU take turns on it. */
#include <shmem.h>
#include <shmemx_cuda.cuh>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

constexpr size_t largest = 256 << 20;
constexpr int threads = 256, samples = 7;

static __global__ void put_kernel(char *dest, const char *source, size_t bytes)
{
    shmemx::put<shmemx::grid>(dest, source, bytes, 1);
    shmemx::quiet<shmemx::block>();
}

static __global__ void word_kernel(uint64_t *dest, size_t count)
{
    for (size_t i = shmemx::grid::rank(); i < count; i += shmemx::grid::size())
        shmemx::p(dest + i, i, 1);
    shmemx::quiet<shmemx::block>();
}

static void require(cudaError_t error)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "cuda_bench: %s\n", cudaGetErrorString(error));
    shmem_global_exit(EXIT_FAILURE);
}

/* The median time of one call, in seconds. The first sample warms up. */
template <class Work> static double measure(int calls, Work work)
{
    cudaEvent_t start, end;
    require(cudaEventCreate(&start));
    require(cudaEventCreate(&end));
    float milliseconds[1 + samples];
    for (float &sample : milliseconds) {
        require(cudaEventRecord(start));
        for (int i = 0; i < calls; i++)
            work();
        require(cudaGetLastError());
        require(cudaEventRecord(end));
        require(cudaEventSynchronize(end));
        require(cudaEventElapsedTime(&sample, start, end));
    }
    require(cudaEventDestroy(start));
    require(cudaEventDestroy(end));
    std::sort(milliseconds + 1, milliseconds + 1 + samples);
    return milliseconds[1 + samples / 2] * 1e-3 / calls;
}

static void print_row(char *dest, const char *source, size_t bytes, size_t skew,
                      const int (&grids)[5])
{
    void *theirs = shmemx_cuda_ptr(dest, 1);
    int calls = bytes < 16 << 20 ? 50 : 3;
    double copy = measure(
        calls, [=] { require(cudaMemcpyAsync(theirs, source + skew, bytes, cudaMemcpyDefault)); });
    printf("%10zu %5zu %11.1f", bytes, skew, bytes / copy * 1e-9);
    double best = 1e9;
    for (int blocks : grids) {
        double put =
            measure(calls, [=] { put_kernel<<<blocks, threads>>>(dest, source + skew, bytes); });
        printf(" %11.1f", bytes / put * 1e-9);
        best = std::min(best, put);
    }
    printf(" %9.0f%%\n", 100 * copy / best);
}

static void print_all(char *dest, const char *source)
{
    int device;
    cudaDeviceProp gpu;
    require(cudaGetDevice(&device));
    require(cudaGetDeviceProperties(&gpu, device));
    const int grids[] = {1, 8, 32, gpu.multiProcessorCount, 8 * gpu.multiProcessorCount};
    printf("%s: GB/s from PE 0 to PE 1, launch included\n%10s %5s %11s", gpu.name, "bytes", "skew",
           "cudaMemcpy");
    for (int blocks : grids)
        printf(" %4d blocks", blocks);
    printf(" %10s\n", "best/copy");
    for (size_t bytes = 4096; bytes <= largest; bytes *= 4)
        print_row(dest, source, bytes, 0, grids);
    print_row(dest, source, largest, 3, grids);

    constexpr size_t words = 1 << 22;
    printf("%-28s", "8-byte puts, millions/s");
    for (int blocks : grids) {
        double time = measure(3, [=] {
            word_kernel<<<blocks, threads>>>(reinterpret_cast<uint64_t *>(dest), words);
        });
        printf(" %11.0f", words / time * 1e-6);
    }
    printf("\n");
}

int main()
{
    shmem_init();
    if (shmem_n_pes() != 2) {
        fprintf(stderr, "usage: oshrun -np 2 cuda_bench\n");
        shmem_global_exit(2);
    }
    if (shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 2 * largest + 4096))
        return EXIT_FAILURE;
    auto *dest = static_cast<char *>(shmemx_cuda_malloc(largest));
    auto *source = static_cast<char *>(shmemx_cuda_malloc(largest + 16));
    if (shmem_my_pe() == 0) {
        require(cudaMemset(source, 1, largest + 16));
        print_all(dest, source);
    }
    shmem_finalize();
}
