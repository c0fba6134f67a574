/* Not for programs: what the device headers take from their compiler. NVRTC has no system headers,
 * and its users define uint64_t in different ways, so these headers have their own names. */
#ifndef ISOMEM_CUDA_BASE_H
#define ISOMEM_CUDA_BASE_H

#ifdef __CUDACC_RTC__
typedef unsigned long long isomem_u64;
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef uint64_t isomem_u64;
#endif

/* For a function that both the host and kernels use. */
#if defined(__CUDACC_RTC__)
#define ISOMEM_CUDA_SHARED __device__ __forceinline__
#elif defined(__CUDACC__)
#define ISOMEM_CUDA_SHARED __host__ __device__ __forceinline__
#else
#define ISOMEM_CUDA_SHARED static inline
#endif

#endif
