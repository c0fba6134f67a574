/* Tagged messages between any two PEs, on any memory. One protocol and one matcher serve both
 * wires: the inbox of a neighbour, and the transport.
 *
 * Messages of one sender, key and tag are matched in the order sent, with receives in the order
 * posted. No call waits, and every call is thread-safe. Once the instance has failed nothing moves,
 * and an owner may drop its messages after messages_halt(). */
#pragma once

#include "message/buffer.h"

#define MESSAGE_ANY_PE (-1)
#define MESSAGE_NOTE_BYTES 72
/* From here on a neighbour reads mapped memory in place. A program writes slowly to lines that
 * another core has read, while they are in its own cache (collbench: the rows of 64k_sym). */
#define MESSAGE_LENT_LEAST (512 * KIB)

struct messages;

/* A send or a receive, which stays in place until it is done. Begin it with message_of(). */
struct message {
    int pe;       /* in the job. A receive may give MESSAGE_ANY_PE, and gets the sender */
    int tag;      /* the program's are not negative, and only they serve MESSAGE_ANY_PE */
    uint64_t key; /* of a team, or of a collective */
    /* A receive with no buffer borrows the data: it stays wherever it arrives, or is best had. */
    struct buffer buffer;
    size_t bytes;
    /* May be NULL. So many bytes go along with a message to another machine. */
    char *note;
    /* May be NULL. It runs on any thread in place of setting `done`, and must start no message. */
    void (*completed)(struct message *message);
    /* For a send: it must complete without the receiver's giving anything back. For a receive with
     * a buffer: it may borrow all the same, and its owner then makes the copy. */
    bool never_lends, may_borrow;
    bool is_exchanged;   /* a hint that the sender has as much to receive meanwhile */
    bool is_one_of_many; /* a hint that it has several neighbours to send to */
    bool streams;        /* a hint that the receive is a piece of more than the caches hold */

    _Atomic bool done;
    bool is_too_long; /* for its receive, so the data was dropped */
    bool is_cut;      /* its PE has gone before it was through; see farewell.h */
    size_t total;     /* bytes, as sent */
    char *data;       /* where a receive has the data. If not in its buffer, give it back */

    struct message_state { /* the layer's own */
        TAILQ_ENTRY(message) entry, held_entry, any_entry;
        struct match_queue *queue, *any_queue; /* NULL unless it waits to be matched */
        uint64_t order;                        /* among posted receives */
        uint64_t address;                      /* at the sender */
        size_t moved, in_flight, credit;
        uint32_t offer; /* 0 if the data comes unasked */
        uint16_t kept;  /* the inbox's buffer that has the data */
        uint8_t way, keeping;
        bool is_held;
    } state;
};

ALWAYS_INLINE void message_of(struct message *message, int pe, uint64_t key, int tag,
                              struct buffer buffer, size_t bytes)
{
    message->pe = pe;
    message->tag = tag;
    message->key = key;
    message->buffer = buffer;
    message->bytes = bytes;
    message->note = NULL;
    message->completed = NULL;
    message->never_lends = message->may_borrow = message->is_exchanged = message->is_one_of_many =
        message->streams = message->is_cut = false;
    atomic_store_explicit(&message->done, false, memory_order_relaxed);
}

static inline bool message_is_done(const struct message *message)
{
    /* Pairs with the release in message_complete(). */
    return atomic_load_explicit(&message->done, memory_order_acquire);
}

size_t messages_control_bytes(int local_ranks);

/* Comes before the transport is opened, whose plan gets the lock and the receiver. */
void messages_open(struct instance *instance, struct transport_plan *plan);

/* Comes after the transport is closed. */
void messages_close(struct instance *instance);

/* The functions from here to messages_unlock() need the lock. This takes it and returns 0; or, if
 * the instance has failed, halts and returns its status. */
int messages_lock(struct messages *messages);

/* A send that is small, or the start of a large one, leaves before its receive is posted. A PE
 * holds only a bounded amount of such data, so any send may last until then. */
void message_send(struct messages *messages, struct message *send);
void message_receive(struct messages *messages, struct message *receive);

/* Shortcuts for a blocking call and a small message between neighbours (collbench: roundtrip_8).
 * They return false, having done nothing, unless they can do it all. The second waits for a moment,
 * and sets `*bytes` to the message's size. */
bool message_send_now(struct messages *messages, int pe, uint64_t key, int tag, const void *source,
                      size_t bytes);
bool message_receive_now(struct messages *messages, int pe, uint64_t key, int tag, void *dest,
                         size_t *bytes);

/* Withdraws a receive that no message has matched, and returns true if it was one. */
bool message_cancel(struct messages *messages, struct message *receive);

/* Ends a receive's use of what it has borrowed. */
void message_give_back(struct messages *messages, struct message *receive);

/* Pooled memory, which goes with the instance at the latest. If there is none, the first gives NULL
 * and the second ends the job. */
void *messages_take_scratch(struct messages *messages, size_t bytes);
void *messages_need_scratch(struct messages *messages, size_t bytes);
void messages_give_scratch(struct messages *messages, void *scratch);

/* The same for memory that neighbours read in place. There is little, so it may give NULL. */
void *messages_take_shelf(struct messages *messages, size_t bytes);
void messages_give_shelf(struct messages *messages, const void *at, size_t bytes);

void messages_unlock(struct messages *messages);

/* The same for a caller without the lock. The first fails the instance if there is no memory, and
 * gives NULL if that has failed. The second gives its status. */
void *messages_lock_for_scratch(struct messages *messages, size_t bytes, const char *call);
int messages_lock_to_give(struct messages *messages, void *scratch);

/* Fails the instance for lack of scratch. */
int messages_refuse_scratch(struct messages *messages, size_t bytes, const char *call)
    __attribute__((cold));

/* For a failed instance: returns its status once no thread touches a message or its buffer. */
int messages_halt(struct messages *messages) __attribute__((cold));

/* Moves messages between neighbours on. Returns true if any moved. */
bool messages_progress(struct messages *messages);

/* True if packets wait for room in a neighbour's inbox, though their messages may be done. */
bool messages_have_backlog(const struct messages *messages);

/* Returns once every PE has been handed all that the program has sent to it. */
int messages_flush(struct messages *messages, const char *call);

/* Describes the program's messages that have come and that no receive has matched, and returns
 * their number. It needs the lock. */
size_t messages_describe_unmatched(struct messages *messages, char *text, size_t room);

/* ---- Probes: short notices of the library's own, which follow all that was sent before ---- */

#define PROBE_BYTES_MAX (4 * KIB)

/* It runs on any thread, with the lock held. */
typedef void probe_handler(void *user, int pe, const void *probe, size_t bytes);

void messages_handle_probes(struct messages *messages, probe_handler *handler, void *user);

/* These need the lock. A probe is dropped if the PE is too far behind with its inbox. The count
 * grows whenever anything but a probe is sent or arrives, and while data is being copied. */
void messages_send_probe(struct messages *messages, int pe, const void *probe, size_t bytes);
uint64_t messages_activity(struct messages *messages);
