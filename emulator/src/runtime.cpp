/* The entry points of CUDA's runtime. */
#include "calls.hpp"

#include <utility>

using namespace emulator;

#pragma GCC visibility push(default)
extern "C" {
/* ---- What clang's code calls ---- */

/* After a magic number and a version, the wrapper points to the PTX. */
CUmod_st *__cudaRegisterFatBinary(const char *const *wrapper)
{
    return new CUmod_st{wrapper[1], {}, {}};
}
void __cudaRegisterFatBinaryEnd(CUmod_st *) {}

/* The code stays, as a kernel may still be running. */
void __cudaUnregisterFatBinary(CUmod_st *home)
{
    guard held(gpu().lock);
    for (auto each = registered().begin(); each != registered().end();)
        each = each->second.home == home ? registered().erase(each) : std::next(each);
}

void __cudaRegisterFunction(CUmod_st *home, const void *stub, const char *name)
{
    guard held(gpu().lock);
    registered()[stub] = {home, name};
}

void __cudaRegisterVar(CUmod_st *home, const void *symbol, const char *name)
{
    __cudaRegisterFunction(home, symbol, name);
}

unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t bytes, cudaStream_t stream)
{
    self.launches.push_back({blocks, threads, bytes, stream, nullptr, 0});
    return 0;
}

unsigned __cudaPopCallConfiguration(dim3 *blocks, dim3 *threads, size_t *bytes,
                                    cudaStream_t *stream)
{
    cudaLaunchConfig_t last = self.launches.back();
    self.launches.pop_back();
    *blocks = last.gridDim, *threads = last.blockDim, *bytes = last.dynamicSmemBytes;
    *stream = last.stream;
    return 0;
}

/* ---- The runtime ---- */

#define NAME_OF(name, number, text)                                                                \
    if (code == name)                                                                              \
        return #name;
#define TEXT_OF(name, number, text)                                                                \
    if (code == name)                                                                              \
        return text;
const char *cudaGetErrorName(cudaError_t code) { ISOMEM_EMULATOR_ERRORS(NAME_OF) return "unknown"; }
const char *cudaGetErrorString(cudaError_t code)
{
    ISOMEM_EMULATOR_ERRORS(TEXT_OF) return "unknown";
}
cudaError_t cudaGetLastError()
{
    enter(__func__, [] {});
    return std::exchange(self.last_error, cudaSuccess);
}
cudaError_t cudaPeekAtLastError()
{
    return enter(__func__, [] {}), self.last_error;
}

cudaError_t cudaGetDeviceCount(int *count) { CALL(given(count) = int(config().gpus)); }
cudaError_t cudaGetDevice(int *number) { CALL(given(number) = self.device); }
cudaError_t cudaSetDevice(int number) { CALL(self.device = valid_device(number)); }
cudaError_t cudaDeviceSynchronize() { CALL(synchronize_device()); }
cudaError_t cudaDeviceReset() { CALL(reset_device()); }
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int number)
{
    CALL(valid_device(number), given(value) = attribute_of(attribute));
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int number)
{
    CALL(valid_device(number),
         given(properties) = {"isomem's emulated GPU", memory_bytes, 48 << 10, shared_per_processor,
                              32, 1024, threads_per_processor, int(config().processors), 8, 0, 1});
}

