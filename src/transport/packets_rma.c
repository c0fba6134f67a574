/* Puts, gets, atomics, fences and flushes, as records in packets. */
#include "base/error.h"
#include "transport/packets.h"

#include <stdio.h>
#include <stdlib.h>

/* A put's pieces go to the wire in groups, each of which ends once it has this many bytes. With a
 * write for each piece, the kernel sends a short segment at the end of each (peerbench: put_1m). */
#define WRITE_TOGETHER MIB

static struct packets *packets_in(struct transport_context *context)
{
    return CONTAINER_OF(context, struct packets, context);
}

/* ---- Waiting ---- */

const void *packets_describe_target(const void *subject, char *text, size_t room)
{
    snprintf(text, room, "PE %d, on another machine, has not answered", *(const int *)subject);
    return NULL;
}

/* The backlog is for all PEs, so this names the one that has kept us waiting longest. */
static const void *describe_backlog(const void *subject, char *text, size_t room)
{
    struct packets *packets = (struct packets *)subject;
    int pe = -1;
    mutex_lock(packets->lock);
    const struct peer *peer;
    LIST_FOREACH (peer, &packets->open, open)
        if (!STAILQ_EMPTY(&peer->replies))
            pe = peer->pe;
    if (!TAILQ_EMPTY(&packets->in_flight))
        pe = TAILQ_FIRST(&packets->in_flight)->pe;
    mutex_unlock(packets->lock);
    if (pe >= 0)
        return packets_describe_target(&pe, text, room);
    snprintf(text, room, "the network is busy");
    return NULL;
}

static int await_room(struct packets *packets, const char *call)
{
    struct wait wait = wait_begin(packets->base.plan.policy, call);
    wait_describe(&wait, describe_backlog, packets);
    return WAIT_UNTIL(&wait, packets->backlog <= BACKLOG_MOST) ? packets_halt(packets) : 0;
}

static int await_completion(struct packets *packets, const struct peer *peer, uint64_t number,
                            const char *call)
{
    struct wait wait = wait_begin(packets->base.plan.policy, call);
    wait_describe(&wait, packets_describe_target, &peer->pe);
    /* Pairs with the release in take_reply(). */
    return WAIT_UNTIL(&wait, atomic_load_explicit(&peer->completed, memory_order_acquire) >= number)
               ? packets_halt(packets)
               : 0;
}

static int await_sent(struct packets *packets, int pe, const _Atomic int *unsent, const char *call)
{
    struct wait wait = wait_begin(packets->base.plan.policy, call);
    wait_describe(&wait, packets_describe_target, &pe);
    return WAIT_UNTIL(&wait, !*unsent) ? packets_halt(packets) : 0;
}

/* ---- Issuing ---- */

/* The last read that must be complete before this record may be issued. Gets are served in order,
 * except that a small one is read at once, and a large one only as its data leaves. */
static uint64_t read_to_await(const struct peer *peer, const struct packet_record *record)
{
    if (record->kind != PACKET_GET)
        return peer->fenced_read;
    return record->size > COALESCE_MOST ? 0 : size_min(peer->fenced_read, peer->last_large_read);
}

/* Takes the lock, once the backlog and the fences allow the record. Returns NULL, without the lock,
 * if the instance has failed. */
ALWAYS_INLINE struct peer *enter(struct packets *packets, int pe,
                                 const struct packet_record *record, const char *call)
{
    if ((UNLIKELY(packets->backlog > BACKLOG_MOST) && await_room(packets, call)) ||
        packets_lock(packets))
        return NULL;
    if (UNLIKELY(packets->burst.since))
        burst_learn(&packets->burst, clock_now());
    struct peer *peer = packets_peer(packets, pe);
    if (LIKELY(peer->fenced_read <= peer->completed))
        return peer;
    uint64_t number = read_to_await(peer, record);
    packets_unlock(packets);
    return await_completion(packets, peer, number, call) || packets_lock(packets) ? NULL : peer;
}

/* Lets go of the lock after a small operation that nobody waits for, which it may send. */
ALWAYS_INLINE void leave(struct packets *packets, int pe, bool is_signal, unsigned flags)
{
    bool is_flag = is_signal || atomic_load_explicit(&packets->fenced, memory_order_relaxed);
    if (UNLIKELY(burst_is_candidate(&packets->burst, pe, is_flag)) && !(flags & TRANSPORT_MORE)) {
        atomic_store_explicit(&packets->fenced, false, memory_order_relaxed);
        if (burst_add_candidate(&packets->burst, pe))
            packets_seal_all(packets);
        packets_dispatch(packets);
        packets->burst.since = clock_now();
    }
    packets_unlock(packets);
}

static uint64_t count_issued(struct packets *packets, struct peer *peer)
{
    if (!peer->is_open)
        LIST_INSERT_HEAD(&packets->open, peer, open);
    peer->is_open = true;
    return ++peer->issued;
}

