/** Symmetric memory on NVIDIA GPUs: the calls for host code, which need no CUDA header. Kernels use
 * <shmemx_cuda.cuh>. docs/gpu.md has the details, and says what has run only on an emulated GPU.
 * @file */
#ifndef ISOMEM_SHMEMX_CUDA_H
#define ISOMEM_SHMEMX_CUDA_H

#include <isomem/handles.h>
#include <isomem/reduction.h>

/** In place of a GPU's number: the library chooses.
 * @ingroup shmemx_cuda_init */
#define SHMEMX_CUDA_ANY_DEVICE (-1)
/** The number of notifies that each PE has.
 * @ingroup shmemx_cuda_notify_record */
#define SHMEMX_CUDA_NOTIFIES 128

/** @brief A team as kernels take it.
 *
 * Its members are the PEs start, start + stride, and so on.
 * @ingroup shmemx_cuda_team */
typedef struct {
    int start;  /**< The first member's number in the job. */
    int stride; /**< The distance from each member's number to the next. */
    int size;   /**< The number of members. */
} shmemx_cuda_team_t;

/** What kernels know of the job. The calls of <shmemx_device.cuh> take it first.
 * @ingroup shmemx_cuda_view */
typedef const struct isomem_cuda_view *shmemx_cuda_view_t;

#ifndef __CUDACC_RTC__
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** @defgroup shmemx_cuda_init Gives each PE a GPU, and a symmetric heap in its memory
 *
 * All PEs call this, after any init. `device` is the number of the GPU, which becomes the thread's
 * current one. With SHMEMX_CUDA_ANY_DEVICE, a machine's GPUs are dealt out to its PEs in turn. The
 * heap has `heap_size` bytes, or 1 GiB for 0, and lasts until finalize.
 *
 * @return 0, or prints the reason and returns a negative errno on all PEs. The host's heap then
 * still works.
 * @notes{shmemx_cuda.h}
 * @{ */
int shmemx_cuda_init(int device, size_t heap_size);
/** @} */

/** @defgroup shmemx_cuda_device Tells which GPU this PE uses
 *
 * This is the GPU that shmemx_cuda_init() has chosen.
 *
 * @return Its number, as CUDA counts GPUs in this process.
 * @notes{shmemx_cuda.h}
 * @{ */
int shmemx_cuda_device(void);
/** @} */

/** @defgroup shmemx_cuda_malloc Allocates and frees symmetric memory that kernels reach
 *
 * All PEs make these calls, with the same arguments. shmemx_cuda_malloc() gives `size` bytes of GPU
 * memory, which are aligned to 256 and are not cleared. shmemx_cuda_malloc_host() gives a pinned
 * block of the host's heap, which kernels and streams reach too. shmemx_cuda_free() waits for all
 * work on every PE's GPU, and frees the block of either kind at `ptr`.
 *
 * @return The address of the block, or NULL if the size is 0 or there is no room.
 * @notes{shmemx_cuda.h}
 * @{ */
void *shmemx_cuda_malloc(size_t size);
void *shmemx_cuda_malloc_host(size_t size);
void shmemx_cuda_free(void *ptr);
/** @} */

/** @defgroup shmemx_cuda_ptr Gives the address of another PE's copy of a block
 *
 * `dest` lies in a block from shmemx_cuda_malloc() or shmemx_cuda_malloc_host(). Kernels and CUDA's
 * own calls can use the result.
 *
 * @return The address of the copy on PE `pe`, or NULL if that is not mapped here.
 * @notes{shmemx_cuda.h}
 * @{ */
void *shmemx_cuda_ptr(const void *dest, int pe);
/** @} */

/** @defgroup shmemx_cuda_team Converts a team to the form that kernels take
 *
 * The PEs of `team` must be evenly spaced, such as 0, 2 and 4.
 *
 * @return A value to pass to a kernel, where its type is shmemx::team.
 * @notes{shmemx_cuda.h}
 * @{ */
shmemx_cuda_team_t shmemx_cuda_team(shmem_team_t team);
/** @} */

/** @defgroup shmemx_cuda_view Gives what kernels need to know of the job
 *
 * The calls of <shmemx_device.cuh> take the view as their first argument.
 *
 * @return An address in GPU memory to pass to kernels, which lasts until finalize.
 * @notes{shmemx_cuda.h}
 * @{ */
shmemx_cuda_view_t shmemx_cuda_view(void);
/** @} */

/** @defgroup cuda_streams Calls in the order of a cudaStream_t
 *
 * These calls queue their work on `stream`. All can be captured in a graph, and none waits for the
 * GPU, except a copy between pageable memory and a PE that is not mapped.
 *
 * @copydetails shmemx_cuda.h */

struct CUstream_st;

/** @defgroup shmemx_cuda_putmem Copies bytes to or from another PE, on a CUDA stream
 *
 * shmemx_cuda_putmem() copies `nelems` bytes from the local `source` to the symmetric `dest` on PE
 * `pe`. shmemx_cuda_getmem() copies from the symmetric `source` on that PE to the local `dest`. The
 * local buffer may be any memory that cudaMemcpyAsync() takes.
 * @topic{cuda_streams}
 * @{ */
void shmemx_cuda_putmem(void *dest, const void *source, size_t nelems, int pe,
                        struct CUstream_st *stream);
void shmemx_cuda_getmem(void *dest, const void *source, size_t nelems, int pe,
                        struct CUstream_st *stream);
/** @} */

/** @defgroup shmemx_cuda_signal Signals a PE, waits for a signal, or meets a team, on a CUDA stream
 *
 * shmemx_cuda_signal() updates the symmetric word `sig_addr` on PE `pe` with `signal`. `sig_op` is
 * SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD. Whoever sees the signal also sees the stream's earlier
 * work.
 *
 * shmemx_cuda_signal_wait_until() holds back the stream until this PE's word compares with
 * `cmp_value` as `cmp` says. shmemx_cuda_barrier() holds it back until the streams or kernels of
 * all members of `team` have reached a barrier.
 * @topic{cuda_streams}
 * @{ */
void shmemx_cuda_signal(uint64_t *sig_addr, uint64_t signal, int sig_op, int pe,
                        struct CUstream_st *stream);
void shmemx_cuda_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value,
                                   struct CUstream_st *stream);
