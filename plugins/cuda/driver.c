/* Every call that the library makes to CUDA. The driver's interface, unlike the runtime's, is the
 * same for all programs of a process, whichever toolkit built them. */
#include "gpu/driver.h"

#include "base/plugin.h"

#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(CUipcMemHandle) == sizeof((struct gpu_peer_info *)0)->handle, "the handle");
_Static_assert(sizeof(CUuuid) == sizeof((struct gpu_peer_info *)0)->uuid, "the uuid");

static struct {
    int (*fail)(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
    int count;
    CUdevice device;
    CUcontext context;
    CUdeviceptr memory;
    bool page_is_pinned;
    CUmodule module;
    CUfunction step, transfer, collective, atomic, serve;
    int processors;
    CUstream streams[2]; /* the proxy's and the host's */
    CUevent served;
} gpu;

/* The heap of an instance that failed. */
static CUdeviceptr left_over;

/* Not CUDA's memory, which a reset of the device or the program's exit would take from under the
 * thread that watches it. No machine has larger pages. */
#define PAGE_BYTES ((size_t)64 << 10)
static void *page;

/* For a stream's copy to a PE that is not mapped. The bus or the network is the limit, so it leaves
 * most of the GPU to others. */
#define TRANSFER_BLOCKS_MOST 8
#define TRANSFER_BLOCK_BYTES ((size_t)1 << 20)
#define TRANSFER_THREADS 256

/* A block of a collective has at least one batch of loads for each of its threads. */
#define COLLECTIVE_BLOCK_BYTES ((size_t)32 << 10)

static const char *explain(CUresult result)
{
    const char *text;
    return cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "an unknown error";
}

static int check(CUresult result, const char *what)
{
    if (result == CUDA_SUCCESS)
        return 0;
    return gpu.fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ENOMEM : EIO, "%s: %s (CUDA error %d)",
                    what, explain(result), (int)result);
}

static CUdeviceptr on_device(const void *address) { return (uintptr_t)address; }

static bool has(CUdevice_attribute attribute)
{
    int value = 0;
    return cuDeviceGetAttribute(&value, attribute, gpu.device) == CUDA_SUCCESS && value;
}

static int enter(void) { return check(cuCtxPushCurrent(gpu.context), "cannot use the GPU"); }
static void leave(void) { cuCtxPopCurrent(&(CUcontext){NULL}); }
static int synchronize(void) { return check(cuCtxSynchronize(), "work on the GPU failed"); }

static int choose(const struct gpu_plan *plan, int *number)
{
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS)
        result = cuDeviceGetCount(&gpu.count);
    if (result == CUDA_ERROR_NO_DEVICE || (result == CUDA_SUCCESS && !gpu.count))
        return gpu.fail(ENODEV, "the NVIDIA driver finds no GPU; check nvidia-smi and "
                                "CUDA_VISIBLE_DEVICES");
    if (result != CUDA_SUCCESS)
        return gpu.fail(ENODEV,
                        "the NVIDIA driver does not start: %s (CUDA error %d); check nvidia-smi",
                        explain(result), (int)result);
    *number = plan->device == SHMEMX_CUDA_ANY_DEVICE ? plan->local_rank % gpu.count : plan->device;
    if (*number < 0 || *number >= gpu.count)
        return gpu.fail(EINVAL, "GPU %d is out of range; this process sees GPUs 0 to %d", *number,
                        gpu.count - 1);
    return check(cuDeviceGet(&gpu.device, *number), "cannot find the GPU");
}

/* The context is never released: the last release would wipe the program's own allocations. */
static int join(void)
{
    CUcontext context;
    int status = check(cuDevicePrimaryCtxRetain(&context, gpu.device),
                       "cannot open the GPU, whose compute mode must admit every PE that uses it");
    if (status)
        return status;
    gpu.context = context;
    return check(cuCtxSetCurrent(context), "cannot use the GPU");
}

