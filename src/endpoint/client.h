/* The initiator's half of an endpoint. The pump's lock guards all of it.
 *
 *   peer.c      connects to peers, takes their replies, and loses them
 *   access.c    checks what the program asks for, and starts a transfer
 *   transfer.c  follows a transfer to its end
 *   piece.c     cuts transfers into requests, and chooses the way of each
 *   direct.c    reads a neighbour's memory with one copy; loan.h writes it so
 *   offload.c   reads and writes through an RDMA card
 *   pin.c       registers local memory with that card */
#pragma once

#include "endpoint/format.h"
#include "endpoint/loan.h"
#include "endpoint/protocol.h"
#include "endpoint/pump.h"

#include <sys/queue.h>

/* A place in a transfer's ranges. */
struct position {
    uint64_t repeat;
    size_t range;
    uint64_t done; /* bytes of that range */
};

struct shmemx_transfer {
    LIST_ENTRY(shmemx_transfer) entry;
    TAILQ_ENTRY(shmemx_transfer) queue_entry;
    struct client *client;
    struct shmemx_peer *peer; /* NULL once it is over */
    _Atomic int status;       /* -EINPROGRESS until then */
    char *reason;
    bool is_queued;
    enum request_kind kind; /* becomes REQUEST_NOTIFY once the data has been moved */
    unsigned piece_count;

    struct descriptor region;
    shmemx_access_t access; /* its notification is our own copy */
    shmemx_range_t only_range;
    struct position next;
    uint64_t bytes, bytes_left; /* to cut */
    int gpu;                    /* of the local memory, or NO_GPU */
    bool has_seen_seal;         /* a direct read has found the region to exist */
    bool suits_one_copy, has_sought_pin;
    struct pin *pin;

    struct word_access word;
    uint64_t *fetched;
};

TAILQ_HEAD(transfers, shmemx_transfer);

enum piece_state { PIECE_SENDING, PIECE_SENT, PIECE_PARKED, PIECE_POSTED };

/* One request, from when it is cut until it is answered. */
struct link_piece {
    TAILQ_ENTRY(link_piece) entry;
    struct shmemx_transfer *transfer; /* NULL if nobody wants the answer */
    enum piece_state state;
    bool avoids_card;
    struct loan *loan;
    size_t bytes, count, request_bytes;
    char *stage; /* stands in for local memory on a GPU */
    struct iovec stage_left;
    struct iovec parts[LINK_PARTS_MAX];
    struct link_request request;
};

TAILQ_HEAD(pieces, link_piece);

struct shmemx_peer {
    LIST_ENTRY(shmemx_peer) entry, busy_entry;
    struct client *client;
    uint64_t id;
    struct tcp_connection *link; /* NULL once it is lost */
    int status;
    char *reason;
    bool is_local, is_greeted, is_busy;
    pid_t process;      /* 0 unless it has a number here */
    bool is_readable;   /* the kernel may let us read its memory */
    struct loan *loans; /* NULL unless it takes any */
    unsigned lent;      /* a bit for each that is in use */
    int64_t small_read_at;
    struct offload *offload; /* NULL without RDMA */
    struct transfers queue;  /* those that have more to cut, which take turns */
    struct pieces pieces;
    struct link_piece *arriving;
    size_t piece_count, piece_bytes;
    uint64_t next_id;
};

struct client {
    struct pump pump;
    bool copies_once;
    LIST_HEAD(, shmemx_peer) peers, busy_peers;
    LIST_HEAD(, shmemx_transfer) transfers;
    LIST_HEAD(, pin) pins;
};

/* Returns 0, or -errno with an error text. The client must be closed even then. */
int client_open(struct client *client, struct link_plan plan);
void client_close(struct client *client);

/* Has the pump's turns attend to the peer, until it has nothing left. */
void peer_make_busy(struct shmemx_peer *peer);

/* Makes a transfer from a model, and queues it. */
struct shmemx_transfer *transfer_add(struct shmemx_peer *peer, const struct shmemx_transfer *model);
/* Without the lock. Waits for the transfer and frees it, or gives it out as the handle. */
int transfer_hand_out(struct shmemx_transfer *transfer, shmemx_transfer_t *handle,
                      int64_t deadline);
/* The reason for a status other than 0 is this thread's error text. */
void transfer_finish(struct shmemx_transfer *transfer, int status);
/* For a transfer whose piece has just ended. */
void transfer_advance(struct shmemx_transfer *transfer);
void transfer_release(struct shmemx_transfer *transfer);

/* Judges a transfer by its shape, once. */
bool pieces_suit_one_copy(struct shmemx_peer *peer, const struct shmemx_transfer *transfer);
/* Starts the peer's next pieces, as far as its window allows. Returns true if there were any.
 * With `is_brief`, it leaves large copies to the pump's turns. */
bool pieces_start(struct shmemx_peer *peer, bool is_brief);
/* Lets go of the transfer's local memory. */
void pieces_abandon(struct shmemx_peer *peer, const struct shmemx_transfer *transfer);
/* Takes back all that is lent to the peer, for a link that is about to end. */
void pieces_recall(const struct shmemx_peer *peer);
/* `transfer` may be NULL. */
struct link_piece *piece_add(struct shmemx_peer *peer, struct shmemx_transfer *transfer,
                             enum request_kind kind);
void piece_send(struct shmemx_peer *peer, struct link_piece *piece);
/* Where the data lies in the memory of the host, which for a GPU is the stage. */
struct wire_list piece_host_list(struct shmemx_peer *peer, struct link_piece *piece);
/* The piece has done its work, or failed with this thread's error text. */
void piece_end(struct shmemx_peer *peer, struct link_piece *piece, int status);

/* Ends or sends each piece. All are of one transfer. */
void direct_read(struct shmemx_peer *peer, struct link_piece **pieces, size_t count);

void offload_open(struct shmemx_peer *peer);
void offload_close(struct shmemx_peer *peer);
bool offload_is_usable(const struct shmemx_peer *peer);
/* Returns false if the piece must be sent instead. */
bool offload_take(struct shmemx_peer *peer, struct link_piece *piece);
/* Returns true if anything happened. */
bool offload_progress(struct shmemx_peer *peer);
void offload_on_grant(struct shmemx_peer *peer, const struct link_request *request,
                      const struct link_reply *reply);
void offload_on_hang_up(struct shmemx_peer *peer, uint64_t nonce);
/* Stops the card. What it was doing is parked, and will be sent. */
void offload_reset(struct shmemx_peer *peer);

/* These two take the lock. The memory of a region stays registered between transfers. */
struct pin *pin_offer(struct client *client, char *start, size_t bytes);
void pin_withdraw(struct client *client, struct pin *pin);
/* Gives the registration of the transfer's local memory, or NULL if it should have none. */
const struct card_memory *pin_hold(struct shmemx_transfer *transfer);
void pin_release(struct shmemx_transfer *transfer);
void pins_close(struct client *client);
