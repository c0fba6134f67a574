/** A distributed queue: any PE of a team pushes small items to any PE, and they travel in batches.
 *
 * The calls return 0 or more, or a negative errno. A bad argument or a lost PE ends the job, or
 * with SHMEMX_INIT_RETURN_ERRORS fails the instance. Any number of threads or blocks may push, pop
 * and flush at the same time. docs/queues.md has the details.
 * @file */
#ifndef ISOMEM_QUEUE_H
#define ISOMEM_QUEUE_H

#include <shmemx.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** The largest item, in bytes.
 * @ingroup shmemx_queue_create */
#define SHMEMX_QUEUE_ITEM_MAX 16384
/** The largest batch, in bytes.
 * @ingroup shmemx_queue_create */
#define SHMEMX_QUEUE_BATCH_MAX (1 << 20)

typedef struct shmemx_queue *shmemx_queue_t;

/** Takes `count` items that were pushed to this PE. They lie in an array that lasts until it
 * returns. A PE runs one handler at a time, inside a push, flush or finish of any of its queues. A
 * handler may push and flush. It must not wait for another PE, nor make, finish or destroy a queue.
 * @ingroup shmemx_queue_create */
typedef void shmemx_queue_handler_t(shmemx_queue_t queue, const void *items, size_t count,
                                    void *arg);

/** @brief The options of a queue.
 *
 * Zero it, and then set what you need. The sizes are the same on all PEs, and either all PEs give a
 * handler or none does.
 * @ingroup shmemx_queue_create */
typedef struct {
    /** The size of one item, at most SHMEMX_QUEUE_ITEM_MAX. */
    size_t item_bytes;
    /** The function that takes the items that arrive, or NULL if the program pops them. */
    shmemx_queue_handler_t *handler;
    /** The last argument of each call of the handler. */
    void *arg;
    /** The size of a batch, at most SHMEMX_QUEUE_BATCH_MAX. With 0, the library chooses. */
    size_t batch_bytes;
    /** Unless it is 0, a finish gives -EINPROGRESS after so many seconds. Call it again then. */
    double finish_timeout;
} shmemx_queue_attr_t;

/** @defgroup shmemx_queue_create Makes and frees a distributed queue
 *
 * All PEs of `team` call shmemx_queue_create(), from host code. It sets `*queue` to a queue with
 * the item size and the handler in `attr`.
 *
 * shmemx_queue_destroy() frees a queue whose last phase is finished, or that has failed. It waits
 * for no other PE, and does nothing with NULL.
 *
 * @return 0, or a negative errno.
 * @notes{queue.h}
 * @{ */
int shmemx_queue_create(shmem_team_t team, const shmemx_queue_attr_t *attr, shmemx_queue_t *queue);
void shmemx_queue_destroy(shmemx_queue_t queue);
/** @} */

/** @defgroup shmemx_queue_push Sends items to a PE
 *
 * The call copies one item or an array of them, of `bytes` in all, from `items` into `queue`, for
 * PE `pe` of the team. Items may arrive in any order.
 *
 * If the target is too far behind, a queue with a handler waits, and runs handlers meanwhile. A
 * queue without one refuses the items: pop, and then push again. A push by a handler, or after a
 * finish that gave 1, neither waits nor is refused.
 *
 * @return 0, or a negative errno. It is -EAGAIN if the items were refused, and then none was
 * taken.
 * @notes{queue.h}
 * @{ */
int shmemx_queue_push(shmemx_queue_t queue, const void *items, size_t bytes, int pe);
/** @} */

/** @defgroup shmemx_queue_pop Takes items that have arrived at this PE
 *
 * The call moves up to `most` items from `queue` into `items`. It does not wait, and is only for a
 * queue without a handler.
 *
 * @return The number of items, which may be 0, or a negative errno.
 * @notes{queue.h}
 * @{ */
ptrdiff_t shmemx_queue_pop(shmemx_queue_t queue, void *items, size_t most);
/** @} */

