/* Puts, gets, atomics, fences and flushes, by RDMA where it can serve and else by packets. */
#include "base/cancel.h"
#include "transport/packets.h"
#include "transport/rdma.h"

/* A packet holds hundreds of such operations, where a card needs a request for each. The first few
 * after a flush or a wait are not held, so that a lone one needs nothing of the target. None of the
 * constants here was tuned on a real card. */
#define TINY_MOST 128
#define TINY_BEFORE_COALESCING 16
/* UCX copies or registers a local buffer of up to this size as it sees fit. */
#define UNREGISTERED_MOST (8 * KIB)
/* An issuer waits while a worker has this many transfers under way. */
#define TRANSFERS_MOST 1024

/* A put or a get, or what is left of one. */
struct rdma_copy {
    struct rdma_worker *worker;
    int pe;
    bool is_put;
    uint64_t symaddr;
    char *local;
    size_t bytes;
    unsigned flags;
    const char *call;
    struct rdma_transfer *transfer; /* NULL until some of it goes by RDMA */
};

static struct rdma_context *context_of(struct transport_context *context)
{
    return CONTAINER_OF(context, struct rdma_context, base);
}

/* ---- Order across the two paths ----
 *
 * A fence waits for RDMA, since a message that follows it cannot. For packets it only notes the
 * epoch: later packets keep their order anyway, and a later read or write first flushes them. */

static void raise_to(_Atomic uint64_t *word, uint64_t epoch)
{
    for (uint64_t old = *word; old < epoch && !atomic_compare_exchange_weak(word, &old, epoch);) {}
}

void rdma_note_packet(struct rdma_worker *worker, int pe)
{
    uint64_t epoch = worker->epoch;
    raise_to(&worker->peers[pe].last_packet, epoch);
    raise_to(&worker->last_packet, epoch);
}

/* The last epoch whose packets towards a PE, or all, are complete. */
static uint64_t flushed_epoch(const struct rdma_worker *worker, int pe)
{
    return size_max(worker->flushed, pe == TRANSPORT_ALL_PES ? 0 : worker->peers[pe].flushed);
}

static bool has_packets(const struct rdma_worker *worker, int pe)
{
    return (pe == TRANSPORT_ALL_PES ? worker->last_packet : worker->peers[pe].last_packet) >
           flushed_epoch(worker, pe);
}

static bool must_follow_packets(const struct rdma_worker *worker, int pe)
{
    return worker->fenced > flushed_epoch(worker, pe) && has_packets(worker, pe);
}

static int flush_packets(struct rdma_worker *worker, int pe, const char *call)
{
    struct rdma *rdma = worker->rdma;
    uint64_t epoch = worker->epoch++;
    if (transport_flush(rdma->packet_context, pe, call))
        return rdma_halt(rdma);
    raise_to(pe == TRANSPORT_ALL_PES ? &worker->flushed : &worker->peers[pe].flushed, epoch);
    return 0;
}

int rdma_fence(struct transport_context *context, int pe, const char *call)
{
    struct rdma_worker *worker = context_of(context)->worker;
    uint64_t last;
    int status = worker_start_flush(worker, pe, &last);
    if (status || (last && (status = worker_await(worker, pe, 0, last, call))))
        return status;
    if (has_packets(worker, pe))
        raise_to(&worker->fenced, worker->epoch++);
    return rdma_checked(worker->rdma, transport_fence(worker->rdma->packet_context, pe, call));
}

int rdma_flush(struct transport_context *context, int pe, const char *call)
{
    struct rdma_worker *worker = context_of(context)->worker;
    atomic_store_explicit(&worker->tiny, 0, memory_order_relaxed);
    uint64_t last;
    int status = worker_start_flush(worker, pe, &last);
    /* The two round trips overlap. Signals that were waiting for their data need a third. */
    if (!status && has_packets(worker, pe) && !worker->signal_count)
        status = flush_packets(worker, pe, call);
    if (!status && last)
        status = worker_await(worker, pe, 0, last, call);
    if (!status && has_packets(worker, pe))
        status = flush_packets(worker, pe, call);
    return status ?: rdma_checked(worker->rdma, rdma_status(worker->rdma));
}

/* ---- Moving data ---- */

static void advance(struct rdma_copy *copy, size_t bytes)
{
    copy->symaddr += bytes;
    copy->local += bytes;
    copy->bytes -= bytes;
}

