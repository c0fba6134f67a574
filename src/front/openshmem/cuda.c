/* <shmemx_cuda.h>, and what the inline code of <shmemx_cuda.cuh> calls. */
#include "front/common/handles.h"
#include "gpu/memory.h"
#include "gpu/module.h"
#include "gpu/stream_ops.h"

#include <stdarg.h>

int shmemx_cuda_init(int device, size_t heap_size)
{
    return gpu_open(&(struct gpu_request){device, .heap_bytes = heap_size}, CALL);
}
int shmemx_cuda_device(void) { return gpu_current(CALL)->device.info.device; }
void *shmemx_cuda_malloc(size_t size) { return gpu_allocate(size, CALL); }
void *shmemx_cuda_malloc_host(size_t size) { return gpu_allocate_host(size, CALL); }
void shmemx_cuda_free(void *ptr) { gpu_free(ptr, CALL); }

void *shmemx_cuda_ptr(const void *dest, int pe) { return gpu_pointer(gpu_current(CALL), dest, pe); }

shmemx_cuda_team_t shmemx_cuda_team(shmem_team_t team)
{
    return stream_ops_team(team_or_null(team, CALL), CALL);
}

shmemx_cuda_view_t shmemx_cuda_view(void) { return gpu_current(CALL)->view_on_gpu; }

void shmemx_cuda_putmem(void *dest, const void *source, size_t nelems, int pe,
                        struct CUstream_st *stream)
{
    stream_ops_copy(true, dest, source, nelems, pe, stream, CALL);
}

void shmemx_cuda_getmem(void *dest, const void *source, size_t nelems, int pe,
                        struct CUstream_st *stream)
{
    stream_ops_copy(false, dest, source, nelems, pe, stream, CALL);
}

void shmemx_cuda_signal(uint64_t *sig_addr, uint64_t signal, int sig_op, int pe,
                        struct CUstream_st *stream)
{
    stream_ops_step((struct gpu_step){GPU_SIGNAL, sig_op, pe, sig_addr, .value = signal}, stream,
                    CALL);
}

void shmemx_cuda_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value,
                                   struct CUstream_st *stream)
{
    stream_ops_step((struct gpu_step){GPU_WAIT, cmp, .word = sig_addr, cmp_value}, stream, CALL);
}

void shmemx_cuda_barrier(shmem_team_t team, struct CUstream_st *stream)
{
    shmemx_cuda_team_t members = stream_ops_team(team_from(team, CALL), CALL);
    stream_ops_step((struct gpu_step){GPU_BARRIER, .team = members}, stream, CALL);
}

void shmemx_cuda_notify_record(int notify, struct CUstream_st *stream)
{
    stream_ops_step((struct gpu_step){GPU_NOTIFY_RECORD, .operation = notify}, stream, CALL);
}

void shmemx_cuda_notify_wait(int notify, double timeout, struct CUstream_st *stream)
{
    uint64_t limit = (uint64_t)timeout_from(timeout, CALL);
    stream_ops_step((struct gpu_step){GPU_NOTIFY_WAIT, notify, .value = limit}, stream, CALL);
}

static struct isomem_cuda_task task_of(enum isomem_cuda_task_kind kind, shmem_team_t team,
                                       void *dest, const void *source, size_t bytes, int argument,
                                       const char *call)
{
    shmemx_cuda_team_t members = stream_ops_team(team_from(team, call), call);
    return (struct isomem_cuda_task){kind, members, dest, source, bytes, .argument = argument};
}

void shmemx_cuda_allreduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                           shmemx_type_t type, shmemx_op_t op, struct CUstream_st *stream)
{
    stream_ops_reduce(task_of(ISOMEM_CUDA_ALLREDUCE, team, dest, source, 0, (int)op, CALL), nelems,
                      type, stream, CALL);
}

void shmemx_cuda_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                shmemx_type_t type, shmemx_op_t op, struct CUstream_st *stream)
{
    stream_ops_reduce(task_of(ISOMEM_CUDA_REDUCE_SCATTER, team, dest, source, 0, (int)op, CALL),
                      nelems, type, stream, CALL);
}

void shmemx_cuda_allgather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                           struct CUstream_st *stream)
{
    stream_ops_move(task_of(ISOMEM_CUDA_ALLGATHER, team, dest, source, bytes, 0, CALL), stream,
                    CALL);
}

void shmemx_cuda_alltoall(shmem_team_t team, void *dest, const void *source, size_t bytes,
                          struct CUstream_st *stream)
{
    stream_ops_move(task_of(ISOMEM_CUDA_ALLTOALL, team, dest, source, bytes, 0, CALL), stream,
                    CALL);
}

void shmemx_cuda_broadcast(shmem_team_t team, void *dest, const void *source, size_t bytes,
                           int root, struct CUstream_st *stream)
{
    stream_ops_move(task_of(ISOMEM_CUDA_BROADCAST, team, dest, source, bytes, root, CALL), stream,
                    CALL);
}

int shmemx_cuda_synchronize(struct CUstream_st *stream)
{
    return stream_ops_synchronize(stream, CALL);
}

void isomem_cuda_register(struct isomem_cuda_module *module) { module_add(module); }
void isomem_cuda_unregister(struct isomem_cuda_module *module) { module_remove(module); }

void isomem_cuda_prepare(const char *call)
{
    const struct gpu *gpu = gpu_current(call);
    gpu_insist(gpu->driver->enter(), call);
    gpu_insist(modules_bind(&gpu->view), call);
    gpu->driver->leave();
}

int isomem_cuda_reaches(const void *buffer, size_t bytes, const char *call)
{
    const struct gpu *gpu = gpu_current(call);
    gpu_insist(gpu->driver->enter(), call);
    bool reaches = stream_ops_reaches(gpu, buffer, bytes);
    gpu->driver->leave();
    return reaches;
}

int isomem_cuda_complain(const char *call, int code, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    error_warn(call, "%s", text);
    return -code;
}
