/* Cuts transfers into pieces, each of which is one request, and sends each on its best way. */
#include "base/copy.h"
#include "base/error.h"
#include "endpoint/endpoint.h"
#include "endpoint/gpu_copy.h"

#include <string.h>

/* What a peer may have under way. A small transfer may have to wait behind this much. */
#define WINDOW_BYTES (8 * MIB)
/* The kernel pins each range by itself, so the ring is quicker for many that are shorter. */
#define ONE_COPY_RANGE_LEAST (2 * KIB)
/* A smaller transfer is quicker through the ring, as long as the owner's thread is awake. A write
 * needs that thread anyway. A read counts on it if the last small one was this recent. */
#define ONE_COPY_LEAST (64 * KIB)
#define BURST_GAP_MOST (200 * MICROSECOND)
/* A smaller piece is not worth a second thread. */
#define SHARED_PIECE_LEAST (128 * KIB)

struct link_piece *piece_add(struct shmemx_peer *peer, struct shmemx_transfer *transfer,
                             enum request_kind kind)
{
    struct link_piece *piece = pool_take(&peer->client->pump.pool, sizeof *piece);
    memset(piece, 0, offsetof(struct link_piece, parts));
    memset(&piece->request, 0, REQUEST_START);
    piece->state = PIECE_SENT;
    piece->request_bytes = REQUEST_START;
    piece->request.id = peer->next_id++;
    piece->request.kind = kind;
    if ((piece->transfer = transfer)) {
        piece->request.streams = transfer->bytes >= COPY_STREAM_FROM;
        piece->request.slot = transfer->region.slot;
        piece->request.key = transfer->region.key;
        transfer->piece_count++;
    }
    TAILQ_INSERT_TAIL(&peer->pieces, piece, entry);
    peer->piece_count++;
    return piece;
}

static void piece_free(struct shmemx_peer *peer, struct link_piece *piece)
{
    struct pool *pool = &peer->client->pump.pool;
    TAILQ_REMOVE(&peer->pieces, piece, entry);
    peer->piece_count--;
    if (piece->loan)
        peer->lent &= ~(1U << piece->request.loan);
    peer->piece_bytes -= piece->bytes;
    if (piece->stage)
        pool_give(pool, piece->stage, piece->bytes);
    pool_give(pool, piece, sizeof *piece);
}

void piece_end(struct shmemx_peer *peer, struct link_piece *piece, int status)
{
    struct shmemx_transfer *transfer = piece->transfer;
    if (transfer && !status && piece->stage && piece->request.kind == REQUEST_READ)
        status = gpu_copy_scatter(transfer->gpu, piece->stage, piece->parts, piece->count);
    piece_free(peer, piece);
    if (!transfer)
        return;
    transfer->piece_count--;
    if (status)
        transfer_finish(transfer, status);
    else
        transfer_advance(transfer);
}

/* A request that has begun to leave stays until its reply, which is then dropped. */
void pieces_abandon(struct shmemx_peer *peer, const struct shmemx_transfer *transfer)
{
    struct link_piece *piece, *next;
    TAILQ_FOREACH (piece, &peer->pieces, entry) {
        if (piece->transfer == transfer && piece->state == PIECE_POSTED) {
            offload_reset(peer);
            break;
        }
    }
    for (piece = TAILQ_FIRST(&peer->pieces); piece; piece = next) {
        next = TAILQ_NEXT(piece, entry);
        if (piece->transfer != transfer)
            continue;
        piece->transfer = NULL;
        if (piece->loan && peer->link)
            loan_recall(piece->loan, peer->process);
        if (peer->arriving == piece)
            wire_link_discard(peer->link);
        if (piece->state == PIECE_PARKED ||
            (piece->state == PIECE_SENDING && piece->request.kind != REQUEST_HELLO &&
             wire_link_withdraw(peer->client->pump.wire, peer->link, piece)))
            piece_free(peer, piece);
    }
}

void pieces_recall(const struct shmemx_peer *peer)
{
    const struct link_piece *piece;
    TAILQ_FOREACH (piece, &peer->pieces, entry)
        if (piece->loan)
            loan_recall(piece->loan, peer->process);
}

