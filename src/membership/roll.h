/* What a candidate knows of every PE, from the links that they keep to it. */
#pragma once

#include "membership/protocol.h"

#define FAILED_PROPOSALS_KEPT 32

struct roll_entry {
    struct listener_connection *connection; /* NULL while there is none */
    struct standing standing;
    int64_t changed_at; /* when its stage last changed */
    int64_t due;        /* without a connection: until when it may make another */
    enum fate fate;
    bool is_local;  /* its link is a local socket */
    bool is_closed; /* its kernel has closed its link */
    bool has_ended; /* with no placement open, so it does not count */
    int send_error; /* the errno with which its link has broken, or 0 */
    size_t news_sent;
    uint32_t placed_round; /* the last of its rounds that we have answered */
    bool is_proposed;      /* it is a member of our last proposal */
    bool has_tally;
};

struct roll {
    const struct electorate *electorate;
    struct listener *listener;
    struct roll_entry *entries; /* by PE */
    bool is_troubled;           /* some PE has been ready, or has lost its link */
    bool has_moved;             /* some PE has started in another instance */
    int64_t first_ready_at;     /* 0 until a PE has been ready */
    uint64_t failed[FAILED_PROPOSALS_KEPT];
    size_t failed_count;
    int64_t failed_at;
    struct news *news; /* in the order learnt; a PE is in it at most once for each fate */
    size_t news_count;
    /* Passes on the end of a PE of this machine. */
    void (*vouch)(void *user, int pe);
};

/* Takes over the listener. */
struct roll *roll_open(const struct electorate *electorate, struct listener *listener,
                       void (*vouch)(void *user, int pe));

/* Tells the PEs what has become of this one. */
void roll_close(struct roll *roll, enum fate fate);

/* Takes what has arrived. Returns when it wants to be called again even if nothing does. */
int64_t roll_serve(struct roll *roll);

bool roll_knows_failed(const struct roll *roll, uint64_t proposal);

/* Does nothing if the PE has no link, or is far behind with reading it. */
void roll_send(struct roll_entry *entry, uint32_t type, const void *body, size_t bytes);
