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
    gpu_insist(gpu->driver->synchronize_stream(stream), call);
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
