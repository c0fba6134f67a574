/* The network's state, shared by the files behind remote.h: post.c sends, inbox.c receives,
 * remote.c issues operations, and progress.c keeps it all moving. One lock guards everything. */
#pragma once

#include "base/copy.h"
#include "transport/packet.h"
#include "transport/remote.h"
#include "transport/wire.h"

/* Larger data travels from where it lies, in packets of its own (peerbench: put_nbi_4k). */
#define COALESCE_MOST (16 * KIB)
/* An issuer waits while this much is unsent, or asked for and not answered. That also bounds what
 * its targets hold in answers. */
#define BACKLOG_MOST (8 * MIB)
/* What a question counts for in the backlog, besides its data. */
#define QUESTION_COST 256

struct parcel {
    STAILQ_ENTRY(parcel) entry;
    int pe;
    struct envelope envelope;
    const void *body;
    size_t bytes, room;  /* `room` is that of `records` */
    _Atomic int *unsent; /* counted down when the body is free; may be NULL */
    char records[];
};

/* An answer says nothing of where it goes, so a peer cannot make us write anywhere. */
struct question {
    STAILQ_ENTRY(question) entry;
    void *dest;
    size_t bytes;
    uint64_t ticket;
};

/* Data that waits for its turn: a letter, or a packet that overtook another. */
struct letter {
    STAILQ_ENTRY(letter) entry;
    struct envelope envelope;
    size_t bytes;
    _Alignas(16) char data[];
};

STAILQ_HEAD(letters, letter);

/* A receiver that is waiting. It reads its letters as they arrive, which saves a copy. */
struct reader {
    LIST_ENTRY(reader) entry;
    uint64_t key;
    size_t bytes, done;
    _Atomic bool finished;
    letter_reader *read;
    void *user;
    const char *call;
};

/* Made on first use. */
struct peer {
    int pe;
    struct parcel *batch;
    /* Each operation gets a ticket, and an answer completes all up to its question's. */
    uint64_t issued, asked;
    _Atomic uint64_t completed;
    uint32_t next_out, next_in;
    STAILQ_HEAD(, question) questions;
    struct letters letters, early;
    LIST_HEAD(, reader) readers;
    bool is_held, is_open;
    SLIST_ENTRY(peer) held;
    LIST_ENTRY(peer) open;
};

enum thread_state { THREAD_NAPS, THREAD_WATCHES, THREAD_SLEEPS };

struct remote {
    struct remote_plan plan;
    pthread_mutex_t lock;
    const struct wire_operations *operations;
    struct wire *wire;
    uint64_t token;
    char *cards; /* each PE's token and address */
    size_t card_bytes;
    struct peer **peers;

    SLIST_HEAD(, peer) held; /* may have a batch */
    LIST_HEAD(, peer) open;  /* have operations that are not known to be complete */
    _Atomic bool holding;
    size_t held_bytes;
    STAILQ_HEAD(, parcel) outbox;
    struct parcel *newest; /* in the outbox, while the lock is held */
    struct parcel *spare;  /* a batch of the largest size, which has been sent */
    _Atomic size_t backlog;
    struct {
        int pe;
        int64_t since; /* 0 while nobody is lost */
        char why[64];
    } lost;

    pthread_t thread;
    int alarm; /* wakes the thread */
    bool running;
    _Atomic bool stopping;
    _Atomic bool polled;   /* a caller has been making progress itself */
    _Atomic bool reminded; /* a caller had to wake the thread, and may soon again */
    _Atomic enum thread_state state;
};

struct peer *post_peer(struct remote *remote, int pe);

/* Adds a record to the peer's batch. One with large data goes to the outbox instead, behind the
 * batch; its data is not copied, and counts in `unsent` until it is free. */
void post_record(struct remote *remote, struct peer *peer, struct record record, const void *data,
                 _Atomic int *unsent);

/* Adds an atomic to the record that was just posted, and shares its ticket. */
void post_signal(struct remote *remote, struct peer *peer, struct record signal, uint64_t value);

/* Moves batches to the outbox. */
void post_seal(struct remote *remote, struct peer *peer);
void post_seal_all(struct remote *remote);

/* Empties the outbox. Not to be called from the wire's callbacks. */
void post_dispatch(struct remote *remote);

void post_sent(void *user, void *cookie);
void post_free_all(struct remote *remote);

void inbox_receive(void *user, const void *header, size_t header_bytes, const void *body,
                   size_t bytes);

/* Returns false if the packet asks for anything that no PE of ours would. */
bool inbox_handle(struct remote *remote, struct peer *peer, const struct record *first,
                  const char *body, size_t bytes);

/* Gives the reader the letters that have come, and then those that will, until it is finished. */
void inbox_add_reader(struct peer *peer, struct reader *reader);

/* Tells the thread that something is held. The lock is not. */
void progress_remind(struct remote *remote);

/* Handles what has arrived, and leaves held what is held. The lock is not. */
void progress_listen(struct remote *remote);
