/** Communication from inside CUDA kernels, in namespace shmemx. It needs C++17 and no relocatable
 * device code. The calls are declared in <isomem/cuda/current.cuh>, and docs/gpu.md describes
 * them.
 * @file */
#ifndef ISOMEM_SHMEMX_CUDA_CUH
#define ISOMEM_SHMEMX_CUDA_CUH

#include <errno.h>
#include <isomem/cuda/current.cuh>
#include <time.h>
#include <type_traits>

namespace shmemx
{
namespace detail
{
namespace
{
/* Tells the library how to fill in this file's view. That happens later, so loading a program
 * makes no CUDA call. */
struct registration : isomem_cuda_module {
    static const char *copy_view(const isomem_cuda_view *view)
    {
        cudaError_t error = cudaMemcpyToSymbol(isomem_cuda_current, view, sizeof *view);
        /* A copy from pageable memory may return before it has arrived. */
        if (error == cudaSuccess)
            error = cudaStreamSynchronize(nullptr);
        return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
    }

    registration() noexcept : isomem_cuda_module{copy_view, nullptr, false}
    {
        isomem_cuda_register(this);
    }
    ~registration() { isomem_cuda_unregister(this); }
} this_file;
} // namespace

/* How many blocks of a kernel the current device holds at once. */
template <class Kernel>
static cudaError_t count_resident(Kernel kernel, dim3 threads, size_t shared_bytes, size_t *blocks)
{
    int device = 0, processors = 0, each = 0;
    cudaError_t error = cudaGetDevice(&device);
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
    if (error == cudaSuccess)
        error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(
            &each, kernel, int(threads.x * threads.y * threads.z), shared_bytes);
    *blocks = size_t(processors) * size_t(each);
    return error;
}
} // namespace detail

/** @defgroup shmemx-launch Launches a kernel whose blocks may wait for each other
 *
 * This is `kernel<<<blocks, threads, shared_bytes, stream>>>(arguments...)`, except that all blocks
 * run at the same time. Use it for the calls of the scope grid, and for the first launch from a
 * shared object that was loaded after shmemx_cuda_init(). The function is static because each
 * shared object may have its own CUDA runtime, which knows only that object's kernels.
 *
 * @return 0, or prints the reason and returns a negative errno, which is -E2BIG if the blocks do
 * not fit on the GPU together.
 * @notes{shmemx_cuda.cuh}
 * @{ */
template <class... Parameters>
static int launch(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, size_t shared_bytes,
                  cudaStream_t stream, detail::same<Parameters>... arguments)
{
    const char *call = "shmemx::launch";
    isomem_cuda_prepare(call);
    size_t wanted = size_t{blocks.x} * blocks.y * blocks.z, resident = 0;
    cudaError_t error = detail::count_resident(kernel, threads, shared_bytes, &resident);
    if (error == cudaSuccess && wanted > resident)
        return isomem_cuda_complain(
            call, E2BIG,
            "%zu blocks of %u threads cannot all be resident, as this GPU holds %zu of this "
            "kernel's; use fewer blocks, threads or shared memory",
            wanted, threads.x * threads.y * threads.z, resident);
    cudaLaunchAttribute together{};
    together.id = cudaLaunchAttributeCooperative;
    together.val.cooperative = 1;
    cudaLaunchConfig_t config{blocks, threads, shared_bytes, stream, &together, 1};
    if (error == cudaSuccess)
        error = cudaLaunchKernelEx(&config, kernel, arguments...);
    return error == cudaSuccess ? 0
                                : isomem_cuda_complain(call, EIO, "CUDA refuses the launch: %s",
                                                       cudaGetErrorString(error));
}
/** @} */
} // namespace shmemx

#endif
