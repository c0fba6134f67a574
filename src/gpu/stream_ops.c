#include "gpu/stream_ops.h"

#include "gpu/fault.h"
#include "gpu/host_rma.h"
#include "gpu/proxy.h"

static void require(const struct gpu *gpu, bool holds, int kind, int value, const char *call)
{
    if (!holds)
        fault_reject(gpu, (struct isomem_cuda_fault){kind, .value = (uint64_t)value}, call);
}

static void check_pe(const struct gpu *gpu, int pe, const char *call)
{
    if (!isomem_cuda_is_pe(&gpu->host_view, pe))
        fault_reject(gpu, (struct isomem_cuda_fault){ISOMEM_CUDA_BAD_PE, .pe = pe}, call);
}

static struct isomem_cuda_place locate(const struct gpu *gpu, const void *address, size_t bytes,
                                       size_t alignment, const char *call)
{
    struct isomem_cuda_place place;
    int kind = isomem_cuda_locate(&gpu->host_view, address, bytes, &place);
    if (!kind && (uintptr_t)address % alignment)
        kind = ISOMEM_CUDA_MISALIGNED;
    if (kind)
        fault_reject(gpu, (struct isomem_cuda_fault){kind, .address = (uintptr_t)address, bytes},
                     call);
    return place;
}

/* The GPU is this thread's current one. */
static void copy_unmapped(struct gpu *gpu, struct gpu_transfer transfer, uint64_t symaddr,
                          struct CUstream_st *stream, const char *call)
{
    if (gpu->driver->access(transfer.local) & GPU_ACCESS_KERNELS) {
        gpu_insist(gpu->driver->transfer(&transfer, stream), call);
        return;
    }
    /* The program may reuse pageable memory on return, as after cudaMemcpyAsync(). */
    if (gpu->driver->synchronize_stream(stream))
        error_fatal(call,
                    "%s; a copy between pageable memory and PE %d waits for the stream, so in a "
                    "graph use pinned or GPU memory",
                    error_text(), transfer.pe);
    if (!proxy_drain(gpu, true, call) &&
        !host_transfer(gpu, transfer.is_get, (struct host_target){transfer.pe, symaddr, NULL},
                       transfer.local, &(struct strides){transfer.bytes, .count = 1}, call))
        proxy_drain(gpu, false, call);
}

void stream_ops_copy(bool put, void *dest, const void *source, size_t bytes, int pe,
                     struct CUstream_st *stream, const char *call)
{
    struct gpu *gpu = gpu_current(call);
    if (!bytes)
        return;
    check_pe(gpu, pe, call);
    const void *symmetric = put ? dest : source;
    struct isomem_cuda_place place = locate(gpu, symmetric, bytes, 1, call);
    char *local = put ? (char *)source : dest;
    if (!local)
        error_fatal(call, "%s is a null pointer, with %zu bytes to move", put ? "source" : "dest",
                    bytes);
    gpu_insist(gpu->driver->enter(), call);
    if (isomem_cuda_is_mapped(&gpu->host_view, place, pe)) {
        char *mapped = isomem_cuda_at(&gpu->host_view, place, pe);
        gpu_insist(gpu->driver->copy(put ? mapped : local, put ? local : mapped, bytes, stream),
                   call);
    } else {
        copy_unmapped(gpu, (struct gpu_transfer){!put, pe, symmetric, local, bytes},
                      isomem_cuda_symaddr(place), stream, call);
    }
    gpu->driver->leave();
}

static void check_signal(const struct gpu *gpu, const struct gpu_step *step, const char *call)
{
    bool adds = step->operation == SHMEM_SIGNAL_ADD;
    require(gpu, adds || step->operation == SHMEM_SIGNAL_SET, ISOMEM_CUDA_BAD_SIGNAL_OP,
            step->operation, call);
    check_pe(gpu, step->pe, call);
    struct isomem_cuda_place place =
        locate(gpu, step->word, sizeof *step->word, sizeof *step->word, call);
    if (adds && !gpu->proxy && !isomem_cuda_has_atomics(&gpu->host_view, place, step->pe))
        fault_reject(gpu,
                     (struct isomem_cuda_fault){ISOMEM_CUDA_NO_ATOMICS, step->pe,
                                                .address = (uintptr_t)step->word},
                     call);
}

static void check_step(const struct gpu *gpu, const struct gpu_step *step, const char *call)
{
    switch (step->kind) {
    case GPU_SIGNAL: check_signal(gpu, step, call); break;
    case GPU_WAIT:
        require(gpu, step->operation >= SHMEM_CMP_EQ && step->operation <= SHMEM_CMP_LE,
                ISOMEM_CUDA_BAD_COMPARISON, step->operation, call);
        locate(gpu, step->word, sizeof *step->word, sizeof *step->word, call);
        break;
    case GPU_BARRIER: break;
    case GPU_NOTIFY_RECORD:
    case GPU_NOTIFY_WAIT:
        require(gpu, (unsigned)step->operation < SHMEMX_CUDA_NOTIFIES, ISOMEM_CUDA_BAD_NOTIFY,
                step->operation, call);
        break;
    }
}

void stream_ops_step(struct gpu_step step, struct CUstream_st *stream, const char *call)
{
    const struct gpu *gpu = gpu_current(call);
    check_step(gpu, &step, call);
    gpu_insist(gpu->driver->enter(), call);
    gpu_insist(gpu->driver->step(&step, stream), call);
    gpu->driver->leave();
}

bool stream_ops_reaches(const struct gpu *gpu, const char *buffer, size_t bytes)
{
    return isomem_cuda_within((uintptr_t)buffer - (uintptr_t)gpu->view.heap, bytes,
                              gpu->view.heap_bytes) ||
           gpu->driver->access(buffer) & gpu->driver->access(buffer + bytes - 1) &
               GPU_ACCESS_KERNELS;
}