/* Now, because loading a kernel later may wait for one that is itself waiting. */
static int load_kernels(void)
{
    Dl_info us;
    char path[PATH_MAX];
    dladdr(&gpu, &us);
    snprintf(path, sizeof path, "%.*s.fatbin", (int)(strlen(us.dli_fname) - strlen(".so")),
             us.dli_fname);
    CUmodule module;
    CUresult result = cuModuleLoad(&module, path);
    if (result != CUDA_SUCCESS)
        return gpu.fail(ENOEXEC,
                        "cannot load %s: %s (CUDA error %d); build isomem with this GPU in "
                        "ISOMEM_CUDA_ARCHITECTURES, and a toolkit no newer than the driver",
                        path, explain(result), (int)result);
    gpu.module = module;
    result = cuModuleGetFunction(&gpu.step, module, "isomem_cuda_step")
                 ?: cuModuleGetFunction(&gpu.transfer, module, "isomem_cuda_transfer")
                 ?: cuModuleGetFunction(&gpu.collective, module, "isomem_cuda_collective")
                 ?: cuDeviceGetAttribute(&gpu.processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.device)
                 ?: cuModuleGetFunction(&gpu.atomic, module, "isomem_cuda_atomic")
                 ?: cuModuleGetFunction(&gpu.serve, module, "isomem_cuda_serve");
    return check(result, "cannot load the library's kernels");
}

static int allocate(const struct gpu_plan *plan, int number)
{
    if (left_over)
        cuMemFree(left_over);
    left_over = 0;
    CUdeviceptr memory;
    CUresult result = cuMemAlloc(&memory, plan->bytes);
    size_t free_bytes, total;
    if (result == CUDA_ERROR_OUT_OF_MEMORY && cuMemGetInfo(&free_bytes, &total) == CUDA_SUCCESS)
        return gpu.fail(ENOMEM,
                        "the heap needs %zu bytes, but GPU %d has %zu of its %zu free; lower "
                        "heap_size or local_mem_size, or put fewer PEs on it",
                        plan->bytes, number, free_bytes, total);
    int status = check(result, "cannot allocate the heap");
    if (status)
        return status;
    gpu.memory = memory;
    status = check(cuMemsetD8(memory, 0, plan->zeroed_bytes), "cannot write to the heap");
    return status ? status : synchronize();
}

