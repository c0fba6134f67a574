#include "calls.hpp"

#include <algorithm>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace emulator
{
thread_local caller self;

/* Kernels and variables by the host's address. This is used before main() and after it. */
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

void require(bool holds, cudaError_t code, const char *text)
{
    if (!holds)
        fail(code, "%s", text);
}

/* The runtime gives a thread its context, which most of the driver's calls then need. */
static void admit(const char *call)
{
    auto starts = [=](const char *start) { return !strncmp(call, start, strlen(start)); };
    require(config().gpus, cudaErrorNoDevice, "EMULATED_GPU_COUNT is 0");
    self.has_context |= starts("cuda") && self.outer_devices.empty();
    require(self.has_context || !self.outer_devices.empty() || starts("cuInit") ||
                starts("cuDevice") || starts("cuPointer"),
            cudaErrorDeviceUninitialized, "the thread has no context");
    if (refusal.call && !strcmp(call, refusal.call) && !refusal.spared--)
        refusal = {}, fail(cudaErrorUnknown, "a test has asked for this error");
}

/* Not a template, so that it is compiled once. */
cudaError_t enter(const char *call, void (*body)(void *), void *closure)
{
    guard held(gpu().lock);
    gpu().await_admission(held);
    self.call = call, self.held = &held;
    try {
        admit(call);
        if (!gpu().sticky)
            body(closure);
        return gpu().sticky ? self.last_error = gpu().sticky : cudaSuccess;
    } catch (const error &refused) {
        if (refused.code == cudaErrorNotReady || strncmp(call, "cuda", 4) != 0)
            return refused.code;
        if (config().check)
            say(checker::describe(checker::host_site(call)) + " fails: " + refused.text);
        return self.last_error = refused.code;
    }
}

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

void spoil(capture &spoiled, cudaError_t code, const char *text)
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

void *allocate(region::kind_t kind, size_t bytes, void *existing, int file)
{
    unsafe_in_capture();
    require(bytes <= (kind == region::device ? free_memory() : SIZE_MAX >> 16),
            cudaErrorMemoryAllocation, "there is not so much memory");
    if (!bytes)
        return nullptr;
    gpu().memory.push_back(std::make_shared<region>(kind, bytes, existing, file));
    gpu().memory.back()->ordinal = self.device;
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
    if (found->kind == region::device && flock(found->file, LOCK_EX | LOCK_NB))
        die("GPU memory is freed while another process has it mapped; close it there first");
    /* A child process may have the file open too. */
    if (kind == region::imported)
        flock(found->file, LOCK_UN);
    drop(found);
}

/* The variables of modules stay, and so do streams and events. */
void reset_device()
{
    synchronize_device();
    gpu().memory.clear();
    for (CUmod_st *each : loaded_modules())
        gpu().memory.push_back(each->variables);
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
          cudaStream_t stream, bool is_async, bool is_atomic)
{
    if (!bytes)
        return;
    work item{};
    item.dest = uint64_t(dest), item.source = uint64_t(source), item.bytes = bytes;
    item.is_atomic = is_atomic;
    const region *to = side_of_copy(item.dest, bytes), *from = side_of_copy(item.source, bytes);
    require(kind == cudaMemcpyDefault || ((to || !(kind & 1)) && (from || !(kind & 2))),
            cudaErrorInvalidValue,
            "the direction says that a buffer is on the GPU, but it is host memory");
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
    require(!config().peers_hidden, cudaErrorInvalidDevice, "the other GPU cannot be seen");
    int file = open(format("/proc/%d/fd/%d", theirs.pid, theirs.file).c_str(), O_RDWR | O_CLOEXEC);
    /* The lock tells the owner that its memory is in use. */
    require(file >= 0 && !flock(file, LOCK_SH), cudaErrorMapBufferObjectFailed,
            "the other process cannot be reached");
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

ptx_module &code_of(CUmod_st &home)
{
    if (home.code)
        return *home.code;
    home.code = std::make_unique<ptx_module>(home.text.c_str());
    ptx_module &code = *home.code;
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

} // namespace emulator
