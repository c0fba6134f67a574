/* Writing frames to a connection's socket, and reading them from it. */
#include "base/error.h"
#include "transport/wire_tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define WRITE_FRAMES_MOST 16
#define WRITE_PARTS_MOST (3 * WRITE_FRAMES_MOST + 2 * LINK_PARTS_MAX)
/* A read from a ring takes no system call, so it need not copy far ahead. */
#define RING_READ_AHEAD 256
/* Copying this much together costs less than the kernel's handling of parts (collbench). */
#define GATHER_MOST (4 * KIB + 256)

/* Takes up to `bytes` off the start of a list, and fills them from `source` unless that is NULL.
 * Returns how many the list was short of. */
static size_t list_advance(struct wire_list *list, size_t bytes, const char *source)
{
    for (; list->count && bytes; list->parts++, list->count--) {
        struct iovec *part = list->parts;
        size_t taken = size_min(bytes, part->iov_len);
        if (source) {
            memcpy(part->iov_base, source, taken);
            source += taken;
        }
        *part = (struct iovec){(char *)part->iov_base + taken, part->iov_len - taken};
        bytes -= taken;
        if (part->iov_len)
            break;
    }
    return bytes;
}

/* ---- Writing ---- */

void tcp_frame_end(struct wire *wire, struct tcp_connection *connection)
{
    struct tcp_frame *frame = STAILQ_FIRST(&connection->frames);
    STAILQ_REMOVE_HEAD(&connection->frames, entry);
    if (frame->cookie)
        connection->handlers->sent(connection->user, frame->cookie);
    if (UNLIKELY(frame->copy))
        pool_give(&wire->pool, frame->copy, LINK_BODY_MAX);
    pool_give(&wire->pool, frame, sizeof *frame);
}

struct tcp_frame *tcp_frame_add(struct wire *wire, struct tcp_connection *connection)
{
    struct tcp_frame *frame = pool_take(&wire->pool, sizeof *frame);
    STAILQ_INSERT_TAIL(&connection->frames, frame, entry);
    return frame;
}

