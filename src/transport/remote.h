/* PEs whose memory we cannot map. Operations towards one PE take effect in the order in which they
 * were issued, whatever their kind and context, so a fence costs nothing. */
#pragma once

#include "base/atomic.h"
#include "base/wait.h"
#include "memory/space.h"

struct remote;

struct remote_plan {
    int pe, npes;
    const struct space *space;
    struct wait_policy *policy;
    bool loopback; /* all PEs are on this machine */
};

/* Collective over the job. After an error the caller still closes. */
int remote_open(struct remote **remote, struct link *link, const struct remote_plan *plan);
void remote_close(struct remote *remote);

/* Ends the thread, for a process that exits without closing. */
void remote_stop(struct remote *remote);

/* The source may be reused on return if `blocking`, and otherwise after a quiet. */
void remote_put(struct remote *remote, int pe, uint64_t symaddr, const void *source, size_t bytes,
                bool blocking, const char *call);

/* A put, which may be empty, and then a set or an add on the word at `word`. */
void remote_put_signal(struct remote *remote, int pe, uint64_t symaddr, const void *source,
                       size_t bytes, uint64_t word, const struct atomic_op *op, bool blocking,
                       const char *call);

/* The data is there on return if `blocking`, and otherwise after a quiet. */
void remote_get(struct remote *remote, int pe, uint64_t symaddr, void *dest, size_t bytes,
                bool blocking, const char *call);

/* The old value goes to `fetched` unless that is NULL, as with remote_get(). */
void remote_atomic(struct remote *remote, int pe, uint64_t symaddr, const struct atomic_op *op,
                   void *fetched, bool blocking, const char *call);

#define REMOTE_ALL (-1)

/* Completes all that was issued towards one PE, or REMOTE_ALL. */
void remote_quiet(struct remote *remote, int pe, const char *call);

/* Letters carry the collectives. Those with one key from one PE are received in the order sent,
 * each with its exact size. The data must hold still until `unsent` is back to 0. */
void remote_send(struct remote *remote, int pe, uint64_t key, const void *data, size_t bytes,
                 _Atomic int *unsent, const char *call);
void remote_await_sent(struct remote *remote, const _Atomic int *unsent, const char *call);

/* Gets a letter in pieces, which hold whole elements and are not aligned. It may run on any
 * thread, and must not use the network. */
typedef void letter_reader(void *user, size_t offset, const void *data, size_t bytes);
void remote_receive(struct remote *remote, int pe, uint64_t key, size_t bytes, letter_reader *read,
                    void *user, const char *call);

/* Sends whatever is being held for coalescing. */
void remote_flush(struct remote *remote);

/* Flushes, and handles what has arrived. Returns true if anything had. */
bool remote_progress(struct remote *remote);

/* Says that the caller stops calling remote_progress(), because it is about to sleep. */
void remote_hand_over(struct remote *remote);
