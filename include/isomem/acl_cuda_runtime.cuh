/* Not for programs: the calls of <aclshmem.hpp> that mean something else in a file that nvcc
 * compiles. Its kernels run on a GPU, so its device, streams and heap are the GPU's. */
#ifndef ISOMEM_ACL_CUDA_RUNTIME_CUH
#define ISOMEM_ACL_CUDA_RUNTIME_CUH

namespace isomem::acl_cuda
{
constexpr unsigned threads_per_block = 256;

inline aclError report(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return ACL_SUCCESS;
    if (error == cudaErrorInsufficientDriver || error == cudaErrorNoDevice)
        return isomem_cuda_complain(call, ENODEV, "no usable GPU: %s; check nvidia-smi",
                                    cudaGetErrorString(error));
    return isomem_cuda_complain(call, EIO, "%s", cudaGetErrorString(error));
}

inline aclError set_device(int32_t device)
{
    int count = 0;
    if (aclError error = report(cudaGetDeviceCount(&count), "aclrtSetDevice"))
        return error;
    if (device < 0 || device >= count)
        return isomem_cuda_complain("aclrtSetDevice", EINVAL,
                                    "GPU %d is out of range; this process sees GPUs 0 to %d",
                                    device, count - 1);
    return report(cudaSetDevice(device), "aclrtSetDevice");
}

inline aclError create_stream(cudaStream_t *stream)
{
    return report(cudaStreamCreate(stream), "aclrtCreateStream");
}

inline aclError synchronize_stream(cudaStream_t stream)
{
    return report(cudaStreamSynchronize(stream), "aclrtSynchronizeStream");
}

inline aclError destroy_stream(cudaStream_t stream)
{
    aclError error = report(cudaStreamSynchronize(stream), "aclrtDestroyStream");
    return error || !stream ? error : report(cudaStreamDestroy(stream), "aclrtDestroyStream");
}

/* CUDA may return before the data has arrived, and a peer could be told of it too early. */
inline aclError finish(cudaError_t error, const char *call)
{
    return report(error == cudaSuccess ? cudaStreamSynchronize(nullptr) : error, call);
}

inline aclError copy_on_host(void *dst, size_t dst_size, const void *src, size_t size,
                             aclrtMemcpyKind)
{
    if (size > dst_size)
        return isomem_cuda_complain("aclrtMemcpy", EINVAL, "%zu bytes do not fit into a dst of %zu",
                                    size, dst_size);
    /* A copy that waits for a kernel inside CUDA may hold up the proxy, which the kernel needs. */
    aclError error = finish(cudaSuccess, "aclrtMemcpy");
    return error ? error : finish(cudaMemcpy(dst, src, size, cudaMemcpyDefault), "aclrtMemcpy");
}

inline aclError wait_notify(int notify, cudaStream_t stream, uint32_t timeout)
{
    shmemx_cuda_notify_wait(notify, timeout, stream);
    return stream ? ACL_SUCCESS : finish(cudaSuccess, "aclrtWaitAndResetNotify");
}

inline int get_notify(uint32_t qp_idx)
{
    aclshmemx_sdma_get_notify(qp_idx); /* for its check of the QP */
    return int(qp_idx);
}

/* If CUDA does not work, the library finds that too, and says why on behalf of all PEs. */
inline int init(aclshmemx_bootstrap_t how, const aclshmemx_init_attr_t *attr)
{
    int device = 0;
    cudaGetDevice(&device);
    int status = aclshmemx_init_attr(how, attr);
    if (!status && (status = isomem_cuda_open_acl(device, attr->local_mem_size)))
        aclshmem_finalize();
    return status;
}

inline void *allocate_zeroed(size_t count, size_t size)
{
    size_t bytes = size && count > SIZE_MAX / size ? SIZE_MAX : count * size;
    void *block = shmemx_cuda_malloc(bytes);
    if (!block)
        return nullptr;
    if (finish(cudaMemset(block, 0, bytes), "aclshmem_calloc"))
        aclshmem_global_exit(1);
    aclshmem_barrier_all();
    return block;
}

inline void *allocate_on(size_t size, aclshmemx_mem_side_t side)
{
    return side == HOST_SIDE ? shmemx_cuda_malloc_host(size) : shmemx_cuda_malloc(size);
}

inline void free_on(void *block, aclshmemx_mem_side_t) { shmemx_cuda_free(block); }

inline void *allocate_aligned(size_t alignment, size_t size)
{
    if (alignment && 256 % alignment == 0)
        return shmemx_cuda_malloc(size);
    isomem_cuda_complain("aclshmem_align", EINVAL,
                         "the alignment is %zu; on a GPU, give a power of two up to 256",
                         alignment);
    return nullptr;
}

inline aclshmemx_prof_t take_profile(int block, int frame)
{
    aclshmemx_prof_t on_cpu = aclshmemx_prof_take(block, frame);
    isomem_cuda_frame on_gpu = isomem_cuda_take_frame(block, frame);
    return {on_cpu.nanoseconds + on_gpu.nanoseconds, on_cpu.calls + on_gpu.calls};
}

/* The last argument keeps compilers from asking for a literal format. */
template <class... Values>
[[noreturn]] __host__ __device__ inline void kernel_abort(const char *format, Values... values)
{
    NV_IF_ELSE_TARGET(NV_IS_DEVICE, (abort_kernel(format, values...);),
                      (aclshmem_kernel_abort(format, values..., 0);))
}

/* clang-format off */
#define ISOMEM_ACL_BOTH(result, name, parameters, in_kernel, on_host) \
    __host__ __device__ inline result name parameters \
    { \
        NV_IF_ELSE_TARGET(NV_IS_DEVICE, (return in_kernel;), (return on_host;)) \
    }
ISOMEM_ACL_BOTH(int, my_pe, (), shmemx::my_pe(), aclshmem_my_pe())
ISOMEM_ACL_BOTH(int, n_pes, (), shmemx::n_pes(), aclshmem_n_pes())
ISOMEM_ACL_BOTH(void *, ptr, (const void *dest, int pe), const_cast<void *>(shmemx::ptr(dest, pe)),
                shmemx_cuda_ptr(dest, pe))
ISOMEM_ACL_BOTH(void, barrier_all, (),
                shmemx::barrier<shmemx::grid>(shmemx::world(), "aclshmem_barrier_all"),
                aclshmem_barrier_all())
ISOMEM_ACL_BOTH(void, fence_all, (), shmemx::fence<block>(), aclshmem_fence())
ISOMEM_ACL_BOTH(void, quiet_all, (), shmemx::quiet<block>(), aclshmem_quiet())
ISOMEM_ACL_BOTH(uint64_t, signal_wait_until, (uint64_t *sig_addr, int cmp, uint64_t value),
                share(shmemx::wait_until<block>(sig_addr, cmp, value, "aclshmem_signal_wait_until")),
                aclshmem_signal_wait_until(sig_addr, cmp, value))
ISOMEM_ACL_BOTH(uint64_t, signal_fetch, (const uint64_t *sig_addr),
                (detail::make_progress(ISOMEM_CUDA_JOB),
                 share(shmemx::wait_until<block>(sig_addr, SHMEM_CMP_LE, UINT64_MAX,
                                                 "aclshmem_signal_fetch"))),
                aclshmem_signal_fetch(sig_addr))
ISOMEM_ACL_BOTH(void, sync_all, (),
                shmemx::barrier<shmemx::grid>(shmemx::world(), "aclshmem_sync_all"),
                aclshmem_sync_all())
#undef ISOMEM_ACL_BOTH
/* clang-format on */
} // namespace isomem::acl_cuda

