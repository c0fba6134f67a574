/* A connection is made on first use. It starts with a hello from the PE that made it, and then
 * carries frames both ways. If two PEs connect to each other at once, the higher one moves to the
 * lower one's connection, so that TCP's acknowledgements ride with data. */
#include "transport/wire_tcp.h"

#include "base/error.h"
#include "base/system.h"
#include "boot/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* This many arrivals in a row make a connection hot, which saves a tenth of a round trip
 * (collbench: roundtrip_8). The others are then looked at in one poll of every so many. */
#define STREAK_LEAST 12
#define POLLS_PER_EPOLL 8
/* Connections without a hello, beyond one for each PE. The oldest gives way. */
#define STRANGERS_MOST 64
#define LINK_STRANGERS_MOST 256
/* How often connections are checked for silence, in each link timeout. */
#define CHECKS_PER_TIMEOUT 8
/* What a socket takes while its PE computes. With less, senders stall (bench/workloads: moe). */
#define RECEIVE_ROOM ((int)(4 * MIB))

/* ---- Connections ---- */

static void require_ours(int descriptor, const char *what)
{
    if (system_descriptor_check(descriptor, what))
        error_fatal("network", "%s", error_text());
}

static void require_own_socket(const struct tcp_connection *connection)
{
    require_ours(connection->socket, "connection to another machine");
}

static void require_own_epoll(const struct wire *wire)
{
    require_ours(wire->epoll, "set of network connections");
}

void tcp_check_ownership(struct tcp_connection *connection, int64_t age)
{
    int64_t now = clock_now();
    if (now - connection->owned_at < age)
        return;
    if (UNLIKELY(!system_descriptor_has_our_mark(connection->socket)))
        require_own_socket(connection);
    connection->owned_at = now;
}

static int watch(const struct wire *wire, int operation, struct tcp_connection *connection)
{
    struct epoll_event event = {EPOLLIN | (connection->awaits_room ? EPOLLOUT : 0), {connection}};
    return epoll_ctl(wire->epoll, operation, connection->socket, &event);
}

static void watch_anew(const struct wire *wire, struct tcp_connection *connection)
{
    require_own_epoll(wire);
    require_own_socket(connection);
    if (watch(wire, EPOLL_CTL_ADD, connection))
        error_exhausted("network", "cannot watch a connection: %s", strerror(errno));
}

static void end_streak(struct wire *wire)
{
    if (wire->is_hot)
        watch_anew(wire, wire->latest);
    wire->is_hot = false;
    wire->streak = 0;
}

static void count_arrival(struct wire *wire, struct tcp_connection *connection)
{
    if (wire->latest != connection || connection->awaits_room)
        end_streak(wire);
    wire->latest = connection;
    if (++wire->streak == STREAK_LEAST)
        wire->is_hot = !watch(wire, EPOLL_CTL_DEL, connection);
}

void tcp_await_room(struct wire *wire, struct tcp_connection *connection, bool awaits)
{
    if (wire->latest == connection)
        end_streak(wire);
    connection->awaits_room = awaits;
    if (watch(wire, EPOLL_CTL_MOD, connection))
        watch_anew(wire, connection); /* which says what has become of it */
}

