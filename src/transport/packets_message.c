/* Matched messages. A message is sent eagerly, or the first bytes of a long one, as long as the
 * sender has credit. The rest is offered, and follows once the receiver has matched the message and
 * cleared it to be sent. So what a PE holds of one sender's unexpected messages is at most a window
 * of data, and a header for each send that is still waiting there. */
#include "transport/packets.h"

#include <errno.h>
#include <stdlib.h>

/* Of one message's data. Other packets for the same PE wait behind no more than this. */
#define IN_FLIGHT_MOST (2 * MIB)
/* A message of up to this part of the window is sent whole. With less, allreduce_1m of collbench is
 * slower, and with more, allgather_1m. */
#define EAGER_PARTS_OF_WINDOW 8
/* Of a longer one. It is enough to send while the clearance comes back. */
#define EAGER_START (128 * KIB)

static struct bucket *bucket_of(struct packets *packets, struct transport_tag tag)
{
    uint64_t mixed = (tag.key * 31 + tag.number) * UINT64_C(0x9e3779b97f4a7c15);
    return &packets->buckets[(mixed >> 32) % MATCH_BUCKETS];
}

static bool matches(const struct transport_request *request, const struct packet_header *header)
{
    return request->state.tag.key == header->message.tag.key &&
           request->state.tag.number == header->message.tag.number &&
           (request->state.peer == TRANSPORT_ANY_PE || request->state.peer == (int)header->from);
}

/* The request is in no list. Unless it has a callback, it may be gone on return. */
static void finish(struct packets *packets, struct transport_request *request, int status)
{
    request->status = status;
    if (request->callback)
        TAILQ_INSERT_TAIL(&packets->finished, request, state.entry);
    else
        atomic_store_explicit(&request->done, true, memory_order_release);
}

/* Takes the lock, unless the instance has failed. */
static int start(struct packets *packets, struct transport_request *request, int pe,
                 struct transport_tag tag, const void *buffer, size_t bytes)
{
    request->state = (__typeof__(request->state)){
        .tag = tag, .buffer = (char *)buffer, .room = bytes, .peer = pe};
    request->pe = pe;
    request->bytes = request->header_bytes = 0;
    int status = request->status = packets_lock(packets);
    atomic_store_explicit(&request->done, status != 0, memory_order_relaxed);
    return status;
}

static void send_control(struct packets *packets, struct peer *peer, enum packet_kind kind,
                         uint64_t value, bool yes)
{
    packets_single(packets, peer, (struct packet_record){value, 0, (uint16_t)kind, yes}, NULL);
}

/* ---- Sending ---- */

static void send_piece(struct packets *packets, struct peer *peer,
                       struct transport_request *request, enum packet_kind kind)
{
    uint32_t piece = packets_piece(request->bytes - request->state.moved);
    packets_single(packets, peer, (struct packet_record){0, piece, (uint16_t)kind, 0},
                   request->state.buffer + request->state.moved)
        ->request = request;
    request->state.moved += piece;
    request->state.in_flight += OVERHEAD_BYTES + piece;
}

/* Data goes out for one message after the other, in the order in which they were cleared. */
static void send_data(struct packets *packets, struct peer *peer)
{
    struct transport_request *request;
    TAILQ_FOREACH (request, &peer->sending, state.entry) {
        while (request->state.moved < request->bytes) {
            if (request->state.in_flight >= IN_FLIGHT_MOST)
                return;
            send_piece(packets, peer, request, PACKET_DATA);
        }
    }
}

static void finish_if_sent(struct packets *packets, struct peer *peer,
                           struct transport_request *request)
{
    if (request->state.in_flight || request->state.is_offered ||
        request->state.moved < request->bytes)
        return;
    TAILQ_REMOVE(&peer->sending, request, state.entry);
    finish(packets, request, 0);
}

void message_on_sent(struct packets *packets, const struct outgoing *packet)
{
    struct peer *peer = packets->peers[packet->pe];
    bool has_more = packet->request->bytes > packet->bytes;
    packet->request->state.in_flight -= OVERHEAD_BYTES + packet->bytes;
    finish_if_sent(packets, peer, packet->request);
    if (has_more)
        send_data(packets, peer);
}