/* The GPU is this thread's current one. */
static void check_buffer(const struct gpu *gpu, const char *buffer, size_t bytes, unsigned element,
                         const char *name, const char *call)
{
    if (!bytes)
        return;
    if (!buffer)
        error_fatal(call, "%s is a null pointer, with %zu bytes to move", name, bytes);
    int kind = isomem_cuda_check_buffer(&gpu->host_view, buffer, bytes);
    if (kind)
        fault_reject(gpu, (struct isomem_cuda_fault){kind, .address = (uintptr_t)buffer, bytes},
                     call);
    if (element && (uintptr_t)buffer % element)
        error_fatal(call, "%s, %p, is not aligned to its elements of %u bytes", name,
                    (const void *)buffer, element);
    if (!stream_ops_reaches(gpu, buffer, bytes))
        error_fatal(call,
                    "%s, %p (%zu bytes), is not all memory that kernels reach; check the count, "
                    "and use GPU or pinned memory",
                    name, (const void *)buffer, bytes);
}

static void launch_collective(struct gpu_collective collective, struct CUstream_st *stream,
                              const char *call)
{
    const struct gpu *gpu = gpu_current(call);
    struct isomem_cuda_task task = collective.task;
    int me = isomem_cuda_team_index(task.team, gpu->view.pe);
    int kind = isomem_cuda_check_argument(task);
    struct isomem_cuda_fault fault = {kind, task.argument, .value = (uint64_t)task.team.size};
    if (kind) {
        fault_raise(gpu, fault, call);
        return;
    }
    gpu_insist(gpu->driver->enter(), call);
    check_buffer(gpu, task.dest, isomem_cuda_dest_bytes(task), task.element, "dest", call);
    check_buffer(gpu, task.source, isomem_cuda_source_bytes(task, me), task.element, "source",
                 call);
    if (isomem_cuda_overlaps(task, me))
        fault_raise(gpu, (struct isomem_cuda_fault){.kind = ISOMEM_CUDA_OVERLAP}, call);
    else
        gpu_insist(gpu->driver->collective(&collective, stream), call);
    gpu->driver->leave();
}

void stream_ops_move(struct isomem_cuda_task task, struct CUstream_st *stream, const char *call)
{
    launch_collective((struct gpu_collective){.task = task}, stream, call);
}

void stream_ops_reduce(struct isomem_cuda_task task, size_t count, shmemx_type_t type,
                       struct CUstream_st *stream, const char *call)
{
    static const unsigned char sizes[] = {
        [SHMEMX_TYPE_INT8] = 1,          [SHMEMX_TYPE_INT16] = 2,
        [SHMEMX_TYPE_INT32] = 4,         [SHMEMX_TYPE_INT64] = 8,
        [SHMEMX_TYPE_UINT8] = 1,         [SHMEMX_TYPE_UINT16] = 2,
        [SHMEMX_TYPE_UINT32] = 4,        [SHMEMX_TYPE_UINT64] = 8,
        [SHMEMX_TYPE_FLOAT] = 4,         [SHMEMX_TYPE_DOUBLE] = 8,
        [SHMEMX_TYPE_COMPLEX_FLOAT] = 8, [SHMEMX_TYPE_COMPLEX_DOUBLE] = 16,
        [SHMEMX_TYPE_HALF] = 2,          [SHMEMX_TYPE_BFLOAT16] = 2};
    if ((unsigned)type >= COUNT_OF(sizes) || !sizes[type])
        error_fatal(call, "a GPU does not reduce type %d; give any SHMEMX_TYPE_ but _LONG_DOUBLE",
                    (int)type);
    task.element = sizes[type];
    task.is_integer = type <= SHMEMX_TYPE_UINT64;
    task.bytes = count > SIZE_MAX / task.element ? SIZE_MAX : count * task.element;
    /* The two parts of a complex number are added apart. */
    if (type == SHMEMX_TYPE_COMPLEX_FLOAT || type == SHMEMX_TYPE_COMPLEX_DOUBLE) {
        if (task.argument != SHMEMX_OP_SUM && task.argument != SHMEMX_OP_AVG)
            error_fatal(call,
                        "a GPU has no operator %d for complex numbers; use SHMEMX_OP_SUM or _AVG",
                        task.argument);
        type = type == SHMEMX_TYPE_COMPLEX_FLOAT ? SHMEMX_TYPE_FLOAT : SHMEMX_TYPE_DOUBLE;
        task.element /= 2;
    }
    launch_collective((struct gpu_collective){task, type}, stream, call);
}

int stream_ops_synchronize(struct CUstream_st *stream, const char *call)
{
    const struct gpu *gpu = gpu_current(call);
    int status = gpu->driver->enter();
    if (!status) {
        status = gpu->driver->synchronize_stream(stream);
        gpu->driver->leave();
    }
    return error_report(call, status);
}

shmemx_cuda_team_t stream_ops_team(const struct team *team, const char *call)
{
    if (!team)
        return (shmemx_cuda_team_t){0, 1, 0};
    const int *pes = team->pes;
    int stride = team->size > 1 ? pes[1] - pes[0] : 1;
    for (int i = 2; i < team->size; i++)
        if (pes[i] - pes[i - 1] != stride)
            error_fatal(call,
                        "the team has PEs %d, %d and %d in a row, and a GPU needs even steps; "
                        "number each machine's PEs one after another",
                        pes[i - 2], pes[i - 1], pes[i]);
    return (shmemx_cuda_team_t){pes[0], stride, team->size};
}