static int by_packets(struct rdma_copy *copy, size_t bytes)
{
    struct rdma *rdma = copy->worker->rdma;
    int status = copy->is_put ? transport_put(rdma->packet_context, copy->pe, copy->symaddr,
                                              copy->local, bytes, copy->flags, copy->call)
                              : transport_get(rdma->packet_context, copy->pe, copy->symaddr,
                                              copy->local, bytes, copy->flags, copy->call);
    if (copy->is_put || copy->flags & TRANSPORT_NBI)
        rdma_note_packet(copy->worker, copy->pe);
    advance(copy, bytes);
    return rdma_checked(rdma, status);
}

/* The bytes of a copy that lie in its first region. */
static size_t first_piece(const struct rdma_copy *copy)
{
    return size_min(copy->bytes, REGION_BYTES - copy->symaddr % REGION_BYTES);
}

/* A neighbour frees those pages in its own process, where our registration cache does not hear of
 * it. The cache would go on using the old ones. */
static bool is_in_heap_of_neighbour(const struct space *space, const void *address)
{
    const struct segment *heap = &space->segments[SEGMENT_HEAP];
    return window_holds(&heap->window, address, 1) &&
           !range_holds(heap->range, (uintptr_t)address, 1);
}

/* False if we know, without asking the target, that the first piece cannot go by RDMA. */
static bool may_use_rdma(const struct rdma_copy *copy)
{
    struct rdma *rdma = copy->worker->rdma;
    if (copy->worker->peers[copy->pe].connection == CONNECTION_MESSAGES ||
        symaddr_segment(copy->symaddr) >= SEGMENT_GPU)
        return false;
    if (UNLIKELY(is_in_heap_of_neighbour(rdma->base.plan.space, copy->local))) {
        rdma_explain(rdma, DETOUR_NEIGHBOUR, copy->pe);
        return false;
    }
    if (part_holds(region_usable(rdma_region(rdma, copy->symaddr)), copy->symaddr % REGION_BYTES,
                   first_piece(copy)))
        return true;
    rdma_explain(rdma, DETOUR_SPARSE, copy->pe);
    return false;
}

/* The lock is held. Starts the first piece, or returns how much must go by packets instead. The
 * local buffer is registered whole: pieces would overlap, and UCX would join them one by one. */
static size_t by_rdma(struct rdma_copy *copy, const struct remote_key *key)
{
    struct rdma *rdma = copy->worker->rdma;
    size_t offset = copy->symaddr % REGION_BYTES, bytes = first_piece(copy);
    if (UNLIKELY(!key->key || !part_holds(key->part, offset, bytes))) {
        rdma_explain(rdma, DETOUR_REGION, copy->pe);
        return bytes;
    }
    bool registers = !copy->transfer && copy->bytes > UNREGISTERED_MOST;
    if (!copy->transfer)
        copy->transfer = transfer_begin(copy->worker, copy->pe);
    if ((registers && !transfer_register(copy->transfer, copy->local, copy->bytes)) ||
        !transfer_access(copy->transfer, (struct rdma_access){.is_put = copy->is_put,
                                                              .local = copy->local,
                                                              .bytes = bytes,
                                                              .remote = key->base + offset,
                                                              .key = key->key})) {
        rdma_explain(rdma, DETOUR_BUFFER, copy->pe);
        return copy->bytes;
    }
    advance(copy, bytes);
    return 0;
}

/* Takes the lock, once fences and the number of transfers allow another. */
static int enter(const struct rdma_copy *copy)
{
    struct rdma_worker *worker = copy->worker;
    int status = 0;
    if (must_follow_packets(worker, copy->pe))
        status = flush_packets(worker, copy->pe, copy->call);
    while (!status && !(status = worker_lock(worker)) &&
           UNLIKELY(worker->transfer_count >= TRANSFERS_MOST)) {
        uint64_t oldest = TAILQ_FIRST(&worker->transfers)->number;
        worker_unlock(worker);
        status = worker_await(worker, TRANSPORT_ALL_PES, 0, oldest, copy->call);
    }
    return status;
}

/* Starts every piece on the path that it can take. Unless it fails, it returns with the lock. */
static int start_pieces(struct rdma_copy *copy)
{
    struct rdma_worker *worker = copy->worker;
    int status = enter(copy);
    while (!status && copy->bytes) {
        uint64_t region = size_round_down(copy->symaddr, REGION_BYTES);
        size_t detour = first_piece(copy);
        if (may_use_rdma(copy)) {
            const struct remote_key *key = keys_find(worker, copy->pe, region);
            detour = key ? by_rdma(copy, key) : 0;
            if (key && !detour)
                continue;
        }
        worker_unlock(worker);
        status =
            detour ? by_packets(copy, detour) : keys_fetch(worker, copy->pe, region, copy->call);
        status = status ?: worker_lock(worker);
    }
    return status;
}

