/* The way to PEs whose memory we cannot map: one-sided operations on a context, and matched
 * messages. PE numbers are the job's. Every call is thread-safe.
 *
 * Order. Nothing is ordered unless that is asked for, with a fence, a flush or a signal. Every
 * operation does take effect in the end, without any further call on either side.
 *
 * Failure. Calls return 0 or the status of the wait policy, a negative errno. Once one has returned
 * that status, the transport touches no buffer of the program again, and can only be closed. */
#pragma once

#include "base/atomic.h"
#include "base/settings.h"
#include "base/wait.h"
#include "memory/space.h"

#include <sys/queue.h>

#define TRANSPORT_ALL_PES (-1)
#define TRANSPORT_ANY_PE (-1)
#define TRANSPORT_HEADER_MAX 128

enum transport_flags {
    /* On return the source may be reused, or the data has been fetched. */
    TRANSPORT_BLOCKING = 0,
    TRANSPORT_NBI = 1,  /* the local buffer is in use until a flush */
    TRANSPORT_MORE = 2, /* a hint that another operation, or a flush, follows at once */
};

struct transport_plan {
    int pe, npes;
    struct space *space;
    struct wait_policy *policy;
    struct bootstrap *bootstrap;
    const struct settings *settings;
    bool loopback; /* all PEs are on this machine */
    /* Called with no lock held when a PE cannot be reached. It ends the job, or sets the policy's
     * status. */
    void (*lost)(void *user, int pe, const char *why);
    void *user;
};

/* An implementation embeds these two in its own types. */
struct transport {
    const struct transport_ops *ops;
    struct transport_plan plan;
};

struct transport_context {
    const struct transport_ops *ops;
    struct transport *transport;
};

/* The signal of a put: a set or an add on a 64-bit word. */
struct transport_signal {
    uint64_t symaddr;
    struct atomic_op op;
};

struct transport_tag {
    uint64_t key; /* of a team */
    uint64_t number;
};

/* A send or a receive. The caller owns it, zeroes it, and may set the first four fields. It must
 * stay in place until it is done, and can then be used again. */
struct transport_request {
    /* Runs after `done` is set, with no lock held, in transport_progress() or on the transport's
     * thread. It never runs inside a send or a receive. It may start those, and free the request,
     * but must not wait. */
    void (*callback)(struct transport_request *request);
    /* These two are for a receive. They run on any thread, with the transport locked, and so must
     * not call it. `accept` sees `pe`, `bytes` and the header before any data moves; if it returns
     * false the data is dropped. `read` takes the data in place of a buffer, in rising pieces that
     * are not aligned. All pieces but the last are multiples of 64 bytes. */
    bool (*accept)(struct transport_request *request);
    void (*read)(struct transport_request *request, size_t offset, const void *data, size_t bytes);
    void *user;

    _Atomic bool done;
    /* 0; -EPROTO if `accept` refused the message; -EMSGSIZE if it was too long, and was dropped;
     * -ECANCELED; or the policy's status. A sender does not learn of the first two. */
    int status;
    int pe;       /* the other side */
    size_t bytes; /* as sent */
    size_t header_bytes;
    _Alignas(16) char header[TRANSPORT_HEADER_MAX];

    struct { /* the implementation's */
        TAILQ_ENTRY(transport_request) entry;
        struct transport_tag tag;
        char *buffer;
        size_t room, moved, in_flight;
        uint64_t id;
        int peer; /* as the caller named it */
        bool is_send, is_posted, is_offered;
    } state;
};

/* Each is described at its wrapper below. */
struct transport_ops {
    int (*put)(struct transport_context *context, int pe, uint64_t symaddr, const void *source,
               size_t bytes, unsigned flags, const char *call);
    int (*put_signal)(struct transport_context *context, int pe, uint64_t symaddr,
                      const void *source, size_t bytes, const struct transport_signal *signal,
                      unsigned flags, const char *call);
    int (*get)(struct transport_context *context, int pe, uint64_t symaddr, void *dest,
               size_t bytes, unsigned flags, const char *call);
    int (*atomic)(struct transport_context *context, int pe, uint64_t symaddr,
                  const struct atomic_op *op, void *fetched, unsigned flags, const char *call);
    int (*fence)(struct transport_context *context, int pe, const char *call);
    int (*flush)(struct transport_context *context, int pe, const char *call);

    int (*send)(struct transport *transport, int pe, struct transport_tag tag, const void *header,
                size_t header_bytes, const void *data, size_t bytes,
                struct transport_request *request);
    int (*receive)(struct transport *transport, int pe, struct transport_tag tag, void *buffer,
                   size_t bytes, struct transport_request *request);
    bool (*cancel)(struct transport *transport, struct transport_request *request);

    void (*push)(struct transport *transport);
    bool (*progress)(struct transport *transport);
    void (*hand_over)(struct transport *transport);

