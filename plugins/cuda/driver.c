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

_Static_assert(sizeof(CUipcMemHandle) == sizeof((struct gpu_card *)0)->handle, "a card's handle");
_Static_assert(sizeof(CUuuid) == sizeof((struct gpu_card *)0)->uuid, "a card's uuid");

static struct {
    int (*fail)(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
    int count;
    CUdevice device;
    CUcontext context;
    CUdeviceptr memory;
    bool fault_is_pinned;
    CUmodule module;
    CUfunction step;
} gpu;

/* Not CUDA's memory, which a reset of the device or the program's exit would take from under the
 * thread that watches it. No machine has larger pages. */
#define FAULT_BYTES ((size_t)64 << 10)
static void *fault_page;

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
static int load_step(void)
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
    return check(cuModuleGetFunction(&gpu.step, module, "isomem_cuda_step"),
                 "cannot load the library's kernel");
}

static int allocate(const struct gpu_plan *plan, int number)
{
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

static int share_fault(struct gpu_device *device)
{
    if (!fault_page && !(fault_page = aligned_alloc(FAULT_BYTES, FAULT_BYTES)))
        return gpu.fail(ENOMEM, "no private memory is left");
    CUdeviceptr mapped;
    int status = check(cuMemHostRegister(fault_page, FAULT_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP),
                       "cannot pin memory");
    gpu.fault_is_pinned = !status;
    if (status || (status = check(cuMemHostGetDevicePointer(&mapped, fault_page, 0),
                                  "the GPU cannot reach the host's memory")))
        return status;
    device->fault = memset(fault_page, 0, sizeof *device->fault);
    device->fault_for_kernels = (void *)(uintptr_t)mapped;
    return 0;
}

static int write_card(struct gpu_card *card)
{
    CUipcMemHandle handle;
    CUuuid uuid;
    int status;
    if ((status = check(cuIpcGetMemHandle(&handle, gpu.memory), "cannot share the heap")) ||
        (status = check(cuDeviceGetUuid(&uuid, gpu.device), "cannot identify the GPU")))
        return status;
    memcpy(card->handle, &handle, sizeof handle);
    memcpy(card->uuid, &uuid, sizeof uuid);
    return 0;
}

static int open_gpu(const struct gpu_plan *plan, struct gpu_device *device)
{
    gpu.fail = plan->fail;
    int status;
    if ((status = choose(plan, &device->card.device)) || (status = join()) ||
        (status = load_step()) || (status = allocate(plan, device->card.device)) ||
        (status = share_fault(device)) || (status = write_card(&device->card)))
        return status;
    device->memory = (char *)(uintptr_t)gpu.memory;
    device->host_atomics = has(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED);
    return 0;
}

static void close_gpu(void)
{
    if (gpu.context && !enter()) {
        if (gpu.fault_is_pinned)
            cuMemHostUnregister(fault_page);
        if (gpu.memory)
            cuMemFree(gpu.memory);
        if (gpu.module)
            cuModuleUnload(gpu.module);
        leave();
    }
    memset(&gpu, 0, sizeof gpu);
}

/* Each process numbers the GPUs in its own way, and need not see all. */
static bool find_device(const struct gpu_card *card, CUdevice *device)
{
    CUuuid uuid;
    for (int i = 0; i < gpu.count; i++)
        if (cuDeviceGet(device, i) == CUDA_SUCCESS &&
            cuDeviceGetUuid(&uuid, *device) == CUDA_SUCCESS &&
            !memcmp(&uuid, card->uuid, sizeof uuid))
            return true;
    return false;
}

static int attach(const struct gpu_card *card, int pe, char **memory, bool *atomics)
{
    CUdevice other;
    bool visible = find_device(card, &other);
    int reaches = 1, native = visible, status;
    if (visible && other != gpu.device) {
        if ((status = check(cuDeviceCanAccessPeer(&reaches, gpu.device, other),
                            "cannot ask about the link between two GPUs")))
            return status;
        if (cuDeviceGetP2PAttribute(&native, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                                    gpu.device, other) != CUDA_SUCCESS)
            native = 0;
    }
    CUipcMemHandle handle;
    memcpy(&handle, card->handle, sizeof handle);
    CUdeviceptr opened;
    CUresult result = reaches
                          ? cuIpcOpenMemHandle(&opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
                          : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (result != CUDA_SUCCESS)
        return gpu.fail(EHOSTUNREACH,
                        "this PE's GPU cannot reach GPU %d of PE %d: %s (CUDA error %d); %s",
                        card->device, pe, explain(result), (int)result,
                        !visible   ? "let CUDA_VISIBLE_DEVICES show the job's GPUs to all its PEs"
                        : !reaches ? "choose GPUs that nvidia-smi topo -p2p r shows as connected"
                                   : "run the PEs as one user, in one container");
    *memory = (char *)(uintptr_t)opened;
    *atomics = native;
    return 0;
}

static void detach(char *memory) { cuIpcCloseMemHandle(on_device(memory)); }

static int pin(void *address, size_t bytes)
{
    if (!has(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM))
        return gpu.fail(ENOTSUP,
                        "this GPU cannot use the host's addresses; use shmemx_cuda_malloc");
    return check(cuMemHostRegister(address, bytes,
                                   CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
                 "cannot pin the block in memory for the GPU");
}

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

static const struct gpu_driver driver = {.open = open_gpu,
                                         .close = close_gpu,
                                         .enter = enter,
                                         .leave = leave,
                                         .attach = attach,
                                         .detach = detach,
                                         .pin = pin,
                                         .unpin = unpin,
                                         .upload = upload,
                                         .bind = bind_view,
                                         .synchronize = synchronize,
                                         .copy = copy,
                                         .step = launch_step};

PLUGIN_DEFINE(&driver);