int packets_send(struct transport *transport, int pe, struct transport_tag tag, const void *header,
                 size_t header_bytes, const void *data, size_t bytes,
                 struct transport_request *request)
{
    struct packets *packets = packets_of(transport);
    int status = start(packets, request, pe, tag, data, bytes);
    if (status)
        return status;
    struct peer *peer = packets_peer(packets, pe);
    size_t whole_most = size_max(WIRE_BODY_MAX, packets->eager_window / EAGER_PARTS_OF_WINDOW);
    size_t eager = bytes <= whole_most ? bytes : EAGER_START;
    uint32_t first = packets_piece(eager);
    bool has_credit = peer->eager_sent + OVERHEAD_BYTES + eager <= packets->eager_window;
    if (has_credit)
        peer->eager_sent += OVERHEAD_BYTES + eager;
    else
        eager = first = 0;
    request->bytes = bytes;
    request->state.is_send = true;
    request->state.is_offered = !has_credit || eager < bytes;
    request->state.id = request->state.is_offered ? ++peer->offers : 0;
    request->state.moved = first;
    request->state.in_flight = OVERHEAD_BYTES + first;
    TAILQ_INSERT_TAIL(request->state.is_offered ? &peer->offered : &peer->sending, request,
                      state.entry);

    struct outgoing *packet = packets_single(
        packets, peer, (struct packet_record){request->state.id, first, PACKET_MESSAGE, 0}, data);
    packet->request = request;
    packet->header.message.tag = tag;
    packet->header.message.bytes = bytes;
    if (header_bytes)
        memcpy(packet->header.message.header, header, header_bytes);
    packet->header_bytes = PACKET_HEADER_MESSAGE + header_bytes;
    while (request->state.moved < eager)
        send_piece(packets, peer, request, PACKET_REST);
    packets_unlock(packets);
    return 0;
}

static bool take_clearance(struct packets *packets, struct peer *peer, uint64_t id, bool wanted)
{
    struct transport_request *request;
    TAILQ_FOREACH (request, &peer->offered, state.entry)
        if (request->state.id == id)
            break;
    if (!request)
        return false;
    TAILQ_REMOVE(&peer->offered, request, state.entry);
    TAILQ_INSERT_TAIL(&peer->sending, request, state.entry);
    request->state.is_offered = false;
    if (!wanted)
        request->state.moved = request->bytes;
    finish_if_sent(packets, peer, request);
    send_data(packets, peer);
    return true;
}

/* ---- Receiving ---- */

static void store(struct transport_request *request, const char *data, size_t bytes)
{
    if (request->read)
        request->read(request, request->state.moved, data, bytes);
    else if (data != request->state.buffer + request->state.moved)
        memcpy(request->state.buffer + request->state.moved, data, bytes);
    request->state.moved += bytes;
}

static void return_credit(struct packets *packets, struct peer *peer, size_t bytes)
{
    peer->eager_consumed += bytes;
    if (peer->eager_consumed < packets->eager_window / 2)
        return;
    send_control(packets, peer, PACKET_CREDIT, peer->eager_consumed, false);
    peer->eager_held -= peer->eager_consumed;
    peer->eager_consumed = 0;
}

static bool is_offer(const struct arrival *packet) { return packet->header->record.symaddr; }

/* An offer without data has used no credit. */
static size_t credit_used(const struct arrival *packet)
{
    if (is_offer(packet))
        return packet->bytes ? OVERHEAD_BYTES + packet->bytes : 0;
    return OVERHEAD_BYTES + packet->header->message.bytes;
}

/* Shows the header to the request that it has matched, which decides its status, and answers an
 * offer. */