    struct transport_context *(*context_open)(struct transport *transport, bool is_private);
    void (*context_close)(struct transport_context *context);
    void (*stop)(struct transport *transport);
    void (*close)(struct transport *transport);
};

/* ---- Opening and closing ---- */

/* Chooses an implementation. Collective over the job. After an error the caller still closes the
 * transport, unless that is NULL. */
int transport_open(struct transport **transport, const struct transport_plan *plan);

/* Ends the transport's threads, for a process that exits without closing. */
static inline void transport_stop(struct transport *transport) { transport->ops->stop(transport); }

/* Needs no other PE. Contexts are closed first. Requests that are not done are forgotten. */
static inline void transport_close(struct transport *transport)
{
    transport->ops->close(transport);
}

/* Never fails, and needs no other PE. One thread at a time uses a private context, so an
 * implementation may give it a worker of its own. */
static inline struct transport_context *transport_context_open(struct transport *transport,
                                                               bool is_private)
{
    return transport->ops->context_open(transport, is_private);
}

/* The context has been flushed, though that may have failed. */
static inline void transport_context_close(struct transport_context *context)
{
    context->ops->context_close(context);
}

/* ---- One-sided operations ---- */

static inline int transport_put(struct transport_context *context, int pe, uint64_t symaddr,
                                const void *source, size_t bytes, unsigned flags, const char *call)
{
    return context->ops->put(context, pe, symaddr, source, bytes, flags, call);
}

/* A put, which may be empty, and then its signal. The signal follows no other operation. */
static inline int transport_put_signal(struct transport_context *context, int pe, uint64_t symaddr,
                                       const void *source, size_t bytes,
                                       const struct transport_signal *signal, unsigned flags,
                                       const char *call)
{
    return context->ops->put_signal(context, pe, symaddr, source, bytes, signal, flags, call);
}

static inline int transport_get(struct transport_context *context, int pe, uint64_t symaddr,
                                void *dest, size_t bytes, unsigned flags, const char *call)
{
    return context->ops->get(context, pe, symaddr, dest, bytes, flags, call);
}

/* The old value goes to `fetched`, unless that is NULL, as the data of a get does. If the call
 * fails, the value is 0. */
static inline int transport_atomic(struct transport_context *context, int pe, uint64_t symaddr,
                                   const struct atomic_op *op, void *fetched, unsigned flags,
                                   const char *call)
{
    return context->ops->atomic(context, pe, symaddr, op, fetched, flags, call);
}

/* For one PE, or each of TRANSPORT_ALL_PES: the context's earlier operations towards it take effect
 * before its later ones. That includes gets, whose data has arrived before a later put reads its
 * source. Earlier puts and atomics also take effect before a later message is received. */
static inline int transport_fence(struct transport_context *context, int pe, const char *call)
{
    return context->ops->fence(context, pe, call);
}

/* Returns when the context's operations towards one PE, or TRANSPORT_ALL_PES, are complete at both
 * ends. */
static inline int transport_flush(struct transport_context *context, int pe, const char *call)
{
    return context->ops->flush(context, pe, call);
}

/* ---- Messages ----
 *
 * These never wait. Messages of one sender and tag are matched in the order sent, with receives in
 * the order posted. If a call fails, the request is done with that status, and has no callback. */

/* The header is copied. The data must hold still until the request is done. That may take until the
 * receive is posted: a PE holds only a bounded amount of data that it has not asked for. */
static inline int transport_send(struct transport *transport, int pe, struct transport_tag tag,
                                 const void *header, size_t header_bytes, const void *data,
                                 size_t bytes, struct transport_request *request)
{
    return transport->ops->send(transport, pe, tag, header, header_bytes, data, bytes, request);
}

/* Takes a message of at most `bytes` from one PE, or from TRANSPORT_ANY_PE. */
static inline int transport_receive(struct transport *transport, int pe, struct transport_tag tag,
                                    void *buffer, size_t bytes, struct transport_request *request)
{
    return transport->ops->receive(transport, pe, tag, buffer, bytes, request);
}

/* Withdraws a receive that no message has matched, or any request once the instance has failed.
 * Returns true if so: the request is done, and its callback will not run. Otherwise it is done
 * already or goes on, and its callback runs as usual. */
static inline bool transport_cancel(struct transport *transport, struct transport_request *request)
{
    return transport->ops->cancel(transport, request);
}

/* Waits for a request that has no callback, and returns its status. It is done in any case. */
int transport_wait(struct transport *transport, struct transport_request *request,
                   const char *call);

/* ---- Progress ---- */

/* Sends now whatever is being held for coalescing. */
static inline void transport_push(struct transport *transport) { transport->ops->push(transport); }

/* Pushes, handles what has arrived, and runs callbacks. Returns true if anything happened. */
static inline bool transport_progress(struct transport *transport)
{
    return transport->ops->progress(transport);
}

/* Says that the caller stops making progress, because it is about to sleep or to compute. */
static inline void transport_hand_over(struct transport *transport)
{
    transport->ops->hand_over(transport);
}
