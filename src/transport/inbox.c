/* Carries out what other PEs send. Every place and length is checked here before it is used. */
#include "base/error.h"
#include "transport/post.h"

#include <isomem/fast.h>
#include <stdlib.h>

struct delivery {
    struct remote *remote;
    struct peer *peer;
    bool answered;
};

static void answer(struct delivery *delivery, const void *data, uint32_t bytes)
{
    post_record(delivery->remote, delivery->peer, (struct record){0, bytes, RECORD_ANSWER, 0}, data,
                NULL);
    delivery->answered = true;
}

static void keep(struct letters *letters, struct envelope envelope, const void *data, size_t bytes)
{
    struct letter *letter = malloc(sizeof *letter + bytes);
    if (!letter)
        error_fatal("network", "no private memory is left for %zu bytes", bytes);
    *letter = (struct letter){.envelope = envelope, .bytes = bytes};
    if (bytes)
        memcpy(letter->data, data, bytes);
    STAILQ_INSERT_TAIL(letters, letter, entry);
}

static bool take_answer(const struct delivery *delivery, const char *data, size_t bytes)
{
    struct peer *peer = delivery->peer;
    struct question *question = STAILQ_FIRST(&peer->questions);
    if (!question || question->bytes != bytes)
        return false;
    STAILQ_REMOVE_HEAD(&peer->questions, entry);
    if (bytes)
        copy_bytes(question->dest, data, bytes);
    delivery->remote->backlog -= QUESTION_COST + bytes;
    if (question->ticket == peer->issued) {
        LIST_REMOVE(peer, open);
        peer->is_open = false;
    }
    /* Pairs with the acquire in remote.c's waits: the data is there before they return. */
    atomic_store_explicit(&peer->completed, question->ticket, memory_order_release);
    free(question);
    return true;
}

static void apply_atomic(struct delivery *delivery, const struct record *record, void *word,
                         const char *data)
{
    struct atomic_op op = {record->op, record->size, 0, 0};
    memcpy(&op.value, data, sizeof op.value);
    if (op.kind == ATOMIC_COMPARE_SWAP)
        memcpy(&op.expected, data + sizeof op.value, sizeof op.expected);
    uint64_t old = atomic_apply(word, &op);
    if (record->kind == RECORD_FETCH)
        answer(delivery, &old, record->size);
}

static bool reader_take(const struct peer *peer, struct reader *reader, const char *data,
                        size_t bytes)
{
    if (bytes > reader->bytes - reader->done || (!bytes && reader->bytes))
        error_fatal(reader->call,
                    "PE %d sent %zu bytes where %zu were due; all PEs of a team must make the same "
                    "collective calls, one at a time",
                    peer->pe, bytes, reader->bytes - reader->done);
    if (bytes)
        reader->read(reader->user, reader->done, data, bytes);
    reader->done += bytes;
    if (reader->done < reader->bytes)
        return false;
    LIST_REMOVE(reader, entry);
    reader->finished = true; /* and may be gone at once */
    return true;
}

void inbox_add_reader(struct peer *peer, struct reader *reader)
{
    LIST_INSERT_HEAD(&peer->readers, reader, entry);
    bool finished = false;
    for (struct letter *letter = STAILQ_FIRST(&peer->letters), *next; letter && !finished;
         letter = next) {
        next = STAILQ_NEXT(letter, entry);
        if (letter->envelope.record.symaddr != reader->key)
            continue;
        STAILQ_REMOVE(&peer->letters, letter, letter, entry);
        finished = reader_take(peer, reader, letter->data, letter->bytes);
        free(letter);
    }
}

static void take_letter(struct peer *peer, const struct record *record, const char *data)
{
    struct reader *reader;
    LIST_FOREACH (reader, &peer->readers, entry)
        if (reader->key == record->symaddr)
            break;
    if (reader)
        reader_take(peer, reader, data, record->size);
    else
        keep(&peer->letters, (struct envelope){.record = *record}, data, record->size);
}

static bool handle_record(void *user, const struct record *record, const char *data)
{
    struct delivery *delivery = user;
    switch (record->kind) {
    case RECORD_ANSWER: return take_answer(delivery, data, record->size);
    case RECORD_FLUSH: answer(delivery, NULL, 0); return true;
    case RECORD_LETTER: take_letter(delivery->peer, record, data); return true;
    default: break;
    }
    void *at = space_resolve(delivery->remote->plan.space, record->symaddr, record->size);
    if (!at)
        return false;
    if (record->kind == RECORD_GET) {
        answer(delivery, at, record->size);
    } else if (record->kind == RECORD_PUT) {
        /* A fence between two puts sends nothing, so each put is ordered behind the last. */
        isomem_fence_stores();
        copy_bytes(at, data, record->size);
    } else {
        apply_atomic(delivery, record, at, data);
    }
    return true;
}

bool inbox_handle(struct remote *remote, struct peer *peer, const struct record *first,
                  const char *body, size_t bytes)
{
    struct delivery delivery = {remote, peer, false};
    bool sound = packet_parse(first, body, bytes, handle_record, &delivery);
    if (delivery.answered) {
        /* Whoever is told that its puts are complete may tell our neighbours. */
        isomem_fence_all();
        post_seal(remote, peer);
    }
    return sound;
}

static void deliver(struct remote *remote, struct peer *peer, const struct envelope *envelope,
                    const char *body, size_t bytes)
{
    peer->next_in++;
    if (!inbox_handle(remote, peer, &envelope->record, body, bytes) ||
        (envelope->signal.kind &&
         !inbox_handle(remote, peer, &envelope->signal, (const char *)&envelope->signal_value,
                       sizeof envelope->signal_value)))
        error_fatal("network",
                    "PE %d sent a request that is malformed, misaligned or outside symmetric "
                    "memory; check the alignment of its atomics",
                    peer->pe);
}

static struct letter *take_next_early(struct peer *peer)
{
    struct letter *packet;
    STAILQ_FOREACH (packet, &peer->early, entry)
        if (packet->envelope.sequence == peer->next_in)
            break;
    if (packet)
        STAILQ_REMOVE(&peer->early, packet, letter, entry);
    return packet;
}

void inbox_receive(void *user, const void *header, size_t header_bytes, const void *body,
                   size_t bytes)
{
    struct remote *remote = user;
    struct envelope envelope = {0};
    if ((header_bytes != ENVELOPE_SHORT && header_bytes != sizeof envelope) ||
        bytes > WIRE_BODY_MAX)
        return;
    memcpy(&envelope, header, header_bytes);
    if (envelope.token != remote->token || envelope.from >= (uint32_t)remote->plan.npes)
        return;
    struct peer *peer = post_peer(remote, (int)envelope.from);
    if (envelope.sequence != peer->next_in) {
        keep(&peer->early, envelope, body, bytes);
        return;
    }
    deliver(remote, peer, &envelope, body, bytes);
    for (struct letter *packet; (packet = take_next_early(peer)); free(packet))
        deliver(remote, peer, &packet->envelope, packet->data, packet->bytes);
}
