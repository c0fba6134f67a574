#include "boot/listener.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>

/* TCP clients that have not proved the key yet. Beyond this the oldest is dropped; if it was one of
 * our PEs, it connects again. */
#define UNPROVED_MAX 128

enum socket_state { LISTENING, UNPROVED_TCP, UNPROVED_LOCAL, ADMITTED, DROPPED };

struct entry {
    struct connection connection;
    enum socket_state state;
    bool is_tcp;
    TAILQ_ENTRY(entry) list;
    struct secret challenge;
    size_t received; /* of the header and the body together */
    struct message header;
    char *body;
};

struct listener {
    int events;
    bool has_key;
    struct secret key;
    int64_t link_timeout;
    const struct listener_handlers *handlers;
    void *user;
    int unproved;
    TAILQ_HEAD(, entry) live, dropped;
};

static struct entry *listener_add(struct listener *listener, int socket, enum socket_state state,
                                  bool is_tcp)
{
    struct entry *entry = error_calloc(1, sizeof *entry, "init");
    *entry = (struct entry){.connection = {socket, NULL}, .state = state, .is_tcp = is_tcp};
    TAILQ_INSERT_TAIL(&listener->live, entry, list);
    listener->unproved += state == UNPROVED_TCP;
    epoll_ctl(listener->events, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {entry}});
    return entry;
}

void listener_add_socket(struct listener *listener, int socket, bool is_tcp)
{
    listener_add(listener, socket, LISTENING, is_tcp);
}

struct connection *listener_add_connection(struct listener *listener, int socket)
{
    return &listener_add(listener, socket, ADMITTED, false)->connection;
}

/* The entry is freed only after this round of events, which may still mention it. */
void listener_drop(struct listener *listener, struct connection *connection)
{
    struct entry *entry = CONTAINER_OF(connection, struct entry, connection);
    if (entry->state == DROPPED)
        return;
    listener->unproved -= entry->state == UNPROVED_TCP;
    entry->state = DROPPED;
    epoll_ctl(listener->events, EPOLL_CTL_DEL, connection->socket, NULL);
    system_descriptor_close(connection->socket);
    TAILQ_REMOVE(&listener->live, entry, list);
    TAILQ_INSERT_TAIL(&listener->dropped, entry, list);
}

static void listener_free_dropped(struct listener *listener)
{
    for (struct entry *at = TAILQ_FIRST(&listener->dropped), *next; at; at = next) {
        next = TAILQ_NEXT(at, list);
        free(at->body);
        free(at);
    }
    TAILQ_INIT(&listener->dropped);
}

static bool listener_drop_first(struct listener *listener, enum socket_state state)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &listener->live, list) {
        if (entry->state == state) {
            listener_drop(listener, &entry->connection);
            return true;
        }
    }
    return false;
}

static void listener_accept(struct listener *listener, const struct entry *listening)
{
    int socket = socket_accept(listening->connection.socket);
    if (socket == -EMFILE || listener->unproved >= UNPROVED_MAX)
        listener_drop_first(listener, UNPROVED_TCP);
    if (socket < 0)
        return;
    if (listening->is_tcp ? !listener->has_key : !socket_is_our_user(socket)) {
        message_send(socket, (struct message){.type = MESSAGE_DENIED}, NULL);
        system_descriptor_close(socket);
        return;
    }
    if (listening->is_tcp)
        socket_tune(socket, listener->link_timeout);
    struct entry *entry = listener_add(
        listener, socket, listening->is_tcp ? UNPROVED_TCP : UNPROVED_LOCAL, listening->is_tcp);
    entry->challenge = secret_random();
    struct message header = {MESSAGE_CHALLENGE, .length = sizeof entry->challenge};
    message_send(socket, header, &entry->challenge);
}

static void listener_admit(struct listener *listener, struct entry *entry)
{
    struct hello hello;
    memcpy(&hello, entry->body, sizeof hello);
    int socket = entry->connection.socket;
    if (!secret_equal(hello.proof, message_client_proof(listener->key, entry->challenge, &hello))) {
        message_send(socket, (struct message){.type = MESSAGE_DENIED}, NULL);
        listener_drop(listener, &entry->connection);
        return;
    }
    listener->unproved -= entry->state == UNPROVED_TCP;
    entry->state = ADMITTED;
    struct secret proof = message_server_proof(listener->key, hello.nonce);
    message_send(socket, (struct message){MESSAGE_WELCOME, 0, 0, sizeof proof}, &proof);
    listener->handlers->hello(listener->user, &entry->connection, &hello);
}

