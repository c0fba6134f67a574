/* A local link is a socket without a file name, and a ring whose memory comes with the hello. The
 * socket then only wakes the other side, and tells of its end. */
#include "transport/wire_link.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "boot/socket.h"
#include "transport/wire_tcp.h"

#include <inttypes.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/un.h>

/* While rings are polled, sockets are looked at only this often (endpointbench: read_4k). */
#define SOCKET_PAUSE (20 * MICROSECOND)
/* A ring that was empty at so many polls in a row waits to be woken, so that it costs nothing. */
#define IDLE_POLLS_MOST 16384

struct link_set {
    struct link_plan plan;
    uint64_t machine;
    struct connections awake, unflushed;
    int64_t sockets_due;
    bool timer_runs;
};

/* Everybody can list the names of sockets, so a name must not give the secret away. */
static socklen_t local_name(uint64_t secret, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1,
                          "isomem-endpoint-%016" PRIx64, hash_add(secret, "name", 4));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* ---- Rings that are polled ---- */

static void wake(struct wire *wire, struct tcp_connection *link)
{
    link->idle_polls = 0;
    if (!link->is_awake)
        TAILQ_INSERT_TAIL(&wire->links->awake, link, awake_entry);
    link->is_awake = true;
}

static void stop_polling(struct wire *wire, struct tcp_connection *link)
{
    if (link->is_awake)
        TAILQ_REMOVE(&wire->links->awake, link, awake_entry);
    link->is_awake = false;
}

static void try_to_rest(struct wire *wire, struct tcp_connection *link)
{
    if (ring_arm(link->ring, !STAILQ_EMPTY(&link->frames)))
        stop_polling(wire, link);
}

static bool poll_ring(struct wire *wire, struct tcp_connection *link)
{
    bool moved = ring_has_data(link->ring) && tcp_read(wire, link);
    if (link->ring && !STAILQ_EMPTY(&link->frames) && ring_has_room(link->ring)) {
        tcp_write(wire, link);
        moved = true;
    }
    if (moved)
        link->idle_polls = 0;
    else if (++link->idle_polls >= IDLE_POLLS_MOST)
        try_to_rest(wire, link);
    return moved;
}

void link_serve_ring(struct wire *wire, struct tcp_connection *link)
{
    char calls[64];
    ssize_t got = recv(link->socket, calls, sizeof calls, MSG_DONTWAIT);
    wake(wire, link);
    /* What the other side wrote before its end still counts, and epoll will tell of that again. */
    if ((!got || (got < 0 && errno != EAGAIN && errno != EINTR)) && !tcp_read(wire, link))
        tcp_connection_fail(wire, link, 0);
}

/* ---- Making and ending links ---- */

void link_accept(struct wire *wire, struct tcp_connection *link)
{
    link->handlers = wire->links->plan.handlers;
    if (!(link->user = wire->links->plan.accepted(wire->links->plan.user, link)))
        wire_link_close(wire, link);
    else if (link->ring)
        wake(wire, link);
}

bool link_take_local_hello(struct wire *wire, struct tcp_connection *link)
{
    int memory = -1, count = 1;
    ssize_t got = socket_receive_descriptors(link->socket, &link->hello, sizeof link->hello,
                                             &memory, &count, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got == sizeof link->hello && link->hello.secret == wire->address.secret)
        link->ring = ring_attach(link->socket, memory);
    system_descriptor_close(memory);
    if (link->ring)
        return true;
    tcp_connection_close(wire, link);
    return false;
}

static int send_local_hello(int socket, uint64_t secret, int memory)
{
    struct tcp_hello hello = {.secret = secret};
    return socket_send_descriptors(socket, &hello, sizeof hello, &memory, 1, MSG_DONTWAIT) < 0
               ? error_set_errno("cannot greet the endpoint on this machine")
               : 0;
}

static int refuse_call(int code, const char *where)
{
    return error_set(code, "cannot connect to the endpoint at %s: %s; %s", where, strerror(code),
                     code == EMFILE ? "raise 'ulimit -n'"
                                    : "if its process has started anew, get its new address");
}

