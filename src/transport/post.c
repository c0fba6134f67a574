#include "transport/post.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

/* A batch doubles as it fills, so that many peers with a few records each cost little. One of the
 * largest size is kept, which spares a stream of puts that growth (bench/workloads: moe). */
#define BATCH_LEAST 256
#define BATCH_MOST (128 * KIB)

struct peer *post_peer(struct remote *remote, int pe)
{
    struct peer *peer = remote->peers[pe];
    if (LIKELY(peer))
        return peer;
    peer = remote->peers[pe] = error_calloc(1, sizeof *peer, "network");
    peer->pe = pe;
    STAILQ_INIT(&peer->questions);
    STAILQ_INIT(&peer->letters);
    STAILQ_INIT(&peer->early);
    return peer;
}

static struct parcel *parcel_resize(struct parcel *parcel, size_t room)
{
    struct parcel *resized = realloc(parcel, sizeof *parcel + room);
    if (!resized)
        error_fatal("network", "no private memory is left for %zu bytes", room);
    if (!parcel)
        *resized = (struct parcel){.envelope.record.kind = RECORD_BATCH};
    resized->room = room;
    return resized;
}

static void parcel_queue(struct remote *remote, struct peer *peer, struct parcel *parcel)
{
    parcel->pe = peer->pe;
    parcel->envelope.from = (uint32_t)remote->plan.pe;
    parcel->envelope.sequence = peer->next_out++;
    remote->backlog += sizeof *parcel + parcel->bytes;
    STAILQ_INSERT_TAIL(&remote->outbox, parcel, entry);
    remote->newest = parcel;
}

void post_seal(struct remote *remote, struct peer *peer)
{
    struct parcel *batch = peer->batch;
    if (!batch)
        return;
    peer->batch = NULL;
    remote->held_bytes -= batch->room;
    batch->body = batch->records;
    parcel_queue(remote, peer, batch);
}

void post_seal_all(struct remote *remote)
{
    for (struct peer *peer; (peer = SLIST_FIRST(&remote->held));) {
        SLIST_REMOVE_HEAD(&remote->held, held);
        peer->is_held = false;
        post_seal(remote, peer);
    }
    atomic_store_explicit(&remote->holding, false, memory_order_relaxed);
}

static struct parcel *batch_make_room(struct remote *remote, struct peer *peer, size_t length)
{
    if (remote->held_bytes > BACKLOG_MOST)
        post_seal_all(remote);
    if (peer->batch && peer->batch->bytes + length > BATCH_MOST)
        post_seal(remote, peer);
    size_t used = peer->batch ? peer->batch->bytes : 0, room = BATCH_LEAST;
    if (!peer->batch && remote->spare) {
        peer->batch = remote->spare;
        remote->spare = NULL;
        *peer->batch = (struct parcel){.envelope.record.kind = RECORD_BATCH};
        room = BATCH_MOST;
    }
    while (room < used + length)
        room *= 2;
    remote->held_bytes += room - (peer->batch ? peer->batch->room : 0);
    peer->batch = parcel_resize(peer->batch, room);
    if (!peer->is_held)
        SLIST_INSERT_HEAD(&remote->held, peer, held);
    peer->is_held = true;
    remote->holding = true;
    return peer->batch;
}

void post_record(struct remote *remote, struct peer *peer, struct record record, const void *data,
                 _Atomic int *unsent)
{
    size_t bytes = record_data_bytes(&record), length = sizeof record + record_padded(bytes);
    if (bytes > COALESCE_MOST) {
        post_seal(remote, peer);
        struct parcel *parcel = parcel_resize(NULL, 0);
        *parcel = (struct parcel){
            .envelope.record = record, .body = data, .bytes = bytes, .unsent = unsent};
        if (unsent)
            ++*unsent;
        parcel_queue(remote, peer, parcel);
        return;
    }
    struct parcel *batch = peer->batch;
    if (UNLIKELY(!batch || batch->bytes + length > batch->room))
        batch = batch_make_room(remote, peer, length);
    char *at = batch->records + batch->bytes;
    batch->bytes += length;
    memset(at + length - sizeof(uint64_t), 0, sizeof(uint64_t)); /* the padding */
    memcpy(at, &record, sizeof record);
    if (bytes)
        copy_bytes(at + sizeof record, data, bytes);
}

void post_signal(struct remote *remote, struct peer *peer, struct record signal, uint64_t value)
{
    if (peer->batch) {
        post_record(remote, peer, signal, &value, NULL);
        return;
    }
    remote->newest->envelope.signal = signal;
    remote->newest->envelope.signal_value = value;
}

void post_dispatch(struct remote *remote)
{
    for (struct parcel *parcel; (parcel = STAILQ_FIRST(&remote->outbox));) {
        STAILQ_REMOVE_HEAD(&remote->outbox, entry);
        const char *card = remote->cards + (size_t)parcel->pe * remote->card_bytes;
        memcpy(&parcel->envelope.token, card, sizeof(uint64_t));
        size_t header = parcel->envelope.signal.kind ? sizeof parcel->envelope : ENVELOPE_SHORT;
        remote->operations->send(remote->wire,
                                 &(struct wire_message){parcel->pe, card + sizeof(uint64_t),
                                                        &parcel->envelope, parcel->body, header,
                                                        parcel->bytes, parcel});
    }
}

void post_sent(void *user, void *cookie)
{
    struct remote *remote = user;
    struct parcel *parcel = cookie;
    remote->backlog -= sizeof *parcel + parcel->bytes;
    if (parcel->unsent)
        --*parcel->unsent;
    if (parcel->room == BATCH_MOST && !remote->spare)
        remote->spare = parcel;
    else
        free(parcel);
}

#define FREE_QUEUE(queue)                                                                          \
    for (void *first; (first = STAILQ_FIRST(queue)); free(first))                                  \
    STAILQ_REMOVE_HEAD(queue, entry)

void post_free_all(struct remote *remote)
{
    post_seal_all(remote);
    FREE_QUEUE(&remote->outbox);
    for (int pe = 0; pe < remote->plan.npes; pe++) {
        struct peer *peer = remote->peers[pe];
        if (!peer)
            continue;
        FREE_QUEUE(&peer->questions);
        FREE_QUEUE(&peer->letters);
        FREE_QUEUE(&peer->early);
        free(peer);
    }
    free(remote->peers);
    free(remote->spare);
}