/* Returns 1 when a message is whole, 0 when more must come, or -errno. */
static int entry_read(struct entry *entry)
{
    const struct message *header = &entry->header;
    for (;;) {
        char *into = (char *)header + entry->received;
        size_t wanted = sizeof *header - entry->received;
        if (entry->received >= sizeof *header) {
            if (entry->state == ADMITTED
                    ? header->length > MESSAGE_BODY_MAX
                    : header->type != MESSAGE_HELLO || header->length != sizeof(struct hello))
                return -EPROTO;
            if (!entry->body)
                entry->body = error_calloc(header->length + 1, 1, "init");
            into = entry->body + (entry->received - sizeof *header);
            wanted = sizeof *header + header->length - entry->received;
        }
        if (!wanted)
            return 1;
        ssize_t got = recv(entry->connection.socket, into, wanted, MSG_DONTWAIT);
        if (got <= 0)
            return got == 0 ? -ECONNRESET : errno == EAGAIN || errno == EINTR ? 0 : -errno;
        entry->received += (size_t)got;
    }
}

static void listener_receive(struct listener *listener, struct entry *entry)
{
    int status = entry_read(entry);
    if (status < 0) {
        if (entry->state == ADMITTED)
            listener->handlers->lost(listener->user, &entry->connection, -status);
        listener_drop(listener, &entry->connection);
    } else if (status > 0) {
        if (entry->state == ADMITTED)
            listener->handlers->message(listener->user, &entry->connection, entry->header,
                                        entry->body);
        else
            listener_admit(listener, entry);
        free(entry->body);
        entry->body = NULL;
        entry->received = 0;
    }
}

void listener_serve(struct listener *listener, const struct listener_handlers *handlers, void *user)
{
    listener->handlers = handlers;
    listener->user = user;
    struct epoll_event ready[64];
    int count = epoll_wait(listener->events, ready, COUNT_OF(ready), 0);
    for (int i = 0; i < count; i++) {
        struct entry *entry = ready[i].data.ptr;
        if (entry->state == LISTENING)
            listener_accept(listener, entry);
        else if (entry->state != DROPPED)
            listener_receive(listener, entry);
    }
    listener_free_dropped(listener);
}

static int listener_bind(struct listener *listener, const struct sockaddr_storage *where,
                         socklen_t size, const struct address *address)
{
    if (!size)
        return 0;
    int socket = socket_listen(where, size);
    if (socket >= 0) {
        listener_add_socket(listener, socket, where->ss_family != AF_UNIX);
        return 0;
    }
    const char *remedy = socket == -EADDRINUSE
                             ? "choose another port, and check that only one process is PE 0"
                             : "the host must be PE 0's machine, and the port one that it may use";
    return error_set(-socket, "cannot listen at %s: %s; %s", address->text, strerror(-socket),
                     remedy);
}

static int listener_listen_at(struct listener *listener, const struct address *address)
{
    struct endpoint endpoint;
    int status = address_resolve(address, &endpoint);
    if (status)
        return status;
    if (listener->has_key && endpoint.is_own_name && endpoint.tcp.ss_family == AF_INET)
        ((struct sockaddr_in *)&endpoint.tcp)->sin_addr.s_addr = INADDR_ANY;
    status = listener_bind(listener, &endpoint.tcp, endpoint.tcp_size, address);
    return status ? status : listener_bind(listener, &endpoint.local, endpoint.local_size, address);
}

int listener_open(struct listener **opened, const struct listener_options *options)
{
    int events = system_descriptor_own(epoll_create1(EPOLL_CLOEXEC));
    if (events < 0)
        return error_set_errno("cannot watch sockets");
    struct listener *listener = error_calloc(1, sizeof *listener, "init");
    *listener = (struct listener){.events = events,
                                  .has_key = *options->key,
                                  .key = secret_from_text(options->key),
                                  .link_timeout = options->link_timeout};
    TAILQ_INIT(&listener->live);
    TAILQ_INIT(&listener->dropped);
    int status = options->address ? listener_listen_at(listener, options->address) : 0;
    if (status)
        listener_close(listener);
    else
        *opened = listener;
    return status;
}

int listener_descriptor(const struct listener *listener) { return listener->events; }

void listener_stop_listening(struct listener *listener)
{
    while (listener_drop_first(listener, LISTENING)) {}
}

void listener_close(struct listener *listener)
{
    while (!TAILQ_EMPTY(&listener->live))
        listener_drop(listener, &TAILQ_FIRST(&listener->live)->connection);
    listener_free_dropped(listener);
    system_descriptor_close(listener->events);
    free(listener);
}