/* ---- Sending ---- */

struct wire_list piece_host_list(struct shmemx_peer *peer, struct link_piece *piece)
{
    if (piece->transfer->gpu == NO_GPU)
        return (struct wire_list){piece->parts, piece->count, piece->request.streams};
    if (!piece->stage)
        piece->stage = pool_take(&peer->client->pump.pool, piece->bytes);
    piece->stage_left = (struct iovec){piece->stage, piece->bytes};
    return (struct wire_list){.parts = &piece->stage_left, .count = 1};
}

void piece_send(struct shmemx_peer *peer, struct link_piece *piece)
{
    struct wire_list body = {0};
    if (piece->loan && !peer->loans) {
        piece->loan = NULL;
        piece->request.kind = REQUEST_WRITE;
    }
    if (piece->request.kind == REQUEST_WRITE) {
        body = piece_host_list(peer, piece);
        int status = piece->stage ? gpu_copy_gather(piece->transfer->gpu, piece->stage,
                                                    piece->parts, piece->count)
                                  : 0;
        if (status) {
            piece_end(peer, piece, status);
            return;
        }
    }
    piece->state = PIECE_SENDING;
    wire_link_send(peer->client->pump.wire, peer->link, &piece->request, piece->request_bytes, body,
                   piece);
}

static void lend(struct shmemx_peer *peer, struct link_piece *piece)
{
    piece->request.kind = REQUEST_TAKE;
    piece->request.loan = (uint8_t)__builtin_ctz(~peer->lent);
    peer->lent |= 1U << piece->request.loan;
    piece->loan = &peer->loans[piece->request.loan];
    loan_offer(piece->loan, &endpoint_of_client(peer->client)->address.id, piece->parts,
               piece->count);
}

/* ---- Cutting ---- */

bool pieces_suit_one_copy(struct shmemx_peer *peer, const struct shmemx_transfer *transfer)
{
    uint64_t ranges = size_multiply(transfer->access.range_count, transfer->access.repeats);
    if (!peer->is_local || transfer->region.flags & REGION_ON_GPU ||
        (ranges > 1 && transfer->bytes / ranges < ONE_COPY_RANGE_LEAST))
        return false;
    if (transfer->kind != REQUEST_READ || transfer->bytes >= ONE_COPY_LEAST)
        return transfer->bytes >= ONE_COPY_LEAST;
    int64_t before = peer->small_read_at;
    peer->small_read_at = clock_now();
    return peer->small_read_at - before > BURST_GAP_MOST;
}

static bool copies_once(const struct shmemx_peer *peer, const struct shmemx_transfer *transfer)
{
    if (!transfer->suits_one_copy)
        return false;
    return transfer->kind == REQUEST_READ
               ? peer->is_readable
               : transfer->kind == REQUEST_WRITE && peer->loans && transfer->gpu == NO_GPU;
}

/* Ranges that follow each other on both sides become one. */
static void append(struct link_piece *piece, char *local, uint64_t remote, size_t bytes)
{
    struct iovec *part = piece->parts + piece->count;
    struct remote_range *range = piece->request.ranges + piece->count;
    if (piece->count && (char *)part[-1].iov_base + part[-1].iov_len == local &&
        range[-1].offset + range[-1].bytes == remote) {
        part[-1].iov_len = range[-1].bytes += bytes;
    } else {
        *part = (struct iovec){local, bytes};
        *range = (struct remote_range){remote, bytes};
        piece->count++;
    }
    piece->bytes += bytes;
}

/* The ranges are the program's, and were checked when the transfer started. If it has changed them
 * since, this returns false before they lead outside of any memory. */
