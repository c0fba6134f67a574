/* What the GPU's benchmarks share. Each prints rows for scripts/test-gpu: a name, a tab, and the
 * figures. */
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <shmem.h>
#include <shmemx_cuda.cuh>
#include <vector>

constexpr int samples = 9;

inline void require(bool holds, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "cuda_bench: %s\n", complaint);
    shmem_global_exit(EXIT_FAILURE);
}

inline void require(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }

using work = std::function<void()>;

/* The median time of one call of each, in seconds. They take turns, and the first turn warms up. */
inline std::vector<double> measure(int calls, const std::vector<work> &works)
{
    cudaEvent_t start, end;
    require(cudaEventCreate(&start));
    require(cudaEventCreate(&end));
    std::vector<std::vector<float>> milliseconds(works.size(), std::vector<float>(1 + samples));
    for (int sample = 0; sample <= samples; sample++)
        for (size_t w = 0; w < works.size(); w++) {
            require(cudaEventRecord(start));
            for (int i = 0; i < calls; i++)
                works[w]();
            require(cudaGetLastError());
            require(cudaEventRecord(end));
            require(cudaEventSynchronize(end));
            require(cudaEventElapsedTime(&milliseconds[w][sample], start, end));
        }
    require(cudaEventDestroy(start));
    require(cudaEventDestroy(end));
    std::vector<double> medians;
    for (std::vector<float> &times : milliseconds) {
        std::sort(times.begin() + 1, times.end());
        medians.push_back(times[1 + samples / 2] * 1e-3 / calls);
    }
    return medians;
}

/* Collective. Gives all PEs the bytes of PE 0. */
inline void share(void *data, size_t bytes)
{
    void *buffer = shmem_malloc(bytes);
    shmem_broadcastmem(SHMEM_TEAM_WORLD, buffer, memcpy(buffer, data, bytes), bytes, 0);
    memcpy(data, buffer, bytes);
    shmem_free(buffer);
}
