/* What CUDA's runtime and driver calls share. Each checks its arguments as CUDA does, and then
 * leaves the work to the device. All run inside enter(), and throw an error to refuse. */
#pragma once

#include "device.hpp"

#include <cuda.h>

struct CUgraph_st {
    emulator::work_list nodes;
};

struct CUgraphExec_st : CUgraph_st {
};

/* It is read when first needed. */
struct CUmod_st {
    std::string text;
    std::unique_ptr<emulator::ptx_module> code;
    emulator::region_ptr variables;
};

namespace emulator
{
constexpr size_t memory_bytes = size_t{8} << 30;

struct name_in_module {
    CUmod_st *home;
    std::string name;
};

struct ipc_handle {
    int pid, file;
    uint64_t bytes;
    checker::ledger_handle ledger;
};

struct caller {
    cudaError_t last_error;
    cudaStreamCaptureMode mode;
    int device;
    bool has_context; /* apart from those that it has pushed */
    std::vector<int> outer_devices;
    CUstream_st *stream;
    std::vector<cudaLaunchConfig_t> launches;
    const char *call;
    guard *held;
};

extern thread_local caller self;

/* See isomem_emulator_refuse(). */
inline struct planted_error {
    const char *call;
    unsigned spared;
} refusal;

std::map<const void *, name_in_module> &registered();
std::set<CUmod_st *> &loaded_modules();
void require(bool holds, cudaError_t code, const char *text);
cudaError_t enter(const char *call, void (*body)(void *), void *closure);

/* ---- Devices ---- */

int valid_device(int number);
int attribute_of(unsigned attribute);

/* ---- Captures ---- */

[[noreturn]] void spoil(capture &spoiled, cudaError_t code, const char *text);
void unsafe_in_capture();
CUstream_st &stream_of(cudaStream_t handle);
CUevent_st &event_of(cudaEvent_t handle);
work_ptr submit(cudaStream_t stream, work item);
void finish(const work_list &items, bool waits);
void finish_stream(cudaStream_t handle, bool waits);
void finish_event(cudaEvent_t handle, bool waits);
void synchronize_device();
void wait_for_event(CUstream_st &stream, const CUevent_st &event);
cudaGraph_t end_capture(CUstream_st &stream);

/* ---- Memory ---- */

region *region_at(uint64_t address);
size_t free_memory();
void *allocate(region::kind_t kind, size_t bytes, void *existing = nullptr, int file = -1);
void pin(void *address, size_t bytes);
void drop(const region *gone);
void deallocate(const void *address, region::kind_t kind);
void reset_device();
void *mapped_address(void *address);
const region *side_of_copy(uint64_t address, size_t bytes);
void copy(const void *dest, const void *source, size_t bytes, cudaMemcpyKind kind,
          cudaStream_t stream, bool is_async, bool is_atomic = false);
void fill(const void *dest, int value, size_t bytes, cudaStream_t stream, bool is_async);
void write_word(CUstream stream, CUdeviceptr word, uint64_t value, size_t bytes);
void *open_handle(const ipc_handle &theirs);

/* ---- Modules and kernels ---- */

ptx_module &code_of(CUmod_st &home);
function &kernel_named(CUmod_st &home, const std::string &name);
function &kernel_of(const void *stub);
char *variable_named(CUmod_st &home, const std::string &name, size_t end);
char *variable_of(const void *symbol, size_t end);
void start(function &kernel, dim3 blocks, dim3 threads, size_t shared_bytes, cudaStream_t stream,
           void **arguments, bool together);
CUmodule load_module(const char *path);

/* ---- For the entry points ---- */

template <class T> T &given(T *pointer)
{
    if (!pointer)
        fail(cudaErrorInvalidValue, "a pointer is null");
    return *pointer;
}

template <class Body> cudaError_t enter(const char *call, Body body)
{
    return enter(
        call, [](void *closure) { (*static_cast<Body *>(closure))(); }, &body);
}

#define CALL(...) return enter(__func__, [&] { __VA_ARGS__; })

} // namespace emulator
