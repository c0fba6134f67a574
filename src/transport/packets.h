/* The transport in which every operation is a packet that the target's process carries out. Packets
 * towards one PE take effect in the order sent. All contexts are one, and one lock guards all.
 *
 *   packets.c           opens, halts and closes
 *   packets_rma.c       issues one-sided operations
 *   packets_send.c      batches records, and hands packets to the wire
 *   packets_receive.c   carries out what arrives
 *   packets_progress.c  keeps it all moving
 *
 * Another transport that leaves some operations to this one needs only packets_open(). */
#pragma once

#include "base/copy.h"
#include "base/mutex.h"
#include "base/pool.h"
#include "transport/burst.h"
#include "transport/packet.h"
#include "transport/wire.h"

int packets_open(struct transport **transport, const struct transport_plan *plan,
                 enum wire_kind kind);

/* WIRE_UCX_RDMA starts on trial, during which the loss of a PE fails only packets_try(). That makes
 * one round trip, once a fence has followed every PE's open. Its error text lacks the wire's name
 * at the start. */
int packets_try(struct transport *transport, int pe, int64_t deadline);
void packets_end_trial(struct transport *transport);

/* Larger data is sent from where it lies, in packets of its own (peerbench: put_nbi_4k). */
#define COALESCE_MOST (16 * KIB)
/* An issuer waits while this much is unsent, or asked for and not received. That also bounds what
 * its targets hold in replies. */
#define BACKLOG_MOST (8 * MIB)
/* What the bookkeeping of a reply counts for in that limit, besides its data. */
#define OVERHEAD_BYTES 256

/* A packet on its way out. */
struct outgoing {
    TAILQ_ENTRY(outgoing) entry;
    int pe;
    const void *body;
    size_t header_bytes, bytes, room; /* `room` is that of `records` */
    /* Who waits for the body to be free. Both may be NULL. */
    _Atomic int *unsent;
    void *cookie;
    struct packet_header header;
    char records[];
};

/* A packet that is kept, because it overtook another. */
struct incoming {
    TAILQ_ENTRY(incoming) entry;
    size_t header_bytes, bytes;
    struct packet_header header;
    _Alignas(16) char body[];
};

TAILQ_HEAD(incomings, incoming);

/* A packet as it is handled. */
struct received_packet {
    const struct packet_header *header;
    const char *body;
    size_t header_bytes, bytes;
};

/* A reply does not say where it goes, so a peer cannot make us write anywhere. */
struct pending_reply {
    STAILQ_ENTRY(pending_reply) entry;
    void *dest;
    size_t bytes;
    uint64_t number;
};

/* What each PE publishes. */
struct peer_address {
    uint64_t token;
    struct tcp_address side_wire;
    char wire[];
};

/* Made on first use. */
struct peer {
    int pe;
    struct peer_address *address; /* fetched for the first send */
    struct outgoing *batch;
    uint32_t next_out, next_in;
    struct incomings early;

    /* Operations are numbered, and a reply completes all up to the one that asked for it. */
    uint64_t issued, asked;
    _Atomic uint64_t completed;
    /* The last non-blocking get or fetch, the last large get, and the last that a fence follows. */
    uint64_t last_read, last_large_read, fenced_read;
    STAILQ_HEAD(, pending_reply) replies;

    bool is_held, is_open;
    SLIST_ENTRY(peer) held;
    LIST_ENTRY(peer) open;

    bool has_failed;   /* it has sent its cause */
    bool is_said_lost; /* in the cause of another PE */
    bool needs_cause;  /* it has not answered ours, and still can */
};

enum thread_state { THREAD_NAPS, THREAD_WATCHES, THREAD_SLEEPS };

struct packets {
    struct transport base;
    struct transport_context context;
    struct mutex *lock;
    struct transport_receiver receivers[PORTS];
    struct pool pool;
    const struct wire_operations *operations;
    struct wire *wire;       /* NULL once halted */
    const char *address_key; /* under which each PE publishes its token and address */
    uint64_t token;
    struct peer **peers;

    SLIST_HEAD(, peer) held; /* may have a batch */
    LIST_HEAD(, peer) open;  /* have operations that are not known to be complete */
    _Atomic bool holding;
    _Atomic bool reading; /* some peer may have a `last_read` that no fence follows yet */
    size_t held_bytes;
    struct burst burst;
    _Atomic bool fenced; /* since the last small operation */
    TAILQ_HEAD(outgoings, outgoing) ready, in_flight;
    _Atomic size_t backlog;

    struct {
        int pe;
        bool is_silent;
        _Atomic int64_t due; /* when it is reported; 0 while nobody is lost */
        char why[WIRE_TEXT_MAX];
    } lost;
    struct cause heard, told; /* the first that has come, and our own */
    bool is_halting;          /* all that arrives is dropped, except causes */
    const struct wire_operations *side_operations;
    struct wire *side_wire; /* for causes alone; NULL unless the plan gives one, and once halted */
    _Atomic bool on_trial;

