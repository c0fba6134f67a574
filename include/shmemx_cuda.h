/* Symmetric memory on NVIDIA GPUs: the calls for host code, which need no CUDA header. Kernels use
 * <shmemx_cuda.cuh>. docs/gpu.md has the details. */
#ifndef ISOMEM_SHMEMX_CUDA_H
#define ISOMEM_SHMEMX_CUDA_H

#include <isomem/handles.h>
#include <isomem/reduction.h>

#define SHMEMX_CUDA_ANY_DEVICE (-1)
#define SHMEMX_CUDA_NOTIFIES 128

/* A team as kernels take it: PEs start, start + stride, and so on. */
typedef struct {
    int start, stride, size;
} shmemx_cuda_team_t;

/* What kernels know of the job. The calls of <shmemx_device.cuh> take it first. */
typedef const struct isomem_cuda_view *shmemx_cuda_view_t;

#ifndef __CUDACC_RTC__
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Collective, after any init. Gives this PE a GPU, which becomes the thread's current one, and a
 * second symmetric heap in its memory, until finalize. A size of 0 means 1 GiB. Returns 0, or
 * prints the reason and returns a negative errno on all PEs. */
int shmemx_cuda_init(int device, size_t heap_size);

/* The number of this PE's GPU, as CUDA counts them in this process. */
int shmemx_cuda_device(void);

/* These three are collective. The first gives GPU memory; the second a block of the host heap that
 * kernels and streams reach too. Freeing waits for all work on every PE's GPU. */
void *shmemx_cuda_malloc(size_t size);
void *shmemx_cuda_malloc_host(size_t size);
void shmemx_cuda_free(void *ptr);

/* A PE's copy of such memory, for kernels and CUDA's own calls; NULL if it is not mapped. */
void *shmemx_cuda_ptr(const void *dest, int pe);

shmemx_cuda_team_t shmemx_cuda_team(shmem_team_t team);

/* An address in GPU memory, to pass to kernels. It lasts until finalize. */
shmemx_cuda_view_t shmemx_cuda_view(void);

/* ---- Calls in the order of a cudaStream_t. All can be captured in a graph, and none waits for
 * the GPU, except a copy between pageable memory and a PE that is not mapped. ---- */

struct CUstream_st;

void shmemx_cuda_putmem(void *dest, const void *source, size_t nelems, int pe,
                        struct CUstream_st *stream);
void shmemx_cuda_getmem(void *dest, const void *source, size_t nelems, int pe,
                        struct CUstream_st *stream);

/* Whoever sees the signal also sees the stream's earlier work. */
void shmemx_cuda_signal(uint64_t *sig_addr, uint64_t signal, int sig_op, int pe,
                        struct CUstream_st *stream);
void shmemx_cuda_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value,
                                   struct CUstream_st *stream);
void shmemx_cuda_barrier(shmem_team_t team, struct CUstream_st *stream);

/* Each PE has its own notifies, numbered from 0. A wait uses up one record, which came from a
 * stream or a kernel. Its timeout is in seconds; 0 means ISOMEM_CUDA_TIMEOUT. */
void shmemx_cuda_notify_record(int notify, struct CUstream_st *stream);
void shmemx_cuda_notify_wait(int notify, double timeout, struct CUstream_st *stream);

/* The five collectives take any memory that kernels reach. They are fastest on memory from
 * shmemx_cuda_malloc(), if all members name the same place in it. A PE's GPU is in one collective
 * or barrier at a time, and members that disagree about the call end the job, or fail an
 * instance whose errors are returned.
 *
 * This one gives every member the same bits. `dest` may be `source`. Halves are reduced in float,
 * and rounded once. A GPU has no long double, and no product of complex numbers. */
void shmemx_cuda_allreduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                           shmemx_type_t type, shmemx_op_t op, struct CUstream_st *stream);

/* `source` holds `nelems` for each member, and member i gets the reduction of everyone's part i.
 * `dest` may be the caller's own part of `source`. */
void shmemx_cuda_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                shmemx_type_t type, shmemx_op_t op, struct CUstream_st *stream);

/* Member i's `bytes` at `source` become part i of every `dest`, and may be that part. */
void shmemx_cuda_allgather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                           struct CUstream_st *stream);

/* Part j of member i's `source` becomes part i of member j's `dest`. Each part has `bytes`. */
void shmemx_cuda_alltoall(shmem_team_t team, void *dest, const void *source, size_t bytes,
                          struct CUstream_st *stream);

/* Only the root's `source` is read. It may be `dest`, which the root gets too. */
void shmemx_cuda_broadcast(shmem_team_t team, void *dest, const void *source, size_t bytes,
                           int root, struct CUstream_st *stream);

/* Waits for the stream, as cudaStreamSynchronize() does, for a program that does not link CUDA.
 * Returns 0, or prints the reason and returns a negative errno. */
int shmemx_cuda_synchronize(struct CUstream_st *stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

#endif
