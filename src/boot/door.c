#include "boot/door.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>

/* Network callers that have not proved the key yet. Beyond this the oldest is dropped; if it was
 * one of ours, it calls again. */
#define STRANGERS_MAX 128

enum standing { LISTENER, STRANGER, NEIGHBOUR, ADMITTED, DROPPED };

struct connection {
    struct caller caller;
    enum standing standing;
    bool is_tcp;
    TAILQ_ENTRY(connection) entry;
    struct secret challenge;
    size_t received; /* of the header and the body together */
    struct message header;
    char *body;
};

struct door {
    int events;
    bool has_key;
    struct secret key;
    struct door_options options;
    const struct door_handlers *handlers;
    void *user;
    int strangers;
    TAILQ_HEAD(, connection) live, dropped;
};

static struct connection *door_add(struct door *door, int socket, enum standing standing, bool tcp)
{
    struct connection *connection = error_calloc(1, sizeof *connection, "hub");
    *connection = (struct connection){.caller.socket = socket, .standing = standing, .is_tcp = tcp};
    TAILQ_INSERT_TAIL(&door->live, connection, entry);
    door->strangers += standing == STRANGER;
    epoll_ctl(door->events, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {connection}});
    return connection;
}

/* The record outlives this round of events, which may still mention it. */
void door_drop(struct door *door, struct caller *caller)
{
    struct connection *connection = CONTAINER_OF(caller, struct connection, caller);
    if (connection->standing == DROPPED)
        return;
    door->strangers -= connection->standing == STRANGER;
    connection->standing = DROPPED;
    epoll_ctl(door->events, EPOLL_CTL_DEL, caller->socket, NULL);
    system_descriptor_close(caller->socket);
    TAILQ_REMOVE(&door->live, connection, entry);
    TAILQ_INSERT_TAIL(&door->dropped, connection, entry);
}

static void door_sweep(struct door *door)
{
    for (struct connection *at = TAILQ_FIRST(&door->dropped), *next; at; at = next) {
        next = TAILQ_NEXT(at, entry);
        free(at->body);
        free(at);
    }
    TAILQ_INIT(&door->dropped);
}

static bool door_drop_first(struct door *door, enum standing standing)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &door->live, entry) {
        if (connection->standing == standing) {
            door_drop(door, &connection->caller);
            return true;
        }
    }
    return false;
}

static void door_accept(struct door *door, const struct connection *listener)
{
    int socket = socket_accept(listener->caller.socket);
    if (socket == -EMFILE || door->strangers >= STRANGERS_MAX)
        door_drop_first(door, STRANGER);
    if (socket < 0)
        return;
    if (listener->is_tcp ? !door->has_key : !socket_is_our_user(socket)) {
        message_send(socket, (struct message){.type = MESSAGE_DENIED}, NULL);
        system_descriptor_close(socket);
        return;
    }
    if (listener->is_tcp)
        socket_tune(socket, door->options.link_timeout);
    struct connection *connection =
        door_add(door, socket, listener->is_tcp ? STRANGER : NEIGHBOUR, listener->is_tcp);
    connection->challenge = secret_random();
    struct message header = {MESSAGE_CHALLENGE, .length = sizeof connection->challenge};
    message_send(socket, header, &connection->challenge);
}

static void door_admit(struct door *door, struct connection *connection)
{
    struct hello hello;
    memcpy(&hello, connection->body, sizeof hello);
    int socket = connection->caller.socket;
    if (!secret_equal(hello.proof,
                      message_member_proof(door->key, connection->challenge, &hello))) {
        message_send(socket, (struct message){.type = MESSAGE_DENIED}, NULL);
        door_drop(door, &connection->caller);
        return;
    }
    door->strangers -= connection->standing == STRANGER;
    connection->standing = ADMITTED;
    struct secret proof = message_hub_proof(door->key, hello.nonce);
    message_send(socket, (struct message){MESSAGE_WELCOME, 0, 0, sizeof proof}, &proof);
    door->handlers->hello(door->user, &connection->caller, &hello);
}

