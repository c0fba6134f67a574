/* The serving end of start-up connections. It accepts them, drops any that does not prove the job's
 * key, and cuts the byte streams of the rest into messages. It never waits for a client. */
#pragma once

#include "boot/address.h"
#include "boot/notice.h"

struct listener;

struct listener_connection {
    int socket;
    void *owner; /* for the listener's user */
    bool is_tcp;
    /* The client's kernel has closed its end. A reset proves no such thing, since anything on the
     * way may send one. */
    bool has_hung_up;
};

/* A message's body is followed by a zero byte. A handler may drop any connection. */
struct listener_handlers {
    void (*hello)(void *user, struct listener_connection *connection,
                  const struct hub_hello *hello);
    void (*message)(void *user, struct listener_connection *connection, struct notice header,
                    const char *body);
    /* The client hung up or broke the protocol, and is dropped after this. */
    void (*lost)(void *user, struct listener_connection *connection, int reason);
};

struct listener_options {
    const struct address *address; /* NULL: the caller adds the sockets */
    const char *key;               /* empty: only this user on this machine may connect */
    int64_t link_timeout;
};

int listener_open(struct listener **listener, const struct listener_options *options);
void listener_close(struct listener *listener);

/* These take over a socket: one that listens, or one whose other end is trusted already. */
void listener_add_socket(struct listener *listener, int socket, bool is_tcp);
struct listener_connection *listener_add_connection(struct listener *listener, int socket);

/* The same for a TCP socket on every interface, which listener_narrow() closes. */
void listener_add_wide_socket(struct listener *listener, int socket);

/* Makes room for so many PEs that call at once, besides strangers. */
void listener_expect(struct listener *listener, int callers);

/* Readable when listener_serve() has work. */
int listener_descriptor(const struct listener *listener);

void listener_serve(struct listener *listener, const struct listener_handlers *handlers,
                    void *user);
void listener_drop(struct listener *listener, struct listener_connection *connection);

/* Our end of the first connection that has come from another machine and proved the key; unknown if
 * there is none. Any thread may ask. */
union ip_address listener_own_address(const struct listener *listener);

/* Closes a socket that listens on every interface, which is needed only until the PEs have met. */
void listener_narrow(struct listener *listener);

/* Frees the address. Connections that were accepted stay. */
void listener_stop_listening(struct listener *listener);