/** @defgroup shmemx_queue_flush Sends the batches of a queue that are not yet full
 *
 * The call sends this PE's partial batches now, as far as their targets have room, and runs the
 * handlers for what has arrived. It does not wait. Without it, the batches leave within some
 * milliseconds.
 *
 * @return 0, or a negative errno.
 * @notes{queue.h}
 * @{ */
int shmemx_queue_flush(shmemx_queue_t queue);
/** @} */

/** @defgroup shmemx_queue_finish Ends a phase of a queue
 *
 * All PEs of the team call this. The phase ends when every item of `queue` has been handled or
 * popped, including those that were pushed meanwhile. Unless `sum` is NULL, the value that it has
 * at the phase's first call is replaced at the end by the sum of all PEs' values. In a kernel every
 * block makes the call, and only block 0's `sum` is used.
 *
 * @return 0 when the phase has ended, or a negative errno. A queue without a handler gives 1 when
 * items wait: pop them, and call it again. Call it again also after -EINPROGRESS, which means that
 * the queue's finish_timeout has passed.
 * @notes{queue.h}
 * @{ */
int shmemx_queue_finish(shmemx_queue_t queue, int64_t *sum);
/** @} */

/* ---- The rest makes a push of one item inline. Programs do not use it by name. ---- */

/* Where one thread gathers items for one PE, or for one machine. */
struct isomem_queue_lane {
    char *at, *end;
    char *sent;
    struct isomem_queue_batch *batch;
};

/* The start of the library's record. */
struct shmemx_queue {
    uint64_t serial; /* changes when the threads must look up their lanes again */
    size_t n_pes, item_bytes;
    size_t plain_pes;   /* below this, a PE's number is that of its lane, which has no relay */
    const int *lane_of; /* by PE */
    int direct_lanes;   /* in the later lanes, the number of its PE follows each item */
};

#define ISOMEM_QUEUE_SLOTS 8

/* This thread's lanes in the queues that it has used last. */
extern __thread struct isomem_queue_recent {
    uint64_t serial;
    struct isomem_queue_lane *lanes;
} isomem_queue_recent[ISOMEM_QUEUE_SLOTS] __attribute__((tls_model("initial-exec")));

/* Returns 0 if the lane is full. `pe` is negative unless the lane leads to a relay. */
static inline int isomem_queue_append(struct isomem_queue_lane *lane, const void *item,
                                      size_t bytes, int pe)
{
    char *at = lane->at;
    if (__builtin_expect(at == lane->end, 0))
        return 0;
    __builtin_memcpy(at, item, bytes);
    at += bytes;
    if (pe >= 0) {
        __builtin_memcpy(at, &pe, sizeof pe);
        at += sizeof pe;
    }
    /* Pairs with the acquire of the thread that sends partial batches. */
    __atomic_store_n(&lane->at, at, __ATOMIC_RELEASE);
    return 1;
}

/* Branches choose the lane, since each load on the way to it would delay the next push
 * (histogrambench). */
static inline int isomem_queue_push(shmemx_queue_t queue, const void *item, size_t bytes, int pe)
{
    if (__builtin_expect(queue && item, 1)) {
        uint64_t serial = __atomic_load_n(&queue->serial, __ATOMIC_RELAXED);
        struct isomem_queue_lane *lanes = isomem_queue_recent[0].lanes;
        for (int slot = 0; __builtin_expect(isomem_queue_recent[slot].serial != serial, 0);) {
            if (++slot == ISOMEM_QUEUE_SLOTS)
                return shmemx_queue_push(queue, item, bytes, pe);
            lanes = isomem_queue_recent[slot].lanes;
        }
        if (__builtin_expect((size_t)pe < queue->n_pes && bytes == queue->item_bytes, 1) &&
            (__builtin_expect((size_t)pe < queue->plain_pes, 1)
                 ? isomem_queue_append(&lanes[pe], item, bytes, -1)
                 : isomem_queue_append(&lanes[queue->lane_of[pe]], item, bytes,
                                       queue->lane_of[pe] < queue->direct_lanes ? -1 : pe)))
            return 0;
    }
    return shmemx_queue_push(queue, item, bytes, pe);
}

#define shmemx_queue_push(...) isomem_queue_push(__VA_ARGS__)

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
