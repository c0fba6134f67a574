/* CUDA's runtime and driver calls. Each checks its arguments as CUDA does, and then leaves the work
 * to the device. One file has both, because they share nearly everything. */
#include "device.hpp"

#include <algorithm>
#include <cuda.h>
#include <fcntl.h>
#include <unistd.h>
#include <utility>

using namespace emulator;

struct CUgraph_st {
    work_list nodes;
};

struct CUgraphExec_st : CUgraph_st {
};

/* It is read when first needed. */
struct CUmod_st {
    std::string text;
    std::unique_ptr<module> code;
    region_ptr variables;
};

namespace
{
constexpr size_t memory_bytes = size_t{8} << 30;

struct name_in_module {
    CUmod_st *home;
    std::string name;
};

struct ipc_handle {
    int pid, file;
    uint64_t bytes;
    checker::ticket ledger;
};

/* Both by the host's address. They are used before main() and after it. */
std::map<const void *, name_in_module> &registered()
{
    static auto &all = *new std::map<const void *, name_in_module>;
    return all;
}

std::set<CUmod_st *> &loaded_modules()
{
    static auto &all = *new std::set<CUmod_st *>;
    return all;
}

thread_local struct {
    cudaError_t last_error;
    cudaStreamCaptureMode mode;
    int device;
    std::vector<int> outer_devices;
    CUstream_st *stream;
    std::vector<cudaLaunchConfig_t> launches;
    const char *call;
    guard *held;
} self;

void require(bool holds, cudaError_t code, const char *text)
{
    if (!holds)
        fail(code, "%s", text);
}

template <class T> T &given(T *pointer)
{
    if (!pointer)
        fail(cudaErrorInvalidValue, "a pointer is null");
    return *pointer;
}

/* Not a template, so that it is compiled once. */
cudaError_t enter(const char *call, void (*body)(void *), void *closure)
{
    guard held(gpu().lock);
    gpu().await_admission(held);
    self.call = call, self.held = &held;
    try {
        require(config().gpus, cudaErrorNoDevice, "EMULATED_GPU_COUNT is 0");
        if (!gpu().sticky)
            body(closure);
        return gpu().sticky ? self.last_error = gpu().sticky : cudaSuccess;
    } catch (const error &refusal) {
        if (refusal.code == cudaErrorNotReady || strncmp(call, "cuda", 4) != 0)
            return refusal.code;
        if (config().check)
            say(checker::describe(checker::host_site(call)) + " fails: " + refusal.text);
        return self.last_error = refusal.code;
    }
}

template <class Body> cudaError_t enter(const char *call, Body body)
{
    return enter(
        call, [](void *closure) { (*static_cast<Body *>(closure))(); }, &body);
}

#define CALL(...) return enter(__func__, [&] { __VA_ARGS__; })

/* ---- Devices ---- */

int valid_device(int number)
{
    if (unsigned(number) >= config().gpus)
        fail(cudaErrorInvalidDevice, "GPU %d is out of range; use 0 to %u", number,
             config().gpus - 1);
    return number;
}

/* In the order of cudaDeviceAttr. */
int attribute_of(unsigned attribute)
{
    const int all[] = {1024,
                       48 << 10,
                       int(shared_per_processor),
                       32,
                       1000000,
                       int(config().processors),
                       threads_per_processor,
                       8,
                       0,
                       1};
    require(attribute < std::size(all), cudaErrorInvalidValue, "there is no such attribute");
    return all[attribute];
}

/* ---- Captures ---- */

[[noreturn]] void spoil(capture &spoiled, cudaError_t code, const char *text)
{
    spoiled.is_spoiled = true;
    fail(code, "%s", text);
}

/* For a call that a capture forbids even on other streams, depending on both threads' modes. */
void unsafe_in_capture()
{
    for (CUstream_st *stream : gpu().streams) {
        capture *open = stream->capturing.get();
        if (open && self.mode != cudaStreamCaptureModeRelaxed &&
            open->mode != cudaStreamCaptureModeRelaxed &&
            (pthread_equal(open->thread, pthread_self()) ||
             (self.mode == cudaStreamCaptureModeGlobal && open->mode == self.mode)))
            spoil(*open, cudaErrorStreamCaptureUnsupported,
                  "the call is not allowed during a capture; make it before, or after");
    }
}

CUstream_st &stream_of(cudaStream_t handle)
{
    if (handle == cudaStreamPerThread)
        return *(self.stream = self.stream ?: gpu().make_stream(true, 0));
    if (!handle || handle == cudaStreamLegacy)
        return *gpu().legacy;
    require(gpu().streams.count(handle), cudaErrorInvalidResourceHandle, "there is no such stream");
    return *handle;
}

CUevent_st &event_of(cudaEvent_t handle)
{
    require(gpu().events.count(handle), cudaErrorInvalidResourceHandle, "there is no such event");
    return *handle;
}

work_ptr submit(cudaStream_t stream, work item)
{
    if (item.bytes || item.plan.kernel)
        item.site = checker::host_site(self.call);
    return gpu().submit(stream_of(stream), std::move(item));
}

void finish(const work_list &items, bool waits)
{
    unsafe_in_capture();
    for (const work_ptr &item : items)
        if (waits)
            gpu().await(*self.held, item);
        else
            require(gpu().is_done(item), cudaErrorNotReady, "");
}

void finish_stream(cudaStream_t handle, bool waits)
{
    CUstream_st &stream = stream_of(handle);
    if (stream.capturing)
        spoil(*stream.capturing, cudaErrorStreamCaptureUnsupported, "the stream is being captured");
    finish(&stream == gpu().legacy ? gpu().predecessors(stream) : work_list{stream.last}, waits);
}

void finish_event(cudaEvent_t handle, bool waits)
{
    require(!event_of(handle).captured, cudaErrorCapturedEvent, "it was recorded in a capture");
    finish({handle->point}, waits);
}

void synchronize_device()
{
    for (CUstream_st *stream : gpu().streams)
        if (stream->capturing)
            spoil(*stream->capturing, cudaErrorStreamCaptureUnsupported,
                  "a stream is being captured");
    gpu().synchronize(*self.held);
}

void wait_for_event(CUstream_st &stream, const CUevent_st &event)
{
    std::shared_ptr<capture> open =
        event.captured && event.captured->origin ? event.captured : nullptr;
    require(open == event.captured, cudaErrorInvalidValue, "the event's capture has ended");
    if (stream.capturing && stream.capturing != open && event.point)
        spoil(*stream.capturing,
              open ? cudaErrorStreamCaptureMerge : cudaErrorStreamCaptureIsolation,
              "a captured stream may wait only for an event of the same capture");
    if (open && &stream == gpu().legacy)
        spoil(*open, cudaErrorStreamCaptureImplicit, "the legacy stream cannot join a capture");
    stream.capturing = stream.capturing ? stream.capturing : open;
    work item{};
    item.after.assign(event.point ? 1 : 0, event.point);
    gpu().submit(stream, item);
}

cudaGraph_t end_capture(CUstream_st &stream)
{
    std::shared_ptr<capture> open = stream.capturing;
    require(bool(open), cudaErrorIllegalState, "the stream is not being captured");
    require(open->origin == &stream, cudaErrorStreamCaptureUnmatched, "it began on another stream");
    require(open->mode == cudaStreamCaptureModeRelaxed ||
                pthread_equal(open->thread, pthread_self()),
            cudaErrorStreamCaptureWrongThread, "it began in another thread");
    std::set<work *> joined{stream.last_captured.get()};
    bool is_whole = true;
    for (size_t i = open->nodes.size(); i--;) {
        const work &node = *open->nodes[i];
        if (!joined.count(open->nodes[i].get()))
            is_whole &= !node.plan.kernel && !node.bytes && !node.callback;
        else
            for (const work_ptr &earlier : node.after)
                joined.insert(earlier.get());
    }
    open->origin = nullptr;
    for (CUstream_st *member : gpu().streams)
        if (member->capturing == open)
            member->capturing.reset(), member->last_captured.reset();
    require(!open->is_spoiled, cudaErrorStreamCaptureInvalidated,
            "an earlier error has spoiled it");
    require(is_whole, cudaErrorStreamCaptureUnjoined,
            "a stream that it forked has not joined again");
    return new CUgraph_st{open->nodes};
}

/* ---- Memory ---- */

region *region_at(uint64_t address)
{
    const region_ptr *found = find_region(gpu().memory, address);
    return found ? found->get() : nullptr;
}

size_t free_memory()
{
    size_t left = memory_bytes;
    for (const region_ptr &each : gpu().memory)
        left -= each->kind == region::device ? std::min(left, each->bytes) : 0;
    return left;
}

void *allocate(region::kind_t kind, size_t bytes, void *existing = nullptr, int file = -1)
{
    unsafe_in_capture();
    require(bytes <= (kind == region::device ? free_memory() : SIZE_MAX >> 16),
            cudaErrorMemoryAllocation, "there is not so much memory");
    if (!bytes)
        return nullptr;
    gpu().memory.push_back(std::make_shared<region>(kind, bytes, existing, file));
    return reinterpret_cast<void *>(gpu().memory.back()->start);
}

void pin(void *address, size_t bytes)
{
    require(address && bytes, cudaErrorInvalidValue, "the range is empty");
    for (const region_ptr &each : gpu().memory)
        require(!each->holds(uint64_t(address)) && each->start - uint64_t(address) >= bytes,
                cudaErrorHostMemoryAlreadyRegistered, "a part of the range is pinned already");
    allocate(region::registered, bytes, address);
}

void drop(const region *gone)
{
    region_list &all = gpu().memory;
    all.erase(
        std::remove_if(all.begin(), all.end(), [=](auto &each) { return each.get() == gone; }),
        all.end());
}

void deallocate(const void *address, region::kind_t kind)
{
    if (!address)
        return;
    unsafe_in_capture();
    gpu().quiesce(*self.held, "freeing memory", checker::host_site(self.call));
    gpu().synchronize(*self.held);
    region *found = region_at(uint64_t(address));
    require(found && found->start == uint64_t(address) &&
                (found->kind == region::managed ? region::device : found->kind) == kind,
            kind == region::registered ? cudaErrorHostMemoryNotRegistered : cudaErrorInvalidValue,
            "the address is not the start of such an allocation; it may have been freed already");
    drop(found);
}

void *mapped_address(void *address)
{
    const region *found = region_at(uint64_t(address));
    require(found && !found->is_on_gpu(), cudaErrorInvalidValue, "the memory is not pinned");
    return address;
}

/* Null for pageable memory. */
const region *side_of_copy(uint64_t address, size_t bytes)
{
    const region *found = region_at(address);
    require(address, cudaErrorInvalidValue, "a pointer is null");
    try {
        if (found)
            found->locate(address, bytes);
    } catch (error &overrun) {
        if (config().check)
            die(checker::describe(checker::host_site(self.call)) + ": " + overrun.text);
        overrun.code = cudaErrorInvalidValue;
        throw;
    }
    return found;
}

/* It returns as early as CUDA's documents allow: pageable data is staged, and a copy within the
 * GPU never waits. */
void copy(const void *dest, const void *source, size_t bytes, cudaMemcpyKind kind,
          cudaStream_t stream, bool is_async, bool is_atomic = false)
{
    if (!bytes)
        return;
    work item{};
    item.dest = uint64_t(dest), item.source = uint64_t(source), item.bytes = bytes;
    item.is_atomic = is_atomic;
    const region *to = side_of_copy(item.dest, bytes), *from = side_of_copy(item.source, bytes);
    require(kind == cudaMemcpyDefault || ((to || !(kind & 1)) && (from || !(kind & 2))),
            cudaErrorInvalidValue, "the kind of copy names the GPU for memory of the host's");
    bool to_gpu = to && to->is_on_gpu(), within = to_gpu && from && from->is_on_gpu();
    bool is_captured = bool(stream_of(stream).capturing), stages = !from && to_gpu && !is_captured;
    if (stages) {
        if (!is_async)
            finish_stream(stream, true);
        item.staged.assign(static_cast<const char *>(source),
                           static_cast<const char *>(source) + bytes);
        item.source = 0;
    }
    work_ptr queued = submit(stream, std::move(item));
    if (!is_captured && !stages && (!to || !from || (!is_async && !within)))
        gpu().await(*self.held, queued);
}

void fill(const void *dest, int value, size_t bytes, cudaStream_t stream, bool is_async)
{
    if (!bytes)
        return;
    work item{};
    item.dest = uint64_t(dest), item.bytes = bytes, item.fill = char(value);
    const region *to = side_of_copy(item.dest, bytes);
    require(to, cudaErrorInvalidValue, "the memory is not the GPU's");
    bool waits = !is_async && !to->is_on_gpu();
    if (work_ptr queued = submit(stream, item); waits)
        gpu().await(*self.held, queued);
}

void write_word(CUstream stream, CUdeviceptr word, uint64_t value, size_t bytes)
{
    require(side_of_copy(word, bytes) && word % bytes == 0, cudaErrorInvalidValue, "no such word");
    work item{};
    item.dest = word, item.bytes = bytes, item.is_atomic = true;
    item.staged.assign(reinterpret_cast<char *>(&value), reinterpret_cast<char *>(&value) + bytes);
    submit(stream, item);
}

void *open_handle(const ipc_handle &theirs)
{
    require(theirs.pid != getpid(), cudaErrorDeviceUninitialized, "the handle is this process's");
    int file = open(format("/proc/%d/fd/%d", theirs.pid, theirs.file).c_str(), O_RDWR | O_CLOEXEC);
    require(file >= 0, cudaErrorMapBufferObjectFailed, "the other process cannot be reached");
    gpu().quiesce(*self.held, "mapping another GPU's memory", 0);
    if (checker::adopt(theirs.pid, theirs.ledger)) {
        for (const region_ptr &each : gpu().memory)
            each->forget_accesses();
        for (CUmod_st *each : loaded_modules())
            each->code->site_ids.clear();
        for (CUstream_st *stream : gpu().streams)
            stream->last.reset();
        for (CUevent_st *event : gpu().events)
            if (event->point)
                event->point->known.reset();
    }
    return allocate(region::imported, theirs.bytes, nullptr, file);
}

/* ---- Modules and kernels ---- */

module &code_of(CUmod_st &home)
{
    if (home.code)
        return *home.code;
    home.code = std::make_unique<module>(home.text.c_str());
    module &code = *home.code;
    home.variables =
        gpu().memory.emplace_back(std::make_shared<region>(region::device, code.image.size() + 8));
    code.relocate(home.variables->start);
    std::copy(code.image.begin(), code.image.end(), home.variables->data);
    *home.variables->guarded = 0;
    for (const auto &[name, variable] : code.variables)
        home.variables->mark(code.base + variable.offset, variable.bytes, true);
    loaded_modules().insert(&home);
    return code;
}

function &kernel_named(CUmod_st &home, const std::string &name)
{
    auto found = code_of(home).functions.find(name);
    require(found != home.code->functions.end() && found->second.is_kernel, cudaErrorSymbolNotFound,
            "there is no such kernel");
    if (!found->second.is_loaded && config().lazy_loading)
        gpu().quiesce(*self.held, "loading a kernel at its first use",
                      checker::host_site(self.call));
    found->second.is_loaded = true;
    return found->second;
}

function &kernel_of(const void *stub)
{
    auto found = registered().find(stub);
    require(found != registered().end(), cudaErrorInvalidDeviceFunction, "there is no such kernel");
    return kernel_named(*found->second.home, found->second.name);
}

char *variable_named(CUmod_st &home, const std::string &name, size_t end)
{
    auto found = code_of(home).variables.find(name);
    require(found != home.code->variables.end(), cudaErrorInvalidSymbol,
            "there is no such variable");
    require(end <= found->second.bytes, cudaErrorInvalidValue, "the copy runs past the variable");
    return reinterpret_cast<char *>(home.code->base + found->second.offset);
}

char *variable_of(const void *symbol, size_t end)
{
    auto found = registered().find(symbol);
    require(found != registered().end(), cudaErrorInvalidSymbol, "it is no variable of the GPU's");
    return variable_named(*found->second.home, found->second.name, end);
}

void start(function &kernel, dim3 blocks, dim3 threads, size_t shared_bytes, cudaStream_t stream,
           void **arguments, bool together)
{
    uint64_t each = uint64_t{threads.x} * threads.y * threads.z;
    uint64_t count = uint64_t{blocks.x} * blocks.y * blocks.z;
    require(count && each && each <= 1024 && threads.z <= 64 && !(blocks.x >> 31) &&
                !((blocks.y | blocks.z) >> 16),
            cudaErrorInvalidConfiguration, "give at least one block, of 1 to 1,024 threads");
    require(shared_bytes <= kernel.most_dynamic, cudaErrorInvalidValue,
            "for so much shared memory, raise cudaFuncAttributeMaxDynamicSharedMemorySize");
    unsigned resident = occupancy(kernel, each, shared_bytes) * config().processors;
    require(resident, cudaErrorLaunchOutOfResources,
            "a block exceeds the kernel's launch bounds, or the GPU's shared memory");
    require(!together || count <= resident, cudaErrorCooperativeLaunchTooLarge,
            "the blocks cannot all be resident");
    work item{};
    item.plan = {&kernel, blocks, threads, shared_bytes, together, {}};
    for (const extent &parameter : kernel.parameters) {
        item.plan.parameters.resize(parameter.offset + parameter.bytes);
        memcpy(&item.plan.parameters[parameter.offset], *arguments++, parameter.bytes);
    }
    submit(stream, std::move(item));
}

CUmodule load_module(const char *path)
{
    FILE *file = fopen(path, "re");
    require(file, cudaErrorFileNotFound, "the file cannot be read");
    auto home = std::make_unique<CUmod_st>();
    for (char part[4096]; !feof(file) && !ferror(file);)
        home->text.append(part, fread(part, 1, sizeof part, file));
    fclose(file);
    code_of(*home);
    return home.release();
}

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }
} // namespace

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

