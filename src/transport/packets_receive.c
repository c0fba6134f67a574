/* Carries out what other PEs send. Every address and length is checked before it is used. */
#include "base/error.h"
#include "transport/packets.h"

#include <isomem/fast.h>
#include <stdlib.h>

struct delivery {
    struct packets *packets;
    struct peer *peer;
    bool replied;
};

/* Large data is read as it leaves, which may be after later records have taken effect. An issuer
 * that wants order holds those back: see packets_fence(). */
static void reply(struct delivery *delivery, const void *data, uint32_t bytes)
{
    struct packet_record record = {0, bytes, PACKET_REPLY, 0};
    if (bytes > COALESCE_MOST)
        packets_single(delivery->packets, delivery->peer, record, data);
    else
        packets_batch(delivery->packets, delivery->peer, record, data);
    delivery->replied = true;
}

static bool take_reply(const struct delivery *delivery, const char *data, size_t bytes)
{
    struct peer *peer = delivery->peer;
    struct pending_reply *pending = STAILQ_FIRST(&peer->replies);
    if (!pending || pending->bytes != bytes)
        return false;
    STAILQ_REMOVE_HEAD(&peer->replies, entry);
    if (bytes && data != pending->dest)
        copy_bytes(pending->dest, data, bytes);
    delivery->packets->backlog -= OVERHEAD_BYTES + bytes;
    if (pending->number == peer->issued) {
        LIST_REMOVE(peer, open);
        peer->is_open = false;
    }
    /* Pairs with the acquire in await_completion(): the data is there before that returns. */
    atomic_store_explicit(&peer->completed, pending->number, memory_order_release);
    pool_give(&delivery->packets->pool, pending, sizeof *pending);
    return true;
}

static void apply_atomic(struct delivery *delivery, const struct packet_record *record, void *word,
                         const char *data)
{
    struct atomic_op op = {record->op, record->size, 0, 0};
    memcpy(&op.value, data, sizeof op.value);
    if (op.kind == ATOMIC_COMPARE_SWAP)
        memcpy(&op.expected, data + sizeof op.value, sizeof op.expected);
    uint64_t old = atomic_apply(word, &op);
    if (record->kind == PACKET_FETCH)
        reply(delivery, &old, record->size);
}

static bool handle_record(void *user, const struct packet_record *record, const char *data)
{
    struct delivery *delivery = user;
    switch (record->kind) {
    case PACKET_REPLY: return take_reply(delivery, data, record->size);
    case PACKET_FLUSH: reply(delivery, NULL, 0); return true;
    default: break;
    }
    void *at = space_resolve(delivery->packets->base.plan.space, record->symaddr, record->size);
    if (!at)
        return false;
    if (record->kind == PACKET_GET) {
        reply(delivery, at, record->size);
    } else if (record->kind == PACKET_PUT) {
        /* A fence between two puts sends nothing, so each put is ordered behind the last. */
        isomem_fence_stores();
        if (data != at)
            copy_bytes(at, data, record->size);
    } else {
        apply_atomic(delivery, record, at, data);
    }
    return true;
}

/* NULL if nobody listens at the packet's port. */
static const struct transport_receiver *unwrap(const struct packets *packets,
                                               const struct received_packet *arrival,
                                               struct transport_packet *packet)
{
    const struct packet_header *header = arrival->header;
    *packet =
        (struct transport_packet){(int)header->from, header->carried,
                                  arrival->body,     arrival->header_bytes - PACKET_HEADER_SHORT,
                                  arrival->bytes,    NULL};
    return header->record.op < PORTS && packets->receivers[header->record.op].received
               ? &packets->receivers[header->record.op]
               : NULL;
}

bool packets_handle(struct packets *packets, struct peer *peer,
                    const struct received_packet *packet)
{
    const struct packet_header *header = packet->header;
    if (header->record.kind == PACKET_CARRIED) {
        struct transport_packet carried;
        const struct transport_receiver *receiver = unwrap(packets, packet, &carried);
        return receiver && receiver->received(receiver->user, &carried);
    }
    struct delivery delivery = {packets, peer, false};
    bool sound =
        packet_parse(&header->record, packet->body, packet->bytes, handle_record, &delivery);
    if (sound && packet->header_bytes != PACKET_HEADER_SHORT)
        sound = packet->header_bytes == PACKET_HEADER_SIGNAL &&
                packet_parse(&header->signal.record, (const char *)&header->signal.value,
                             sizeof header->signal.value, handle_record, &delivery);
    if (delivery.replied) {
        /* Whoever is told that its puts are complete may tell our neighbours. */
        isomem_fence_all();
        packets_seal(packets, peer);
    }
    return sound;
}