/* Issues a record that gets a reply, and returns its number. */
static uint64_t ask(struct packets *packets, struct peer *peer, struct packet_record record,
                    const void *data, void *dest, unsigned flags)
{
    struct pending_reply *pending = pool_take(&packets->pool, sizeof *pending);
    pending->dest = dest;
    pending->bytes = record.size;
    packets_batch(packets, peer, record, data);
    pending->number = peer->asked = count_issued(packets, peer);
    STAILQ_INSERT_TAIL(&peer->replies, pending, entry);
    packets->backlog += OVERHEAD_BYTES + record.size;
    if (flags & TRANSPORT_NBI) {
        peer->last_read = pending->number;
        if (record.size > COALESCE_MOST)
            peer->last_large_read = pending->number;
        atomic_store_explicit(&packets->reading, true, memory_order_relaxed);
    }
    return pending->number;
}

static struct packet_record atomic_record(uint64_t symaddr, const struct atomic_op *op,
                                          bool fetches, int pe, const char *call)
{
    if (UNLIKELY(symaddr & (op->bytes - 1)))
        error_fatal(call, "the word is not aligned to its %u bytes, which PE %d's machine requires",
                    op->bytes, pe);
    return (struct packet_record){symaddr, op->bytes, fetches ? PACKET_FETCH : PACKET_ATOMIC,
                                  (uint16_t)op->kind};
}

/* `signal` follows the last piece, unless its kind is 0. */
static int put_large(struct packets *packets, int pe, uint64_t symaddr, const char *source,
                     size_t bytes, struct packet_record signal, uint64_t value, unsigned flags,
                     const char *call)
{
    _Atomic int unsent = 0;
    for (size_t done = 0; done < bytes;) {
        struct packet_record record = {.kind = PACKET_PUT};
        struct peer *peer = enter(packets, pe, &record, call);
        if (!peer)
            return packets_status(packets);
        struct outgoing *packet;
        size_t end = size_min(bytes, done + WRITE_TOGETHER);
        do {
            record =
                (struct packet_record){symaddr + done, packets_piece(bytes - done), PACKET_PUT, 0};
            packet = packets_single(packets, peer, record, source + done);
            count_issued(packets, peer);
            if (!(flags & TRANSPORT_NBI)) {
                packet->unsent = &unsent;
                unsent++;
            }
            done += record.size;
        } while (done < end);
        if (signal.kind && done == bytes) {
            packet->header.signal.record = signal;
            packet->header.signal.value = value;
            packet->header_bytes = PACKET_HEADER_SIGNAL;
        }
        packets_unlock(packets);
    }
    /* PEs that exchange data in bulk may never wait. Waking the thread for each packet then costs
     * more than looking ourselves (bench/workloads: matmul_allreduce). */
    packets_listen(packets);
    return unsent ? await_sent(packets, pe, &unsent, call) : 0;
}

ALWAYS_INLINE int put(struct packets *packets, int pe, uint64_t symaddr, const char *source,
                      size_t bytes, struct packet_record signal, uint64_t value, unsigned flags,
                      const char *call)
{
    if (bytes > COALESCE_MOST)
        return put_large(packets, pe, symaddr, source, bytes, signal, value, flags, call);
    struct packet_record record = {symaddr, (uint32_t)bytes, PACKET_PUT, 0};
    struct peer *peer = enter(packets, pe, &record, call);
    if (UNLIKELY(!peer))
        return packets_status(packets);
    if (bytes)
        packets_batch(packets, peer, record, source);
    if (signal.kind)
        packets_batch(packets, peer, signal, &value);
    count_issued(packets, peer);
    bool sends = !TAILQ_EMPTY(&packets->ready);
    leave(packets, pe, signal.kind, flags);
    if (sends)
        packets_listen(packets);
    return 0;
}

int packets_put(struct transport_context *context, int pe, uint64_t symaddr, const void *source,
                size_t bytes, unsigned flags, const char *call)
{
    return put(packets_in(context), pe, symaddr, source, bytes, (struct packet_record){0}, 0, flags,
               call);
}

int packets_put_signal(struct transport_context *context, int pe, uint64_t symaddr,
                       const void *source, size_t bytes, const struct transport_signal *signal,
                       unsigned flags, const char *call)
{
    return put(packets_in(context), pe, symaddr, source, bytes,
               atomic_record(signal->symaddr, &signal->op, false, pe, call), signal->op.value,
               flags, call);
}

int packets_get(struct transport_context *context, int pe, uint64_t symaddr, void *dest,
                size_t bytes, unsigned flags, const char *call)
{
    struct packets *packets = packets_in(context);
    bool blocking = !(flags & TRANSPORT_NBI);
    for (size_t done = 0; done < bytes;) {
        struct packet_record record = {symaddr + done, packets_piece(bytes - done), PACKET_GET, 0};
        struct peer *peer = enter(packets, pe, &record, call);
        if (UNLIKELY(!peer))
            return packets_status(packets);
        uint64_t number = ask(packets, peer, record, NULL, (char *)dest + done, flags);
        done += record.size;
        if (done == bytes && (blocking || bytes > COALESCE_MOST))
            packets_seal_burst(packets);
        leave(packets, pe, false, blocking || bytes > COALESCE_MOST ? TRANSPORT_MORE : flags);
        if (done == bytes && blocking)
            return await_completion(packets, peer, number, call);
    }
    return 0;
}