/* ---- The driver. A context is its device's number, plus one. ---- */

CUresult cuInit(unsigned) { CALL(); }
CUresult cuGetErrorString(CUresult result, const char **text)
{
    return *text = cudaGetErrorString(cudaError_t(result)), CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int *count) { return cudaGetDeviceCount(count); }
CUresult cuDeviceGet(CUdevice *number, int ordinal) { CALL(*number = valid_device(ordinal)); }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice number) { CALL(*uuid = {{char(number)}}); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice)
{
    CALL(*value = attribute != CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED);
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
    return self.device = int(intptr_t(context) - 1), CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context)
{
    return self.outer_devices.push_back(self.device), cuCtxSetCurrent(context);
}
CUresult cuCtxSynchronize() { CALL(synchronize_device()); }
CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    return cudaDeviceGetStreamPriorityRange(least, greatest);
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

/* The library polls and sets words with this, so a copy of one word counts as atomic. */
CUresult cuMemcpyAsync(CUdeviceptr dest, CUdeviceptr source, size_t bytes, CUstream stream)
{
    bool is_word = bytes <= 8 && !(bytes & (bytes - 1)) && !((dest | source) & (bytes - 1));
    CALL(copy(pointer(dest), pointer(source), bytes, cudaMemcpyDefault, stream, true, is_word));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    return enter(__func__, [&] {
        const region *found = region_at(address);
        require(found && found->kind == region::device, cudaErrorInvalidValue, "no such memory");
        *handle = bit_cast<CUipcMemHandle>(
            ipc_handle{getpid(), found->file, found->bytes, checker::own_ticket()});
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
            else
                *static_cast<unsigned *>(values[i]) =
                    found ? 1 + (found->kind <= region::managed) : 0;
    });
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    return cudaStreamCreateWithPriority(stream, flags, priority);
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
    return cudaEventCreateWithFlags(event, flags);
}
CUresult cuEventDestroy(CUevent event) { return cudaEventDestroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return cudaEventRecord(event, stream); }
CUresult cuEventQuery(CUevent event) { CALL(finish_event(event, false)); }

void isomem_emulator_set_pe(int pe) { config(), this_pe = pe; }

uint64_t isomem_emulator_instructions()
{
    guard held(gpu().lock);
    return gpu().instructions;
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
