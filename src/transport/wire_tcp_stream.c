#include "base/error.h"
#include "transport/wire_tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define WRITE_FRAMES_MOST 16
/* Copying this much together costs less than the kernel's handling of parts (collbench). */
#define GATHER_MOST (4 * KIB + 256)

/* ---- Writing ---- */

void tcp_frame_end(struct wire *wire, struct connection *connection)
{
    struct frame *frame = STAILQ_FIRST(&connection->frames);
    STAILQ_REMOVE_HEAD(&connection->frames, entry);
    if (frame->cookie)
        wire->plan.handlers->sent(wire->plan.user, frame->cookie);
    pool_give(&wire->pool, frame, sizeof *frame);
}

struct frame *tcp_frame_add(struct wire *wire, struct connection *connection)
{
    struct frame *frame = pool_take(&wire->pool, sizeof *frame);
    STAILQ_INSERT_TAIL(&connection->frames, frame, entry);
    return frame;
}

static void frames_advance(struct wire *wire, struct connection *connection, size_t written)
{
    for (struct frame *frame; (frame = STAILQ_FIRST(&connection->frames));) {
        for (struct iovec *part = frame->parts; part < frame->parts + COUNT_OF(frame->parts);
             part++) {
            if (written < part->iov_len) {
                *part = (struct iovec){(char *)part->iov_base + written, part->iov_len - written};
                return;
            }
            written -= part->iov_len;
            part->iov_len = 0;
        }
        tcp_frame_end(wire, connection);
    }
}

static ssize_t send_parts(int socket, const struct msghdr *message)
{
    char gathered[GATHER_MOST], *end = gathered;
    const struct iovec *parts = message->msg_iov;
    size_t bytes = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        bytes += parts[i].iov_len;
    if (bytes > sizeof gathered)
        return sendmsg(socket, message, MSG_DONTWAIT | MSG_NOSIGNAL);
    for (size_t i = 0; i < message->msg_iovlen; i++)
        if (parts[i].iov_len)
            end = mempcpy(end, parts[i].iov_base, parts[i].iov_len);
    return send(socket, gathered, bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void tcp_write(struct wire *wire, struct connection *connection)
{
    struct iovec parts[3 * WRITE_FRAMES_MOST];
    struct msghdr message = {.msg_iov = parts};
    const struct frame *frame;
    STAILQ_FOREACH (frame, &connection->frames, entry) {
        if (message.msg_iovlen == COUNT_OF(parts))
            break;
        memcpy(parts + message.msg_iovlen, frame->parts, sizeof frame->parts);
        message.msg_iovlen += COUNT_OF(frame->parts);
    }
    tcp_check_ownership(connection, OWNERSHIP_TRUSTED);
    ssize_t written = send_parts(connection->socket, &message);
    if (written < 0 && errno != EAGAIN && errno != EINTR) {
        tcp_connection_fail(wire, connection, errno);
        return;
    }
    if (UNLIKELY(connection->deadline) && written > 0)
        tcp_end_call(wire, connection);
    frames_advance(wire, connection, written < 0 ? 0 : (size_t)written);
    bool more = !STAILQ_EMPTY(&connection->frames);
    if (!more && connection->is_retired) {
        tcp_connection_close(wire, connection);
    } else if (more != connection->awaits_room) {
        tcp_await_room(wire, connection, more);
    }
}

/* ---- Reading ---- */

static void body_begin(struct wire *wire, struct connection *connection, struct prefix prefix,
                       const char *arrived, size_t bytes)
{
    connection->body = wire->plan.handlers->destination(
        wire->plan.user, connection->start + sizeof prefix, prefix.header_bytes, prefix.bytes);
    if ((connection->owns_body = !connection->body))
        connection->body = pool_take(&wire->pool, WIRE_BODY_MAX);
    memcpy(connection->body, arrived, bytes);
    connection->body_bytes = prefix.bytes;
    connection->body_filled = bytes;
}

static void body_end(struct wire *wire, struct connection *connection)
{
    wire->plan.handlers->received(wire->plan.user, connection->start + sizeof(struct prefix),
                                  connection->start_bytes - sizeof(struct prefix), connection->body,
                                  connection->body_bytes);
    if (connection->owns_body)
        pool_give(&wire->pool, connection->body, WIRE_BODY_MAX);
    connection->body = NULL;
    connection->owns_body = false;
    connection->start_bytes = 0;
}

/* Handles the whole frames in the wire's buffer, and keeps the rest. Returns false for nonsense. */
static bool parse(struct wire *wire, struct connection *connection, size_t left)
{
    const char *at = wire->buffer;
    for (struct prefix prefix; left >= sizeof prefix;) {
        memcpy(&prefix, at, sizeof prefix);
        size_t start = sizeof prefix + prefix.header_bytes;
        if (prefix.header_bytes > WIRE_HEADER_MAX || prefix.bytes > WIRE_BODY_MAX)
            return false;
        if (left < start)
            break;
        if (left < start + prefix.bytes) {
            memcpy(connection->start, at, connection->start_bytes = start);
            body_begin(wire, connection, prefix, at + start, left - start);
            return true;
        }
        wire->plan.handlers->received(wire->plan.user, at + sizeof prefix, prefix.header_bytes,
                                      at + start, prefix.bytes);
        at += start + prefix.bytes;
        left -= start + prefix.bytes;
    }
    memcpy(connection->start, at, connection->start_bytes = left);
    return true;
}

static bool read_once(struct wire *wire, struct connection *connection)
{
    size_t kept = connection->body ? 0 : connection->start_bytes, due = 0;
    ssize_t got;
    if (connection->body) {
        due = connection->body_bytes - connection->body_filled;
        struct iovec parts[] = {{connection->body + connection->body_filled, due},
                                {wire->buffer, READ_AHEAD}};
        got = recvmsg(connection->socket,
                      &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)},
                      MSG_DONTWAIT);
    } else {
        got = recv(connection->socket, wire->buffer + kept, READ_AHEAD, MSG_DONTWAIT);
    }
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got <= 0) {
        tcp_connection_fail(wire, connection, got ? errno : 0);
        return true;
    }
    if ((size_t)got < due) {
        connection->body_filled += (size_t)got;
        return true;
    }
    if (due)
        body_end(wire, connection);
    memcpy(wire->buffer, connection->start, kept);
    if (!parse(wire, connection, kept + (size_t)got - due))
        tcp_connection_fail(wire, connection, EPROTO);
    return true;
}

bool tcp_read(struct wire *wire, struct connection *connection)
{
    bool had_body = connection->body, moved = read_once(wire, connection);
    /* A read that begins a body has usually left the rest of it in the socket. */
    if (!had_body && connection->body && connection->socket >= 0)
        read_once(wire, connection);
    return moved;
}