static void keep_early(struct peer *peer, const struct received_packet *packet)
{
    struct incoming *kept = error_calloc(1, sizeof *kept + packet->bytes, "network");
    kept->header_bytes = packet->header_bytes;
    kept->bytes = packet->bytes;
    memcpy(&kept->header, packet->header, packet->header_bytes);
    if (packet->bytes)
        memcpy(kept->body, packet->body, packet->bytes);
    TAILQ_INSERT_TAIL(&peer->early, kept, entry);
}

static void deliver(struct packets *packets, struct peer *peer, struct received_packet packet)
{
    peer->next_in++;
    if (!packets_handle(packets, peer, &packet))
        error_fatal("network",
                    "PE %d sent a request that is malformed, misaligned or outside symmetric "
                    "memory; check the alignment of its atomics",
                    peer->pe);
}

static struct incoming *take_next_early(struct peer *peer)
{
    struct incoming *kept;
    TAILQ_FOREACH (kept, &peer->early, entry)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that is freed has left the list. */
        if (kept->header.sequence == peer->next_in)
            break;
    if (kept)
        TAILQ_REMOVE(&peer->early, kept, entry);
    return kept;
}

/* Copies the header, and returns its sender; or NULL if it is not from a PE of this job. */
static struct peer *identify(struct packets *packets, struct packet_header *header,
                             const void *unaligned, size_t header_bytes, size_t bytes)
{
    if (!packets->wire || header_bytes < PACKET_HEADER_SHORT || header_bytes > sizeof *header ||
        bytes > WIRE_BODY_MAX)
        return NULL;
    memcpy(header, unaligned, header_bytes);
    if (header->token != packets->token || header->from >= (uint32_t)packets->base.plan.npes)
        return NULL;
    return packets_peer(packets, (int)header->from);
}

/* Only a packet whose turn it is may be written to its destination. */
void *packets_destination(void *user, const void *unaligned, size_t header_bytes, size_t bytes)
{
    struct packets *packets = user;
    struct packet_header header;
    struct peer *peer = identify(packets, &header, unaligned, header_bytes, bytes);
    if (!peer || packets->is_halting || header.sequence != peer->next_in ||
        header.record.size != bytes)
        return NULL;
    const struct pending_reply *pending = STAILQ_FIRST(&peer->replies);
    switch (header.record.kind) {
    case PACKET_PUT:
        isomem_fence_stores();
        return space_resolve(packets->base.plan.space, header.record.symaddr, bytes);
    case PACKET_REPLY: return pending && pending->bytes == bytes ? pending->dest : NULL;
    case PACKET_CARRIED: {
        struct transport_packet carried;
        const struct transport_receiver *receiver = unwrap(
            packets, &(struct received_packet){&header, NULL, header_bytes, bytes}, &carried);
        return receiver && receiver->destination ? receiver->destination(receiver->user, &carried)
                                                 : NULL;
    }
    default: return NULL;
    }
}

void packets_on_received(void *user, const void *unaligned, size_t header_bytes, const void *body,
                         size_t bytes)
{
    struct packets *packets = user;
    struct packet_header header;
    struct peer *peer = identify(packets, &header, unaligned, header_bytes, bytes);
    struct received_packet packet = {&header, body, header_bytes, bytes};
    if (!peer || packets_hear_cause(packets, peer, &packet) || packets->is_halting)
        return;
    if (header.sequence != peer->next_in) {
        keep_early(peer, &packet);
        return;
    }
    deliver(packets, peer, packet);
    for (struct incoming *kept; (kept = take_next_early(peer)); free(kept))
        deliver(
            packets, peer,
            (struct received_packet){&kept->header, kept->body, kept->header_bytes, kept->bytes});
}
