/* A libcuda.so.1 for machines without a GPU: the calls that the plugin makes, with the rules that
 * CUDA's documentation gives for them. It aborts when one is broken, and lists leaks at exit.
 * streams.cpp has the calls that queue work.
 *
 *   SIM_GPUS=N       how many there are (1)
 *   SIM_LINK=WORD    between them: none, pcie (no atomics), or hidden (each process sees its own)
 *   SIM_LEAKS=allowed   for a program that exits without finalize
 *   SIM_FAIL=CALL    PE 1's first use of this call fails,
 *   SIM_SPARE=N      or the one after so many
 */
#include "driver.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <set>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

using namespace sim;

namespace
{
constexpr size_t memory_bytes = size_t{2} << 30, header_bytes = 64 << 10;

/* A count of importers lies in a header before the memory. */
struct mapping {
    size_t bytes;
    int file; /* negative if imported */
};

struct handle {
    pid_t pid;
    int file;
    size_t bytes;
};

struct driver {
    std::recursive_mutex lock;
    std::map<char *, mapping> mappings;
    std::map<char *, size_t> pins;
    std::set<void *> others; /* modules, streams and events */
    int accesses = 0;
    bool started = false;

    ~driver()
    {
        size_t leaks = mappings.size() + pins.size() + others.size();
        if (leaks && !is("SIM_LEAKS", "allowed")) {
            fprintf(stderr, "simulated GPU: %zu leaks\n", leaks);
            _exit(EXIT_FAILURE);
        }
    }
} state;

using guard = std::lock_guard<std::recursive_mutex>;

char devices[16]; /* a context is the address of one */
thread_local std::vector<CUcontext> contexts;

int *importers(char *memory) { return reinterpret_cast<int *>(memory - header_bytes); }

void protect()
{
    for (auto &[memory, each] : state.mappings)
        mprotect(memory, each.bytes, state.accesses ? PROT_READ | PROT_WRITE : PROT_NONE);
}

CUdeviceptr map(int file, mapping record)
{
    guard locked(state.lock);
    void *start =
        mmap(nullptr, header_bytes + record.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(start != MAP_FAILED, "the memory exists");
    char *memory = static_cast<char *>(start) + header_bytes;
    state.mappings[memory] = record;
    protect();
    return CUdeviceptr(memory);
}

void unmap(char *memory)
{
    munmap(memory - header_bytes, header_bytes + state.mappings.at(memory).bytes);
    state.mappings.erase(memory);
}

} // namespace

namespace sim
{
int number(const char *name, int fallback)
{
    const char *text = getenv(name);
    return text ? int(strtol(text, nullptr, 10)) : fallback;
}

bool is(const char *name, const char *value)
{
    return getenv(name) && !strcmp(getenv(name), value);
}

void require(bool holds, const char *rule)
{
    if (holds)
        return;
    fprintf(stderr, "simulated GPU: broken rule: %s\n", rule);
    abort();
}

bool fails(const char *call, bool needs_context)
{
    require(state.started, "cuInit comes first");
    require(!needs_context || !contexts.empty(), "the thread has a context");
    static std::atomic<int> uses;
    const char *wanted = getenv("SIM_FAIL");
    if (!wanted || strncmp(call, wanted, strlen(wanted)) != 0 || !is("ISOMEM_PE", "1"))
        return false;
    return uses++ == number("SIM_SPARE", 0);
}

void keep(void *object)
{
    guard locked(state.lock);
    state.others.insert(object);
}

void forget(void *object)
{
    guard locked(state.lock);
    require(state.others.erase(object), "only what exists is freed");
}

bool exists(void *object)
{
    guard locked(state.lock);
    return state.others.count(object);
}

CUmemorytype type_of(const void *address)
{
    guard locked(state.lock);
    for (auto [start, each] : state.mappings)
        if (uintptr_t(address) - uintptr_t(start) < each.bytes)
            return CU_MEMORYTYPE_DEVICE;
    for (auto [start, bytes] : state.pins)
        if (uintptr_t(address) - uintptr_t(start) < bytes)
            return CU_MEMORYTYPE_HOST;
    return CUmemorytype{};
}
} // namespace sim

sim::access::access()
{
    guard locked(state.lock);
    if (state.accesses++ == 0)
        protect();
}

sim::access::~access()
{
    guard locked(state.lock);
    if (--state.accesses == 0)
        protect();
}

CUresult cuInit(unsigned flags)
{
    require(!flags, "cuInit has no flags");
    state.started = true;
    BEGIN(false);
    return number("SIM_GPUS", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult, const char **text)
{
    *text = "a simulated error";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    BEGIN(false);
    *count = number("SIM_GPUS", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    BEGIN(false);
    require(ordinal >= 0 && ordinal < number("SIM_GPUS", 1), "the device exists");
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    BEGIN(false);
    *uuid = {};
    uuid->bytes[15] = char(is("SIM_LINK", "hidden") ? number("ISOMEM_PE", 0) : device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice)
{
    BEGIN(false);
    *value = attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM;
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice other)
{
    BEGIN(false);
    *can = device != other && !is("SIM_LINK", "none");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute, CUdevice device, CUdevice other)
{
    require(device != other, "a link joins two devices");
    *value = !getenv("SIM_LINK");
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    BEGIN(false);
    *context = reinterpret_cast<CUcontext>(&devices[device]);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    require(context && contexts.size() < 3, "each push has its pop");
    contexts.push_back(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    BEGIN(true);
    *context = contexts.back();
    contexts.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    BEGIN(false);
    if (!contexts.empty())
        contexts.pop_back();
    return cuCtxPushCurrent(context);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *wanted, void **values,
                                CUdeviceptr address)
{
    CUmemorytype type = type_of(on_host(address));
    for (unsigned i = 0; i < count; i++)
        if (wanted[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
            *static_cast<CUdeviceptr *>(values[i]) = type ? address : 0;
        else
            *static_cast<unsigned *>(values[i]) =
                wanted[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? unsigned(type) : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total)
{
    *free_bytes = *total = memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    BEGIN(true);
    if (bytes > memory_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    int file = memfd_create("simulated-gpu", MFD_CLOEXEC);
    require(!ftruncate(file, off_t(header_bytes + bytes)), "the host has memory");
    *address = map(file, {bytes, file});
    /* Fresh memory is not zero. */
    cudaMemset(on_host(*address), 0xa5, bytes < 1 << 20 ? bytes : 1 << 20);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    BEGIN(true);
    require(is_idle(), "memory goes only when no work can use it");
    guard locked(state.lock);
    require(!close(state.mappings.at(on_host(address)).file), "only the owner frees");
    require(!*importers(on_host(address)), "importers close before the owner frees");
    unmap(on_host(address));
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr address)
{
    BEGIN(true);
    guard locked(state.lock);
    mapping record = state.mappings.at(on_host(address));
    handle made{getpid(), record.file, record.bytes};
    /* Across the middle, so that a handle must arrive whole. */
    *out = {};
    memcpy(out->reserved + 24, &made, sizeof made);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle given, unsigned flags)
{
    BEGIN(true);
    handle theirs;
    memcpy(&theirs, given.reserved + 24, sizeof theirs);
    require(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, "the one flag is given");
    require(theirs.pid != getpid(), "a handle comes from another process");
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", theirs.pid, theirs.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    *address = map(file, {theirs.bytes, -1});
    close(file);
    __atomic_fetch_add(importers(on_host(*address)), 1, __ATOMIC_SEQ_CST);
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    BEGIN(true);
    require(is_idle(), "memory goes only when no work can use it");
    guard locked(state.lock);
    require(state.mappings.at(on_host(address)).file < 0, "only an importer closes");
    __atomic_fetch_sub(importers(on_host(address)), 1, __ATOMIC_SEQ_CST);
    unmap(on_host(address));
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *mapped, void *address, unsigned flags)
{
    BEGIN(true);
    guard locked(state.lock);
    require(!flags && state.pins.count(static_cast<char *>(address)), "the memory is pinned");
    *mapped = CUdeviceptr(address);
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *address, size_t bytes, unsigned flags)
{
    BEGIN(true);
    guard locked(state.lock);
    char *start = static_cast<char *>(address);
    require(flags & CU_MEMHOSTREGISTER_DEVICEMAP, "kernels need it mapped");
    require((uintptr_t(start) | bytes) % size_t(getpagesize()) == 0, "pins are whole pages");
    for (auto [other, other_bytes] : state.pins)
        require(other + other_bytes <= start || start + bytes <= other, "no page is pinned twice");
    state.pins[start] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
    BEGIN(true);
    guard locked(state.lock);
    require(state.pins.erase(static_cast<char *>(address)), "only a pinned block is unpinned");
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr dest, unsigned char value, size_t bytes)
{
    BEGIN(true);
    cudaMemset(on_host(dest), value, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr dest, const void *source, size_t bytes)
{
    BEGIN(true);
    cudaMemcpy(on_host(dest), source, bytes, cudaMemcpyDefault);
    return CUDA_SUCCESS;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = number("SIM_GPUS", 1);
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDevice(int *device)
{
    *device = contexts.empty() ? 0 : int(reinterpret_cast<char *>(contexts.back()) - devices);
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    contexts = {reinterpret_cast<CUcontext>(&devices[device])};
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *dest, const void *source, size_t bytes, cudaMemcpyKind)
{
    sim::access open;
    memmove(dest, source, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemset(void *dest, int value, size_t bytes)
{
    sim::access open;
    memset(dest, value, bytes);
    return cudaSuccess;
}
