/* Connects to peers, takes their replies, and fails their transfers when they are lost. */
#include "base/error.h"
#include "endpoint/endpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    int code;
    const char *text;
} REFUSED[REFUSALS] = {
    [REFUSAL_CUT_SHORT] = {EPROTO, "the request was cut short"},
    [REFUSAL_MALFORMED] = {EPROTO, "the request was malformed"},
    [REFUSAL_STALE] = {ESTALE, "the descriptor is stale, since its region has been revoked"},
    [REFUSAL_READ_ONLY] = {EACCES, "the region is registered only for reading"},
    [REFUSAL_OUT_OF_RANGE] = {ERANGE, "a range lies outside of the region"},
    [REFUSAL_MISALIGNED] = {EINVAL, "the word of the atomic is not aligned to its size"},
    [REFUSAL_ATOMIC_ON_GPU] = {ENOTSUP, "the region is in GPU memory, which has no atomics"},
    [REFUSAL_GPU_FAILED] = {EIO, "its GPU could not copy the data"},
    [REFUSAL_INBOX_FULL] = {ENOBUFS, "it holds 16 MiB of notifications that it has not received"},
    [REFUSAL_NO_CARD] = {ENODEV, "it cannot use RDMA"},
    [REFUSAL_NOT_TAKEN] = {EPROTO, "it cannot read memory that was not lent to it"},
};

/* ---- Replies ---- */

/* NULL if no request awaits this reply. Replies mostly come in order. */
static struct link_piece *match(const struct shmemx_peer *peer, const struct link_reply *reply,
                                size_t bytes)
{
    struct link_piece *piece = TAILQ_FIRST(&peer->pieces);
    while (piece && piece->request.id != reply->id)
        piece = TAILQ_NEXT(piece, entry);
    if (!piece || piece->state != PIECE_SENT || reply->refusal >= REFUSALS)
        return NULL;
    bool has_data = piece->request.kind == REQUEST_READ && !reply->refusal;
    return bytes == (has_data ? piece->bytes : 0) ? piece : NULL;
}

static bool copy_reply(struct link_reply *reply, const void *header, size_t bytes)
{
    if (bytes == sizeof *reply)
        memcpy(reply, header, sizeof *reply);
    return bytes == sizeof *reply;
}

static void reject(const struct shmemx_peer *peer)
{
    pieces_recall(peer);
    wire_link_reject(peer->link);
}

static struct wire_list on_scatter(void *user, const void *header, size_t header_bytes,
                                   size_t bytes)
{
    struct shmemx_peer *peer = user;
    struct link_reply reply;
    peer->arriving = copy_reply(&reply, header, header_bytes) ? match(peer, &reply, bytes) : NULL;
    if (!peer->arriving)
        reject(peer);
    return peer->arriving && peer->arriving->transfer ? piece_host_list(peer, peer->arriving)
                                                      : (struct wire_list){0};
}

static void greet(struct shmemx_peer *peer, const struct link_reply *reply)
{
    peer->is_greeted = true;
    if (peer->is_local && peer->client->copies_once)
        peer->process = wire_link_process(peer->link);
    peer->is_readable = peer->process != 0;
    if (peer->process && reply->borrower == peer->process && loan_can_watch(peer->process))
        peer->loans = wire_link_board(peer->link);
    if (!peer->is_local && reply->has_card && endpoint_of_client(peer->client)->card)
        offload_open(peer);
}

static void on_received(void *user, const void *header, size_t header_bytes, const void *body,
                        size_t bytes)
{
    (void)body;
    struct shmemx_peer *peer = user;
    struct link_reply reply = {0};
    bool is_whole = copy_reply(&reply, header, header_bytes);
    peer->arriving = NULL;
    if (reply.id == REPLY_HUNG_UP && peer->offload) {
        offload_on_hang_up(peer, reply.value);
        return;
    }
    struct link_piece *piece = is_whole ? match(peer, &reply, bytes) : NULL;
    /* Only the owner knows its id, so nothing goes to a process that has taken over its socket. */
    if (!piece || (piece->request.kind == REQUEST_HELLO && reply.value != peer->id)) {
        reject(peer);
        return;
    }
    if (piece->loan && piece->transfer && reply.refusal == REFUSAL_NOT_TAKEN) {
        peer->loans = NULL;
        piece_send(peer, piece);
        return;
    }
    if (piece->request.kind == REQUEST_HELLO)
        greet(peer, &reply);
    else if (piece->request.kind == REQUEST_GRANT)
        offload_on_grant(peer, &piece->request, &reply);
    else if (piece->transfer && piece->transfer->fetched && !reply.refusal)
        *piece->transfer->fetched = reply.value;
    piece_end(peer, piece,
              reply.refusal ? error_set(REFUSED[reply.refusal].code,
                                        "the peer %016" PRIx64 " has refused: %s", peer->id,
                                        REFUSED[reply.refusal].text)
                            : 0);
}

