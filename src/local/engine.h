/* The copy engine: rings of work requests, one for each context, and the thread that runs them.
 *
 * Work is queued only if the thread is enabled, since work that nobody runs until a quiet would
 * deadlock a program that puts and then waits for a reply. A ring runs in order, on one thread at
 * a time: the engine's, or one that is waiting for the ring. Only large copies and whatever must
 * follow them come here, so one lock for all rings costs nothing that can be measured. */
#pragma once

#include "base/atomic.h"
#include "base/copy.h"
#include "base/settings.h"
#include "local/node.h"
#include "local/share.h"

#include <sys/queue.h>

/* A smaller copy is done before the engine could have been told of it. */
#define ENGINE_QUEUE_FROM (32 * KIB)
#define RING_ENTRIES 256

/* A copy, then an update of a word, then a wake-up on a doorbell. Each part is optional. */
struct work_request {
    void *dest;
    const void *source;
    size_t bytes;
    void *word;
    struct atomic_op op;
    struct doorbell *doorbell;
};

/* Starts zeroed. */
struct ring {
    _Atomic uint64_t pushed, finished;
    struct work_request *entries;
    bool running, ready;
    TAILQ_ENTRY(ring) entry;
};

struct engine {
    bool enabled;
    struct share share;
    pthread_mutex_t lock;
    TAILQ_HEAD(, ring) ready; /* the rings with work that no thread is running */
    _Atomic int ready_count;
    pthread_t thread;
    _Atomic bool started, stopping;
    struct doorbell doorbell;
    struct wait_policy idle;
};

/* `policy` is where this PE's threads wait. */
void engine_open(struct engine *engine, struct space *space, const struct node *node,
                 struct wait_policy *policy);
/* `outsiders` are the PEs that share this host, and so its cores, without being neighbours. */
void engine_enable(struct engine *engine, enum choice choice, int outsiders);
void engine_close(struct engine *engine);

int engine_copy_large(struct engine *engine, void *dest, const void *source, size_t bytes,
                      struct doorbell *peer);

/* Copies now, helped by idle threads. `peer` is the doorbell of the other PE, or NULL. Gives
 * 0, or the status of a failed instance, and then the copy may be incomplete. */
ALWAYS_INLINE int engine_copy(struct engine *engine, void *dest, const void *source, size_t bytes,
                              struct doorbell *peer)
{
    if (UNLIKELY(bytes >= SHARE_FROM))
        return engine_copy_large(engine, dest, source, bytes, peer);
    copy_bytes(dest, source, bytes);
    return 0;
}

static inline bool ring_is_idle(const struct ring *ring)
{
    /* Pairs with the release in ring_run(): the work's stores are ours to publish. */
    return atomic_load_explicit(&ring->pushed, memory_order_relaxed) ==
           atomic_load_explicit(&ring->finished, memory_order_acquire);
}

/* Waits if the ring is full. Without `wake`, a sleeping engine is left for a later push to wake. */
void ring_push(struct engine *engine, struct ring *ring, const struct work_request *work, bool wake,
               const char *call);

/* Returns when all that was pushed before the call is done, or dropped because the instance has
 * failed. Either way no buffer is in use any more. */
void ring_drain(struct engine *engine, struct ring *ring, const char *call);

/* The ring must be idle. */
void ring_destroy(struct engine *engine, struct ring *ring);
