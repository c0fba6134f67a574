/* Streams, kernels and notifies on the CPU. <shmemx.h> includes them. */
#ifndef ISOMEM_STREAMS_H
#define ISOMEM_STREAMS_H

#include <isomem/handles.h>
#include <isomem/reduction.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** @defgroup streams Streams and kernels
 * @copydetails shmemx.h */

/** @defgroup shmemx_stream_create Makes a stream, waits for it, and frees it
 *
 * The kernels and calls that are put on a stream run in order, beside the host's code. What is put
 * on the stream NULL runs at once.
 *
 * shmemx_stream_create() sets `*stream` to a new stream, and may be called before init.
 * shmemx_stream_synchronize() waits for all the work that was put on `stream`.
 * shmemx_stream_destroy() waits likewise, and then frees the stream.
 *
 * @return 0, or a negative errno. A synchronize gives -ETIME if a shmemx_notify_wait() on the
 * stream ran out of time.
 * @topic{streams}
 * @{ */
int shmemx_stream_create(shmemx_stream_t *stream);
int shmemx_stream_synchronize(shmemx_stream_t stream);
int shmemx_stream_destroy(shmemx_stream_t stream);
/** @} */

/** @defgroup shmemx_launch Runs a function as a kernel of several blocks
 *
 * The call puts `kernel` on `stream`, where it runs as 1 to 1024 `blocks`, all at the same time.
 * They share a copy of the `size` bytes at `args`. With a size of 0 they get the pointer itself. In
 * a kernel every block makes each collective call, and together they count as their PE.
 * @topic{streams}
 * @{ */
void shmemx_launch(shmemx_stream_t stream, int blocks, void (*kernel)(void *args), const void *args,
                   size_t size);
/** @} */

/** @defgroup shmemx_block_index Tells a block its place in a kernel, and waits for the other blocks
 *
 * shmemx_block_sync() is a barrier among the blocks of this launch, on this PE alone. Host code
 * counts as block 0 of 1.
 *
 * @return The caller's number, counted from 0, from shmemx_block_index(), and the number of blocks
 * from shmemx_block_count().
 * @topic{streams}
 * @{ */
int shmemx_block_index(void);
int shmemx_block_count(void);
void shmemx_block_sync(void);
/** @} */

/** @defgroup notifies Notifies
 * @copydetails shmemx.h */

/** @defgroup shmemx_notify_create Makes and frees a notify
 *
 * A notify lets a stream wait for transfers that were issued elsewhere in the same process.
 * shmemx_notify_create() sets `*notify` to a new one. shmemx_notify_destroy() frees one on which no
 * record or wait is under way.
 *
 * @return 0, or a negative errno.
 * @topic{notifies}
 * @{ */
int shmemx_notify_create(shmemx_notify_t *notify);
void shmemx_notify_destroy(shmemx_notify_t notify);
/** @} */

/** @defgroup shmemx_notify_record Records a notify once a context's operations are complete
 *
 * The call returns at once. When the operations that were issued on `ctx` before it are complete,
 * `notify` gets one record, which lets one shmemx_notify_wait() go on.
 * @topic{notifies}
 * @{ */
void shmemx_notify_record(shmemx_notify_t notify, shmem_ctx_t ctx);
/** @} */

/** @defgroup shmemx_notify_wait Holds back a stream until a notify is recorded
 *
 * `stream` waits for one record of `notify`, and uses it up. It waits for at most `timeout`
 * seconds, or without limit for 0.
 *
 * @return 0, or a negative errno. If the time runs out, -ETIME comes from this call on the stream
 * NULL, and otherwise from the stream's next synchronize.
 * @topic{notifies}
 * @{ */
int shmemx_notify_wait(shmemx_notify_t notify, double timeout, shmemx_stream_t stream);
/** @} */

/** @defgroup on_stream Calls in a stream's order
 *
 * These calls put their work on `stream` and return, or with the stream NULL do it at once. To put
 * any other call on a stream, launch a kernel of one block.
 *
 * @copydetails shmemx.h */

/** @defgroup shmemx_putmem_on_stream Puts a transfer or a wait on a stream
 *
 * When `stream` reaches it, each call does what shmem_putmem(), shmem_getmem(), shmem_put_signal()
 * or shmem_signal_wait_until() does with the same arguments. `nelems` counts bytes. A put is
 * complete before the stream goes on. The buffers must last until then.
 * @topic{on_stream}
 * @{ */
void shmemx_putmem_on_stream(void *dest, const void *source, size_t nelems, int pe,
                             shmemx_stream_t stream);
void shmemx_getmem_on_stream(void *dest, const void *source, size_t nelems, int pe,
                             shmemx_stream_t stream);
void shmemx_putmem_signal_on_stream(void *dest, const void *source, size_t nelems,
                                    uint64_t *sig_addr, uint64_t signal, int sig_op, int pe,
                                    shmemx_stream_t stream);
void shmemx_signal_wait_until_on_stream(uint64_t *sig_addr, int cmp, uint64_t cmp_value,
                                        shmemx_stream_t stream);
/** @} */

/** @defgroup shmemx_barrier_all_on_stream Puts a collective on a stream
 *
 * When `stream` reaches it, each call does what shmem_barrier_all(), shmem_team_sync(),
 * shmem_broadcast(), shmem_collect(), shmem_fcollect(), shmem_alltoall() or shmemx_reduce() does
 * with the same arguments. `nelems` counts bytes, except in the reduction. The buffers are
 * symmetric, and must last until the stream has gone on.
 * @topic{on_stream}
 * @{ */
void shmemx_barrier_all_on_stream(shmemx_stream_t stream);
void shmemx_team_sync_on_stream(shmem_team_t team, shmemx_stream_t stream);
void shmemx_broadcastmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                   int PE_root, shmemx_stream_t stream);
void shmemx_collectmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                 shmemx_stream_t stream);
void shmemx_fcollectmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                  shmemx_stream_t stream);
void shmemx_alltoallmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                  shmemx_stream_t stream);
void shmemx_reduce_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                             shmemx_type_t type, shmemx_op_t op, shmemx_stream_t stream);
/** @} */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