static void tune(const struct wire *wire, int socket)
{
    /* The kernel probes an idle connection. Its own time limit would also end one whose PE is only
     * stopped, and takes no data, so give_up_silent() decides instead. */
    socket_tune(socket, wire->plan.link_timeout);
    socket_prefer(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
    /* A high mark makes the kernel enlarge the buffer. Unlike SO_RCVBUF, it is not capped by
     * net.core.rmem_max, and lets the buffer grow further. */
    socket_prefer(socket, SOL_SOCKET, SO_RCVLOWAT, RECEIVE_ROOM);
    socket_prefer(socket, SOL_SOCKET, SO_RCVLOWAT, 1);
}

struct tcp_connection *tcp_connection_add(struct wire *wire, int socket, int pe)
{
    struct tcp_connection *connection =
        error_calloc(1, sizeof *connection + sizeof(struct prefix) + wire->header_most, "network");
    connection->handlers = wire->plan.handlers;
    connection->user = wire->plan.user;
    connection->socket = socket;
    connection->pe = pe;
    STAILQ_INIT(&connection->frames);
    tune(wire, socket);
    watch_anew(wire, connection);
    TAILQ_INSERT_TAIL(pe < 0 ? &wire->strangers : &wire->known, connection, entry);
    wire->stranger_count += pe < 0;
    return connection;
}

void tcp_connection_close(struct wire *wire, struct tcp_connection *connection)
{
    while (!STAILQ_EMPTY(&connection->frames))
        tcp_frame_end(wire, connection);
    tcp_end_call(wire, connection);
    /* A child that is being forked may hold the socket, and so keep it in the epoll set. */
    if (system_descriptor_is_ours(wire->epoll))
        watch(wire, EPOLL_CTL_DEL, connection);
    system_descriptor_close(connection->socket);
    connection->socket = -1;
    if (connection->owns_body)
        free(connection->body);
    if (wire->latest == connection) {
        wire->latest = NULL;
        wire->is_hot = false;
    }
    wire->stranger_count -= connection->pe < 0;
    TAILQ_REMOVE(connection->pe < 0 ? &wire->strangers : &wire->known, connection, entry);
    TAILQ_INSERT_TAIL(&wire->closed, connection, entry);
}

static void lose(struct wire *wire, int pe, const char *why, bool is_silent)
{
    wire->routes[pe] = (struct tcp_route){.is_lost = true};
    wire->plan.handlers->lost(wire->plan.user, pe, why, is_silent);
}

static void lose_callee(struct wire *wire, int pe, const union ip_address *callee, int error)
{
    error_set(error,
              "cannot connect to it at %s: %s; give ISOMEM_PORTS a range that the firewall lets "
              "through, or choose another interface with ISOMEM_NETWORK=tcp:INTERFACE",
              ip_text(callee).text, strerror(error));
    lose(wire, pe, error_text(), error == ETIMEDOUT);
}

void tcp_connection_fail(struct wire *wire, struct tcp_connection *connection, int error)
{
    int pe = connection->pe;
    require_own_socket(connection);
    if (wire->links) {
        link_fail(wire, connection, connection->deadline ? error ?: ECONNRESET : error);
        return;
    }
    if (error == EFAULT)
        error_fatal("network",
                    "a buffer of a transfer with PE %d cannot be accessed; check its size, and "
                    "keep it until the transfer is complete",
                    pe);
    if (connection->deadline) {
        lose_callee(wire, pe, &connection->callee, error ?: ECONNRESET);
    } else if (pe >= 0 && (error || wire->routes[pe].connection == connection)) {
        /* The other side may close a connection that we do not send on. */
        error_set(error, "%s; check the network",
                  error == ETIMEDOUT ? "its machine does not answer (ISOMEM_LINK_TIMEOUT)"
                  : error            ? strerror(error)
                                     : "its connection has closed");
        lose(wire, pe, error_text(), error == ETIMEDOUT);
    }
    tcp_connection_close(wire, connection);
}

/* ---- Sending ---- */

int tcp_call(struct wire *wire, int pe, const struct tcp_address *address,
             struct tcp_connection **made)
{
    union ip_address callee = ip_seen_from(address->socket, &wire->plan.own_address);
    int descriptor = socket_start_connecting(&callee.any, ip_size(&callee));
    if (descriptor < 0)
        return descriptor;
    struct tcp_connection *connection = *made = tcp_connection_add(wire, descriptor, pe);
    connection->callee = callee;
    /* The rest of the timeout is for telling the other PEs. */
    connection->deadline = clock_deadline(wire->plan.link_timeout - wire->plan.link_timeout / 16);
    wire->calling_count++;
    connection->hello = (struct tcp_hello){address->secret, (uint64_t)wire->plan.pe};
    struct tcp_frame *frame = tcp_frame_add(wire, connection);
    *frame = (struct tcp_frame){.parts = {{&connection->hello, sizeof connection->hello}}};
    return 0;
}

static void connect_to(struct wire *wire, int pe, const void *unaligned)
{
    struct tcp_address address;
    memcpy(&address, unaligned, sizeof address);
    int status = tcp_call(wire, pe, &address, &wire->routes[pe].connection);
    if (status == -EMFILE || status == -ENFILE)
        error_exhausted("network", "cannot connect to PE %d: %s; raise ulimit -n", pe,
                        strerror(-status));
    if (status)
        lose_callee(wire, pe, &address.socket, -status);
}

static void tcp_send(struct wire *wire, const struct wire_message *message)
{
    struct tcp_route *route = &wire->routes[message->pe];
    if (UNLIKELY(!route->connection && !route->is_lost))
        connect_to(wire, message->pe, message->address);
    struct tcp_connection *connection = route->connection;
    if (UNLIKELY(!connection)) {
        wire->plan.handlers->sent(wire->plan.user, message->cookie);
        return;
    }
    struct tcp_frame *frame = tcp_frame_add(wire, connection);
    *frame =
        (struct tcp_frame){.prefix = {(uint32_t)message->header_bytes, (uint32_t)message->bytes},
                           .parts = {{&frame->prefix, sizeof frame->prefix},
                                     {(void *)message->header, message->header_bytes},
                                     {(void *)message->body, message->bytes}},
                           .cookie = message->cookie};
    if (!message->more)
        tcp_write(wire, connection);
}

/* ---- Receiving ---- */

/* Returns true once a right hello is whole. It closes a connection that sends any other. */
static bool read_hello(struct wire *wire, struct tcp_connection *connection)
{
    const struct tcp_hello *hello = &connection->hello;
    ssize_t got = recv(connection->socket, (char *)hello + connection->start_bytes,
                       sizeof *hello - connection->start_bytes, MSG_DONTWAIT);
    if (got < 0 ? errno == EAGAIN : got && (connection->start_bytes += (size_t)got) < sizeof *hello)
        return false;
    if (got > 0 && hello->secret == wire->address.secret &&
        hello->pe < (wire->links ? 1 : (uint64_t)wire->plan.npes))
        return true;
    tcp_connection_close(wire, connection);
    return false;
}

static void take_hello(struct wire *wire, struct tcp_connection *connection)
{
    if (!(connection->is_local ? link_take_local_hello : read_hello)(wire, connection))
        return;
    TAILQ_REMOVE(&wire->strangers, connection, entry);
    TAILQ_INSERT_TAIL(&wire->known, connection, entry);
    wire->stranger_count--;
    connection->start_bytes = 0;
    connection->pe = wire->links ? 0 : (int)connection->hello.pe;
    if (wire->links) {
        link_accept(wire, connection);
        return;
    }
    struct tcp_route *route = &wire->routes[connection->pe];
    struct tcp_connection *own = route->connection;
    if (route->is_lost || (own && connection->pe >= wire->plan.pe))
        return;
    route->connection = connection;
    if (own) {
        own->is_retired = true;
        tcp_write(wire, own);
    }
}

static void accept_from(struct wire *wire, int listener)
{
    require_ours(listener, "socket for other machines' calls");
    int most = wire->links ? LINK_STRANGERS_MOST : wire->plan.npes + STRANGERS_MOST, descriptor;
    while ((descriptor = socket_accept(listener)) >= 0) {
        if (wire->stranger_count >= most)
            tcp_connection_close(wire, TAILQ_FIRST(&wire->strangers));
        struct tcp_connection *connection = tcp_connection_add(wire, descriptor, -1);
        connection->is_local = listener == wire->local_listener;
        take_hello(wire, connection);
    }
    if (wire->links)
        wire->cannot_accept |= descriptor != -EAGAIN;
    else if (descriptor == -EMFILE || descriptor == -ENFILE || descriptor == -EPERM ||
             descriptor == -EACCES)
        error_exhausted("network",
                        "cannot accept a connection: %s; check 'ulimit -n' and the sandbox",
                        strerror(-descriptor));
}

static void accept_all(struct wire *wire)
{
    wire->cannot_accept = false;
    if (wire->listener >= 0)
        accept_from(wire, wire->listener);
    if (wire->local_listener >= 0)
        accept_from(wire, wire->local_listener);
}

/* ---- Progress ---- */

static void free_closed(struct wire *wire)
{
    for (struct tcp_connection *at = TAILQ_FIRST(&wire->closed), *next; at; at = next) {
        next = TAILQ_NEXT(at, entry);
        free(at);
    }
    TAILQ_INIT(&wire->closed);
}

static void serve(struct wire *wire, struct tcp_connection *connection, uint32_t events)
{
    if (connection->socket >= 0 && connection->pe < 0)
        take_hello(wire, connection);
    if (connection->ring)
        link_serve_ring(wire, connection);
    else if (connection->socket >= 0 && connection->pe >= 0 && events & ~EPOLLOUT &&
             tcp_read(wire, connection) && connection->socket >= 0)
        count_arrival(wire, connection);
    if (connection->socket >= 0 && events & EPOLLOUT)
        tcp_write(wire, connection);
}

/* A connection may have been made while this process was stopped, so each gets a last try. */
static void give_up_calls(struct wire *wire)
{
    int64_t now = clock_now();
    for (struct tcp_connection *at = TAILQ_FIRST(&wire->known), *next; at; at = next) {
        next = TAILQ_NEXT(at, entry);
        if (!at->deadline || now < at->deadline)
            continue;
        tcp_write(wire, at);
        if (at->deadline)
            tcp_connection_fail(wire, at, ETIMEDOUT);
    }
}

static void give_up_silent(struct wire *wire)
{
    require_ours(wire->timer, "timer for the network");
    if (read(wire->timer, &(uint64_t){0}, sizeof(uint64_t)) < 0)
        return;
    int64_t span = wire->plan.link_timeout - wire->plan.link_timeout / CHECKS_PER_TIMEOUT;
    for (struct tcp_connection *at = TAILQ_FIRST(&wire->known), *next; at; at = next) {
        next = TAILQ_NEXT(at, entry);
        if (!at->deadline && !at->ring && socket_is_silent(at->socket, span))
            tcp_connection_fail(wire, at, ETIMEDOUT);
    }
    if (wire->links)
        link_review_timer(wire);
}

bool tcp_progress(struct wire *wire)
{
    bool moved = wire->is_hot && tcp_read(wire, wire->latest);
    if (wire->is_hot && ++wire->polls % POLLS_PER_EPOLL)
        return moved;
    /* While there is time to spare, so that the next write need not ask. */
    if (wire->is_hot && !moved)
        tcp_check_ownership(wire->latest, OWNERSHIP_TRUSTED / 2);
    struct epoll_event events[16];
    int count = epoll_wait(wire->epoll, events, COUNT_OF(events), 0);
    if (count < 0)
        require_own_epoll(wire);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == &wire->timer)
            give_up_silent(wire);
        else if (events[i].data.ptr)
            serve(wire, events[i].data.ptr, events[i].events);
        else
            accept_all(wire);
    }
    if (UNLIKELY(wire->cannot_accept))
        accept_all(wire);
    if (UNLIKELY(wire->calling_count))
        give_up_calls(wire);
    free_closed(wire);
    return moved || count > 0;
}

