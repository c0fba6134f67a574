/* Gathering records into packets, and handing those to the wire. */
#include "base/cancel.h"
#include "base/error.h"
#include "transport/packets.h"

#include <stdlib.h>
#include <string.h>

/* A batch grows as it fills, so that many peers with a few records each cost little. The sizes
 * include the header, and so are the pool's. */
#define BATCH_LEAST 512
#define BATCH_GROWTH 16
#define BATCH_MOST (128 * KIB - sizeof(struct outgoing))

static struct outgoing *outgoing_take(struct packets *packets, size_t room)
{
    struct outgoing *packet = pool_take(&packets->pool, sizeof *packet + room);
    packet->room = room;
    return packet;
}

static void outgoing_give(struct packets *packets, struct outgoing *packet)
{
    pool_give(&packets->pool, packet, sizeof *packet + packet->room);
}

static void outgoing_start(struct outgoing *packet, struct packet_record record)
{
    packet->header.record = record;
    packet->header_bytes = PACKET_HEADER_SHORT;
    packet->bytes = 0;
    packet->unsent = NULL;
    packet->cookie = NULL;
}

static void make_ready(struct packets *packets, struct peer *peer, struct outgoing *packet)
{
    packet->pe = peer->pe;
    packet->header.from = (uint32_t)packets->base.plan.pe;
    packet->header.sequence = peer->next_out++;
    packets->backlog += sizeof *packet + packet->bytes;
    TAILQ_INSERT_TAIL(&packets->ready, packet, entry);
}

void packets_seal(struct packets *packets, struct peer *peer)
{
    struct outgoing *batch = peer->batch;
    if (!batch)
        return;
    peer->batch = NULL;
    packets->held_bytes -= batch->room;
    batch->body = batch->records;
    make_ready(packets, peer, batch);
}

void packets_seal_all(struct packets *packets)
{
    for (struct peer *peer; (peer = SLIST_FIRST(&packets->held));) {
        SLIST_REMOVE_HEAD(&packets->held, held);
        peer->is_held = false;
        packets_seal(packets, peer);
    }
    atomic_store_explicit(&packets->holding, false, memory_order_relaxed);
}

void packets_seal_burst(struct packets *packets)
{
    burst_end(&packets->burst);
    packets_seal_all(packets);
}

static struct outgoing *batch_make_room(struct packets *packets, struct peer *peer, size_t length)
{
    if (packets->held_bytes > BACKLOG_MOST)
        packets_seal_all(packets);
    if (peer->batch && peer->batch->bytes + length > BATCH_MOST)
        packets_seal(packets, peer);
    struct outgoing *old = peer->batch;
    size_t used = old ? old->bytes : 0, size = BATCH_LEAST;
    while (size < sizeof *old + used + length)
        size *= BATCH_GROWTH;
    peer->batch = outgoing_take(packets, size - sizeof *old);
    outgoing_start(peer->batch, (struct packet_record){.kind = PACKET_BATCH});
    if (old) {
        memcpy(peer->batch->records, old->records, peer->batch->bytes = used);
        packets->held_bytes -= old->room;
        outgoing_give(packets, old);
    }
    packets->held_bytes += peer->batch->room;
    if (!peer->is_held)
        SLIST_INSERT_HEAD(&packets->held, peer, held);
    peer->is_held = true;
    packets->holding = true;
    return peer->batch;
}

void packets_batch(struct packets *packets, struct peer *peer, struct packet_record record,
                   const void *data)
{
    size_t bytes = packet_data_bytes(&record), length = sizeof record + packet_padded(bytes);
    struct outgoing *batch = peer->batch;
    if (UNLIKELY(!batch || batch->bytes + length > batch->room))
        batch = batch_make_room(packets, peer, length);
    char *at = batch->records + batch->bytes;
    batch->bytes += length;
    memset(at + length - sizeof(uint64_t), 0, sizeof(uint64_t)); /* the padding */
    memcpy(at, &record, sizeof record);
    if (data)
        copy_bytes(at + sizeof record, data, bytes);
}

struct outgoing *packets_single(struct packets *packets, struct peer *peer,
                                struct packet_record record, const void *data)
{
    packets_seal(packets, peer);
    struct outgoing *packet = outgoing_take(packets, 0);
    outgoing_start(packet, record);
    packet->body = data;
    packet->bytes = record.size;
    make_ready(packets, peer, packet);
    return packet;
}

void packets_carry(struct packets *packets, enum packet_port port,
                   const struct transport_packet *packet)
{
    struct packet_record record = {0, (uint32_t)packet->bytes, PACKET_CARRIED, (uint16_t)port};
    struct outgoing *outgoing =
        packets_single(packets, packets_peer(packets, packet->pe), record, packet->body);
    memcpy(outgoing->header.carried, packet->header, packet->header_bytes);
    outgoing->header_bytes += packet->header_bytes;
    outgoing->cookie = packet->cookie;
}

/* NULL if it cannot be had, and then the peer counts as lost. */
static const struct peer_address *peer_address(struct packets *packets, struct peer *peer)
{
    void *address;
    if (LIKELY(peer->address))
        return peer->address;
    if (bootstrap_get(packets->base.plan.bootstrap, peer->pe, packets->address_key, &address,
                      &(size_t){0}))
        packets_on_lost(packets, peer->pe, "its address cannot be fetched", false);
    return peer->address = address;
}

void packets_dispatch(struct packets *packets)
{
    if (TAILQ_EMPTY(&packets->ready))
        return;
    DEFER_CANCELLATION;
    for (struct outgoing *packet; (packet = TAILQ_FIRST(&packets->ready));) {
        TAILQ_REMOVE(&packets->ready, packet, entry);
        TAILQ_INSERT_TAIL(&packets->in_flight, packet, entry);
        const struct peer_address *address = peer_address(packets, packets->peers[packet->pe]);
        if (UNLIKELY(!address)) {
            packets_on_sent(packets, packet);
            continue;
        }
        const struct outgoing *next = TAILQ_FIRST(&packets->ready);
        packet->header.token = address->token;
        packets->operations->send(
            packets->wire, &(struct wire_message){packet->pe, address->wire, &packet->header,
                                                  packet->body, packet->header_bytes, packet->bytes,
                                                  packet, next && next->pe == packet->pe});
    }
}

void packets_on_sent(void *user, void *cookie)
{
    struct packets *packets = user;
    struct outgoing *packet = cookie;
    if (UNLIKELY(!packets->wire))
        return; /* The wire is closing, and the halt frees what was in flight. */
    TAILQ_REMOVE(&packets->in_flight, packet, entry);
    packets->backlog -= sizeof *packet + packet->bytes;
    if (packet->unsent)
        --*packet->unsent;
    if (packet->cookie && !packets_status(packets)) {
        const struct transport_receiver *receiver = &packets->receivers[packet->header.record.op];
        receiver->sent(receiver->user, packet->cookie, packet->bytes);
    }
    outgoing_give(packets, packet);
}
