/* CUDA's runtime for the emulated GPU. Every .cu file starts with this header. */
#ifndef ISOMEM_EMULATOR_CUDA_RUNTIME_H
#define ISOMEM_EMULATOR_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>

#ifdef __CUDA__
#include <emulator/libc.cuh>

#include <emulator/atomics.cuh>
#include <emulator/intrinsics.cuh>
#endif

#ifdef __cplusplus
template <class T> cudaError_t cudaMalloc(T **address, size_t bytes)
{
    return cudaMalloc((void **)address, bytes);
}

template <class T> cudaError_t cudaMallocManaged(T **address, size_t bytes, unsigned flags = 1)
{
    return cudaMallocManaged((void **)address, bytes, flags);
}

template <class T> cudaError_t cudaHostAlloc(T **address, size_t bytes, unsigned flags)
{
    return cudaHostAlloc((void **)address, bytes, flags);
}

template <class T> cudaError_t cudaMallocHost(T **address, size_t bytes)
{
    return cudaMallocHost((void **)address, bytes);
}

template <class T> cudaError_t cudaHostGetDevicePointer(T **mapped, void *address, unsigned flags)
{
    return cudaHostGetDevicePointer((void **)mapped, address, flags);
}

template <class T> cudaError_t cudaGetSymbolAddress(void **address, const T &symbol)
{
    return cudaGetSymbolAddress(address, (const void *)&symbol);
}

template <class T>
cudaError_t cudaMemcpyToSymbol(const T &symbol, const void *source, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice)
{
    return cudaMemcpyToSymbol((const void *)&symbol, source, bytes, offset, kind);
}

template <class T>
cudaError_t cudaMemcpyFromSymbol(void *dest, const T &symbol, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost)
{
    return cudaMemcpyFromSymbol(dest, (const void *)&symbol, bytes, offset, kind);
}

inline cudaError_t cudaEventCreate(cudaEvent_t *event, unsigned flags)
{
    return cudaEventCreateWithFlags(event, flags);
}

/* The form of CUDA 11, whose last three arguments only explain a failure. */
inline cudaError_t cudaGraphInstantiate(cudaGraphExec_t *ready, cudaGraph_t graph,
                                        cudaGraphNode_t *, char *, size_t)
{
    return cudaGraphInstantiate(ready, graph);
}

template <class Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *out, Kernel *kernel)
{
    return cudaFuncGetAttributes(out, (const void *)kernel);
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel *kernel, cudaFuncAttribute attribute, int value)
{
    return cudaFuncSetAttribute((const void *)kernel, attribute, value);
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Kernel *kernel, int threads,
                                                          size_t shared_bytes)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void *)kernel, threads,
                                                         shared_bytes);
}

template <class Kernel>
cudaError_t cudaLaunchKernel(Kernel *kernel, dim3 blocks, dim3 threads, void **arguments,
                             size_t shared_bytes = 0, cudaStream_t stream = nullptr)
{
    return cudaLaunchKernel((const void *)kernel, blocks, threads, arguments, shared_bytes, stream);
}

template <class Kernel>
cudaError_t cudaLaunchCooperativeKernel(Kernel *kernel, dim3 blocks, dim3 threads, void **arguments,
                                        size_t shared_bytes = 0, cudaStream_t stream = nullptr)
{
    return cudaLaunchCooperativeKernel((const void *)kernel, blocks, threads, arguments,
                                       shared_bytes, stream);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments &&...arguments)
{
    return [&](Parameters... converted) {
        void *addresses[] = {(void *)&converted..., nullptr};
        return cudaLaunchKernelExC(config, (const void *)kernel, addresses);
    }(static_cast<Arguments &&>(arguments)...);
}
#endif

#endif
