/* An RDMA worker: its connections, the transfers under way, and the waits for them. */
#include "base/cancel.h"
#include "base/error.h"
#include "transport/packets.h"
#include "transport/rdma.h"

#include <stdlib.h>

/* A waiter looks this often at its own worker alone, before it helps with what all threads share.
 * That takes about as long as a round trip of a real card. */
#define OWN_POLLS 128

struct rdma_worker *worker_create(struct rdma *rdma, size_t index)
{
    struct rdma_worker *worker = error_calloc(1, sizeof *worker, "network");
    worker->rdma = rdma;
    worker->index = index;
    worker->peers = error_calloc((size_t)rdma->base.plan.npes, sizeof *worker->peers, "network");
    worker->epoch = 1;
    mutex_init(&worker->lock);
    TAILQ_INIT(&worker->transfers);
    TAILQ_INIT(&worker->spare);
    return worker;
}

int worker_lock(struct rdma_worker *worker)
{
    mutex_lock(&worker->lock);
    if (LIKELY(!rdma_status(worker->rdma)))
        return 0;
    worker_unlock(worker);
    return rdma_halt(worker->rdma);
}

/* ---- Transfers ---- */

struct rdma_transfer *transfer_begin(struct rdma_worker *worker, int pe)
{
    struct rdma_transfer *transfer = TAILQ_FIRST(&worker->spare);
    if (LIKELY(transfer))
        TAILQ_REMOVE(&worker->spare, transfer, entry);
    else
        transfer = error_calloc(1, sizeof *transfer, "network");
    *transfer = (struct rdma_transfer){
        .worker = worker, .number = ++worker->issued, .pe = pe, .pending = 1};
    TAILQ_INSERT_TAIL(&worker->transfers, transfer, entry);
    atomic_store_explicit(&worker->transfer_count, worker->transfer_count + 1,
                          memory_order_relaxed);
    return transfer;
}

bool transfer_register(struct rdma_transfer *transfer, void *local, size_t bytes)
{
    struct rdma *rdma = transfer->worker->rdma;
    if (rdma->device->local_most != SIZE_MAX) {
        transfer->registered_bytes = bytes;
        if (atomic_fetch_add(&rdma->local_bytes, bytes) + bytes > rdma->device->local_most)
            return false;
    }
    return (transfer->registration = rdma->operations->register_memory(rdma->device, local, bytes));
}

static void transfer_retire(struct rdma_transfer *transfer)
{
    struct rdma_worker *worker = transfer->worker;
    struct rdma *rdma = worker->rdma;
    if (transfer->registration)
        rdma->operations->deregister_memory(rdma->device, transfer->registration);
    if (transfer->registered_bytes)
        rdma->local_bytes -= transfer->registered_bytes;
    if (transfer->has_signal)
        worker->signal_count--;
    TAILQ_REMOVE(&worker->transfers, transfer, entry);
    TAILQ_INSERT_HEAD(&worker->spare, transfer, entry);
    /* Pairs with the load in worker_start_flush(), which takes no lock if it sees 0. */
    atomic_store_explicit(&worker->transfer_count, worker->transfer_count - 1,
                          memory_order_release);
}

bool transfer_end(struct rdma_transfer *transfer)
{
    if (--transfer->pending)
        return false;
    if (transfer->stage == STAGE_FLUSHES ||
        (transfer->stage == STAGE_READS && transfer->has_signal)) {
        transfer->stage++;
        transfer->worker->has_stage_due = true;
        return false;
    }
    transfer_retire(transfer);
    return true;
}

bool transfer_access(struct rdma_transfer *transfer, struct rdma_access access)
{
    struct rdma_worker *worker = transfer->worker;
    struct rdma_peer *peer = &worker->peers[transfer->pe];
    access.pe = transfer->pe;
    access.registration = transfer->registration;
    access.cookie = transfer;
    enum rdma_outcome outcome = worker->rdma->operations->access(worker->handle, &access);
    if (UNLIKELY(outcome == RDMA_REFUSED))
        return false;
    transfer->pending += outcome == RDMA_STARTED;
    if (access.is_put && !peer->is_written) {
        SLIST_INSERT_HEAD(&worker->written, peer, written);
        peer->is_written = true;
        atomic_store_explicit(&worker->is_written, true, memory_order_relaxed);
    }
    return true;
}