static int call_locally(struct wire *wire, uint64_t secret, struct tcp_connection **link)
{
    struct sockaddr_un name;
    int socket = socket_start_connecting((struct sockaddr *)&name, local_name(secret, &name));
    if (socket < 0)
        return refuse_call(-socket, "this machine");
    struct link_ring *ring = NULL;
    int memory = ring_create(socket, &ring);
    int status = memory < 0 ? memory : send_local_hello(socket, secret, memory);
    system_descriptor_close(memory);
    if (status) {
        if (ring)
            ring_close(ring);
        system_descriptor_close(socket);
        return status;
    }
    *link = tcp_connection_add(wire, socket, 0);
    (*link)->ring = ring;
    wake(wire, *link);
    return 0;
}

int wire_link_call(struct wire *wire, const struct link_address *address,
                   const struct wire_handlers *handlers, void *user, struct tcp_connection **link)
{
    const struct link_set *links = wire->links;
    bool is_here = address->machine == links->machine;
    int status;
    if (is_here && address->takes_local_calls && links->plan.shares_memory) {
        status = call_locally(wire, address->secret, link);
    } else if (!ip_is_known(&address->socket) || (!is_here && ip_is_loopback(&address->socket))) {
        status = error_set(EHOSTUNREACH, "the endpoint takes connections only through shared "
                                         "memory or loopback, in its own network namespace; create "
                                         "it with an interface that this process can reach");
    } else if ((status = tcp_call(wire, 0, &(struct tcp_address){address->socket, address->secret},
                                  link))) {
        refuse_call(-status, ip_text(&address->socket).text);
    }
    if (status)
        return status;
    (*link)->handlers = handlers;
    (*link)->user = user;
    return 0;
}

void wire_link_close(struct wire *wire, struct tcp_connection *link)
{
    stop_polling(wire, link);
    if (link->is_unflushed)
        TAILQ_REMOVE(&wire->links->unflushed, link, unflushed_entry);
    if (link->ring)
        ring_close(link->ring);
    link->ring = NULL;
    tcp_connection_close(wire, link);
}

void link_fail(struct wire *wire, struct tcp_connection *link, int error)
{
    if (link->deadline)
        refuse_call(error, ip_text(&link->callee).text);
    const char *why = link->deadline ? error_text() : NULL;
    wire_link_close(wire, link);
    link->handlers->lost(link->user, error, why, error == ETIMEDOUT);
}

bool wire_link_is_local(const struct tcp_connection *link) { return link->ring; }