/* Returns 1 when a message is whole, 0 when more must come, or -errno. */
static int connection_read(struct connection *connection)
{
    const struct message *header = &connection->header;
    for (;;) {
        char *into = (char *)header + connection->received;
        size_t wanted = sizeof *header - connection->received;
        if (connection->received >= sizeof *header) {
            if (connection->standing == ADMITTED
                    ? header->length > MESSAGE_BODY_MAX
                    : header->type != MESSAGE_HELLO || header->length != sizeof(struct hello))
                return -EPROTO;
            if (!connection->body)
                connection->body = error_calloc(header->length + 1, 1, "hub");
            into = connection->body + (connection->received - sizeof *header);
            wanted = sizeof *header + header->length - connection->received;
        }
        if (!wanted)
            return 1;
        ssize_t got = recv(connection->caller.socket, into, wanted, MSG_DONTWAIT);
        if (got <= 0)
            return got == 0 ? -ECONNRESET : errno == EAGAIN || errno == EINTR ? 0 : -errno;
        connection->received += (size_t)got;
    }
}

static void door_hear(struct door *door, struct connection *connection)
{
    int status = connection_read(connection);
    if (status < 0) {
        if (connection->standing == ADMITTED)
            door->handlers->lost(door->user, &connection->caller, -status);
        door_drop(door, &connection->caller);
    } else if (status > 0) {
        if (connection->standing == ADMITTED)
            door->handlers->message(door->user, &connection->caller, connection->header,
                                    connection->body);
        else
            door_admit(door, connection);
        free(connection->body);
        connection->body = NULL;
        connection->received = 0;
    }
}

void door_serve(struct door *door)
{
    struct epoll_event ready[64];
    int count = epoll_wait(door->events, ready, COUNT_OF(ready), 0);
    for (int i = 0; i < count; i++) {
        struct connection *connection = ready[i].data.ptr;
        if (connection->standing == LISTENER)
            door_accept(door, connection);
        else if (connection->standing != DROPPED)
            door_hear(door, connection);
    }
    door_sweep(door);
}

static int door_listen(struct door *door, const struct sockaddr_storage *where, socklen_t size)
{
    if (!size)
        return 0;
    int listener = socket_listen(where, size);
    if (listener >= 0) {
        door_add(door, listener, LISTENER, where->ss_family != AF_UNIX);
        return 0;
    }
    const char *remedy = listener == -EADDRINUSE
                             ? "choose another port, and check that only one process is PE 0"
                             : "the host must be PE 0's machine, and the port one that it may use";
    return error_set(-listener, "cannot listen at %s: %s; %s", door->options.address->text,
                     strerror(-listener), remedy);
}

int door_open(struct door **opened, const struct door_options *options,
              const struct door_handlers *handlers, void *user)
{
    struct endpoint endpoint;
    int status = address_resolve(options->address, &endpoint);
    if (status)
        return status;
    int events = system_descriptor_own(epoll_create1(EPOLL_CLOEXEC));
    if (events < 0)
        return error_set_errno("cannot watch sockets");

    struct door *door = error_calloc(1, sizeof *door, "hub");
    *door = (struct door){.events = events,
                          .has_key = *options->key,
                          .key = secret_from_text(options->key),
                          .options = *options,
                          .handlers = handlers,
                          .user = user};
    TAILQ_INIT(&door->live);
    TAILQ_INIT(&door->dropped);
    if (door->has_key && endpoint.is_own_name && endpoint.tcp.ss_family == AF_INET)
        ((struct sockaddr_in *)&endpoint.tcp)->sin_addr.s_addr = INADDR_ANY;
    if ((status = door_listen(door, &endpoint.tcp, endpoint.tcp_size)) ||
        (status = door_listen(door, &endpoint.local, endpoint.local_size))) {
        door_close(door);
        return status;
    }
    *opened = door;
    return 0;
}

int door_descriptor(const struct door *door) { return door->events; }

void door_stop_listening(struct door *door)
{
    while (door_drop_first(door, LISTENER)) {}
}

void door_close(struct door *door)
{
    while (!TAILQ_EMPTY(&door->live))
        door_drop(door, &TAILQ_FIRST(&door->live)->caller);
    door_sweep(door);
    system_descriptor_close(door->events);
    free(door);
}
