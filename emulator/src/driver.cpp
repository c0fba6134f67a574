/* The entry points of CUDA's driver. A context is its device's number, plus one. */
#include "calls.hpp"

#include <array>
#include <unistd.h>
#include <utility>

using namespace emulator;

static void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

#pragma GCC visibility push(default)
extern "C" {
CUresult cuInit(unsigned) { CALL(); }
CUresult cuGetErrorString(CUresult result, const char **text)
{
    return *text = cudaGetErrorString(cudaError_t(result)), CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int *count) { CALL(*count = int(config().gpus)); }
CUresult cuDeviceGet(CUdevice *number, int ordinal) { CALL(*number = valid_device(ordinal)); }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice number)
{
    CALL(*uuid = bit_cast<CUuuid>(std::array<int, 2>{number, config().peers_hidden * this_pe}));
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice)
{
    CALL(*value = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
                      ? int(config().processors)
                      : attribute != CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED);
}
CUresult cuDeviceCanAccessPeer(int *can, CUdevice one, CUdevice other)
{
    CALL(*can = one != other && config().peer_access);
}
CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute, CUdevice, CUdevice)
{
    CALL(*value = config().peer_atomics);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice number)
{
    CALL(*context = reinterpret_cast<CUcontext>(intptr_t{valid_device(number)} + 1));
}
CUresult cuCtxSetCurrent(CUcontext context)
{
    self.has_context |= self.outer_devices.empty();
    return self.device = int(intptr_t(context) - 1), CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context)
{
    return self.outer_devices.push_back(self.device), cuCtxSetCurrent(context);
}
CUresult cuCtxSynchronize() { CALL(synchronize_device()); }
CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    CALL(*least = 0, *greatest = -5);
}
CUresult cuCtxPopCurrent(CUcontext *context)
{
    if (self.outer_devices.empty())
        return cudaErrorDeviceUninitialized;
    *context = reinterpret_cast<CUcontext>(intptr_t{self.device} + 1);
    self.device = self.outer_devices.back();
    self.outer_devices.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule *home, const char *path) { CALL(*home = load_module(path)); }
CUresult cuModuleUnload(CUmodule home)
{
    CALL(gpu().quiesce(*self.held, "unloading a module", 0), drop(home->variables.get()),
         loaded_modules().erase(home), delete home);
}
CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule home, const char *name)
{
    CALL(*kernel = reinterpret_cast<CUfunction>(&kernel_named(*home, name)));
}
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule home, const char *name)
{
    CALL(*address = CUdeviceptr(variable_named(*home, name, 0));
         if (bytes) *bytes = home->code->variables[name].bytes);
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned bytes,
                        CUstream stream, void **arguments, void **)
{
    CALL(start(*reinterpret_cast<function *>(kernel), {blocks_x, blocks_y, blocks_z},
               {threads_x, threads_y, threads_z}, bytes, stream, arguments, false));
}

CUresult cuMemGetInfo(size_t *left, size_t *total) { return cudaMemGetInfo(left, total); }
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    CALL(*address = CUdeviceptr(allocate(region::device, bytes)));
}
CUresult cuMemFree(CUdeviceptr address) { CALL(deallocate(pointer(address), region::device)); }
CUresult cuMemHostRegister(void *address, size_t bytes, unsigned) { CALL(pin(address, bytes)); }
CUresult cuMemHostUnregister(void *address) { CALL(deallocate(address, region::registered)); }
CUresult cuMemHostGetDevicePointer(CUdeviceptr *mapped, void *address, unsigned)
{
    CALL(*mapped = CUdeviceptr(mapped_address(address)));
}
CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned)
{
    CALL(*address = CUdeviceptr(open_handle(bit_cast<ipc_handle>(handle))));
}
CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    CALL(deallocate(pointer(address), region::imported));
}
CUresult cuMemsetD8(CUdeviceptr dest, unsigned char value, size_t bytes)
{
    CALL(fill(pointer(dest), value, bytes, nullptr, false));
}
CUresult cuMemcpyHtoD(CUdeviceptr dest, const void *source, size_t bytes)
{
    CALL(copy(pointer(dest), source, bytes, cudaMemcpyHostToDevice, nullptr, false));
}