void shmemx_cuda_barrier(shmem_team_t team, struct CUstream_st *stream);
/** @} */

/** @defgroup shmemx_cuda_notify_record Records a notify or waits for it, on a CUDA stream
 *
 * Each PE has its own SHMEMX_CUDA_NOTIFIES notifies, and `notify` is a number from 0. A wait holds
 * back the stream until there is a record, from a stream or a kernel, and uses it up. `timeout` is
 * in seconds, and 0 means ISOMEM_CUDA_TIMEOUT.
 * @topic{cuda_streams}
 * @{ */
void shmemx_cuda_notify_record(int notify, struct CUstream_st *stream);
void shmemx_cuda_notify_wait(int notify, double timeout, struct CUstream_st *stream);
/** @} */

/** @defgroup cuda_collectives Collectives in the order of a cudaStream_t
 *
 * These calls queue their work on `stream`, and can be captured in a graph. They take any memory
 * that kernels reach, and are fastest if all members name the same place in a block from
 * shmemx_cuda_malloc(). A PE's GPU is in one collective or barrier at a time. Members that disagree
 * about the call end the job, or fail an instance whose errors are returned.
 *
 * @copydetails shmemx_cuda.h */

/** @defgroup shmemx_cuda_allreduce Combines the arrays of all members of a team, on a CUDA stream
 *
 * The members' arrays of `type` at `source` are combined element by element with `op`. An allreduce
 * gives every member of `team` the same `nelems` results in `dest`, which may be `source`.
 *
 * In a reduce-scatter, `source` has a part of `nelems` elements for each member, and member i gets
 * the combination of everyone's part i. `dest` may be the caller's own part of `source`.
 *
 * Halves are reduced in float, and rounded once. A GPU has no long double, and no product of
 * complex numbers.
 * @topic{cuda_collectives}
 * @{ */
void shmemx_cuda_allreduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                           shmemx_type_t type, shmemx_op_t op, struct CUstream_st *stream);
void shmemx_cuda_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                shmemx_type_t type, shmemx_op_t op, struct CUstream_st *stream);
/** @} */

/** @defgroup shmemx_cuda_allgather Collects one part from each member of a team, on a CUDA stream
 *
 * The `bytes` at `source` on member i of `team` become part i of every member's `dest`. `source`
 * may be the caller's own part of `dest`.
 * @topic{cuda_collectives}
 * @{ */
void shmemx_cuda_allgather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                           struct CUstream_st *stream);
/** @} */

/** @defgroup shmemx_cuda_alltoall Sends a part from each member of a team to each, on a CUDA stream
 *
 * Part j of member i's `source` becomes part i of member j's `dest`. Each part has `bytes`, and the
 * buffers must not overlap.
 * @topic{cuda_collectives}
 * @{ */
void shmemx_cuda_alltoall(shmem_team_t team, void *dest, const void *source, size_t bytes,
                          struct CUstream_st *stream);
/** @} */

/** @defgroup shmemx_cuda_broadcast Copies one member's buffer to all of a team, on a CUDA stream
 *
 * The `bytes` at `source` on the member `root` are copied to `dest` on every member of `team`, the
 * root included. Only the root's `source` is read, and it may be `dest`.
 * @topic{cuda_collectives}
 * @{ */
void shmemx_cuda_broadcast(shmem_team_t team, void *dest, const void *source, size_t bytes,
                           int root, struct CUstream_st *stream);
/** @} */

/* ---- Waiting for a stream ---- */

/** @defgroup shmemx_cuda_synchronize Waits for a CUDA stream
 *
 * The call waits for `stream` as cudaStreamSynchronize() does, for a program that does not link
 * CUDA.
 *
 * @return 0, or prints the reason and returns a negative errno.
 * @notes{shmemx_cuda.h}
 * @{ */
int shmemx_cuda_synchronize(struct CUstream_st *stream);
/** @} */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

#endif
