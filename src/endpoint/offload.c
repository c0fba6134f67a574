/* The initiator's side of RDMA: one queue pair to a peer, and the keys that the peer has granted.
 *
 * A piece is parked until its key has come and the pair has room, and is then posted. A card cannot
 * take back a single access, nor say why one has failed. So in both cases the pair is closed, and
 * what it held is sent over the link, where the owner names any fault. The next piece opens a new
 * pair. Each request for a grant carries the pair's address, so there is no other handshake. */
#include "base/error.h"
#include "base/system.h"
#include "endpoint/endpoint.h"

#include <stdlib.h>
#include <string.h>

/* After this many failures in a row, the two cards are taken not to reach each other. */
#define FAILURES_MOST 3
#define KEYS 1024

_Static_assert(LINK_PARTS_MAX <= CARD_BATCH_MAX, "a piece is one batch");

struct offload {
    struct queue_pair *pair;
    struct pair_address address;
    bool is_connected, is_asking, has_news;
    unsigned failures;
    size_t places; /* of the pair, that are in use */
    struct link_piece *posted[PAIR_DEPTH / 2];
    size_t posted_first, posted_end;
    struct key {
        uint64_t region_key;
        uint32_t remote_key;
        bool is_known, is_refused;
    } keys[KEYS]; /* by slot */
};

static const struct card_operations *cards_of(const struct shmemx_peer *peer)
{
    return endpoint_of_client(peer->client)->cards;
}

void offload_open(struct shmemx_peer *peer)
{
    peer->offload = error_calloc(1, sizeof *peer->offload, "endpoint");
}

bool offload_is_usable(const struct shmemx_peer *peer)
{
    return peer->offload && peer->offload->failures < FAILURES_MOST;
}

static struct link_piece *take_posted(struct shmemx_peer *peer)
{
    struct offload *offload = peer->offload;
    struct link_piece *piece = offload->posted[offload->posted_first++ % COUNT_OF(offload->posted)];
    offload->places -= piece->count + 1;
    offload->has_news = true;
    peer->client->pump.unwatched--;
    piece->state = PIECE_PARKED;
    return piece;
}

static void close_pair(struct shmemx_peer *peer)
{
    struct offload *offload = peer->offload;
    if (offload->pair)
        cards_of(peer)->pair_close(offload->pair);
    offload->pair = NULL;
    offload->is_connected = false;
    offload->has_news = true;
    memset(offload->keys, 0, sizeof offload->keys);
    while (offload->places)
        take_posted(peer)->avoids_card = true;
}

void offload_close(struct shmemx_peer *peer)
{
    if (!peer->offload)
        return;
    close_pair(peer);
    free(peer->offload);
    peer->offload = NULL;
}

/* The owner closes its pair before it sees a piece again, so no old write can land after that. */
void offload_reset(struct shmemx_peer *peer)
{
    if (!peer->offload->pair)
        return;
    close_pair(peer);
    piece_send(peer, piece_add(peer, NULL, REQUEST_HANG_UP));
    peer_make_busy(peer);
}

static void fail(struct shmemx_peer *peer)
{
    peer->offload->failures++;
    offload_reset(peer);
}

/* ---- Keys ---- */

static bool ask(struct shmemx_peer *peer, const struct link_request *access)
{
    struct offload *offload = peer->offload;
    if (!offload->pair) {
        system_random(&offload->address.nonce, sizeof offload->address.nonce);
        offload->pair = cards_of(peer)->pair_open(endpoint_of_client(peer->client)->card, false,
                                                  &offload->address);
    }
    if (!offload->pair) {
        offload->failures++;
        return false;
    }
    struct link_piece *piece = piece_add(peer, NULL, REQUEST_GRANT);
    piece->request.slot = access->slot;
    piece->request.key = access->key;
    piece->request.pair = offload->address;
    piece->request_bytes += sizeof offload->address;
    piece_send(peer, piece);
    return offload->is_asking = true;
}

void offload_on_grant(struct shmemx_peer *peer, const struct link_request *request,
                      const struct link_reply *reply)
{
    struct offload *offload = peer->offload;
    offload->is_asking = false;
    offload->has_news = true;
    if (!offload->pair || request->pair.nonce != offload->address.nonce)
        return;
    offload->keys[request->slot % KEYS] =
        (struct key){request->key, (uint32_t)reply->value, true, reply->refusal != REFUSAL_NONE};
    if (!reply->refusal && !offload->is_connected &&
        !(offload->is_connected = cards_of(peer)->pair_connect(offload->pair, &reply->pair)))
        fail(peer);
}

/* That is the owner's revoking, which also explains an access that has just failed. */
void offload_on_hang_up(struct shmemx_peer *peer, uint64_t nonce)
{
    peer->offload->failures = 0;
    if (nonce == peer->offload->address.nonce)
        offload_reset(peer);
}

/* ---- Pieces ---- */

static bool post(struct shmemx_peer *peer, struct link_piece *piece, uint32_t local_key,
                 uint32_t remote_key)
{
    struct offload *offload = peer->offload;
    struct card_access accesses[LINK_PARTS_MAX];
    for (size_t i = 0; i < piece->count; i++)
        accesses[i] =
            (struct card_access){piece->parts[i].iov_base,
                                 piece->transfer->region.start + piece->request.ranges[i].offset,
                                 piece->parts[i].iov_len};
    if (!cards_of(peer)->post(offload->pair,
                              &(struct card_batch){piece->request.kind == REQUEST_WRITE, local_key,
                                                   remote_key, accesses, piece->count})) {
        fail(peer);
        return false;
    }
    piece->state = PIECE_POSTED;
    offload->posted[offload->posted_end++ % COUNT_OF(offload->posted)] = piece;
    offload->places += piece->count + 1;
    peer->client->pump.unwatched++;
    return true;
}

bool offload_take(struct shmemx_peer *peer, struct link_piece *piece)
{
    struct offload *offload = peer->offload;
    const struct key *key = &offload->keys[piece->request.slot % KEYS];
    bool is_known = key->is_known && key->region_key == piece->request.key;
    if (piece->avoids_card || !offload_is_usable(peer) || (is_known && key->is_refused))
        return false;
    const struct card_memory *local = pin_hold(piece->transfer);
    if (!local)
        return false;
    piece->state = PIECE_PARKED;
    if (!is_known)
        return offload->is_asking || ask(peer, &piece->request);
    return offload->places + piece->count + 1 > PAIR_DEPTH ||
           post(peer, piece, local->local_key, key->remote_key);
}

static void resume_parked(struct shmemx_peer *peer)
{
    for (struct link_piece *piece = TAILQ_FIRST(&peer->pieces); piece;) {
        if (piece->state != PIECE_PARKED || offload_take(peer, piece)) {
            piece = TAILQ_NEXT(piece, entry);
        } else {
            /* A send that fails ends other pieces too. */
            piece_send(peer, piece);
            piece = TAILQ_FIRST(&peer->pieces);
        }
    }
}

bool offload_progress(struct shmemx_peer *peer)
{
    struct offload *offload = peer->offload;
    for (int outcome; offload->places && (outcome = cards_of(peer)->poll(offload->pair));) {
        if (outcome < 0) {
            fail(peer);
        } else {
            offload->failures = 0;
            piece_end(peer, take_posted(peer), 0);
        }
    }
    if (!offload->has_news)
        return false;
    offload->has_news = false;
    resume_parked(peer);
    return true;
}