    pthread_t thread;
    int alarm, timer; /* wake the thread, at once and after a tick */
    bool running;
    _Atomic bool stopping;
    _Atomic bool polled;   /* a caller has been making progress itself */
    _Atomic bool reminded; /* a caller had to wake the thread, and may soon again */
    _Atomic enum thread_state state;
};

static inline struct packets *packets_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct packets, base);
}

static inline int packets_status(const struct packets *packets)
{
    return wait_policy_status(packets->base.plan.policy);
}

/* Large data is cut into equal pieces, so that none is small. Each holds whole elements. */
static inline uint32_t packets_piece(size_t left)
{
    if (LIKELY(left <= WIRE_BODY_MAX))
        return (uint32_t)left;
    return (uint32_t)size_round_up(left / size_divide_up(left, WIRE_BODY_MAX), CACHE_LINE);
}

/* ---- Functions that take the lock themselves ---- */

/* Takes the lock and returns 0; or, if the instance has failed, halts and returns its status. */
int packets_lock(struct packets *packets);

/* Sends what is ready, and lets go of the lock. */
void packets_unlock(struct packets *packets);

/* For a failed instance: closes the wire, and drops all that is under way. Returns the status. */
int packets_halt(struct packets *packets) __attribute__((cold));

/* Hands the first broken connection to the plan's `lost` or `failed`. */
void packets_report_loss(struct packets *packets);

/* Handles what has arrived, and leaves held what is held. */
void packets_listen(struct packets *packets);

/* If the thread sleeps, has it wake after a tick, because there is work that it must see to. */
void packets_remind(struct packets *packets);

/* Wakes the thread, whatever it is doing. */
void packets_wake(struct packets *packets);

void *packets_run_thread(void *packets);

/* For wait_describe(), with the number of a PE as the subject. */
const void *packets_describe_target(const void *subject, char *text, size_t room);

int packets_put(struct transport_context *context, int pe, uint64_t symaddr, const void *source,
                size_t bytes, unsigned flags, const char *call);
int packets_put_signal(struct transport_context *context, int pe, uint64_t symaddr,
                       const void *source, size_t bytes, const struct transport_signal *signal,
                       unsigned flags, const char *call);
int packets_get(struct transport_context *context, int pe, uint64_t symaddr, void *dest,
                size_t bytes, unsigned flags, const char *call);
int packets_atomic(struct transport_context *context, int pe, uint64_t symaddr,
                   const struct atomic_op *op, void *fetched, unsigned flags, const char *call);
int packets_fence(struct transport_context *context, int pe, const char *call);
int packets_flush(struct transport_context *context, int pe, const char *call);
void packets_push(struct transport *transport);
bool packets_progress(struct transport *transport);
void packets_hand_over(struct transport *transport);

/* ---- Functions for which the lock is held ---- */

/* Returns a transport that has no wire and no thread yet. */
struct packets *packets_create(const struct transport_plan *plan);

struct peer *packets_add_peer(struct packets *packets, int pe);

static inline struct peer *packets_peer(struct packets *packets, int pe)
{
    return LIKELY(packets->peers[pe]) ? packets->peers[pe] : packets_add_peer(packets, pe);
}

/* Copies a record and its data into the peer's batch. */
void packets_batch(struct packets *packets, struct peer *peer, struct packet_record record,
                   const void *data);

/* Makes a packet of one record ready, behind the peer's batch. Its data is not copied. The caller
 * may still add to its header. */
struct outgoing *packets_single(struct packets *packets, struct peer *peer,
                                struct packet_record record, const void *data);

/* Makes a packet of another layer ready. */
void packets_carry(struct packets *packets, enum packet_port port,
                   const struct transport_packet *packet);

/* Makes batches ready. */
void packets_seal(struct packets *packets, struct peer *peer);
void packets_seal_all(struct packets *packets);

/* The same for a caller that is about to wait, which ends its burst. */
void packets_seal_burst(struct packets *packets);

/* Hands all that is ready to the wire. Not to be called from the wire's handlers. */
void packets_dispatch(struct packets *packets);

/* Opens the side wire if the plan gives a cause. Returns 0, or -errno with an error text. */
int packets_open_side_wire(struct packets *packets, struct wire_plan plan);

/* Comes before the wire closes. It does nothing unless the plan gives a cause. */
void packets_tell_cause(struct packets *packets);

/* Returns false if the packet is neither a cause nor the answer to one. */
bool packets_hear_cause(struct packets *packets, struct peer *peer,
                        const struct received_packet *packet);

/* The wire's handlers. */
void packets_on_sent(void *user, void *cookie);
void packets_on_received(void *user, const void *header, size_t header_bytes, const void *body,
                         size_t bytes);
void *packets_destination(void *user, const void *header, size_t header_bytes, size_t bytes);
void packets_on_lost(void *user, int pe, const char *why, bool is_silent);

/* Returns false if the packet asks for anything that no PE of ours would. */
bool packets_handle(struct packets *packets, struct peer *peer,
                    const struct received_packet *packet);
