/* For the programs that run both on a GPU and on the emulated one. */
#pragma once

#include "../../support/check.h"

#include <cstdlib>
#include <shmem.h>
#include <shmemx_cuda.cuh>
#include <vector>

/* In a kernel: keeps the line of a failed check in `*failed`. */
#define EXPECT(condition) ((condition) ? 0U : atomicExch(failed, unsigned(__LINE__)))

inline void start_gpu()
{
    shmem_init();
    if (shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 16 << 20))
        exit(EXIT_FAILURE);
}

/* All work of all PEs is done after this. */
inline void settle()
{
    CHECK_EQUAL(cudaDeviceSynchronize(), cudaSuccess);
    shmem_barrier_all();
}

/* A symmetric array in GPU memory. Making one is collective. */
template <class T> struct gpu_array {
    size_t count;
    T *data;

    explicit gpu_array(const std::vector<T> &values)
        : count(values.size()), data(static_cast<T *>(shmemx_cuda_malloc(count * sizeof(T))))
    {
        CHECK(data);
        CHECK_EQUAL(cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyDefault),
                    cudaSuccess);
        settle();
    }
    explicit gpu_array(size_t zeros) : gpu_array(std::vector<T>(zeros)) {}
    gpu_array(const gpu_array &) = delete;
    ~gpu_array() { shmemx_cuda_free(data); }

    std::vector<T> read() const
    {
        settle();
        std::vector<T> values(count);
        CHECK_EQUAL(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDefault),
                    cudaSuccess);
        settle();
        return values;
    }
};

/* Collective: runs a kernel whose first parameter is for EXPECT. */
template <class Kernel, class... Arguments>
void run(Kernel kernel, dim3 blocks, dim3 threads, Arguments... arguments)
{
    gpu_array<unsigned> failed(1);
    CHECK_EQUAL(shmemx::launch(kernel, blocks, threads, 0, nullptr, failed.data, arguments...), 0);
    unsigned failed_line_of_kernel = failed.read()[0];
    CHECK_EQUAL(failed_line_of_kernel, 0);
}

inline int next_pe() { return (shmem_my_pe() + 1) % shmem_n_pes(); }
inline int previous_pe() { return (shmem_my_pe() + shmem_n_pes() - 1) % shmem_n_pes(); }