static void frames_advance(struct wire *wire, struct tcp_connection *connection, size_t written)
{
    for (struct tcp_frame *frame; (frame = STAILQ_FIRST(&connection->frames));) {
        for (struct iovec *part = frame->parts; part < frame->parts + COUNT_OF(frame->parts);
             part++) {
            if (written < part->iov_len) {
                *part = (struct iovec){(char *)part->iov_base + written, part->iov_len - written};
                return;
            }
            written -= part->iov_len;
            part->iov_len = 0;
        }
        written = list_advance(&frame->list, written, NULL);
        if (frame->list.count)
            return;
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

/* A PE that has closed may have said why, so its connection fails only once that is read. The
 * frames stay until then, since one that ends before the loss is known counts as delivered. */
static void fail_write(struct wire *wire, struct tcp_connection *connection, int error)
{
    if (wire->links || connection->deadline || (error != EPIPE && error != ECONNRESET))
        tcp_connection_fail(wire, connection, error);
    else
        connection->write_error = connection->write_error ?: error;
}

void tcp_write(struct wire *wire, struct tcp_connection *connection)
{
    struct iovec parts[WRITE_PARTS_MOST];
    struct msghdr message = {.msg_iov = parts};
    const struct tcp_frame *frame = STAILQ_FIRST(&connection->frames);
    for (int i = 0; frame && i < WRITE_FRAMES_MOST; i++, frame = STAILQ_NEXT(frame, entry)) {
        if (message.msg_iovlen + COUNT_OF(frame->parts) + frame->list.count > COUNT_OF(parts))
            break;
        memcpy(parts + message.msg_iovlen, frame->parts, sizeof frame->parts);
        message.msg_iovlen += COUNT_OF(frame->parts);
        for (size_t part = 0; part < frame->list.count; part++)
            parts[message.msg_iovlen++] = frame->list.parts[part];
    }
    if (!connection->ring)
        tcp_check_ownership(connection, OWNERSHIP_TRUSTED);
    ssize_t written = connection->ring ? ring_write(connection->ring, parts, message.msg_iovlen)
                                       : send_parts(connection->socket, &message);
    if (written < 0 && errno != EAGAIN && errno != EINTR) {
        fail_write(wire, connection, errno);
        return;
    }
    if (UNLIKELY(connection->deadline) && written > 0)
        tcp_end_call(wire, connection);
    frames_advance(wire, connection, written < 0 ? 0 : (size_t)written);
    bool more = !STAILQ_EMPTY(&connection->frames);
    if (!more && connection->is_retired) {
        tcp_connection_close(wire, connection);
    } else if (more != connection->awaits_room && !connection->ring) {
        tcp_await_room(wire, connection, more);
    }
}

/* ---- Reading ---- */

static void body_begin(struct wire *wire, struct tcp_connection *connection, struct prefix prefix,
                       const char *arrived, size_t bytes)
{
    const char *header = connection->start + sizeof prefix;
    const struct wire_handlers *handlers = connection->handlers;
    if (handlers->scatter) {
        connection->list =
            handlers->scatter(connection->user, header, prefix.header_bytes, prefix.bytes);
    } else {
        connection->body =
            handlers->destination(connection->user, header, prefix.header_bytes, prefix.bytes);
        if ((connection->owns_body = !connection->body))
            connection->body = pool_take(&wire->pool, WIRE_BODY_MAX);
        connection->only_part = (struct iovec){connection->body, prefix.bytes};
        connection->list = (struct wire_list){.parts = &connection->only_part, .count = 1};
    }
    list_advance(&connection->list, bytes, arrived);
    connection->body_bytes = prefix.bytes;
    connection->body_due = prefix.bytes - bytes;
}

static void body_end(struct wire *wire, struct tcp_connection *connection)
{
    if (!connection->is_rejected)
        connection->handlers->received(connection->user, connection->start + sizeof(struct prefix),
                                       connection->start_bytes - sizeof(struct prefix),
                                       connection->body, connection->body_bytes);
    if (connection->owns_body)
        pool_give(&wire->pool, connection->body, WIRE_BODY_MAX);
    connection->body = NULL;
    connection->owns_body = false;
    connection->start_bytes = connection->body_due = 0;
}

/* Handles the whole frames in the wire's buffer, and keeps the rest. Returns false for nonsense. */
static bool parse(struct wire *wire, struct tcp_connection *connection, size_t left)
{
    const char *at = wire->buffer;
    for (struct prefix prefix; left >= sizeof prefix;) {
        memcpy(&prefix, at, sizeof prefix);
        size_t start = sizeof prefix + prefix.header_bytes;
        if (prefix.header_bytes > wire->header_most || prefix.bytes > wire->body_most ||
            connection->is_rejected)
            return false;
        if (left < start)
            break;
        if (left < start + prefix.bytes || (prefix.bytes && connection->handlers->scatter)) {
            memcpy(connection->start, at, connection->start_bytes = start);
            body_begin(wire, connection, prefix, at + start, size_min(left - start, prefix.bytes));
            if (connection->body_due)
                return true;
            body_end(wire, connection);
        } else {
            connection->handlers->received(connection->user, at + sizeof prefix,
                                           prefix.header_bytes, at + start, prefix.bytes);
        }
        at += start + prefix.bytes;
        left -= start + prefix.bytes;
    }
    memcpy(connection->start, at, connection->start_bytes = left);
    return true;
}

static ssize_t receive_parts(const struct tcp_connection *connection, struct iovec *parts,
                             size_t count)
{
    if (connection->ring)
        return ring_read(connection->ring, parts, count, count > 1 && connection->list.streams);
    if (count == 1)
        return recv(connection->socket, parts->iov_base, parts->iov_len, MSG_DONTWAIT);
    return recvmsg(connection->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
                   MSG_DONTWAIT);
}

static bool read_once(struct wire *wire, struct tcp_connection *connection)
{
    struct iovec parts[LINK_PARTS_MAX + 1];
    size_t due = connection->body_due, kept = due ? 0 : connection->start_bytes, count = 0;
    for (; due && count < connection->list.count; count++)
        parts[count] = connection->list.parts[count];
    size_t ahead = connection->ring && !kept ? RING_READ_AHEAD : READ_AHEAD;
    /* A body without a list is dropped into the buffer. */
    if (due && !count)
        ahead = size_min(due, READ_AHEAD);
    parts[count] = (struct iovec){wire->buffer + kept, ahead};
    ssize_t got = receive_parts(connection, parts, count + 1);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got <= 0) {
        tcp_connection_fail(wire, connection, got ? errno : connection->write_error);
        return true;
    }
    if ((size_t)got < due) {
        list_advance(&connection->list, (size_t)got, NULL);
        connection->body_due -= (size_t)got;
        return true;
    }
    if (due)
        body_end(wire, connection);
    memcpy(wire->buffer, connection->start, kept);
    if (!parse(wire, connection, kept + (size_t)got - due) || connection->is_rejected)
        tcp_connection_fail(wire, connection, EPROTO);
    return true;
}

bool tcp_read(struct wire *wire, struct tcp_connection *connection)
{
    bool had_body = connection->body_due, moved = read_once(wire, connection);
    /* A read that begins a body has usually left the rest of it in the socket. */
    if (!had_body && connection->body_due && connection->socket >= 0)
        read_once(wire, connection);
    return moved;
}