static int fetch(struct packets *packets, int pe, struct packet_record record,
                 const uint64_t *operands, void *fetched, unsigned flags, const char *call)
{
    struct peer *peer = enter(packets, pe, &record, call);
    if (UNLIKELY(!peer))
        return packets_status(packets);
    uint64_t number = ask(packets, peer, record, operands, fetched, flags);
    if (flags & TRANSPORT_NBI) {
        leave(packets, pe, false, flags);
        return 0;
    }
    packets_seal_burst(packets);
    packets_unlock(packets);
    return await_completion(packets, peer, number, call);
}

int packets_atomic(struct transport_context *context, int pe, uint64_t symaddr,
                   const struct atomic_op *op, void *fetched, unsigned flags, const char *call)
{
    struct packets *packets = packets_in(context);
    struct packet_record record = atomic_record(symaddr, op, fetched, pe, call);
    uint64_t operands[] = {op->value, op->expected};
    if (fetched) {
        int status = fetch(packets, pe, record, operands, fetched, flags, call);
        if (UNLIKELY(status))
            memset(fetched, 0, op->bytes);
        return status;
    }
    struct peer *peer = enter(packets, pe, &record, call);
    if (UNLIKELY(!peer))
        return packets_status(packets);
    packets_batch(packets, peer, record, operands);
    count_issued(packets, peer);
    leave(packets, pe, false, flags);
    return 0;
}

/* ---- Ordering and completing ---- */

/* Packets keep their order, so only reads that are still under way need a fence. It marks them, and
 * the next operation that could overtake them waits in enter(). */
int packets_fence(struct transport_context *context, int pe, const char *call)
{
    (void)call;
    struct packets *packets = packets_in(context);
    atomic_store_explicit(&packets->fenced, true, memory_order_relaxed);
    if (LIKELY(!atomic_load_explicit(&packets->reading, memory_order_acquire)) &&
        !packets_status(packets))
        return 0;
    int status = packets_lock(packets);
    if (status)
        return status;
    bool unfenced = false;
    struct peer *peer;
    LIST_FOREACH (peer, &packets->open, open) {
        if (pe == TRANSPORT_ALL_PES || pe == peer->pe)
            peer->fenced_read = peer->last_read;
        unfenced |= peer->fenced_read < peer->last_read && peer->completed < peer->last_read;
    }
    /* Pairs with the acquire above, in a thread that then skips its own fence. */
    atomic_store_explicit(&packets->reading, unfenced, memory_order_release);
    packets_unlock(packets);
    return 0;
}

int packets_flush(struct transport_context *context, int pe, const char *call)
{
    struct packets *packets = packets_in(context);
    struct packets_goal {
        const struct peer *peer;
        uint64_t number;
    } few[16], *goals = few;
    size_t count = 0, open = 0;
    struct peer *peer;
    int status = packets_lock(packets);
    if (status)
        return status;
    LIST_FOREACH (peer, &packets->open, open)
        open++;
    if (open > COUNT_OF(few))
        goals = pool_take(&packets->pool, open * sizeof *goals);
    LIST_FOREACH (peer, &packets->open, open) {
        if (pe != TRANSPORT_ALL_PES && pe != peer->pe)
            continue;
        if (peer->asked != peer->issued)
            ask(packets, peer, (struct packet_record){.kind = PACKET_FLUSH}, NULL, NULL, 0);
        goals[count++] = (struct packets_goal){peer, peer->issued};
    }
    packets_seal_burst(packets);
    packets_unlock(packets);
    for (size_t i = 0; i < count && !status; i++)
        status = await_completion(packets, goals[i].peer, goals[i].number, call);
    if (goals != few) {
        mutex_lock(packets->lock);
        pool_give(&packets->pool, goals, open * sizeof *goals);
        mutex_unlock(packets->lock);
    }
    return status;
}

int packets_try(struct transport *transport, int pe, int64_t deadline)
{
    struct packets *packets = packets_of(transport);
    int status = packets_lock(packets);
    if (status)
        return status;
    struct peer *peer = packets_peer(packets, pe);
    uint64_t number =
        ask(packets, peer, (struct packet_record){.kind = PACKET_FLUSH}, NULL, NULL, 0);
    packets_seal(packets, peer);
    while (peer->completed < number && !packets->lost.due && clock_now() < deadline) {
        packets_unlock(packets);
        clock_sleep(200 * MICROSECOND);
        mutex_lock(packets->lock);
    }
    if (peer->completed < number)
        status = error_set(EHOSTUNREACH, "does not reach PE %d: %s", pe,
                           packets->lost.due
                               ? packets->lost.why
                               : "it does not answer; check the fabric, or set ISOMEM_NETWORK=tcp");
    packets_unlock(packets);
    return status;
}

void packets_end_trial(struct transport *transport) { packets_of(transport)->on_trial = false; }