pid_t wire_link_process(const struct tcp_connection *link)
{
    struct ucred other = {0};
    getsockopt(link->socket, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
    return other.pid;
}

void *wire_link_board(const struct tcp_connection *link)
{
    return link->ring && socket_is_our_user(link->socket) ? ring_board(link->ring) : NULL;
}

/* ---- Frames ---- */

void wire_link_send(struct wire *wire, struct tcp_connection *link, const void *header,
                    size_t header_bytes, struct wire_list body, void *cookie)
{
    struct tcp_frame *frame = tcp_frame_add(wire, link);
    *frame = (struct tcp_frame){
        .prefix = {(uint32_t)header_bytes, (uint32_t)list_bytes(&body)},
        .parts = {{&frame->prefix, sizeof frame->prefix}, {(void *)header, header_bytes}},
        .list = body,
        .cookie = cookie};
    if (!link->is_unflushed)
        TAILQ_INSERT_TAIL(&wire->links->unflushed, link, unflushed_entry);
    link->is_unflushed = true;
}

bool wire_link_withdraw(struct wire *wire, struct tcp_connection *link, void *cookie)
{
    struct tcp_frame *frame = STAILQ_FIRST(&link->frames);
    while (frame->cookie != cookie)
        frame = STAILQ_NEXT(frame, entry);
    if (frame->parts[0].iov_len == sizeof frame->prefix) {
        STAILQ_REMOVE(&link->frames, frame, tcp_frame, entry);
        pool_give(&wire->pool, frame, sizeof *frame);
        return true;
    }
    if (!frame->list.count)
        return false;
    char *end = frame->copy = pool_take(&wire->pool, LINK_BODY_MAX);
    for (size_t i = 0; i < frame->list.count; i++)
        end = mempcpy(end, frame->list.parts[i].iov_base, frame->list.parts[i].iov_len);
    frame->parts[2] = (struct iovec){frame->copy, (size_t)(end - frame->copy)};
    frame->list.count = 0;
    return false;
}

void wire_link_discard(struct tcp_connection *link) { link->list.count = 0; }

void wire_link_reject(struct tcp_connection *link) { link->is_rejected = true; }

/* ---- Progress ---- */

/* The kernel probes a connection that is idle, so the timer is needed only for unanswered data. */
void link_review_timer(struct wire *wire)
{
    const struct tcp_connection *link;
    TAILQ_FOREACH (link, &wire->known, entry) {
        int unanswered = 1;
        if (!link->ring && (ioctl(link->socket, SIOCOUTQ, &unanswered) || unanswered ||
                            !STAILQ_EMPTY(&link->frames)))
            return;
    }
    tcp_run_timer(wire, wire->links->timer_runs = false);
}

bool wire_links_flush(struct wire *wire)
{
    struct link_set *links = wire->links;
    bool any = !TAILQ_EMPTY(&links->unflushed);
    for (struct tcp_connection *link; (link = TAILQ_FIRST(&links->unflushed));) {
        TAILQ_REMOVE(&links->unflushed, link, unflushed_entry);
        link->is_unflushed = false;
        if (link->ring)
            wake(wire, link);
        else if (!links->timer_runs)
            tcp_run_timer(wire, links->timer_runs = true);
        if (!link->awaits_room && !STAILQ_EMPTY(&link->frames))
            tcp_write(wire, link);
    }
    return any;
}

bool wire_links_progress(struct wire *wire)
{
    struct link_set *links = wire->links;
    bool moved = false;
    for (struct tcp_connection *link = TAILQ_FIRST(&links->awake), *next; link; link = next) {
        next = TAILQ_NEXT(link, awake_entry);
        moved |= poll_ring(wire, link);
    }
    if (!TAILQ_EMPTY(&links->awake)) {
        wire_links_flush(wire);
        int64_t now = clock_now();
        if (now < links->sockets_due)
            return moved;
        links->sockets_due = now + SOCKET_PAUSE;
    }
    return tcp_progress(wire) || moved;
}

int wire_links_arm(struct wire *wire, bool *needs_polls)
{
    for (struct tcp_connection *link = TAILQ_FIRST(&wire->links->awake), *next; link; link = next) {
        next = TAILQ_NEXT(link, awake_entry);
        try_to_rest(wire, link);
    }
    int descriptor = tcp_arm(wire, needs_polls);
    return TAILQ_EMPTY(&wire->links->awake) ? descriptor : -1;
}

/* ---- Opening and closing ---- */

static int listen_locally(struct wire *wire)
{
    struct sockaddr_un name;
    socklen_t size = local_name(wire->address.secret, &name);
    int listener = wire->local_listener = socket_listen((struct sockaddr *)&name, size);
    if (listener < 0)
        return error_set(-listener, "cannot listen for the processes of this machine: %s",
                         strerror(-listener));
    return tcp_watch_listener(wire, listener);
}

int wire_links_open(const struct link_plan *plan, struct wire **opened,
                    struct link_address *address)
{
    struct link_set *links = error_calloc(1, sizeof *links, "endpoint");
    *links = (struct link_set){.plan = *plan, .machine = system_machine_id()};
    TAILQ_INIT(&links->awake);
    TAILQ_INIT(&links->unflushed);
    int status = tcp_create(
        &(struct wire_plan){.own_address = plan->own_address, .link_timeout = plan->link_timeout},
        opened);
    struct wire *wire = *opened;
    wire->links = links;
    wire->header_most = LINK_HEADER_MAX;
    wire->body_most = LINK_BODY_MAX;
    if (!address)
        return status;
    if (!status && ip_is_known(&plan->own_address))
        status = tcp_listen(wire, plan->ports);
    if (!status && plan->shares_memory)
        status = listen_locally(wire);
    *address = (struct link_address){.secret = wire->address.secret,
                                     .machine = links->machine,
                                     .socket = wire->address.socket,
                                     .takes_local_calls = plan->shares_memory};
    return status;
}

void wire_links_close(struct wire *wire)
{
    free(wire->links);
    tcp_close(wire);
}