static void introduce(struct packets *packets, struct transport_request *request,
                      const struct arrival *packet)
{
    const struct packet_header *header = packet->header;
    request->pe = (int)header->from;
    request->bytes = header->message.bytes;
    request->header_bytes = packet->header_bytes - PACKET_HEADER_MESSAGE;
    memcpy(request->header, header->message.header, request->header_bytes);
    request->status = request->accept && !request->accept(request) ? -EPROTO
                      : request->bytes > request->state.room       ? -EMSGSIZE
                                                                   : 0;
    struct peer *peer = packets->peers[request->pe];
    if (!is_offer(packet))
        return;
    send_control(packets, peer, PACKET_CLEAR_TO_SEND, header->record.symaddr, !request->status);
    if (!request->status && packet->bytes < request->bytes)
        TAILQ_INSERT_TAIL(&peer->receiving, request, state.entry);
}

/* Takes the eager data of a message that has been introduced. */
static void consume(struct packets *packets, struct transport_request *request,
                    const struct arrival *packet)
{
    if (!request->status && packet->bytes)
        store(request, packet->body, packet->bytes);
    struct peer *peer = packets->peers[request->pe];
    return_credit(packets, peer, credit_used(packet));
    if (request->status || packet->bytes == request->bytes)
        finish(packets, request, request->status);
    else if (!is_offer(packet))
        peer->rest.request = request;
}

int packets_receive(struct transport *transport, int pe, struct transport_tag tag, void *buffer,
                    size_t bytes, struct transport_request *request)
{
    struct packets *packets = packets_of(transport);
    int status = start(packets, request, pe, tag, buffer, bytes);
    if (status)
        return status;
    struct bucket *bucket = bucket_of(packets, tag);
    struct incoming *kept;
    TAILQ_FOREACH (kept, &bucket->unexpected, entry)
        if (matches(request, &kept->header))
            break;
    if (kept) {
        TAILQ_REMOVE(&bucket->unexpected, kept, entry);
        struct peer *peer = packets->peers[kept->header.from];
        if (peer->rest.kept == kept)
            peer->rest.kept = NULL;
        struct arrival packet = incoming_arrival(kept);
        introduce(packets, request, &packet);
        consume(packets, request, &packet);
        free(kept);
    } else {
        request->state.is_posted = true;
        TAILQ_INSERT_TAIL(&bucket->posted, request, state.entry);
    }
    packets_unlock(packets);
    return 0;
}

static void unpost(struct packets *packets, struct transport_request *request)
{
    TAILQ_REMOVE(&bucket_of(packets, request->state.tag)->posted, request, state.entry);
    request->state.is_posted = false;
}

/* Returns the first posted receive that the message matches, already introduced; or NULL. */
static struct transport_request *match_posted(struct packets *packets, const struct arrival *packet)
{
    struct transport_request *request;
    TAILQ_FOREACH (request, &bucket_of(packets, packet->header->message.tag)->posted, state.entry)
        if (matches(request, packet->header))
            break;
    if (request) {
        unpost(packets, request);
        introduce(packets, request, packet);
    }
    return request;
}

static bool is_sound(const struct packets *packets, const struct peer *peer,
                     const struct arrival *packet)
{
    const struct packet_header *header = packet->header;
    return !peer->rest.bytes && packet->header_bytes >= PACKET_HEADER_MESSAGE &&
           packet->bytes <= header->message.bytes &&
           (is_offer(packet) || header->message.bytes <= packets->eager_window);
}

/* Never the memory of an unexpected message, which a receive may free before the body is there. */
void *message_destination(struct packets *packets, struct peer *peer, const struct arrival *packet)
{
    enum packet_kind kind = packet->header->record.kind;
    struct transport_request *request =
        kind == PACKET_REST ? peer->rest.request : TAILQ_FIRST(&peer->receiving);
    if (kind == PACKET_MESSAGE)
        request = peer->arriving =
            is_sound(packets, peer, packet) ? match_posted(packets, packet) : NULL;
    if (!request || request->status || request->read ||
        packet->bytes > request->bytes - request->state.moved)
        return NULL;
    return request->state.buffer + request->state.moved;
}

