/* What the files of the message layer share.
 *
 *   messages.c  opens and closes, and carries packets on the two wires
 *   send.c      the sender's side of the protocol
 *   receive.c   the receiver's side
 *   farewell.c  leaving before the others, and outliving them
 *   isolation.c failures that stay with one key
 *
 * A message that is small enough, and for which the sender has credit, is sent unasked. Any other
 * is offered. Its receiver then reads it where it lies, or clears the sender to send it in pieces.
 * So what a PE holds of one sender's unmatched messages is at most a window of data, and a record
 * for each send that is still waiting there. */
#pragma once

#include "base/mutex.h"
#include "message/inbox.h"
#include "message/match.h"

/* What the record of a held message counts for in a window, besides its data. */
#define CREDIT_OVERHEAD 256

enum packet_type {
    PACKET_WHOLE,  /* a message, all in this packet */
    PACKET_START,  /* a message's first bytes. The rest follows, unless it is an offer */
    PACKET_MORE,   /* the next piece of the oldest message that is sent unasked, and incomplete */
    PACKET_DATA,   /* the next piece of the oldest message that was cleared */
    PACKET_CLEAR,  /* the offer numbered `key` is to be sent */
    PACKET_TAKEN,  /* the offer numbered `key` is not needed any more */
    PACKET_CREDIT, /* `key` more bytes may be sent unasked */
    PACKET_FLUSH,
    PACKET_FLUSHED,
    PACKET_PROBE,
    PACKET_FAILED, /* the isolated `key` has failed, with `tag` as the errno and the body as why */
    PACKET_FAREWELL, /* the sender leaves, with `key` as its note */
    PACKET_FAREWELL_HEARD,
};

/* How an offer's data is best had. */
enum way { WAY_PIECES, WAY_MAPPED, WAY_SHELF, WAY_PROCESS };

/* What a receive must give back. */
enum keeping { KEEPS_NOTHING, KEEPS_SCRATCH, KEEPS_BUFFER, KEEPS_LOAN };

/* Only PACKET_START has more than the first three fields, and it is sent as far as it is used. */
struct header {
    uint32_t type;
    int32_t tag;
    uint64_t key;
    uint64_t total;
    uint32_t offer, way;
    uint64_t address;
    char note[MESSAGE_NOTE_BYTES];
};

#define HEADER_SHORT offsetof(struct header, total)
#define HEADER_START offsetof(struct header, note)

/* Made on first use. */
struct correspondent {
    int pe;
    int local_rank; /* negative if the transport leads there */
    size_t window;
    /* Bytes of credit: those that we have used, those that it has, and the part of those that we
     * owe back. */
    size_t credit_used, credit_lent, credit_owed;
    struct message_list sending;            /* have pieces that may leave */
    struct message_list following, cleared; /* await PACKET_MORE, and PACKET_DATA */
    struct message *arriving;               /* matched by a packet whose body is still coming */
    STAILQ_HEAD(, queued_packet) backlog;   /* wait for room in its inbox */
    bool is_busy;                           /* a neighbour with pieces or a backlog */
    bool needs_flush;
    bool has_heard_farewell;
    bool is_gone;       /* it has left and is outlived, so no more packets pass either way */
    bool has_last_cell; /* it has left, and wrote nothing from this position of our inbox on */
    uint32_t last_cell;
    LIST_ENTRY(correspondent) busy;
};

struct messages {
    struct mutex lock;
    struct instance *instance;
    struct inboxes inboxes;
    struct matcher matcher;
    struct correspondent **correspondents; /* by PE */
    LIST_HEAD(, correspondent) busy;
    struct message_list reading; /* receives that copy from a neighbour's memory */
    _Atomic bool has_work;       /* one of those two lists is not empty */
    _Atomic size_t backlog;      /* packets in all backlogs, and abandoned sends */
    bool must_dispatch;
    size_t held_bytes; /* from neighbours */
    uint16_t keepable; /* the buffer of the packet being handled, until someone keeps it */
    uint64_t activity;
    _Atomic int flushes; /* under way */
    bool has_said_farewell;

