/* The owner's half of an endpoint. The pump's lock guards all of it.
 *
 *   region.c   registers, finds and revokes regions
 *   session.c  answers the requests of one peer
 *   inbox.c    keeps notifications until the program takes them
 *   grant.c    lets a peer's card at a region, and takes that back */
#pragma once

#include "endpoint/format.h"
#include "endpoint/loan.h"
#include "endpoint/protocol.h"
#include "endpoint/pump.h"

#include <sys/queue.h>

struct shmemx_region {
    struct server *server;
    char *start;
    int gpu; /* or NO_GPU */
    _Atomic uint64_t seal;
    struct descriptor descriptor;
    struct card_memory granted;
    bool is_unregistrable;
    struct known_span *known; /* may be NULL */
    struct pin *pin; /* the client's, for transfers that have the region as their local memory */
};

/* A reply that the wire has not written yet. */
struct answer {
    LIST_ENTRY(answer) entry;
    struct link_reply reply;
    const struct shmemx_region *source; /* if the body lies in one */
    size_t allocated;
    struct iovec parts[]; /* data from a GPU follows the first */
};

#define GRANT_BITS 4096

/* The owner's end of a link. */
struct session {
    LIST_ENTRY(session) entry;
    struct server *server;
    struct tcp_connection *link;
    uint64_t sender;
    struct loan *loans; /* NULL unless we may take any */
    pid_t lender;
    LIST_HEAD(, answer) answers;
    unsigned answer_count;

    struct queue_pair *pair;
    struct pair_address own_pair;
    uint64_t peer_nonce;
    uint64_t grants[GRANT_BITS / 64]; /* a hashed set of the slots whose keys the pair has had */

    /* The write whose body is arriving. */
    struct shmemx_region *target;
    enum refusal refusal;
    struct iovec stage, stage_left; /* for a GPU */
    size_t part_count;
    struct iovec parts[LINK_PARTS_MAX];
};

/* A loan that will be taken before the lock is released. */
struct taking {
    struct session *session; /* NULL if that has ended */
    struct loan *loan;
    struct link_reply reply;
    size_t count, bytes;
    struct iovec parts[LINK_PARTS_MAX + 1];
};

struct server {
    struct pump pump;
    struct taking takings[BATCH_MOST];
    size_t taking_count;
    LIST_HEAD(, session) sessions;
    struct region_slot {
        struct shmemx_region *region;
        uint32_t next_free;
    } * slots;
    uint32_t slot_count, first_free; /* the two are equal if none is free */
    STAILQ_HEAD(, notification) inbox;
    size_t inbox_bytes;
    _Atomic int inbox_count;
};

/* Returns 0, or -errno with an error text. The server must be closed even then. */
int server_open(struct server *server, struct link_plan plan, struct link_address *address);
void server_close(struct server *server);

/* NULL unless the request has the key of a region that exists. */
struct shmemx_region *region_find(const struct server *server, const struct link_request *request);
void server_free_regions(struct server *server);

/* Makes the session let go of the region's memory. Returns true if that has left work to do. */
bool session_forget(struct session *session, const struct shmemx_region *region);
void session_reply(struct session *session, const struct link_reply *reply);

enum refusal inbox_add(struct server *server, uint64_t sender, const void *data, size_t bytes);
void inbox_clear(struct server *server);

enum refusal grant_give(struct session *session, const struct link_request *request,
                        struct link_reply *reply);
/* Returns true if the session's pair may have had the region's key, and has been closed. */
bool grant_take_back(struct session *session, const struct shmemx_region *region);
void grant_hang_up(struct session *session);