static void transfer_flush(struct rdma_transfer *transfer)
{
    struct rdma_worker *worker = transfer->worker;
    DEFER_CANCELLATION;
    transfer->stage = STAGE_FLUSHES;
    if (worker->rdma->operations->flush(worker->handle, transfer->pe, transfer) == RDMA_STARTED)
        transfer->pending++;
}

void transfer_signal(struct rdma_transfer *transfer, const struct transport_signal *signal)
{
    transfer->signal = *signal;
    transfer->has_signal = true;
    transfer->worker->signal_count++;
    transfer_flush(transfer);
}

/* ---- Opening and closing ---- */

static void on_completed(void *cookie) { transfer_end(cookie); }

/* The packets report it in their own time, and that ends every wait. */
static void on_lost(void *user, int pe, const char *why)
{
    struct packets *packets = packets_of(((struct rdma_worker *)user)->rdma->packets);
    if (packets_lock(packets))
        return;
    packets_on_lost(packets, pe, why, false);
    packets_unlock(packets);
}

void worker_connect(struct rdma_worker *worker, int pe, const struct key_reply *reply)
{
    static const struct rdma_handlers handlers = {on_completed, on_lost};
    struct rdma *rdma = worker->rdma;
    if (!worker->handle)
        worker->handle = rdma->operations->worker_open(rdma->device, &handlers, worker);
    struct rdma_peer *peer = &worker->peers[pe];
    bool connected =
        worker->handle && rdma->operations->connect(worker->handle, pe, reply->address) &&
        (peer->flush_key = rdma->operations->unpack_key(worker->handle, pe, reply->flush_word.key));
    peer->flush_address = reply->flush_word.address;
    peer->connection = connected ? CONNECTION_RDMA : CONNECTION_MESSAGES;
    if (!connected)
        rdma_explain(rdma, worker->handle ? DETOUR_PEER : DETOUR_WORKER, pe);
}

void worker_halt(struct rdma_worker *worker)
{
    DEFER_CANCELLATION;
    const struct rdma_operations *operations = worker->rdma->operations;
    mutex_lock(&worker->lock);
    if (worker->handle) {
        operations->worker_disconnect(worker->handle);
        keys_drop(worker);
        for (int pe = 0; pe < worker->rdma->base.plan.npes; pe++)
            if (worker->peers[pe].flush_key)
                operations->destroy_key(worker->peers[pe].flush_key);
        operations->worker_close(worker->handle);
        worker->handle = NULL;
    }
    while (!TAILQ_EMPTY(&worker->transfers))
        transfer_retire(TAILQ_FIRST(&worker->transfers));
    worker_unlock(worker);
}

void worker_destroy(struct rdma_worker *worker)
{
    worker_halt(worker);
    for (struct rdma_transfer *at = TAILQ_FIRST(&worker->spare), *next; at; at = next) {
        next = TAILQ_NEXT(at, entry);
        free(at);
    }
    mutex_destroy(&worker->lock);
    free(worker->peers);
    free(worker);
}

/* ---- Progress ---- */

static struct rdma_transfer *first_due(struct rdma_worker *worker)
{
    struct rdma_transfer *transfer = NULL;
    if (worker->has_stage_due)
        TAILQ_FOREACH (transfer, &worker->transfers, entry)
            if (transfer->stage == STAGE_READ_DUE || transfer->stage == STAGE_SIGNAL_DUE)
                break;
    worker->has_stage_due = transfer;
    return transfer;
}

static void read_flush_word(struct rdma_transfer *transfer)
{
    struct rdma_worker *worker = transfer->worker;
    const struct rdma_operations *operations = worker->rdma->operations;
    const struct rdma_peer *peer = &worker->peers[transfer->pe];
    transfer->stage = STAGE_READS;
    transfer->pending = 1;
    operations->fence(worker->handle, transfer->pe);
    enum rdma_outcome outcome = operations->access(
        worker->handle, &(struct rdma_access){.pe = transfer->pe,
                                              .local = &transfer->flush_word,
                                              .bytes = sizeof transfer->flush_word,
                                              .remote = peer->flush_address,
                                              .key = peer->flush_key,
                                              .cookie = transfer});
    if (outcome == RDMA_COMPLETE)
        transfer_end(transfer);
    else if (outcome == RDMA_REFUSED)
        on_lost(worker, transfer->pe, "UCX refuses to read from it; check the network");
}

