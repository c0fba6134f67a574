/* The calls for CUDA kernels, in a freestanding form: this header needs C++17, but no system header
 * and no host code, so NVRTC and CuPy compile it. The calls are in namespace shmemx_device, and
 * take first the result of shmemx_cuda_view(), which the host passes to the kernel. Otherwise they
 * are those of <shmemx_cuda.cuh>, which docs/gpu.md describes. */
#ifndef ISOMEM_SHMEMX_DEVICE_CUH
#define ISOMEM_SHMEMX_DEVICE_CUH

#include <isomem/cuda/algorithms.cuh>

#endif