int tcp_arm(struct wire *wire, bool *needs_polls)
{
    *needs_polls = wire->calling_count || wire->cannot_accept;
    end_streak(wire);
    return wire->epoll;
}

/* ---- Opening and closing ---- */

void tcp_close(struct wire *wire)
{
    while (!TAILQ_EMPTY(&wire->known))
        tcp_connection_close(wire, TAILQ_FIRST(&wire->known));
    while (!TAILQ_EMPTY(&wire->strangers))
        tcp_connection_close(wire, TAILQ_FIRST(&wire->strangers));
    free_closed(wire);
    system_descriptor_close(wire->listener);
    system_descriptor_close(wire->local_listener);
    system_descriptor_close(wire->timer);
    system_descriptor_close(wire->epoll);
    pool_clear(&wire->pool);
    free(wire->routes);
    free(wire);
}

static const void *tcp_own_address(const struct wire *wire, size_t *bytes)
{
    *bytes = sizeof wire->address;
    return &wire->address;
}

/* A caller for whom a link has no descriptor must not keep the epoll set readable. */
int tcp_watch_listener(struct wire *wire, int listener)
{
    struct epoll_event event = {EPOLLIN | (wire->links ? EPOLLET : 0), {NULL}};
    return epoll_ctl(wire->epoll, EPOLL_CTL_ADD, listener, &event)
               ? error_set_errno("cannot listen for other machines")
               : 0;
}

