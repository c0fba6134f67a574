/* Lets a C++ compiler build .cu files for the simulated GPU: the words and calls that ours use.
 * Streams do everything at once, except those that were made non-blocking. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#define __CUDACC__ 1
#define __host__
#define __device__
#define __global__
#define __constant__
#define __forceinline__ inline
/* A block is one thread of the host. */
#define __shared__ static thread_local

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned nx = 1, unsigned ny = 1, unsigned nz = 1) : x(nx), y(ny), z(nz) {}
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

struct CUstream_st;

namespace sim
{
constexpr int processors = 4, threads_per_processor = 512;

struct position {
    dim3 thread, block, threads, blocks;
};

const position &here();
bool in_kernel_now();
void run(dim3 blocks, dim3 threads, const std::function<void()> &kernel);

/* On a non-blocking stream, the kernel runs beside the caller. */
void launch(struct CUstream_st *stream, dim3 blocks, dim3 threads,
            const std::function<void()> &kernel);

/* The host faults on GPU memory, except while one of these exists. */
struct access {
    access();
    ~access();
};
} // namespace sim

#define threadIdx (sim::here().thread)
#define blockIdx (sim::here().block)
#define blockDim (sim::here().threads)
#define gridDim (sim::here().blocks)

void __syncthreads();
int __syncthreads_or(int predicate);
unsigned __shfl_sync(unsigned mask, unsigned value, int lane);
bool __isLocal(const void *address);
void __syncwarp(unsigned mask);
void __nanosleep(unsigned nanoseconds);
[[noreturn]] inline void __trap() { __builtin_trap(); }
inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits)
{
    return unsigned((uint64_t{high} << 32 | low) >> bits % 32);
}

#define SIM_ATOMIC(name, builtin)                                                                  \
    template <class T> T name(T *word, T value) { return builtin(word, value, __ATOMIC_RELAXED); }
SIM_ATOMIC(atomicAdd, __atomic_fetch_add)
SIM_ATOMIC(atomicExch, __atomic_exchange_n)
SIM_ATOMIC(atomicAdd_system, __atomic_fetch_add)
SIM_ATOMIC(atomicAnd_system, __atomic_fetch_and)
SIM_ATOMIC(atomicOr_system, __atomic_fetch_or)
SIM_ATOMIC(atomicXor_system, __atomic_fetch_xor)
SIM_ATOMIC(atomicExch_system, __atomic_exchange_n)

template <class T> T atomicCAS(T *word, T expected, T value)
{
    return __sync_val_compare_and_swap(word, expected, value);
}
#define atomicCAS_system atomicCAS

enum cudaError_t { cudaSuccess, cudaErrorInsufficientDriver = 35, cudaErrorNoDevice = 100 };
enum cudaMemcpyKind { cudaMemcpyDefault = 4 };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount = 16 };
enum cudaLaunchAttributeID { cudaLaunchAttributeCooperative = 2 };
using cudaStream_t = struct CUstream_st *;

struct cudaLaunchAttribute {
    cudaLaunchAttributeID id;
    struct {
        int cooperative;
    } val;
};

struct cudaLaunchConfig_t {
    dim3 blocks, threads;
    size_t shared_bytes;
    cudaStream_t stream;
    cudaLaunchAttribute *attributes;
    unsigned count;
};

cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDevice(int *device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMemcpy(void *dest, const void *source, size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaMemset(void *dest, int value, size_t bytes);
cudaError_t cudaStreamCreate(cudaStream_t *stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
constexpr unsigned cudaStreamNonBlocking = 1;
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaDeviceSynchronize();
inline const char *cudaGetErrorString(cudaError_t) { return "a simulated error"; }

inline cudaError_t cudaMemcpyAsync(void *dest, const void *source, size_t bytes,
                                   cudaMemcpyKind kind, cudaStream_t)
{
    return cudaMemcpy(dest, source, bytes, kind);
}

inline cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr, int)
{
    *value = sim::processors;
    return cudaSuccess;
}

template <class T> cudaError_t cudaMemcpyToSymbol(T &symbol, const void *source, size_t bytes)
{
    return cudaMemcpy(&symbol, source, bytes, cudaMemcpyDefault);
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Kernel, int threads, size_t)
{
    *blocks = sim::threads_per_processor / threads;
    return cudaSuccess;
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, Kernel kernel,
                               Arguments... arguments)
{
    sim::launch(config->stream, config->blocks, config->threads, [=] { kernel(arguments...); });
    return cudaSuccess;
}
