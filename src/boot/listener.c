#include "boot/listener.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>

/* TCP clients that have not proved the key yet, besides those that are expected. Beyond this the
 * oldest is dropped; if it was one of our PEs, it connects again. */
#define UNPROVED_MAX 128

enum socket_state { LISTENING, UNPROVED_TCP, UNPROVED_LOCAL, ADMITTED, DROPPED };

struct listener_entry {
    struct listener_connection connection;
    enum socket_state state;
    TAILQ_ENTRY(listener_entry) list;
    struct secret challenge;
    size_t received; /* of the header and the body together */
    struct notice header;
    char *body;
};

struct listener {
    int events;
    bool has_key;
    struct secret key;
    int64_t link_timeout;
    const struct listener_handlers *handlers;
    void *user;
    int unproved, expected;
    struct listener_entry *everywhere; /* listens on every interface until the PEs have met */
    union ip_address own_address;
    _Atomic bool has_own_address;
    TAILQ_HEAD(, listener_entry) live, dropped;
};

static struct listener_entry *listener_add(struct listener *listener, int socket,
                                           enum socket_state state, bool is_tcp)
{
    struct listener_entry *entry = error_calloc(1, sizeof *entry, "init");
    *entry = (struct listener_entry){.connection = {socket, .is_tcp = is_tcp}, .state = state};
    TAILQ_INSERT_TAIL(&listener->live, entry, list);
    listener->unproved += state == UNPROVED_TCP;
    if (epoll_ctl(listener->events, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {entry}}))
        error_exhausted("init", "cannot watch a connection: %s; raise fs.epoll.max_user_watches",
                        strerror(errno));
    return entry;
}

void listener_add_socket(struct listener *listener, int socket, bool is_tcp)
{
    listener_add(listener, socket, LISTENING, is_tcp);
}

void listener_add_wide_socket(struct listener *listener, int socket)
{
    listener->everywhere = listener_add(listener, socket, LISTENING, true);
}

void listener_expect(struct listener *listener, int callers) { listener->expected = callers; }

struct listener_connection *listener_add_connection(struct listener *listener, int socket)
{
    return &listener_add(listener, socket, ADMITTED, false)->connection;
}

/* The entry is freed only after this round of events, which may still mention it. */
void listener_drop(struct listener *listener, struct listener_connection *connection)
{
    struct listener_entry *entry = CONTAINER_OF(connection, struct listener_entry, connection);
    if (entry->state == DROPPED)
        return;
    listener->unproved -= entry->state == UNPROVED_TCP;
    entry->state = DROPPED;
    if (entry == listener->everywhere)
        listener->everywhere = NULL;
    epoll_ctl(listener->events, EPOLL_CTL_DEL, connection->socket, NULL);
    system_descriptor_close(connection->socket);
    TAILQ_REMOVE(&listener->live, entry, list);
    TAILQ_INSERT_TAIL(&listener->dropped, entry, list);
}

static void listener_free_dropped(struct listener *listener)
{
    for (struct listener_entry *at = TAILQ_FIRST(&listener->dropped), *next; at; at = next) {
        next = TAILQ_NEXT(at, list);
        free(at->body);
        free(at);
    }
    TAILQ_INIT(&listener->dropped);
}

static bool listener_drop_first(struct listener *listener, enum socket_state state)
{
    struct listener_entry *entry;
    TAILQ_FOREACH (entry, &listener->live, list) {
        if (entry->state == state) {
            listener_drop(listener, &entry->connection);
            return true;
        }
    }
    return false;
}

static void listener_accept(struct listener *listener, const struct listener_entry *listening)
{
    int socket = socket_accept(listening->connection.socket);
    if (socket == -EMFILE || listener->unproved >= listener->expected + UNPROVED_MAX)
        listener_drop_first(listener, UNPROVED_TCP);
    /* The caller stays in the queue, and would keep us busy until a descriptor is free. */
    if (socket == -EMFILE || socket == -ENFILE)
        clock_sleep(MILLISECOND);
    if (socket < 0)
        return;
    if (listening->connection.is_tcp ? !listener->has_key : !socket_is_our_user(socket)) {
        notice_send(socket, (struct notice){.type = NOTICE_DENIED}, NULL);
        system_descriptor_close(socket);
        return;
    }
    if (listening->connection.is_tcp)
        socket_tune(socket, listener->link_timeout);
    struct listener_entry *entry =
        listener_add(listener, socket, listening->connection.is_tcp ? UNPROVED_TCP : UNPROVED_LOCAL,
                     listening->connection.is_tcp);
    entry->challenge = secret_random();
    struct notice header = {NOTICE_CHALLENGE, .length = sizeof entry->challenge};
    notice_send(socket, header, &entry->challenge);
}

