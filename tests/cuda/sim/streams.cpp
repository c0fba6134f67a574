/* Streams, events and the library's kernels. Work on a non-blocking stream is done as late as CUDA
 * allows, so a missing wait shows: copies when somebody asks for them, and the program's kernels on
 * a thread of their own.
 *
 * The library's proxy must never wait for the program's work. So a thread of that name may use only
 * a non-blocking stream, copy only pinned memory, and not synchronize. */
#include "driver.h"

#include "step.cu"

#include <atomic>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <set>
#include <thread>
#include <unistd.h>

using sim::on_host;
using sim::require;

struct CUstream_st {
    bool is_lazy;
    /* Each returns false while it cannot be done yet. */
    std::deque<std::function<bool()>> work{};
    size_t queued = 0, done = 0;
    bool is_busy = false; /* a thread is in the first piece of work */
};

struct CUevent_st {
    CUstream stream;
    size_t position;
};

namespace
{
std::mutex lock;
std::set<CUstream> &streams = *new std::set<CUstream>;

enum kernel_kind : uintptr_t { step_kernel = 1, transfer_kernel, atomic_kernel };

bool is_proxy()
{
    char name[16];
    return !pthread_getname_np(pthread_self(), name, sizeof name) && !strcmp(name, "isomem-proxy");
}

CUresult enqueue(CUstream stream, std::function<bool()> work)
{
    if (stream && !sim::exists(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!stream || !stream->is_lazy) {
        require(!is_proxy(), "the proxy uses a non-blocking stream");
        while (!work())
            usleep(20);
        return CUDA_SUCCESS;
    }
    std::lock_guard locked(lock);
    stream->work.push_back(std::move(work));
    stream->queued++;
    return CUDA_SUCCESS;
}

/* Does one piece of the work before `position`. Returns true if there was none left. */
bool advance(CUstream stream, size_t position)
{
    std::unique_lock locked(lock);
    if (stream->done >= position)
        return true;
    if (stream->is_busy)
        return false;
    stream->is_busy = true;
    std::function<bool()> &work = stream->work.front();
    locked.unlock();
    bool finished = work();
    if (!finished && !is_proxy())
        usleep(20);
    locked.lock();
    stream->is_busy = false;
    if (finished) {
        stream->work.pop_front();
        stream->done++;
    }
    return false;
}

size_t end_of(CUstream stream)
{
    std::lock_guard locked(lock);
    return stream->queued;
}

void finish(CUstream stream)
{
    require(!is_proxy(), "the proxy never waits for the GPU");
    for (size_t end = stream ? end_of(stream) : 0; end && !advance(stream, end);)
        sched_yield();
}

std::set<CUstream> all_streams()
{
    std::lock_guard locked(lock);
    return streams;
}

template <class T> CUresult write_value(CUstream stream, CUdeviceptr address, T value)
{
    require(address % sizeof value == 0, "a stream's store is aligned");
    return enqueue(stream, [=] {
        sim::access open;
        __atomic_store_n(reinterpret_cast<T *>(address), value, __ATOMIC_RELEASE);
        return true;
    });
}

template <class Argument>
CUresult launch(CUstream stream, dim3 blocks, dim3 threads, void (*kernel)(Argument), void *given)
{
    return enqueue(stream, [=, argument = *static_cast<Argument *>(given)] {
        sim::run(blocks, threads, [=] { kernel(argument); });
        return true;
    });
}
} // namespace

bool sim::is_idle()
{
    std::lock_guard locked(lock);
    for (CUstream stream : streams)
        if (stream->done != stream->queued)
            return false;
    return true;
}

void sim::launch(CUstream stream, dim3 blocks, dim3 threads, const std::function<void()> &kernel)
{
    bool beside = stream && stream->is_lazy;
    if (beside)
        finish(stream);
    auto done = std::make_shared<std::atomic<bool>>(false);
    auto body = [=] {
        run(blocks, threads, kernel);
        *done = true;
    };
    if (!beside)
        return body();
    std::thread(body).detach();
    enqueue(stream, [=] { return done->load(); });
}

/* ---- Streams and events ---- */

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    sim::keep(*stream = new CUstream_st{flags == cudaStreamNonBlocking});
    std::lock_guard locked(lock);
    streams.insert(*stream);
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) { return cudaStreamCreateWithFlags(stream, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    sim::forget(stream);
    finish(stream);
    std::lock_guard locked(lock);
    streams.erase(stream);
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    finish(stream);
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize()
{
    for (CUstream stream : all_streams())
        finish(stream);
    return cudaSuccess;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    BEGIN(true);
    *least = 0;
    *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int)
{
    BEGIN(true);
    cudaStreamCreateWithFlags(stream, flags);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    cudaStreamDestroy(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    BEGIN(true);
    if (stream && !sim::exists(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    finish(stream);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize()
{
    BEGIN(true);
    cudaDeviceSynchronize();
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned)
{
    BEGIN(true);
    sim::keep(*event = new CUevent_st{});
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    sim::forget(event);
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    BEGIN(true);
    *event = {stream, end_of(stream)};
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static thread_local CUstreamCaptureMode current;
    std::swap(current, *mode);
    return CUDA_SUCCESS;
}

/* Every other query is too early, so requests pile up behind it. */
CUresult cuEventQuery(CUevent event)
{
    BEGIN(true);
    static thread_local unsigned queries;
    if (queries++ % 2 == 0)
        return CUDA_ERROR_NOT_READY;
    advance(event->stream, event->position);
    return advance(event->stream, event->position) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

/* ---- Work ---- */

CUresult cuMemcpyAsync(CUdeviceptr dest, CUdeviceptr source, size_t bytes, CUstream stream)
{
    BEGIN(true);
    bool pageable = !sim::type_of(on_host(dest)) || !sim::type_of(on_host(source));
    require(!pageable || !is_proxy(), "the proxy copies only pinned memory");
    CUresult result = enqueue(stream, [=] {
        cudaMemcpy(on_host(dest), on_host(source), bytes, cudaMemcpyDefault);
        return true;
    });
    if (pageable && result == CUDA_SUCCESS)
        finish(stream);
    return result;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned)
{
    BEGIN(true);
    return write_value(stream, address, value);
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned)
{
    BEGIN(true);
    return write_value(stream, address, value);
}

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
    BEGIN(true);
    require(strstr(path, "/isomem/cuda.fatbin"), "the kernels lie beside the plugin");
    sim::keep(*module = static_cast<CUmodule>(malloc(1)));
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    sim::forget(module);
    free(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name)
{
    BEGIN(true);
    uintptr_t kind = !strcmp(name, "isomem_cuda_step")       ? step_kernel
                     : !strcmp(name, "isomem_cuda_transfer") ? transfer_kernel
                     : !strcmp(name, "isomem_cuda_atomic")   ? atomic_kernel
                                                             : kernel_kind{};
    require(kind, "the kernel exists");
    *function = reinterpret_cast<CUfunction>(kind);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *, CUmodule, const char *name)
{
    BEGIN(true);
    require(!strcmp(name, "isomem_cuda_current"), "the variable exists");
    *address = CUdeviceptr(&isomem_cuda_current);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned bx, unsigned by, unsigned bz, unsigned tx,
                        unsigned ty, unsigned tz, unsigned, CUstream stream, void **arguments,
                        void **)
{
    BEGIN(true);
    dim3 blocks{bx, by, bz}, threads{tx, ty, tz};
#ifdef __SANITIZE_ADDRESS__
    threads = 1; /* it cannot follow the coroutines that stand for more */
#endif
    switch (reinterpret_cast<uintptr_t>(function)) {
    case step_kernel: return launch(stream, blocks, threads, isomem_cuda_step, *arguments);
    case transfer_kernel: return launch(stream, blocks, threads, isomem_cuda_transfer, *arguments);
    default: return launch(stream, blocks, threads, isomem_cuda_atomic, *arguments);
    }
}