/* A signal is a packet, so it follows the pieces that were packets by itself. */
static int move(struct rdma_copy *copy, const struct transport_signal *signal)
{
    DEFER_CANCELLATION;
    struct rdma_worker *worker = copy->worker;
    int status = start_pieces(copy);
    if (status)
        return status;
    struct rdma_transfer *transfer = copy->transfer;
    if (transfer && signal)
        transfer_signal(transfer, signal);
    uint64_t number = transfer ? transfer->number : 0;
    bool is_complete = !transfer || transfer_end(transfer);
    worker_unlock(worker);
    if (is_complete)
        return 0;
    if (!(copy->flags & TRANSPORT_NBI))
        return worker_await(worker, copy->pe, number, number, copy->call);
    rdma_leave_behind(worker);
    return 0;
}

/* For an operation that the caller does not wait for. */
static bool prefers_packets(const struct rdma_context *context, int pe, size_t bytes)
{
    struct rdma_worker *worker = context->worker;
    if (bytes <= COALESCE_MOST && must_follow_packets(worker, pe))
        return true;
    if (bytes > TINY_MOST || !context->coalesces)
        return false;
    unsigned tiny = atomic_load_explicit(&worker->tiny, memory_order_relaxed);
    if (tiny >= TINY_BEFORE_COALESCING)
        return true;
    atomic_store_explicit(&worker->tiny, tiny + 1, memory_order_relaxed);
    return false;
}

static struct rdma_copy copy_of(struct transport_context *context, int pe, bool is_put,
                                uint64_t symaddr, const void *local, size_t bytes, unsigned flags,
                                const char *call)
{
    return (struct rdma_copy){.worker = context_of(context)->worker,
                              .pe = pe,
                              .is_put = is_put,
                              .symaddr = symaddr,
                              .local = (char *)local,
                              .bytes = bytes,
                              .flags = flags,
                              .call = call};
}

/* A small operation on sparse memory takes no lock of ours, and flushes nothing. */
static bool is_surely_packet(const struct rdma_copy *copy)
{
    return copy->bytes == first_piece(copy) && !may_use_rdma(copy);
}

int rdma_put(struct transport_context *context, int pe, uint64_t symaddr, const void *source,
             size_t bytes, unsigned flags, const char *call)
{
    struct rdma_copy copy = copy_of(context, pe, true, symaddr, source, bytes, flags, call);
    return prefers_packets(context_of(context), pe, bytes) || is_surely_packet(&copy)
               ? by_packets(&copy, bytes)
               : move(&copy, NULL);
}

int rdma_get(struct transport_context *context, int pe, uint64_t symaddr, void *dest, size_t bytes,
             unsigned flags, const char *call)
{
    struct rdma_copy copy = copy_of(context, pe, false, symaddr, dest, bytes, flags, call);
    return (flags & TRANSPORT_NBI && prefers_packets(context_of(context), pe, bytes)) ||
                   is_surely_packet(&copy)
               ? by_packets(&copy, bytes)
               : move(&copy, NULL);
}

int rdma_atomic(struct transport_context *context, int pe, uint64_t symaddr,
                const struct atomic_op *op, void *fetched, unsigned flags, const char *call)
{
    struct rdma_worker *worker = context_of(context)->worker;
    int status =
        transport_atomic(worker->rdma->packet_context, pe, symaddr, op, fetched, flags, call);
    if (!fetched || flags & TRANSPORT_NBI)
        rdma_note_packet(worker, pe);
    return rdma_checked(worker->rdma, status);
}

/* The signal needs the target's CPU anyway, so small data rides in its packet and saves a round
 * trip. The packets also report a signal that is not aligned. */
int rdma_put_signal(struct transport_context *context, int pe, uint64_t symaddr, const void *source,
                    size_t bytes, const struct transport_signal *signal, unsigned flags,
                    const char *call)
{
    struct rdma_worker *worker = context_of(context)->worker;
    if (bytes > COALESCE_MOST && !(signal->symaddr % signal->op.bytes)) {
        struct rdma_copy copy = copy_of(context, pe, true, symaddr, source, bytes, flags, call);
        int status = move(&copy, signal);
        if (status || copy.transfer)
            return status;
        bytes = 0;
    }
    int status = transport_put_signal(worker->rdma->packet_context, pe, symaddr, source, bytes,
                                      signal, flags, call);
    rdma_note_packet(worker, pe);
    return rdma_checked(worker->rdma, status);
}