bool message_handle(struct packets *packets, struct peer *peer, const struct arrival *packet)
{
    if (!is_sound(packets, peer, packet) ||
        (peer->eager_held += credit_used(packet)) > packets->eager_window)
        return false;
    struct transport_request *request = peer->arriving ?: match_posted(packets, packet);
    peer->arriving = NULL;
    peer->rest.bytes = is_offer(packet) ? 0 : packet->header->message.bytes - packet->bytes;
    if (request) {
        consume(packets, request, packet);
        return true;
    }
    struct incoming *kept = packets_keep(
        &bucket_of(packets, packet->header->message.tag)->unexpected, packet, peer->rest.bytes);
    peer->rest.kept = peer->rest.bytes ? kept : NULL;
    return true;
}

static bool take_rest(struct packets *packets, struct peer *peer, const char *data, size_t bytes)
{
    if (!bytes || bytes > peer->rest.bytes)
        return false;
    struct transport_request *request = peer->rest.request;
    struct incoming *kept = peer->rest.kept;
    if (request)
        store(request, data, bytes);
    if (kept) {
        memcpy(kept->body + kept->bytes, data, bytes);
        kept->bytes += bytes;
    }
    if ((peer->rest.bytes -= bytes))
        return true;
    peer->rest.request = NULL;
    peer->rest.kept = NULL;
    if (request)
        finish(packets, request, 0);
    return true;
}

static bool take_data(struct packets *packets, struct peer *peer, const char *data, size_t bytes)
{
    struct transport_request *request = TAILQ_FIRST(&peer->receiving);
    if (!request || !bytes || bytes > request->bytes - request->state.moved)
        return false;
    store(request, data, bytes);
    if (request->state.moved == request->bytes) {
        TAILQ_REMOVE(&peer->receiving, request, state.entry);
        finish(packets, request, 0);
    }
    return true;
}

bool message_handle_record(struct packets *packets, struct peer *peer,
                           const struct packet_record *record, const char *data)
{
    if (record->kind == PACKET_DATA)
        return take_data(packets, peer, data, record->size);
    if (record->kind == PACKET_REST)
        return take_rest(packets, peer, data, record->size);
    if (record->kind == PACKET_CLEAR_TO_SEND)
        return take_clearance(packets, peer, record->symaddr, record->op);
    if (record->symaddr > peer->eager_sent)
        return false;
    peer->eager_sent -= record->symaddr;
    return true;
}

/* ---- Giving up ---- */

bool packets_cancel(struct transport *transport, struct transport_request *request)
{
    struct packets *packets = packets_of(transport);
    bool failed = packets_status(packets) && packets_halt(packets), withdrawn = false;
    pthread_mutex_lock(&packets->lock);
    if (request->state.is_posted) {
        unpost(packets, request);
        request->status = -ECANCELED;
        request->done = withdrawn = true;
    } else if (failed && !request->done) {
        /* The halt has finished it, and it waits for its callback. */
        TAILQ_REMOVE(&packets->finished, request, state.entry);
        request->done = withdrawn = true;
    }
    pthread_mutex_unlock(&packets->lock);
    return withdrawn;
}

static void fail_list(struct packets *packets, struct requests *list, int status)
{
    for (struct transport_request *request; (request = TAILQ_FIRST(list));) {
        TAILQ_REMOVE(list, request, state.entry);
        request->state.is_posted = false;
        finish(packets, request, status);
    }
}

void message_fail_all(struct packets *packets, int status)
{
    for (size_t i = 0; i < MATCH_BUCKETS; i++)
        fail_list(packets, &packets->buckets[i].posted, status);
    for (int pe = 0; pe < packets->base.plan.npes; pe++) {
        struct peer *peer = packets->peers[pe];
        if (!peer)
            continue;
        struct transport_request *request;
        TAILQ_FOREACH (request, &peer->receiving, state.entry)
            if (request == peer->arriving)
                break;
        if (peer->arriving && !request)
            finish(packets, peer->arriving, status);
        if (peer->rest.request)
            finish(packets, peer->rest.request, status);
        peer->arriving = peer->rest.request = NULL;
        fail_list(packets, &peer->offered, status);
        fail_list(packets, &peer->sending, status);
        fail_list(packets, &peer->receiving, status);
    }
}
