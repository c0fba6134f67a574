/* The hub's entrance: accepts connections, drops whatever is not one of our PEs, and cuts the
 * streams of the rest into messages. It never waits for a caller. */
#pragma once

#include "boot/address.h"
#include "boot/message.h"

struct door;

struct caller {
    int socket;
    void *owner; /* for the door's user */
};

/* A message's body is followed by a zero byte. A handler may drop any caller. */
struct door_handlers {
    void (*hello)(void *user, struct caller *caller, const struct hello *hello);
    void (*message)(void *user, struct caller *caller, struct message header, const char *body);
    /* The caller hung up or broke the protocol, and is dropped after this. */
    void (*lost)(void *user, struct caller *caller, int reason);
};

struct door_options {
    const struct address *address;
    const char *key; /* empty: only this user on this machine may enter */
    int64_t link_timeout;
};

int door_open(struct door **door, const struct door_options *options,
              const struct door_handlers *handlers, void *user);

/* Readable when door_serve() has work. */
int door_descriptor(const struct door *door);

void door_serve(struct door *door);
void door_drop(struct door *door, struct caller *caller);

/* Frees the address. Callers that are inside stay. */
void door_stop_listening(struct door *door);

void door_close(struct door *door);