    /* By an offer's number: its send, or if it is free the next free number. */
    struct offer {
        struct message *send;
        uint32_t next;
    } * offers;
    uint32_t offer_room, free_offer;

    struct pool pool;
    LIST_HEAD(, scratch) scratch;
    LIST_HEAD(, isolation) isolated, failed;
    probe_handler *on_probe;
    void *probe_user;
};

/* ---- messages.c. The lock is held for all that follows. ---- */

struct correspondent *correspondent_add(struct messages *messages, int pe);

static inline struct correspondent *correspondent_of(struct messages *messages, int pe)
{
    return LIKELY(messages->correspondents[pe]) ? messages->correspondents[pe]
                                                : correspondent_add(messages, pe);
}

/* Hands a packet to the wire, and returns true if it has been copied. Otherwise send_on_sent() gets
 * its cookie later, unless `waits` is false: then a full inbox takes nothing. */
bool wire_send(struct messages *messages, struct correspondent *to, struct transport_packet packet,
               bool waits);

/* A packet with a short header and no body. */
void wire_notify(struct messages *messages, struct correspondent *to, enum packet_type type,
                 uint64_t value);

/* A packet with a short header, and a body that is copied. */
void wire_send_copy(struct messages *messages, struct correspondent *to,
                    const struct header *header, const void *body, size_t bytes);

/* Has the packets that wait for a neighbour's inbox belong to another send, with another buffer. */
void wire_pass_on(struct correspondent *neighbour, const struct message *from, struct message *to);

/* Drops the packets that wait for the inbox of a neighbour that is gone. */
void wire_drop_backlog(struct messages *messages, struct correspondent *neighbour);

/* Makes room in our inbox. The buffer is freed too, unless it is INBOX_NO_BUFFER. */
void wire_consume(struct messages *messages, const struct inbox_cell *cell, const char *body,
                  uint16_t buffer);

/* Has progress see to a neighbour's pieces. */
void wire_mark_busy(struct messages *messages, struct correspondent *neighbour);

static inline void message_complete(struct message *message)
{
    if (message->completed)
        message->completed(message);
    else
        atomic_store_explicit(&message->done, true, memory_order_release);
}

/* ---- send.c and receive.c. Those for a packet return false if no PE of ours would send it. ----
 */

/* Sends as many pieces as the wire should have at once. Returns true if it sent any. */
bool send_pieces(struct messages *messages, struct correspondent *to);
void send_on_sent(void *messages, void *send, size_t bytes);
bool send_on_answer(struct messages *messages, struct correspondent *from,
                    const struct header *header);

/* Goes on with a copy in place of the send. Returns false if it cannot yet. */
bool send_abandon(struct messages *messages, struct message *send);

/* Cuts all sends to a PE that is gone. Each completes once the transport has let go of it. */
void send_cut_all(struct messages *messages, struct correspondent *to);

void *receive_destination(struct messages *messages, struct correspondent *from,
                          const struct transport_packet *packet);
bool receive_on_packet(struct messages *messages, struct correspondent *from,
                       const struct transport_packet *packet);

/* Copies some of the first receive in `reading`. */
void receive_read(struct messages *messages);

/* Withdraws a receive from a PE that is gone. Returns false if it can complete without that PE. */
bool receive_cut(struct messages *messages, struct correspondent *from, struct message *receive);

/* Drops the messages of a key that no receive has matched. */
void receive_drop_held(struct messages *messages, uint64_t key);

/* ---- isolation.c ---- */

bool isolation_has_failed(const struct messages *messages, uint64_t key);
bool isolation_on_packet(struct messages *messages, const struct transport_packet *packet);
void isolations_close(struct messages *messages);
