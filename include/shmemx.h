/** isomem's extensions to OpenSHMEM. A call that fails prints the reason, and shmemx_error_text()
 * then has it too. Timeouts are in seconds. docs/reference.md leads to the manual for these
 * calls.
 * @file */
#ifndef ISOMEM_SHMEMX_H
#define ISOMEM_SHMEMX_H

#include <isomem/atomics.h>
#include <isomem/collectives.h>
#include <isomem/endpoint.h>
#include <isomem/instances.h>
#include <isomem/reduction.h>
#include <isomem/streams.h>
#include <shmem.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** @defgroup sparse Memory that follows need
 * @copydetails shmemx.h */

/** For shmem_malloc_with_hints(): the object starts as zeros, and on each PE it costs only the
 * pages that are touched there.
 * @ingroup shmem_malloc */
#define SHMEMX_MALLOC_SPARSE 0x10000L

/** @defgroup shmemx_heap_discard Gives a part of the heap back to the system
 *
 * The `size` bytes at `ptr`, which lie in one object of the heap, become zeros on this PE alone,
 * and their pages are freed. The object stays allocated. This suits objects that were made with
 * SHMEMX_MALLOC_SPARSE.
 *
 * @return 0, or a negative errno.
 * @topic{sparse}
 * @{ */
int shmemx_heap_discard(void *ptr, size_t size);
/** @} */

/** @brief How much of this PE's heap is in use.
 * @ingroup shmemx_heap_usage */
typedef struct {
    size_t reserved;  /**< The size of the heap. */
    size_t allocated; /**< The bytes in objects that are not yet freed. */
    size_t committed; /**< The bytes in pages that exist, as the kernel counts them. */
    size_t peak;      /**< The most bytes that were ever committed. */
} shmemx_heap_usage_t;

/** @defgroup shmemx_heap_usage Tells how much of this PE's heap is in use
 *
 * The call does not communicate.
 *
 * @return The figures of the current instance, in bytes.
 * @topic{sparse}
 * @{ */
shmemx_heap_usage_t shmemx_heap_usage(void);
/** @} */

/** @defgroup deadlines Waits with a deadline
 * @copydetails shmemx.h */

/** @defgroup shmemx_int_wait_until_timed Waits for a word, but only until a deadline
 *
 * As in shmem_wait_until(), the caller waits until its symmetric word `*ivar` or `*sig_addr`
 * compares with `cmp_value` as `cmp` says. It waits for at most `timeout` seconds, or without limit
 * for 0. Unless `seen` is NULL, it gets the last value that was read, whatever the result.
 *
 * @return 0, or the status of an instance that has failed. If the time runs out it returns -ETIME,
 * which prints nothing and fails nothing.
 * @topic{deadlines}
 * @{ */
int shmemx_int_wait_until_timed(int *ivar, int cmp, int cmp_value, double timeout, int *seen);
int shmemx_long_wait_until_timed(long *ivar, int cmp, long cmp_value, double timeout, long *seen);
int shmemx_signal_wait_until_timed(uint64_t *sig_addr, int cmp, uint64_t cmp_value, double timeout,
                                   uint64_t *seen);
/** @} */

/** @defgroup shmemx_set_wait_site Names the line of a script for which this thread waits
 *
 * This is for an interpreter, which waits in short slices so that it can take signals. Until a call
 * with a NULL `file`, reports show this thread's waits as the call `call` at line `line` of `file`.
 * If `is_endless` is not 0, the waits count as having no deadline. The strings must last until
 * then.
 * @topic{deadlines}
 * @{ */
void shmemx_set_wait_site(const char *call, const char *file, int line, int is_endless);
/** @} */

/** @defgroup reductions Reductions with the type and operator as values
 * @copydetails shmemx.h */

/** @defgroup shmemx_reduce Combines symmetric arrays whose type and operator are chosen at run time
 *
 * All members of `team` make these calls, which block. `dest` and `source` are symmetric, and hold
 * elements of `type`, which are combined by `op`.
 *
 * shmemx_reduce() gives every member the combination of all members' `nelems` elements, and `dest`
 * may be `source`. In shmemx_reduce_scatter(), `source` has a part of `nelems` elements for each
 * member, and member i gets the combination of everyone's part i. Its buffers must not overlap.
 *
 * @return 0, or a negative errno.
 * @topic{reductions}
 * @{ */
int shmemx_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                  shmemx_type_t type, shmemx_op_t op);
int shmemx_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                          shmemx_type_t type, shmemx_op_t op);
/** @} */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