int tcp_listen(struct wire *wire, struct port_range ports)
{
    wire->address.socket = wire->plan.own_address;
    wire->listener = socket_listen_in_range(&wire->address.socket, ports);
    return wire->listener < 0 ? wire->listener : tcp_watch_listener(wire, wire->listener);
}

void tcp_run_timer(struct wire *wire, bool runs)
{
    struct timespec period = clock_timespec(runs * wire->plan.link_timeout / CHECKS_PER_TIMEOUT);
    require_ours(wire->timer, "timer for the network");
    timerfd_settime(wire->timer, 0, &(struct itimerspec){period, period}, NULL);
}

int tcp_create(const struct wire_plan *plan, struct wire **created)
{
    struct wire *wire = *created = error_calloc(1, sizeof *wire, "init");
    wire->plan = *plan;
    wire->header_most = WIRE_HEADER_MAX;
    wire->body_most = WIRE_BODY_MAX;
    wire->listener = wire->local_listener = wire->timer = -1;
    TAILQ_INIT(&wire->known);
    TAILQ_INIT(&wire->strangers);
    TAILQ_INIT(&wire->closed);
    system_random(&wire->address.secret, sizeof wire->address.secret);
    if ((wire->epoll = system_descriptor_own(epoll_create1(EPOLL_CLOEXEC))) < 0)
        return error_set_errno("cannot listen for other machines");
    if ((wire->timer = system_descriptor_own(
             timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK))) < 0 ||
        epoll_ctl(wire->epoll, EPOLL_CTL_ADD, wire->timer,
                  &(struct epoll_event){EPOLLIN, {&wire->timer}}))
        return error_set_errno("cannot start a timer for the network");
    return 0;
}

int wire_tcp_open(const struct wire_plan *plan, const struct wire_operations **operations,
                  struct wire **opened)
{
    static const struct wire_operations tcp = {.close = tcp_close,
                                               .address = tcp_own_address,
                                               .send = tcp_send,
                                               .progress = tcp_progress,
                                               .arm = tcp_arm};
    *operations = &tcp;
    int status = tcp_create(plan, opened);
    if (status)
        return status;
    (*opened)->routes = error_calloc((size_t)plan->npes, sizeof *(*opened)->routes, "init");
    tcp_run_timer(*opened, true);
    return tcp_listen(*opened, plan->settings->ports);
}
