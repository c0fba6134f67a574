/* The owner's side of RDMA. A peer that shows a region's descriptor gets the card's key for it.
 *
 * A card soon gives out the number of a destroyed key again, perhaps for the same address. So
 * revoking also closes each queue pair that has had the key, and its peer asks anew. */
#include "base/system.h"
#include "endpoint/endpoint.h"

#include <string.h>

void grant_hang_up(struct session *session)
{
    if (!session->pair)
        return;
    endpoint_of_server(session->server)->cards->pair_close(session->pair);
    session->pair = NULL;
    memset(session->grants, 0, sizeof session->grants);
}

/* A peer's pair is connected only once, since its old packets may still be on their way. */
static bool connect_pair(struct session *session, const struct pair_address *other)
{
    const struct shmemx_endpoint *endpoint = endpoint_of_server(session->server);
    if (other->nonce == session->peer_nonce)
        return session->pair;
    grant_hang_up(session);
    session->peer_nonce = other->nonce;
    system_random(&session->own_pair.nonce, sizeof session->own_pair.nonce);
    session->pair = endpoint->cards->pair_open(endpoint->card, true, &session->own_pair);
    if (session->pair && !endpoint->cards->pair_connect(session->pair, other))
        grant_hang_up(session);
    return session->pair;
}

enum refusal grant_give(struct session *session, const struct link_request *request,
                        struct link_reply *reply)
{
    const struct shmemx_endpoint *endpoint = endpoint_of_server(session->server);
    struct shmemx_region *region = region_find(session->server, request);
    if (!region)
        return REFUSAL_STALE;
    if (endpoint->card && !region->granted.handle && !region->is_unregistrable) {
        bool is_writable = region->descriptor.flags & SHMEMX_REGION_WRITABLE;
        region->granted = endpoint->cards->register_memory(
            endpoint->card, region->start, region->descriptor.bytes,
            is_writable ? CARD_REMOTE_WRITE : CARD_REMOTE_READ);
        region->is_unregistrable = !region->granted.handle;
    }
    if (!region->granted.handle || !connect_pair(session, &request->pair))
        return REFUSAL_NO_CARD;
    session->grants[request->slot % GRANT_BITS / 64] |= UINT64_C(1) << request->slot % 64;
    reply->value = region->granted.remote_key;
    reply->pair = session->own_pair;
    return REFUSAL_NONE;
}

bool grant_take_back(struct session *session, const struct shmemx_region *region)
{
    uint32_t slot = region->descriptor.slot;
    if (!region->granted.handle || !(session->grants[slot % GRANT_BITS / 64] >> slot % 64 & 1))
        return false;
    grant_hang_up(session);
    session_reply(session, &(struct link_reply){.id = REPLY_HUNG_UP, .value = session->peer_nonce});
    return true;
}