static bool cut_data(struct shmemx_transfer *transfer, struct link_piece *piece)
{
    const shmemx_access_t *access = &transfer->access;
    struct position at = transfer->next;
    size_t most = size_min(transfer->bytes_left, LINK_BODY_MAX);
    if (copies_once(transfer->peer, transfer))
        most = size_min(
            most, size_max(size_round_up(size_divide_up(transfer->bytes, BATCH_MOST), 4 * KIB),
                           SHARED_PIECE_LEAST));
    while (piece->bytes < most && piece->count < LINK_PARTS_MAX && at.repeat < access->repeats) {
        shmemx_range_t range = access->ranges[at.range];
        size_t bytes = size_min(range.bytes - at.done, most - piece->bytes);
        uint64_t local = range.local_offset + at.repeat * access->local_stride + at.done;
        uint64_t remote =
            access->offset + range.remote_offset + at.repeat * access->remote_stride + at.done;
        if (UNLIKELY(!range_fits(local, bytes, access->local_bytes) ||
                     !range_fits(remote, bytes, transfer->region.bytes)))
            break;
        if (bytes)
            append(piece, (char *)access->local + local, remote, bytes);
        if ((at.done += bytes) < range.bytes)
            continue;
        at.done = 0;
        if (++at.range == access->range_count)
            at = (struct position){.repeat = at.repeat + 1};
    }
    transfer->next = at;
    transfer->bytes_left -= piece->bytes;
    transfer->peer->piece_bytes += piece->bytes;
    piece->request_bytes += piece->count * sizeof(struct remote_range);
    return piece->bytes == most || piece->count == LINK_PARTS_MAX;
}

/* Gives NULL if the transfer has failed. */
static struct link_piece *cut(struct shmemx_peer *peer, struct shmemx_transfer *transfer)
{
    struct link_piece *piece = piece_add(peer, transfer, transfer->kind);
    struct link_request *request = &piece->request;
    switch (transfer->kind) {
    case REQUEST_HELLO:
        request->sender = endpoint_of_client(peer->client)->address.id;
        piece->request_bytes += sizeof request->sender;
        break;
    case REQUEST_ATOMIC:
        request->word = transfer->word;
        piece->request_bytes += sizeof request->word;
        break;
    case REQUEST_NOTIFY:
        memcpy(request->notification, transfer->access.notification,
               transfer->access.notification_bytes);
        piece->request_bytes += transfer->access.notification_bytes;
        break;
    default:
        if (!cut_data(transfer, piece)) {
            piece_end(peer, piece,
                      error_set(EINVAL, "the ranges were changed while their transfer was under "
                                        "way; keep them until it is over"));
            return NULL;
        }
    }
    TAILQ_REMOVE(&peer->queue, transfer, queue_entry);
    if ((transfer->is_queued = transfer->bytes_left))
        TAILQ_INSERT_TAIL(&peer->queue, transfer, queue_entry);
    return piece;
}

static void read_batch(struct shmemx_peer *peer, struct shmemx_transfer *transfer)
{
    struct link_piece *batch[BATCH_MOST];
    /* Each piece that turns out to need sending takes a place in the window. */
    size_t count = 0, most = size_min(BATCH_MOST, REQUESTS_MOST - peer->piece_count);
    do {
        if (!(batch[count] = cut(peer, transfer)))
            return;
        batch[count++]->state = PIECE_PARKED;
    } while (count < most && transfer->is_queued);
    direct_read(peer, batch, count);
}

bool pieces_start(struct shmemx_peer *peer, bool is_brief)
{
    bool any = false;
    for (struct shmemx_transfer *transfer; (transfer = TAILQ_FIRST(&peer->queue)); any = true) {
        bool is_direct = copies_once(peer, transfer);
        bool lends = is_direct && transfer->kind == REQUEST_WRITE;
        if (peer->piece_count >= REQUESTS_MOST ||
            (lends ? peer->lent == (1U << LOANS) - 1 : peer->piece_bytes >= WINDOW_BYTES) ||
            (!peer->is_greeted && transfer->kind != REQUEST_HELLO))
            break;
        if (is_direct && !lends) {
            /* One batch is enough for a turn, since others may want the lock. */
            if (!is_brief || transfer->bytes <= LINK_BODY_MAX)
                read_batch(peer, transfer);
            return true;
        }
        struct link_piece *piece = cut(peer, transfer);
        if (piece && lends)
            lend(peer, piece);
        if (piece && (!peer->offload || !piece->bytes || !offload_take(peer, piece)))
            piece_send(peer, piece);
    }
    return any;
}