static void on_sent(void *user, void *cookie)
{
    (void)user;
    ((struct link_piece *)cookie)->state = PIECE_SENT;
}

/* ---- Losing and dropping ---- */

static void make_idle(struct shmemx_peer *peer)
{
    if (peer->is_busy)
        LIST_REMOVE(peer, busy_entry);
    peer->is_busy = false;
}

/* The link has been closed, and the reason is this thread's error text. */
static void end_all(struct shmemx_peer *peer, int status)
{
    peer->link = NULL;
    peer->arriving = NULL;
    peer->status = status;
    peer->reason = strdup(error_text());
    offload_close(peer);
    while (!TAILQ_EMPTY(&peer->pieces))
        piece_end(peer, TAILQ_FIRST(&peer->pieces), status);
    while (!TAILQ_EMPTY(&peer->queue))
        transfer_finish(TAILQ_FIRST(&peer->queue), status);
    make_idle(peer);
}

static int explain_loss(const struct shmemx_peer *peer, int error, const char *why)
{
    if (why)
        return error_set(error, "%s", why);
    if (error == ETIMEDOUT)
        return error_set(error,
                         "the machine of the peer %016" PRIx64 " has not answered for the time of "
                         "ISOMEM_LINK_TIMEOUT; drop the peer, and connect again",
                         peer->id);
    if (error == EFAULT)
        return error_set(error, "the local memory of a transfer cannot be accessed, which has "
                                "ended the connection; check its size");
    if (!peer->is_greeted && peer->is_local)
        return error_set(ECONNREFUSED,
                         "the endpoint %016" PRIx64 " has hung up without an answer; if it has "
                         "ended, get its new address, and otherwise raise its 'ulimit -n'",
                         peer->id);
    if (!peer->is_greeted)
        return error_set(ESTALE,
                         "the address is stale: the endpoint %016" PRIx64 " is no longer there; if "
                         "its process has started anew, get its new address",
                         peer->id);
    if (error == EPROTO)
        return error_set(error,
                         "the peer %016" PRIx64 " has sent a packet that is cut short, out of "
                         "range or unasked for, which has ended the connection",
                         peer->id);
    return error_set(ECONNRESET,
                     "the peer %016" PRIx64 " has died or closed its endpoint; drop it, and "
                     "connect to its new address",
                     peer->id);
}

static void on_lost(void *user, int error, const char *why, bool is_silent)
{
    (void)is_silent;
    end_all(user, explain_loss(user, error, why));
}

static void drop(struct shmemx_peer *peer)
{
    if (peer->link) {
        /* This is no failure of the calling thread's, so its last reason stays. */
        char before[ERROR_TEXT_MAX];
        snprintf(before, sizeof before, "%s", error_text());
        pieces_recall(peer);
        wire_link_close(peer->client->pump.wire, peer->link);
        end_all(peer, error_set(ECANCELED, "the transfer was cancelled, as its peer was dropped"));
        error_set(0, "%s", before);
    }
    LIST_REMOVE(peer, entry);
    free(peer->reason);
    free(peer);
}

void shmemx_peer_drop(shmemx_peer_t peer)
{
    DEFER_CANCELLATION;
    if (!peer || endpoint_check(endpoint_of_client(peer->client)))
        return;
    struct pump *pump = &peer->client->pump;
    pump_lock(pump);
    drop(peer);
    pump_unlock(pump);
}

/* ---- Connecting ---- */