cudaError_t cudaMalloc(void **address, size_t bytes)
{
    CALL(given(address) = allocate(region::device, bytes));
}
cudaError_t cudaMallocManaged(void **address, size_t bytes, unsigned)
{
    CALL(given(address) = allocate(region::managed, bytes));
}
cudaError_t cudaMallocHost(void **address, size_t bytes)
{
    CALL(given(address) = allocate(region::host, bytes));
}
cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned)
{
    return cudaMallocHost(address, bytes);
}
cudaError_t cudaFree(void *address) { CALL(deallocate(address, region::device)); }
cudaError_t cudaFreeHost(void *address) { CALL(deallocate(address, region::host)); }
cudaError_t cudaHostRegister(void *address, size_t bytes, unsigned) { CALL(pin(address, bytes)); }
cudaError_t cudaHostUnregister(void *address) { CALL(deallocate(address, region::registered)); }
cudaError_t cudaHostGetDevicePointer(void **mapped, void *address, unsigned)
{
    CALL(given(mapped) = mapped_address(address));
}
cudaError_t cudaMemGetInfo(size_t *left, size_t *total)
{
    CALL(given(left) = free_memory(), given(total) = memory_bytes);
}
cudaError_t cudaGetSymbolAddress(void **address, const void *symbol)
{
    CALL(given(address) = variable_of(symbol, 0));
}
cudaError_t cudaMemcpy(void *dest, const void *source, size_t bytes, cudaMemcpyKind kind)
{
    CALL(copy(dest, source, bytes, kind, nullptr, false));
}
cudaError_t cudaMemcpyAsync(void *dest, const void *source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    CALL(copy(dest, source, bytes, kind, stream, true));
}
cudaError_t cudaMemcpyToSymbol(const void *symbol, const void *source, size_t bytes, size_t offset,
                               cudaMemcpyKind kind)
{
    CALL(copy(variable_of(symbol, offset + bytes) + offset, source, bytes, kind, nullptr, false));
}
cudaError_t cudaMemcpyFromSymbol(void *dest, const void *symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind)
{
    CALL(copy(dest, variable_of(symbol, offset + bytes) + offset, bytes, kind, nullptr, false));
}
cudaError_t cudaMemset(void *dest, int value, size_t bytes)
{
    CALL(fill(dest, value, bytes, nullptr, false));
}
cudaError_t cudaMemsetAsync(void *dest, int value, size_t bytes, cudaStream_t stream)
{
    CALL(fill(dest, value, bytes, stream, true));
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    CALL(given(stream) = gpu().make_stream(!(flags & cudaStreamNonBlocking), priority));
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    return cudaStreamCreateWithPriority(stream, flags, 0);
}
cudaError_t cudaStreamCreate(cudaStream_t *stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    CALL(given(least) = 0, given(greatest) = -5);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { CALL(finish_stream(stream, true)); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { CALL(finish_stream(stream, false)); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned)
{
    CALL(wait_for_event(stream_of(stream), event_of(event)));
}

/* Its work goes on, so until that ends the stream is kept for those that wait for all streams. */
cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return enter(__func__, [&] {
        require(&stream_of(stream) == stream && !stream->capturing, cudaErrorInvalidResourceHandle,
                "the stream is a default one, or is being captured");
        if (!stream->last || gpu().is_done(stream->last))
            gpu().streams.erase(stream), delete stream;
        else
            stream->is_destroyed = true;
    });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t callback, void *argument)
{
    work item{};
    item.callback = callback, item.argument = argument;
    CALL(submit(stream, item));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    CALL(gpu().events.insert(given(event) =
                                 new CUevent_st{!(flags & cudaEventDisableTiming), {}, {}}));
}
cudaError_t cudaEventCreate(cudaEvent_t *event) { return cudaEventCreateWithFlags(event, 0); }
cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    CALL(gpu().events.erase(&event_of(event)), delete event);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    CALL(event_of(event).point = submit(stream, {}), event->captured = stream_of(stream).capturing);
}
cudaError_t cudaEventQuery(cudaEvent_t event) { CALL(finish_event(event, false)); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { CALL(finish_event(event, true)); }

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t first, cudaEvent_t second)
{
    return enter(__func__, [&] {
        for (cudaEvent_t event : {first, second}) {
            require(event_of(event).has_time && event->point, cudaErrorInvalidResourceHandle,
                    "an event has no timing, or has not been recorded");
            finish_event(event, false);
        }
        given(milliseconds) = float(second->point->time - first->point->time) / 1e6F;
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode)
{
    return enter(__func__, [&] {
        CUstream_st &stream = stream_of(handle);
        require(&stream != gpu().legacy, cudaErrorStreamCaptureUnsupported,
                "the legacy stream cannot be captured");
        require(!stream.capturing, cudaErrorIllegalState, "the stream is being captured already");
        stream.capturing =
            std::make_shared<capture>(capture{mode, pthread_self(), &stream, {}, false});
    });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *status)
{
    CALL(const capture *open = stream_of(stream).capturing.get();
         given(status) = cudaStreamCaptureStatus(open ? 1 + open->is_spoiled : 0));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    CALL(given(graph) = nullptr, *graph = end_capture(stream_of(stream)));
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode)
{
    CALL(std::swap(given(mode), self.mode));
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *ready, cudaGraph_t graph, unsigned long long)
{
    CALL(given(ready) = new CUgraphExec_st{given(graph)});
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t graph,
                                          unsigned long long flags)
{
    return cudaGraphInstantiate(ready, graph, flags);
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { CALL(delete &given(graph)); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) { CALL(delete &given(ready)); }
cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream)
{
    CALL(require(!stream_of(stream).capturing, cudaErrorStreamCaptureUnsupported,
                 "the stream is being captured"),
         gpu().launch_graph(stream_of(stream), given(ready).nodes));
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                             size_t bytes, cudaStream_t stream)
{
    CALL(start(kernel_of(kernel), blocks, threads, bytes, stream, arguments, false));
}
cudaError_t cudaLaunchCooperativeKernel(const void *kernel, dim3 blocks, dim3 threads,
                                        void **arguments, size_t bytes, cudaStream_t stream)
{
    CALL(start(kernel_of(kernel), blocks, threads, bytes, stream, arguments, true));
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *how, const void *kernel, void **arguments)
{
    CALL(bool together = given(how).numAttrs && how->attrs[0].val.cooperative;
         start(kernel_of(kernel), how->gridDim, how->blockDim, how->dynamicSmemBytes, how->stream,
               arguments, together));
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *kernel)
{
    CALL(
        const function &found = kernel_of(kernel);
        given(attributes) = {found.shared_bytes, int(found.most_threads), int(found.most_dynamic)});
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute, int bytes)
{
    CALL(require(size_t(bytes) <= shared_per_processor, cudaErrorInvalidValue, "the GPU has less"),
         kernel_of(kernel).most_dynamic = uint32_t(bytes));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel,
                                                          int threads, size_t bytes)
{
    CALL(given(blocks) = int(occupancy(kernel_of(kernel), size_t(threads), bytes)));
}
}
#pragma GCC visibility pop
