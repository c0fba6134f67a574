#include "check/delay.h"

#include "base/error.h"
#include "base/hash.h"
#include "check/report.h"

#include <stdlib.h>

/* Not a number, as a double and as floats. */
#define POISON UINT64_C(0xfff7deadfff7dead)
/* Smaller puts may be flags that a program reads with plain loads. */
#define POISON_FROM 32
/* Of a larger transfer only so much is copied, compared or poisoned. */
#define HANDLED_MOST (64 * KIB)
#define HELD_BYTES_MOST MIB
#define LONGEST_HOLD (100 * MILLISECOND)
/* Each site is held this often, and then one time in so many. */
#define ALWAYS_HELD 64
/* A site whose operations keep timing out is probably awaited in a way that we cannot see. */
#define TIMEOUTS_MOST 3
#define EXPECTED_BITS (UINT64_C(1) << 22)
#define GRAIN 4

struct delay {
    _Atomic uint64_t *expected; /* on the board: a bit for every GRAIN bytes, wrapping round */
    _Atomic uint8_t issued[SITES_MAX], timeouts[SITES_MAX];
};

struct held {
    struct operation operation;
    uint64_t fences; /* before it */
    int64_t due;
    bool chosen;
    size_t copied;
    _Alignas(16) char copy[]; /* of a put's source, or of its beginning and end */
};

size_t delay_control_bytes(void) { return EXPECTED_BITS / 8; }

void delay_open(struct checker *checker)
{
    checker->delay = error_calloc(1, sizeof *checker->delay, "init");
    checker->delay->expected = space_take_control(checker->space, delay_control_bytes());
}

static uint64_t expected_bit(uint64_t symaddr)
{
    return (symaddr / GRAIN +
            (symaddr_segment(symaddr) == SEGMENT_GLOBALS ? EXPECTED_BITS / 2 + 4099 : 0)) %
           EXPECTED_BITS;
}

static bool is_expected(const struct delay *delay, uint64_t symaddr)
{
    uint64_t bit = expected_bit(symaddr);
    return delay->expected[bit / 64] >> bit % 64 & 1;
}

void delay_expect(struct checker *checker, uint64_t symaddr, size_t bytes)
{
    bool news = false;
    for (uint64_t at = symaddr; at < symaddr + bytes; at += GRAIN) {
        if (is_expected(checker->delay, at))
            continue;
        uint64_t bit = expected_bit(at);
        checker->delay->expected[bit / 64] |= UINT64_C(1) << bit % 64;
        news = true;
    }
    for (int local_rank = 0; news && local_rank < checker->space->count; local_rank++)
        doorbell_ring_surely(&checker->courier_bells[local_rank]);
}

static bool is_awaited(const struct delay *delay, const struct operation *operation)
{
    size_t bytes = operation->is_get ? 0 : operation_extent(operation, true);
    /* We cannot tell what another machine waits for. */
    if (!operation->reachable)
        return operation->word || (bytes && bytes <= sizeof(uint64_t));
    if (operation->word && is_expected(delay, operation->word_symaddr))
        return true;
    return bytes && (is_expected(delay, operation->symaddr) ||
                     is_expected(delay, operation->symaddr + bytes - 1));
}

static uint64_t draw(struct queue *queue) { return random_next(&queue->random) >> 33; }

/* Other threads may be waiting for these words, so each changes at once. */
static void poison(char *start, size_t bytes)
{
    char *end = start + size_min(bytes, HANDLED_MOST);
    for (char *at = start + -(uintptr_t)start % 8; at + 8 <= end; at += 8)
        __atomic_store_n((uint64_t *)at, POISON, __ATOMIC_RELAXED);
}

static void poison_local(char *start, size_t bytes)
{
    const uint64_t pattern = POISON;
    for (size_t i = 0; i < bytes; i++) {
        if (i == 8 && bytes > 16) {
            poison(start, bytes);
            i = bytes - 8;
        }
        start[i] = ((const char *)&pattern)[(uintptr_t)(start + i) % 8];
    }
}

bool delay_is_poison(const void *word, size_t bytes, uint64_t seen)
{
    size_t offset = (uintptr_t)word % 8;
    uint64_t mask = bytes == 8 ? UINT64_MAX : (UINT64_C(1) << 8 * bytes) - 1;
    if ((seen ^ POISON >> 8 * offset) & mask)
        return false;
    uint64_t now =
        __atomic_load_n((const uint64_t *)((const char *)word - offset), __ATOMIC_ACQUIRE);
    return now == POISON || (seen ^ now >> 8 * offset) & mask;
}

static bool source_changed(const struct held *held)
{
    const char *source = held->operation.source;
    size_t half = held->copied / 2, rest = held->copied - half;
    return memcmp(held->copy, source, half) != 0 ||
           memcmp(held->copy + half, source + held->operation.shape.bytes - rest, rest) != 0;
}

static void held_perform(struct queue *queue, struct held *held)
{
    struct operation *operation = &held->operation;
    /* After a failure the buffers are the program's again. */
    bool failed = instance_status(queue->checker->instance);
    if (!failed && held->copied && operation->nonblocking && source_changed(held) &&
        !report_has_named(queue->checker, operation->site))
        report_fault(queue->checker, operation->site,
                     "the source of this transfer to PE %d changed before it was complete; "
                     "call quiet before reusing the buffer",
                     operation->pe);
    operation->nonblocking = operation->more = false;
    if (!failed)
        queue->plan.perform(queue->plan.context, operation);
    queue->held_bytes -= held->copied;
    free(held);
}

static void choose_before(struct queue *queue, const struct operation *later, uint64_t fences)
{
    for (int i = 0; i < queue->held_count && queue->held[i]->fences < fences; i++) {
        const struct operation *earlier = &queue->held[i]->operation;
        queue->held[i]->chosen |= later->ordered || (earlier->pe == later->pe && !earlier->is_get);
    }
}