static int call(struct shmemx_peer *peer, const struct link_address *address,
                struct shmemx_transfer **hello)
{
    static const struct wire_handlers handlers = {
        .received = on_received, .sent = on_sent, .lost = on_lost, .scatter = on_scatter};
    struct client *client = peer->client;
    int status = wire_link_call(client->pump.wire, address, &handlers, peer, &peer->link);
    if (status)
        return status;
    peer->is_local = wire_link_is_local(peer->link);
    LIST_INSERT_HEAD(&client->peers, peer, entry);
    *hello = transfer_add(peer, &(struct shmemx_transfer){.kind = REQUEST_HELLO});
    return 0;
}

int shmemx_endpoint_connect(shmemx_endpoint_t endpoint, const void *data, size_t bytes,
                            shmemx_peer_t *connected, shmemx_transfer_t *transfer)
{
    DEFER_CANCELLATION;
    struct endpoint_address address;
    if (transfer)
        *transfer = NULL;
    if (!connected)
        return error_set(EINVAL, "the place for the peer is a null pointer");
    *connected = NULL;
    int status = endpoint_check(endpoint) ?: endpoint_address_parse(data, bytes, &address);
    if (status)
        return status;
    struct shmemx_peer *peer = error_calloc(1, sizeof *peer, "endpoint");
    *peer = (struct shmemx_peer){.client = &endpoint->client, .id = address.id, .next_id = 1};
    TAILQ_INIT(&peer->queue);
    TAILQ_INIT(&peer->pieces);
    struct shmemx_transfer *hello = NULL;
    pump_lock(&endpoint->client.pump);
    status = call(peer, &address.link, &hello);
    pump_unlock(&endpoint->client.pump);
    if (status) {
        free(peer);
        return status;
    }
    status = transfer_hand_out(hello, transfer, clock_deadline(endpoint->link_timeout));
    if (status == -ETIME)
        status = error_set(ETIMEDOUT,
                           "the endpoint %016" PRIx64 " has not answered for the time of "
                           "ISOMEM_LINK_TIMEOUT; its process may be stopped",
                           address.id);
    if (status)
        shmemx_peer_drop(peer);
    else
        *connected = peer;
    return status;
}

int shmemx_peer_info(shmemx_peer_t peer, shmemx_peer_info_t *info)
{
    DEFER_CANCELLATION;
    int status = endpoint_check(peer ? endpoint_of_client(peer->client) : NULL);
    if (status || !peer)
        return status;
    pump_lock(&peer->client->pump);
    if (info)
        *info = (shmemx_peer_info_t){peer->id, peer->is_local            ? "shared memory"
                                               : offload_is_usable(peer) ? "rdma"
                                                                         : "tcp"};
    status = peer->status ? error_set(-peer->status, "%s", peer->reason ?: "the peer is lost") : 0;
    pump_unlock(&peer->client->pump);
    return status;
}

/* ---- The pump ---- */

void peer_make_busy(struct shmemx_peer *peer)
{
    if (!peer->is_busy)
        LIST_INSERT_HEAD(&peer->client->busy_peers, peer, busy_entry);
    peer->is_busy = true;
}

static bool take_turn(struct pump *pump)
{
    struct client *client = CONTAINER_OF(pump, struct client, pump);
    bool moved = wire_links_progress(pump->wire);
    for (struct shmemx_peer *peer = LIST_FIRST(&client->busy_peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, busy_entry);
        moved |= peer->offload && offload_progress(peer);
        moved |= pieces_start(peer, false);
        if (TAILQ_EMPTY(&peer->queue) && TAILQ_EMPTY(&peer->pieces))
            make_idle(peer);
    }
    return wire_links_flush(pump->wire) || moved;
}

int client_open(struct client *client, struct link_plan plan)
{
    return pump_open(&client->pump, &plan, take_turn, "isomem-transfer", NULL);
}

void client_close(struct client *client)
{
    pump_stop(&client->pump);
    for (struct shmemx_peer *peer = LIST_FIRST(&client->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, entry);
        drop(peer);
    }
    while (!LIST_EMPTY(&client->transfers))
        transfer_release(LIST_FIRST(&client->transfers));
    pins_close(client);
    pump_close(&client->pump);
}
