/* One small kernel for each kind of instruction that the script `instructions` looks for. */
#include <isomem/cuda/current.cuh>

using namespace shmemx;

extern "C" {
__global__ void probe_put(char *to, const char *from, size_t n) { put<block>(to, from, n, 1); }
__global__ void probe_get(float *to, const float *from, size_t n) { get<warp>(to, from, n, 1); }
__global__ void probe_signal(uint64_t *word)
{
    shmemx::signal<block>(word, 1, SHMEM_SIGNAL_SET, 1);
}
__global__ void probe_atomic(uint64_t *word) { word[1] = atomic_add(word, 1, 1); }
__global__ void probe_wait(uint64_t *word) { wait_until(word, SHMEM_CMP_EQ, 1); }
__global__ void probe_sum(float *to, const float *from, size_t n) { sum(world(), to, from, n); }
}