/* The library polls and sets words with this, so the checker takes a copy of one word as atomic. */
CUresult cuMemcpyAsync(CUdeviceptr dest, CUdeviceptr source, size_t bytes, CUstream stream)
{
    bool is_word = bytes <= 8 && !(bytes & (bytes - 1)) && !((dest | source) & (bytes - 1));
    CALL(copy(pointer(dest), pointer(source), bytes, cudaMemcpyDefault, stream, true, is_word));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    return enter(__func__, [&] {
        const region *found = region_at(address);
        if (!found || found->kind != region::device)
            fail(cudaErrorInvalidValue, "no such memory");
        *handle = bit_cast<CUipcMemHandle>(
            ipc_handle{getpid(), found->file, found->bytes, checker::own_ledger_handle()});
    });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *wanted, void **values,
                                CUdeviceptr address)
{
    return enter(__func__, [&] {
        const region *found = region_at(address);
        for (unsigned i = 0; i < count; i++)
            if (wanted[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
                *static_cast<CUdeviceptr *>(values[i]) = found ? address : 0;
            else if (wanted[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
                *static_cast<unsigned *>(values[i]) = found && found->kind == region::managed;
            else if (wanted[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
                *static_cast<int *>(values[i]) = found ? found->ordinal : -2;
            else if (wanted[i] != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
                fail(cudaErrorInvalidValue, "the attribute is unknown");
            else
                *static_cast<unsigned *>(values[i]) =
                    found ? 1 + (found->kind <= region::managed) : 0;
    });
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    CALL(*stream = gpu().make_stream(!(flags & CU_STREAM_NON_BLOCKING), priority));
}
CUresult cuStreamDestroy(CUstream stream) { return cudaStreamDestroy(stream); }
CUresult cuStreamSynchronize(CUstream stream) { CALL(finish_stream(stream, true)); }
CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr word, uint32_t value, unsigned)
{
    CALL(write_word(stream, word, value, sizeof value));
}
CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr word, uint64_t value, unsigned)
{
    CALL(write_word(stream, word, value, sizeof value));
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    return *mode = CUstreamCaptureMode(std::exchange(self.mode, cudaStreamCaptureMode(*mode))),
           CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    CALL(gpu().events.insert(*event = new CUevent_st{!(flags & CU_EVENT_DISABLE_TIMING), {}, {}}));
}
CUresult cuEventDestroy(CUevent event) { return cudaEventDestroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return cudaEventRecord(event, stream); }
CUresult cuEventQuery(CUevent event) { CALL(finish_event(event, false)); }

/* A real driver's symbols for these calls, which endpoints look up by name. */
CUresult cuCtxPushCurrent_v2(CUcontext context) { return cuCtxPushCurrent(context); }
CUresult cuCtxPopCurrent_v2(CUcontext *context) { return cuCtxPopCurrent(context); }
CUresult cuMemHostRegister_v2(void *address, size_t bytes, unsigned flags)
{
    return cuMemHostRegister(address, bytes, flags);
}

void isomem_emulator_set_pe(int pe) { config(), this_pe = pe; }

uint64_t isomem_emulator_instructions()
{
    guard held(gpu().lock);
    return gpu().instructions;
}

void isomem_emulator_refuse(const char *call, unsigned spared)
{
    guard held(gpu().lock);
    refusal = {call, spared};
}

size_t isomem_emulator_objects()
{
    guard held(gpu().lock);
    size_t count = gpu().memory.size() + gpu().events.size();
    for (const CUstream_st *stream : gpu().streams)
        count += stream != gpu().legacy && !stream->is_destroyed;
    return count;
}

int isomem_emulator_guard(const void *heap)
{
    guard held(gpu().lock);
    if (const region *found = region_at(uint64_t(heap)))
        *found->guarded = uint64_t(heap) - found->start;
    return config().check;
}

void isomem_emulator_mark(const void *object, size_t bytes, int exists)
{
    guard held(gpu().lock);
    if (const region *found = region_at(uint64_t(object)))
        found->mark(uint64_t(object), bytes, exists);
}
}
#pragma GCC visibility pop