/* The lock is held, except while a signal is sent, since that may wait for room. */
static bool take_turn(struct rdma_worker *worker)
{
    struct rdma *rdma = worker->rdma;
    if (!worker->handle || rdma_status(rdma))
        return false;
    DEFER_CANCELLATION;
    bool moved = rdma->operations->progress(worker->handle);
    for (struct rdma_transfer *transfer; (transfer = first_due(worker)); moved = true) {
        if (transfer->stage == STAGE_READ_DUE) {
            read_flush_word(transfer);
            continue;
        }
        transfer->stage = STAGE_LAST;
        struct transport_signal signal = transfer->signal;
        int pe = transfer->pe;
        worker_unlock(worker);
        transport_atomic(rdma->packet_context, pe, signal.symaddr, &signal.op, NULL, TRANSPORT_MORE,
                         NULL);
        rdma_note_packet(worker, pe);
        transport_push(rdma->packets);
        mutex_lock(&worker->lock);
        if (rdma_status(rdma))
            break; /* A halt retires the transfer, and may have already. */
        transfer_retire(transfer);
    }
    return moved;
}

bool worker_progress(struct rdma_worker *worker)
{
    if (!mutex_try(&worker->lock))
        return false;
    bool moved = take_turn(worker);
    worker_unlock(worker);
    return moved;
}

struct rdma_goal {
    struct rdma_worker *worker;
    int pe;
    uint64_t first, last;
    int missing; /* the PE that was last seen to keep us waiting */
};

static bool goal_is_reached(struct rdma_goal *goal)
{
    struct rdma_worker *worker = goal->worker;
    mutex_lock(&worker->lock);
    take_turn(worker);
    /* A halt empties the list without completing anything. */
    bool reached = !rdma_status(worker->rdma);
    for (const struct rdma_transfer *at = TAILQ_FIRST(&worker->transfers);
         reached && at && at->number <= goal->last; at = TAILQ_NEXT(at, entry)) {
        reached = at->number < goal->first || (goal->pe != TRANSPORT_ALL_PES && at->pe != goal->pe);
        goal->missing = at->pe;
    }
    worker_unlock(worker);
    return reached;
}

int worker_await(struct rdma_worker *worker, int pe, uint64_t first, uint64_t last,
                 const char *call)
{
    struct rdma_goal goal = {worker, pe, first, last, pe};
    for (int i = 0; i < OWN_POLLS; i++)
        if (goal_is_reached(&goal))
            return 0;
    struct wait wait = wait_begin(worker->rdma->base.plan.policy, call);
    wait_describe(&wait, packets_describe_target, &goal.missing);
    return rdma_checked(worker->rdma, WAIT_UNTIL(&wait, goal_is_reached(&goal)));
}

int worker_start_flush(struct rdma_worker *worker, int pe, uint64_t *last)
{
    *last = 0;
    /* In this order: a flush adds its transfers before it clears `is_written`. */
    if (!worker->is_written && !worker->transfer_count)
        return 0;
    int status = worker_lock(worker);
    if (status)
        return status;
    for (struct rdma_peer **link = &SLIST_FIRST(&worker->written), *peer; (peer = *link);) {
        if (pe != TRANSPORT_ALL_PES && peer != &worker->peers[pe]) {
            link = &SLIST_NEXT(peer, written);
            continue;
        }
        *link = SLIST_NEXT(peer, written);
        peer->is_written = false;
        struct rdma_transfer *transfer = transfer_begin(worker, (int)(peer - worker->peers));
        transfer_flush(transfer);
        transfer_end(transfer);
    }
    worker->is_written = !SLIST_EMPTY(&worker->written);
    *last = worker->issued;
    worker_unlock(worker);
    return 0;
}