namespace AscendC
{
ISOMEM_DEVICE int64_t GetBlockIdx() { return shmemx::grid::block_index(); }
ISOMEM_DEVICE int64_t GetBlockNum() { return shmemx::grid::blocks(); }
ISOMEM_DEVICE int64_t GetSubBlockNum() { return 1; }
template <pipe_t Pipe> ISOMEM_DEVICE void PipeBarrier() { shmemx::fence<shmemx::block>(); }

ISOMEM_DEVICE int64_t GetSystemCycle()
{
    return int64_t(isomem::acl_cuda::share(shmemx::detail::nanoseconds()));
}
} // namespace AscendC

template <typename Kernel, typename... Arguments>
static void aclshmemx_launch(Kernel kernel, int blocks, cudaStream_t stream, Arguments... arguments)
{
    using namespace isomem::acl_cuda;
    if (shmemx::launch(kernel, unsigned(blocks), threads_per_block, 0, stream, arguments...) ||
        (!stream && finish(cudaSuccess, "aclshmemx_launch")))
        aclshmem_global_exit(1);
}

/* nvcc cannot tell functions apart by where they run, so the names are redirected. */
#define aclrtStream cudaStream_t
#define aclrtNotify int
#define aclrtSetDevice isomem::acl_cuda::set_device
#define aclrtCreateStream isomem::acl_cuda::create_stream
#define aclrtSynchronizeStream isomem::acl_cuda::synchronize_stream
#define aclrtDestroyStream isomem::acl_cuda::destroy_stream
#define aclrtMemcpy isomem::acl_cuda::copy_on_host
#define aclrtWaitAndResetNotify isomem::acl_cuda::wait_notify
#define aclshmemx_sdma_get_notify isomem::acl_cuda::get_notify
#define aclshmemx_init_attr isomem::acl_cuda::init
#define aclshmem_malloc shmemx_cuda_malloc
#define aclshmem_calloc isomem::acl_cuda::allocate_zeroed
#define aclshmem_align isomem::acl_cuda::allocate_aligned
#define aclshmem_free shmemx_cuda_free
#define aclshmemx_malloc isomem::acl_cuda::allocate_on
#define aclshmemx_free isomem::acl_cuda::free_on
#define aclshmem_my_pe isomem::acl_cuda::my_pe
#define aclshmem_n_pes isomem::acl_cuda::n_pes
#define aclshmem_ptr isomem::acl_cuda::ptr
#define aclshmem_barrier_all isomem::acl_cuda::barrier_all
#define aclshmem_sync_all isomem::acl_cuda::sync_all
#define aclshmem_signal_fetch isomem::acl_cuda::signal_fetch
#define aclshmem_kernel_abort isomem::acl_cuda::kernel_abort
#define aclshmemx_prof_take isomem::acl_cuda::take_profile
#define aclshmem_fence isomem::acl_cuda::fence_all
#define aclshmem_quiet isomem::acl_cuda::quiet_all
#define aclshmem_signal_wait_until isomem::acl_cuda::signal_wait_until

#endif