static int pin(void *address, size_t bytes, void **for_kernels)
{
    if (!for_kernels && !has(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM))
        return gpu.fail(ENOTSUP,
                        "this GPU cannot use the host's addresses; use shmemx_cuda_malloc");
    int status =
        check(cuMemHostRegister(address, bytes,
                                CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
              "cannot pin memory for the GPU");
    if (status || !for_kernels)
        return status;
    CUdeviceptr mapped = 0;
    status = check(cuMemHostGetDevicePointer(&mapped, address, 0),
                   "the GPU cannot reach the host's memory");
    if (status)
        cuMemHostUnregister(address);
    *for_kernels = (void *)(uintptr_t)mapped;
    return status;
}

static int share_page(struct gpu_device *device)
{
    if (!page && !(page = aligned_alloc(PAGE_BYTES, PAGE_BYTES)))
        return gpu.fail(ENOMEM, "no private memory is left");
    device->page = memset(page, 0, sizeof *device->page);
    void *for_kernels = NULL;
    int status = pin(page, PAGE_BYTES, &for_kernels);
    gpu.page_is_pinned = !status;
    device->page_for_kernels = for_kernels;
    return status;
}

/* While any thread captures a graph, CUDA refuses waits and queries in the default mode, even on
 * streams that have nothing to do with it. Returns the thread's former mode. */
static CUstreamCaptureMode set_capture_mode(CUstreamCaptureMode mode)
{
    cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static int synchronize_stream(CUstream stream)
{
    CUstreamCaptureMode mode = set_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
    CUresult result = cuStreamSynchronize(stream);
    set_capture_mode(mode);
    return check(result, "work on the GPU failed");
}

static int launch_atomic(struct gpu_atomic *atomic, CUstream stream)
{
    return check(cuLaunchKernel(gpu.atomic, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){atomic}, NULL),
                 "CUDA refuses an atomic");
}

static int open_streams(struct gpu_device *device)
{
    int least, greatest;
    CUresult result = cuCtxGetStreamPriorityRange(&least, &greatest);
    for (int i = 0; i < 2 && result == CUDA_SUCCESS; i++)
        result = cuStreamCreateWithPriority(&gpu.streams[i], CU_STREAM_NON_BLOCKING, greatest);
    result = result ?: cuEventCreate(&gpu.served, CU_EVENT_DISABLE_TIMING);
    device->proxy_stream = gpu.streams[0];
    device->host_stream = gpu.streams[1];
    /* Whatever a first launch sets up, it does now, while no kernel can be waiting for it. */
    struct gpu_atomic nothing = {ISOMEM_RING_OR, sizeof(uint64_t), (void *)(uintptr_t)gpu.memory,
                                 .fetched = &device->page_for_kernels->fetched};
    return check(result, "cannot create the library's streams")
               ?: launch_atomic(&nothing, device->proxy_stream)
               ?: synchronize_stream(device->proxy_stream);
}

static int describe(struct gpu_peer_info *info)
{
    CUipcMemHandle handle;
    CUuuid uuid;
    int status;
    if ((status = check(cuIpcGetMemHandle(&handle, gpu.memory), "cannot share the heap")) ||
        (status = check(cuDeviceGetUuid(&uuid, gpu.device), "cannot identify the GPU")))
        return status;
    memcpy(info->handle, &handle, sizeof handle);
    memcpy(info->uuid, &uuid, sizeof uuid);
    return 0;
}

static int open_gpu(const struct gpu_plan *plan, struct gpu_device *device)
{
    gpu.fail = plan->fail;
#ifdef ISOMEM_EMULATOR
    isomem_emulator_set_pe(plan->pe);
#endif
    int status;
    if ((status = choose(plan, &device->info.device)) || (status = join()) ||
        (status = load_kernels()) || (status = allocate(plan, device->info.device)) ||
        (status = share_page(device)) || (status = open_streams(device)) ||
        (status = describe(&device->info)))
        return status;
    device->memory = (char *)(uintptr_t)gpu.memory;
    device->host_atomics = has(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED);
    return 0;
}

static void close_gpu(bool in_use)
{
    if (gpu.context && !enter()) {
        if (gpu.served)
            cuEventDestroy(gpu.served);
        for (int i = 0; i < 2 && gpu.streams[i]; i++)
            cuStreamDestroy(gpu.streams[i]);
        if (gpu.page_is_pinned)
            cuMemHostUnregister(page);
        if (gpu.memory && in_use)
            left_over = gpu.memory;
        else if (gpu.memory)
            cuMemFree(gpu.memory);
        if (gpu.module)
            cuModuleUnload(gpu.module);
        leave();
    }
    memset(&gpu, 0, sizeof gpu);
}

/* Each process numbers the GPUs in its own way, and need not see all. */
static bool find_device(const struct gpu_peer_info *info, CUdevice *device)
{
    CUuuid uuid;
    for (int i = 0; i < gpu.count; i++)
        if (cuDeviceGet(device, i) == CUDA_SUCCESS &&
            cuDeviceGetUuid(&uuid, *device) == CUDA_SUCCESS &&
            !memcmp(&uuid, info->uuid, sizeof uuid))
            return true;
    return false;
}

static int attach(const struct gpu_peer_info *info, int pe, char **memory, bool *atomics)
{
    CUdevice other;
    bool visible = find_device(info, &other);
    int reaches = 1, native = visible, status;
    if (visible && other != gpu.device) {
        if ((status = check(cuDeviceCanAccessPeer(&reaches, gpu.device, other),
                            "cannot ask about the link between two GPUs")))
            return status;
        if (cuDeviceGetP2PAttribute(&native, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                                    gpu.device, other) != CUDA_SUCCESS)
            native = 0;
    }
    *memory = NULL;
    *atomics = false;
    if (!reaches)
        return 0;
    CUipcMemHandle handle;
    memcpy(&handle, info->handle, sizeof handle);
    CUdeviceptr opened;
    CUresult result = cuIpcOpenMemHandle(&opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (result != CUDA_SUCCESS)
        return gpu.fail(EHOSTUNREACH,
                        "this PE's GPU cannot reach GPU %d of PE %d: %s (CUDA error %d); %s",
                        info->device, pe, explain(result), (int)result,
                        visible ? "run the PEs as one user, in one container"
                                : "let CUDA_VISIBLE_DEVICES show the job's GPUs to all its PEs, "
                                  "which srun does with --gpu-bind=none");
    *memory = (char *)(uintptr_t)opened;
    *atomics = native;
    return 0;
}

static void detach(char *memory) { cuIpcCloseMemHandle(on_device(memory)); }

static void unpin(void *address) { cuMemHostUnregister(address); }

static int upload(const void *dest, const void *source, size_t bytes)
{
    /* A copy from pageable memory may return before it has arrived. It runs on the stream NULL. */
    CUresult result = cuMemcpyHtoD(on_device(dest), source, bytes);
    return check(result == CUDA_SUCCESS ? cuStreamSynchronize(NULL) : result,
                 "cannot write to the GPU");
}

static int bind_view(const struct isomem_cuda_view *view)
{
    CUdeviceptr address;
    int status = check(cuModuleGetGlobal(&address, NULL, gpu.module, "isomem_cuda_current"),
                       "cannot set up the library's kernel");
    return status ? status : upload((void *)(uintptr_t)address, view, sizeof *view);
}

static int copy(void *dest, const void *source, size_t bytes, CUstream stream)
{
    return check(cuMemcpyAsync(on_device(dest), on_device(source), bytes, stream),
                 "CUDA refuses the copy; check the local buffer and the stream");
}

static int launch_step(struct gpu_step *step, CUstream stream)
{
    return check(cuLaunchKernel(gpu.step, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){step}, NULL),
                 "CUDA refuses the work; check that the stream belongs to this PE's GPU");
}

static int launch_transfer(struct gpu_transfer *transfer, CUstream stream)
{
    size_t blocks = transfer->bytes / TRANSFER_BLOCK_BYTES + 1;
    return check(
        cuLaunchKernel(gpu.transfer,
                       blocks < TRANSFER_BLOCKS_MOST ? (unsigned)blocks : TRANSFER_BLOCKS_MOST, 1,
                       1, TRANSFER_THREADS, 1, 1, 0, stream, (void *[]){transfer}, NULL),
        "CUDA refuses the copy; check that the stream belongs to this PE's GPU");
}

/* Its blocks wait for each other, so there are no more than are sure to be resident together. */
static int launch_collective(struct gpu_collective *collective, CUstream stream)
{
    size_t blocks = collective->task.bytes / COLLECTIVE_BLOCK_BYTES + 1;
    return check(cuLaunchKernel(
                     gpu.collective,
                     (unsigned)(blocks < (size_t)gpu.processors ? blocks : (size_t)gpu.processors),
                     1, 1, GPU_COLLECTIVE_THREADS, 1, 1, 0, stream, (void *[]){collective}, NULL),
                 "CUDA refuses the collective; check that the stream belongs to this PE's GPU");
}

static int store(void *word, uint64_t value, unsigned bytes, CUstream stream)
{
    return check(
        bytes == sizeof value
            ? cuStreamWriteValue64(stream, on_device(word), value, CU_STREAM_WRITE_VALUE_DEFAULT)
            : cuStreamWriteValue32(stream, on_device(word), (uint32_t)value,
                                   CU_STREAM_WRITE_VALUE_DEFAULT),
        "CUDA refuses a stream's store");
}

static int launch_serve(uint64_t end, unsigned threads)
{
    CUstream stream = gpu.streams[0];
    return check(
        cuLaunchKernel(gpu.serve, 1, 1, 1, threads, 1, 1, 0, stream, (void *[]){&end}, NULL)
            ?: cuEventRecord(gpu.served, stream),
        "CUDA refuses the proxy's kernel");
}

static int has_served(void)
{
    CUstreamCaptureMode mode = set_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
    CUresult result = cuEventQuery(gpu.served);
    set_capture_mode(mode);
    return result == CUDA_ERROR_NOT_READY ? 0 : check(result, "work on the GPU failed") ?: 1;
}

/* Memory that CUDA does not know leaves the values as they are, or 0. */
static unsigned find_access(const void *address)
{
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                    CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    unsigned type = 0, is_managed = 0;
    CUdeviceptr mapped = 0;
    cuPointerGetAttributes(3, wanted, (void *[]){&type, &is_managed, &mapped}, on_device(address));
    return (type != CU_MEMORYTYPE_DEVICE || is_managed ? GPU_ACCESS_HOST : 0) |
           (type && mapped == on_device(address) ? GPU_ACCESS_KERNELS : 0);
}

static const struct gpu_driver driver = {.open = open_gpu,
                                         .close = close_gpu,
                                         .access = find_access,
                                         .enter = enter,
                                         .leave = leave,
                                         .attach = attach,
                                         .detach = detach,
                                         .pin = pin,
                                         .unpin = unpin,
                                         .upload = upload,
                                         .bind = bind_view,
#ifdef ISOMEM_EMULATOR
                                         .guard = isomem_emulator_guard,
                                         .mark = isomem_emulator_mark,
#endif
                                         .synchronize = synchronize,
                                         .synchronize_stream = synchronize_stream,
                                         .copy = copy,
                                         .store = store,
                                         .atomic = launch_atomic,
                                         .serve = launch_serve,
                                         .has_served = has_served,
                                         .step = launch_step,
                                         .transfer = launch_transfer,
                                         .collective = launch_collective};

PLUGIN_DEFINE(&driver);
