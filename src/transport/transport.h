/* The way to PEs whose memory we cannot map: one-sided operations on a context, and packets
 * for the layer of messages. PE numbers are the job's. Every call is thread-safe.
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
#include "boot/ip.h"
#include "memory/space.h"

#include <sys/queue.h>

#define TRANSPORT_ALL_PES (-1)
#define TRANSPORT_HEADER_MAX 128
#define TRANSPORT_BODY_MAX ((size_t)255 << 10)

enum transport_flags {
    /* On return the source may be reused, or the data has been fetched. */
    TRANSPORT_BLOCKING = 0,
    TRANSPORT_NBI = 1,  /* the local buffer is in use until a flush */
    TRANSPORT_MORE = 2, /* a hint that another operation, or a flush, follows at once */
};

/* A header, which is copied, and a body, which must hold still until it is reported as sent. */
struct transport_packet {
    int pe; /* the other side */
    const void *header, *body;
    size_t header_bytes, bytes;
    void *cookie; /* unless it is NULL, `sent` gets it */
};

/* These run on any thread, with the plan's lock held. They may send, and must not dispatch. None
 * runs once the instance has failed. */
struct transport_receiver {
    /* May be asked before a body arrives. The body is then received at the address given, unless
     * that is NULL, and `received` gets the same address. */
    void *(*destination)(void *user, const struct transport_packet *packet);
    /* The body is not aligned. Returns false for a packet that no PE of ours would send. */
    bool (*received)(void *user, const struct transport_packet *packet);
    void (*sent)(void *user, void *cookie, size_t bytes);
    void *user;
};

struct transport_plan {
    int pe, npes;
    struct space *space;
    struct wait_policy *policy;
    struct bootstrap *bootstrap;
    const struct settings *settings;
    const int *machines;          /* the first PE of each PE's machine */
    union ip_address own_address; /* loopback if all PEs are in truth on this machine */
    int64_t link_timeout;
    bool returns_errors;
    bool connects_all; /* during the start, since the hub that has the addresses may go early */
    /* The receiver shares the transport's lock, so that it can answer a packet as it arrives. */
    struct mutex *lock;
    struct transport_receiver receiver;
    /* Called with no lock held when a PE cannot be reached. It ends the job, or sets the policy's
     * status; otherwise it is called again. */
    void (*lost)(void *user, int pe, const char *why, bool is_silent); /* as in wire.h */
    /* If `cause` is set and gives the text of a failure, the other PEs are told that before the
     * connections close. They then call `failed` in place of `lost`. Transfers go on meanwhile,
     * until `halted` is called. */
    const char *(*cause)(void *user);
    void (*halted)(void *user);
    void (*failed)(void *user, int code, const char *text);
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

    void (*send)(struct transport *transport, const struct transport_packet *packet);
    void (*dispatch)(struct transport *transport);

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

/* Needs no other PE. Contexts are closed first. Packets that are not sent are forgotten. */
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
 * source. Earlier puts and atomics also take effect before a later packet is received. */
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

/* ---- Packets ----
 *
 * Those for one PE arrive in the order sent. The caller holds the plan's lock, and has seen that
 * the instance has not failed. Neither call waits for the PE. */

static inline void transport_send(struct transport *transport,
                                  const struct transport_packet *packet)
{
    transport->ops->send(transport, packet);
}

/* Follows the sends, before the lock is let go. */
static inline void transport_dispatch(struct transport *transport)
{
    transport->ops->dispatch(transport);
}

/* ---- Progress ---- */

/* Sends now whatever is being held for coalescing. */
static inline void transport_push(struct transport *transport) { transport->ops->push(transport); }

/* Pushes, and handles what has arrived. Returns true if anything happened. After a failure it lets
 * go of all buffers. */
static inline bool transport_progress(struct transport *transport)
{
    return transport->ops->progress(transport);
}

/* Says that the caller stops making progress, because it is about to sleep or to compute. After a
 * failure, this has the transport close its connections soon. */
static inline void transport_hand_over(struct transport *transport)
{
    transport->ops->hand_over(transport);
}
