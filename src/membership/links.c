#include "membership/links.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#define CALL_PAUSE (100 * MILLISECOND)

static bool is_far(const struct links *links, int candidate)
{
    return links->electorate->candidates[candidate].contact.machine != system_machine_id();
}

static void note_change(const struct links *links, int candidate)
{
    links->handlers->changed(links->electorate->user, candidate);
}

/* We never hang up on a candidate while we may still take part, since it would count us as ended.
 */
static void go_down(struct link *link, enum link_state state)
{
    socket_reset(link->socket);
    link->socket = -1;
    link->state = state;
    link->next_try = clock_deadline(CALL_PAUSE);
}

/* `reason` is an errno, or 0 if the candidate has hung up. Nothing else breaks a local socket. */
static void link_break(struct links *links, int candidate, int reason)
{
    struct link *link = &links->all[candidate];
    bool is_closed = !reason || !is_far(links, candidate);
    go_down(link, is_closed ? LINK_CLOSED : LINK_DOWN);
    link->is_cut = is_closed || (reason != ECONNRESET && reason != EPIPE);
    link->cut_at = clock_now() + electorate_mending_time(links->electorate);
    note_change(links, candidate);
}

int links_connect(const struct electorate *electorate, int candidate, struct bootstrap *bootstrap)
{
    const struct candidate *callee = &electorate->candidates[candidate];
    int64_t span = electorate_mending_time(electorate);
    if (callee->contact.machine == system_machine_id() || span > electorate->plan.timeout)
        span = electorate->plan.timeout;
    int socket =
        contact_reach(&callee->contact, &electorate->plan, bootstrap, clock_deadline(span));
    return socket >= 0
               ? socket
               : error_set(-socket,
                           "cannot reach PE %d (%s); let the machines reach each other by TCP, or "
                           "give ISOMEM_PORTS a range that the firewall lets through",
                           callee->pe, error_text());
}

void links_add(struct links *links, int socket)
{
    links->all[links->count++] = (struct link){socket, .state = LINK_UP};
    note_change(links, links->count - 1);
}

void links_close(struct links *links)
{
    for (const struct link *link = links->all; link < links->all + links->count; link++)
        system_descriptor_close(link->socket);
}

void links_send(struct links *links, int candidate, struct notice header, const void *body)
{
    struct link *link = &links->all[candidate];
    if (link->state != LINK_UP || !system_descriptor_is_ours(link->socket))
        return;
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, header.length}};
    ssize_t sent = sendmsg(link->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                           MSG_DONTWAIT | MSG_NOSIGNAL);
    /* A socket gives its error once, and a read after that would look like the candidate's end. If
     * that has hung up, its last messages are still to be read. */
    if (sent >= 0 ? (size_t)sent < sizeof header + header.length
                  : errno != EPIPE && is_far(links, candidate))
        link_break(links, candidate, sent >= 0 || errno == EAGAIN ? ECONNRESET : errno);
}

static void link_read(struct links *links, int candidate)
{
    int socket = links->all[candidate].socket;
    if (system_descriptor_check(socket, "connection to the other PEs"))
        error_fatal("init", "%s", error_text());
    ssize_t got = recv(socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    if (got <= 0) {
        if (!got || (errno != EAGAIN && errno != EINTR))
            link_break(links, candidate, got ? errno : 0);
        return;
    }
    struct notice header;
    char *body;
    if (notice_receive(socket, &header, &body, NOTICE_BODY_MAX, clock_deadline(CONNECT_TIME)))
        link_break(links, candidate, ECONNRESET);
    else
        links->handlers->message(links->electorate->user, candidate, header, body);
    free(body);
}

static void link_call(struct links *links, int candidate)
{
    const struct electorate *electorate = links->electorate;
    struct link *link = &links->all[candidate];
    union ip_address callee = ip_seen_from(electorate->candidates[candidate].contact.addresses[0],
                                           &electorate->plan.own_address);
    link->socket = socket_start_connecting(&callee.any, ip_size(&callee));
    link->state = LINK_CALLING;
    link->next_try = clock_deadline(CONNECT_TIME);
    if (link->socket < 0)
        go_down(link, LINK_DOWN);
}

/* The candidate speaks first, so by now it has either shown that it is there, or the call has
 * failed.
 */
static void link_greet(struct links *links, int candidate)
{
    const struct electorate *electorate = links->electorate;
    struct link *link = &links->all[candidate];
    socket_tune(link->socket, electorate->plan.link_timeout);
    link->socket = contact_greet(&electorate->candidates[candidate].contact, link->socket,
                                 &electorate->plan, clock_deadline(CONNECT_TIME));
    if (link->socket < 0) {
        go_down(link, LINK_DOWN);
        return;
    }
    link->state = LINK_UP;
    link->is_cut = false;
    /* The network may have healed, so the other links get a moment before we say they are cut. */
    for (struct link *other = links->all; other < links->all + links->count; other++) {
        if (!other->is_cut || other->state == LINK_CLOSED)
            continue;
        go_down(other, LINK_DOWN);
        other->is_cut = false;
        other->cut_at = clock_deadline(TURN_TIME);
    }
    note_change(links, candidate);
}

int64_t links_watch(const struct links *links, struct pollfd sources[CANDIDATES_MAX])
{
    int64_t due = NEVER;
    for (int i = 0; i < CANDIDATES_MAX; i++) {
        const struct link *link = &links->all[i];
        sources[i] = (struct pollfd){i < links->count ? link->socket : -1, POLLIN, 0};
        if (i < links->count && (link->state == LINK_DOWN || link->state == LINK_CALLING))
            due = clock_earlier(clock_earlier(due, link->next_try),
                                link->is_cut ? NEVER : link->cut_at);
    }
    return due;
}

void links_serve(struct links *links, const struct pollfd sources[CANDIDATES_MAX])
{
    for (int i = 0; i < links->count; i++) {
        struct link *link = &links->all[i];
        bool has_event = sources[i].revents && sources[i].fd == link->socket;
        bool is_due = clock_now() >= link->next_try;
        if (link->state == LINK_UP && has_event)
            link_read(links, i);
        else if (link->state == LINK_CALLING && has_event)
            link_greet(links, i);
        else if (link->state == LINK_CALLING && is_due)
            go_down(link, LINK_DOWN);
        else if (link->state == LINK_DOWN && is_due)
            link_call(links, i);
        if (link->state != LINK_UP && !link->is_cut && clock_now() >= link->cut_at) {
            link->is_cut = true;
            note_change(links, i);
        }
    }
}