static void listener_admit(struct listener *listener, struct listener_entry *entry)
{
    struct hub_hello hello;
    memcpy(&hello, entry->body, sizeof hello);
    int socket = entry->connection.socket;
    if (!secret_equal(hello.proof, notice_client_proof(listener->key, entry->challenge, &hello))) {
        notice_send(socket, (struct notice){.type = NOTICE_DENIED}, NULL);
        listener_drop(listener, &entry->connection);
        return;
    }
    listener->unproved -= entry->state == UNPROVED_TCP;
    entry->state = ADMITTED;
    if (entry->connection.is_tcp && !listener->has_own_address) {
        listener->own_address = ip_towards_peer(socket);
        listener->has_own_address = ip_is_known(&listener->own_address);
    }
    struct secret proof = notice_server_proof(listener->key, hello.nonce);
    notice_send(socket, (struct notice){NOTICE_WELCOME, 0, 0, sizeof proof}, &proof);
    listener->handlers->hello(listener->user, &entry->connection, &hello);
}

/* Returns 1 when a message is whole, 0 when more must come, or -errno. */
static int entry_read(struct listener_entry *entry)
{
    const struct notice *header = &entry->header;
    for (;;) {
        char *into = (char *)header + entry->received;
        size_t wanted = sizeof *header - entry->received;
        if (entry->received >= sizeof *header) {
            if (entry->state == ADMITTED
                    ? header->length > NOTICE_BODY_MAX
                    : header->type != NOTICE_HELLO || header->length != sizeof(struct hub_hello))
                return -EPROTO;
            if (!entry->body)
                entry->body = error_calloc(header->length + 1, 1, "init");
            into = entry->body + (entry->received - sizeof *header);
            wanted = sizeof *header + header->length - entry->received;
        }
        if (!wanted)
            return 1;
        ssize_t got = recv(entry->connection.socket, into, wanted, MSG_DONTWAIT);
        entry->connection.has_hung_up = !got || !entry->connection.is_tcp;
        if (got <= 0)
            return got == 0 ? -ECONNRESET : errno == EAGAIN || errno == EINTR ? 0 : -errno;
        entry->received += (size_t)got;
    }
}

static void listener_receive(struct listener *listener, struct listener_entry *entry)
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
        struct listener_entry *entry = ready[i].data.ptr;
        if (entry->state == LISTENING)
            listener_accept(listener, entry);
        else if (entry->state != DROPPED)
            listener_receive(listener, entry);
    }
    listener_free_dropped(listener);
}

static int refuse_address(const struct address *address, int code)
{
    const char *remedy = code == EADDRINUSE
                             ? "choose another port, and check that only one process is PE 0"
                             : "the host must be PE 0's machine, and the port one that it may use";
    return error_set(code, "cannot listen at %s: %s; %s", address->text, strerror(code), remedy);
}

/* A name may also have addresses that this machine lacks, such as one of IPv6 where that is off. */
static int listener_listen_tcp(struct listener *listener, const struct resolved_address *resolved,
                               int port)
{
    if (listener->has_key && resolved->is_own_name) {
        int socket = socket_listen_ip((union ip_address){0}, port);
        if (socket >= 0)
            listener_add_wide_socket(listener, socket);
        return socket < 0 ? socket : 0;
    }
    int status = 0, bound = 0;
    for (int i = 0; i < resolved->tcp_count; i++) {
        /* With a loopback address and no key, nobody from outside could join. */
        if (resolved->local_size && !ip_is_loopback(&resolved->tcp[i]))
            continue;
        int socket = socket_listen_ip(resolved->tcp[i], port);
        if (socket == -EADDRINUSE)
            return socket;
        if (socket >= 0)
            listener_add_socket(listener, socket, true);
        bound += socket >= 0;
        status = status ?: socket;
    }
    return bound ? 0 : status;
}

static int listener_listen_at(struct listener *listener, const struct address *address)
{
    struct resolved_address resolved;
    int status = address_resolve(address, &resolved);
    if (status)
        return status;
    if ((status = listener_listen_tcp(listener, &resolved, address->port)))
        return refuse_address(address, -status);
    if (!resolved.local_size)
        return 0;
    int socket = resolved_listen_local(&resolved);
    if (socket < 0)
        return refuse_address(address, -socket);
    listener_add_socket(listener, socket, false);
    return 0;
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

union ip_address listener_own_address(const struct listener *listener)
{
    return listener->has_own_address ? listener->own_address : (union ip_address){0};
}

void listener_narrow(struct listener *listener)
{
    if (listener->everywhere)
        listener_drop(listener, &listener->everywhere->connection);
}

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
