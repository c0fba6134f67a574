/* A transfer, from its start to its end, and the calls that wait for that end or bring it about. */
#include "base/error.h"
#include "endpoint/endpoint.h"

#include <stdlib.h>
#include <string.h>

static void enqueue(struct shmemx_transfer *transfer)
{
    TAILQ_INSERT_TAIL(&transfer->peer->queue, transfer, queue_entry);
    transfer->is_queued = true;
    peer_make_busy(transfer->peer);
}

struct shmemx_transfer *transfer_add(struct shmemx_peer *peer, const struct shmemx_transfer *model)
{
    struct client *client = peer->client;
    struct shmemx_transfer *transfer = pool_take(&client->pump.pool, sizeof *transfer);
    memcpy(transfer, model, sizeof *transfer);
    transfer->client = client;
    transfer->peer = peer;
    atomic_init(&transfer->status, -EINPROGRESS);
    transfer->bytes_left = transfer->bytes;
    transfer->suits_one_copy = pieces_suit_one_copy(peer, transfer);
    shmemx_access_t *access = &transfer->access;
    if (access->ranges == &model->only_range)
        access->ranges = &transfer->only_range;
    if (access->notification)
        access->notification = memcpy(pool_take(&client->pump.pool, access->notification_bytes),
                                      access->notification, access->notification_bytes);
    LIST_INSERT_HEAD(&client->transfers, transfer, entry);
    if ((transfer->kind == REQUEST_READ || transfer->kind == REQUEST_WRITE) && !transfer->bytes)
        transfer_advance(transfer);
    else
        enqueue(transfer);
    pieces_start(peer, true);
    wire_links_flush(client->pump.wire);
    return transfer;
}

void transfer_advance(struct shmemx_transfer *transfer)
{
    if (transfer->is_queued || transfer->piece_count)
        return;
    if (transfer->access.notification && transfer->kind != REQUEST_NOTIFY) {
        transfer->kind = REQUEST_NOTIFY;
        enqueue(transfer);
    } else {
        transfer_finish(transfer, 0);
    }
}

static void end(struct shmemx_transfer *transfer, int status, const char *reason)
{
    struct shmemx_peer *peer = transfer->peer;
    if (transfer->is_queued)
        TAILQ_REMOVE(&peer->queue, transfer, queue_entry);
    if (transfer->piece_count)
        pieces_abandon(peer, transfer);
    if (transfer->pin)
        pin_release(transfer);
    transfer->peer = NULL;
    transfer->reason = reason ? strdup(reason) : NULL;
    /* Pairs with the load in result_of(): the data and the reason come before the status. */
    atomic_store_explicit(&transfer->status, status, memory_order_release);
    doorbell_ring_surely(&transfer->client->pump.doorbell);
}

void transfer_finish(struct shmemx_transfer *transfer, int status)
{
    end(transfer, status, status ? error_text() : NULL);
}

void transfer_release(struct shmemx_transfer *transfer)
{
    struct pool *pool = &transfer->client->pump.pool;
    if (transfer->access.notification)
        pool_give(pool, (void *)transfer->access.notification, transfer->access.notification_bytes);
    LIST_REMOVE(transfer, entry);
    free(transfer->reason);
    pool_give(pool, transfer, sizeof *transfer);
}

static int result_of(const struct shmemx_transfer *transfer)
{
    int status = transfer->status;
    if (status && status != -EINPROGRESS)
        error_set(-status, "%s", transfer->reason ?: strerror(-status));
    return status;
}

static int await(struct shmemx_transfer *transfer, int64_t deadline)
{
    if (transfer->status == -EINPROGRESS && deadline)
        pump_drive_while(&transfer->client->pump, &transfer->status, -EINPROGRESS, deadline);
    int status = result_of(transfer);
    return status == -EINPROGRESS ? error_set(ETIME, "the transfer is still under way") : status;
}

int transfer_hand_out(struct shmemx_transfer *transfer, shmemx_transfer_t *handle, int64_t deadline)
{
    if (!handle) {
        int status = await(transfer, deadline);
        shmemx_transfer_free(transfer);
        return status;
    }
    /* A large transfer should move while the program computes. */
    if (transfer->status == -EINPROGRESS)
        pump_remind(&transfer->client->pump, transfer->bytes > 8 * LINK_BODY_MAX);
    *handle = transfer;
    return 0;
}

static int check(const struct shmemx_transfer *transfer)
{
    return transfer ? endpoint_check(endpoint_of_client(transfer->client))
                    : error_set(EINVAL, "the transfer is a null pointer");
}

int shmemx_transfer_test(shmemx_transfer_t transfer)
{
    DEFER_CANCELLATION;
    int status = check(transfer);
    if (status)
        return status;
    if (transfer->status == -EINPROGRESS) {
        pump_try_turn(&transfer->client->pump);
        pump_remind(&transfer->client->pump, false);
    }
    return result_of(transfer);
}

int shmemx_transfer_wait(shmemx_transfer_t transfer, double timeout)
{
    DEFER_CANCELLATION;
    int64_t deadline = 0;
    return check(transfer) ?: endpoint_deadline(timeout, &deadline) ?: await(transfer, deadline);
}

static void cancel(struct shmemx_transfer *transfer)
{
    if (!transfer->peer)
        return;
    end(transfer, -ECANCELED, "the transfer was cancelled");
    /* Other transfers may have room now. */
    pump_remind(&transfer->client->pump, false);
}

int shmemx_transfer_cancel(shmemx_transfer_t transfer)
{
    DEFER_CANCELLATION;
    int status = check(transfer);
    if (status)
        return status;
    pump_lock(&transfer->client->pump);
    cancel(transfer);
    pump_unlock(&transfer->client->pump);
    return result_of(transfer);
}

void shmemx_transfer_free(shmemx_transfer_t transfer)
{
    DEFER_CANCELLATION;
    if (!transfer || check(transfer))
        return;
    struct pump *pump = &transfer->client->pump;
    pump_lock(pump);
    cancel(transfer);
    transfer_release(transfer);
    pump_unlock(pump);
}