/* Those between two fences go in a random order. */
static void deliver_chosen(struct queue *queue)
{
    struct held *chosen[HELD_MOST];
    int count = 0, kept = 0, first = 0;
    for (int i = queue->held_count - 1; i > 0; i--) {
        if (queue->held[i]->chosen && queue->held[i]->operation.ordered) {
            choose_before(queue, &queue->held[i]->operation, queue->held[i]->fences);
            break;
        }
    }
    for (int i = 0; i < queue->held_count; i++) {
        struct held *held = queue->held[i];
        if (!held->chosen) {
            queue->held[kept++] = held;
            continue;
        }
        first = count && chosen[first]->fences == held->fences ? first : count;
        int other = first + (int)(draw(queue) % (uint64_t)(count - first + 1));
        chosen[count] = other == count ? held : chosen[other];
        chosen[other] = held;
        count++;
    }
    queue->held_count = kept;
    for (int i = 0; i < count; i++)
        held_perform(queue, chosen[i]);
}

void delay_deliver(struct queue *queue, int pe)
{
    for (int i = 0; i < queue->held_count; i++)
        queue->held[i]->chosen = pe == QUEUE_ALL_PES || queue->held[i]->operation.pe == pe;
    deliver_chosen(queue);
}

static bool should_hold(struct queue *queue, const struct operation *operation)
{
    struct delay *delay = queue->checker->delay;
    unsigned site = operation->site;
    if (!queue->checker->settings->check_seed || operation_returns_complete(operation) ||
        delay->timeouts[site] >= TIMEOUTS_MOST)
        return false;
    if (delay->issued[site] < ALWAYS_HELD)
        delay->issued[site]++;
    else if (draw(queue) % ALWAYS_HELD)
        return false;
    return (operation->nonblocking || operation_extent(operation, false) <= HANDLED_MOST) &&
           !is_awaited(delay, operation);
}

static void poison_destination(const struct checker *checker, const struct operation *operation)
{
    if (operation->fetched)
        poison_local(operation->fetched, operation->update.bytes);
    /* Otherwise the bytes may still be needed: as the source, or by earlier work. */
    if (operation->shape.count != 1 || operation->pe == checker->pe || operation->ordered)
        return;
    if (operation->is_get)
        poison_local(operation->dest, operation->shape.bytes);
    else if (operation->mapped && operation->shape.bytes >= POISON_FROM)
        poison(operation->mapped, operation->shape.bytes);
}

static void hold(struct queue *queue, const struct operation *operation)
{
    size_t bytes = operation->is_get ? 0 : operation_extent(operation, false);
    size_t copied = size_min(bytes, HANDLED_MOST), half = copied / 2;
    if (queue->held_count == HELD_MOST || queue->held_bytes + copied > HELD_BYTES_MOST)
        delay_deliver(queue, QUEUE_ALL_PES);
    struct held *held = error_calloc(1, sizeof *held + copied, operation->call);
    int64_t span = LONGEST_HOLD >> 2 * queue->checker->delay->timeouts[operation->site];
    *held = (struct held){*operation, queue->fences, clock_now() + span, .copied = copied};
    if (copied) {
        memcpy(held->copy, operation->source, half);
        memcpy(held->copy + half, (const char *)operation->source + bytes - (copied - half),
               copied - half);
    }
    if (copied && !operation->nonblocking)
        held->operation.source = held->copy;
    poison_destination(queue->checker, operation);
    queue->held[queue->held_count++] = held;
    queue->held_bytes += copied;
}

/* A second read of one word, with nothing between, is a wait. */
static void notice_polling(struct checker *checker, const struct operation *operation)
{
    uint64_t symaddr = operation->word ? operation->word_symaddr : operation->symaddr;
    bool reads = operation_returns_complete(operation) && symaddr != SYMADDR_NONE &&
                 operation->shape.bytes <= sizeof(uint64_t);
    if (reads && check_thread.polled == symaddr + 1)
        delay_expect(checker, symaddr, 1);
    check_thread.polled = reads ? symaddr + 1 : 0;
}

bool delay_take(struct queue *queue, const struct operation *operation, bool may_hold)
{
    notice_polling(queue->checker, operation);
    queue->fences += operation->ordered;
    if (may_hold && should_hold(queue, operation)) {
        hold(queue, operation);
        return true;
    }
    if (queue->held_count && queue->held[0]->fences < queue->fences) {
        choose_before(queue, operation, queue->fences);
        deliver_chosen(queue);
    }
    return false;
}

static void deliver_due(struct queue *queue, int64_t now)
{
    struct delay *delay = queue->checker->delay;
    unsigned blamed = SITES_MAX;
    for (int i = 0; i < queue->held_count; i++) {
        struct held *held = queue->held[i];
        unsigned site = held->operation.site;
        if (now < held->due && !is_awaited(delay, &held->operation))
            continue;
        if (now >= held->due && site != blamed && delay->timeouts[site] < TIMEOUTS_MOST)
            delay->timeouts[blamed = site]++;
        held->chosen = true;
        choose_before(queue, &held->operation, held->fences);
    }
    deliver_chosen(queue);
}

bool delay_deliver_due(struct checker *checker)
{
    int64_t now = clock_now();
    bool remain = false;
    struct queue *queue;
    pthread_mutex_lock(&checker->lock);
    LIST_FOREACH (queue, &checker->queues, entry) {
        pthread_mutex_lock(&queue->lock);
        remain |= queue->held_count > 0;
        deliver_due(queue, now);
        pthread_mutex_unlock(&queue->lock);
    }
    pthread_mutex_unlock(&checker->lock);
    return remain;
}
