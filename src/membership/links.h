/* A PE's links to the candidates. One that breaks is made again, without waiting for it. */
#pragma once

#include "membership/protocol.h"

#include <poll.h>

enum link_state { LINK_UP, LINK_DOWN, LINK_CALLING, LINK_CLOSED };

struct link_handlers {
    void (*message)(void *user, int candidate, struct notice header, const char *body);
    /* A link has come up, which then needs our standing, or has gone down or been given up. */
    void (*changed)(void *user, int candidate);
};

struct links {
    const struct electorate *electorate;
    const struct link_handlers *handlers;
    int count; /* of those that have been made */
    struct link {
        int socket; /* negative unless it is up or calling */
        enum link_state state;
        bool is_cut;      /* it has been down for so long that we do not count on it */
        int64_t cut_at;   /* when it will be */
        int64_t next_try; /* when to call, or to give up a call */
    } all[CANDIDATES_MAX];
};

/* Waits until a connection to the candidate is made. Returns it, or -errno with an error text. */
int links_connect(const struct electorate *electorate, int candidate, struct bootstrap *bootstrap);

/* Takes over that connection as the next link. */
void links_add(struct links *links, int socket);

/* The candidates take this for the end of our process, so they must know our last standing. */
void links_close(struct links *links);

/* Never waits. A link that cannot take the message breaks. */
void links_send(struct links *links, int candidate, struct notice header, const void *body);

/* Fills in a source for each link. Returns when links_serve() has work even without an event. */
int64_t links_watch(const struct links *links, struct pollfd sources[CANDIDATES_MAX]);
void links_serve(struct links *links, const struct pollfd sources[CANDIDATES_MAX]);
