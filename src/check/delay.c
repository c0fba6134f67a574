#include "check/delay.h"

#include "base/error.h"
#include "base/hash.h"
#include "check/race.h"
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
/* A put whose signal is awaited counts as timed out after this long. */
#define AWAITED_HOLD MILLISECOND
/* When a signal has overtaken another, the sender pauses so that the receiver acts on it. A site
 * pauses only a few times, each twice as long as the last. */
#define PAUSE MILLISECOND
#define PAUSES_MOST 4
/* A site's first operations are all held, and after so many, one in so many. */
#define ALWAYS_HELD 64
/* A site whose operations keep timing out is probably awaited in a way that we cannot see. */
#define TIMEOUTS_MOST 3
#define EXPECTED_BITS (UINT64_C(1) << 22)
#define GRAIN 4

struct delay {
    _Atomic uint64_t
        *expected; /* in the control segment: a bit for every GRAIN bytes, wrapping round */
    _Atomic uint8_t issued[SITES_MAX], timeouts[SITES_MAX], pauses[SITES_MAX];
    _Atomic bool holds_awaited;
};

struct held {
    struct rma_op op;
    uint64_t fences; /* before it */
    uint64_t number; /* its position among those being delivered, in the order of issue */
    uint64_t signal; /* for race_set_held() */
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
    bool is_new = false;
    for (uint64_t at = symaddr; at < symaddr + bytes; at += GRAIN) {
        if (is_expected(checker->delay, at))
            continue;
        uint64_t bit = expected_bit(at);
        checker->delay->expected[bit / 64] |= UINT64_C(1) << bit % 64;
        is_new = true;
    }
    for (int local_rank = 0; is_new && local_rank < checker->space->count; local_rank++)
        doorbell_ring_surely(&checker->monitor_doorbells[local_rank]);
}

static bool is_awaited(const struct delay *delay, const struct rma_op *op)
{
    size_t bytes = op->is_get ? 0 : op_extent(op, true);
    /* We cannot tell what another machine waits for. */
    if (!op->reachable)
        return op->word || (bytes && bytes <= sizeof(uint64_t));
    if (op->word && is_expected(delay, op->word_symaddr))
        return true;
    return bytes &&
           (is_expected(delay, op->symaddr) || is_expected(delay, op->symaddr + bytes - 1));
}

/* A put whose signal adds. Several of them leave the same count in any order. */
static bool is_counted_put(const struct rma_op *op)
{
    return op->is_signal && op->shape.count && op->update.kind == ATOMIC_ADD;
}

static uint64_t random_draw(struct checked_context *context)
{
    return random_next(&context->random) >> 33;
}

/* Other threads may be waiting for these words, so each is stored atomically. */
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
    const char *source = held->op.source;
    size_t half = held->copied / 2, rest = held->copied - half;
    return memcmp(held->copy, source, half) != 0 ||
           memcmp(held->copy + half, source + held->op.shape.bytes - rest, rest) != 0;
}

static void held_perform(struct checked_context *context, struct held *held)
{
    struct rma_op *op = &held->op;
    /* After a failure the buffers are the program's again. */
    bool failed = instance_status(context->checker->instance);
    if (!failed && held->copied && op->nonblocking && source_changed(held) &&
        !report_has_named(context->checker, op->site))
        report_fault(context->checker, op->site,
                     "the source of this transfer to PE %d changed before it was complete; "
                     "call %s before reusing the buffer",
                     op->pe, context->plan.kind == CONTEXT_CREATED ? "shmem_ctx_quiet" : "quiet");
    op->nonblocking = op->more = false;
    race_set_held(held->signal, false);
    if (!failed)
        context->plan.perform(context->plan.inner, op);
    context->held_bytes -= held->copied;
    free(held);
}

static void choose_before(struct checked_context *context, const struct rma_op *later,
                          uint64_t fences)
{
    for (int i = 0; i < context->held_count && context->held[i]->fences < fences; i++) {
        const struct rma_op *earlier = &context->held[i]->op;
        context->held[i]->chosen |=
            later->ordered || (earlier->pe == later->pe && !earlier->is_get);
    }
}

/* True if a counted put goes before an earlier one with the same signal word. */
static bool overtakes_signal(struct held *const *chosen, int count, int which)
{
    const struct rma_op *op = &chosen[which]->op;
    for (int i = which + 1; is_counted_put(op) && i < count; i++)
        if (chosen[i]->number < chosen[which]->number && chosen[i]->op.pe == op->pe &&
            chosen[i]->op.word == op->word)
            return true;
    return false;
}

static void perform_all(struct checked_context *context, struct held *const *chosen, int count)
{
    bool paused = false;
    for (int i = 0; i < count; i++) {
        _Atomic uint8_t *pauses = &context->checker->delay->pauses[chosen[i]->op.site];
        bool pauses_now = !paused && *pauses < PAUSES_MOST && overtakes_signal(chosen, count, i);
        held_perform(context, chosen[i]);
        if (!pauses_now)
            continue;
        paused = true;
        ++*pauses;
        if (context->checker->instance->transport)
            transport_push(context->checker->instance->transport);
        struct timespec span = clock_timespec(PAUSE << (*pauses - 1) % PAUSES_MOST);
        nanosleep(&span, NULL);
    }
}

/* Operations between two fences go in a random order. A counted put never stays last, so that
 * even two of them are reordered. */
static void deliver_chosen(struct checked_context *context)
{
    struct held *chosen[HELD_MOST];
    int count = 0, kept = 0, first = 0;
    for (int i = context->held_count - 1; i > 0; i--) {
        if (context->held[i]->chosen && context->held[i]->op.ordered) {
            choose_before(context, &context->held[i]->op, context->held[i]->fences);
            break;
        }
    }
    for (int i = 0; i < context->held_count; i++) {
        struct held *held = context->held[i];
        if (!held->chosen) {
            context->held[kept++] = held;
            continue;
        }
        first = count && chosen[first]->fences == held->fences ? first : count;
        int places = count - first + (count == first || !is_counted_put(&held->op));
        int other = first + (int)(random_draw(context) % (uint64_t)places);
        held->number = (uint64_t)count;
        chosen[count] = other == count ? held : chosen[other];
        chosen[other] = held;
        count++;
    }
    context->held_count = kept;
    perform_all(context, chosen, count);
}

void delay_deliver(struct checked_context *context, int pe)
{
    for (int i = 0; i < context->held_count; i++)
        context->held[i]->chosen = pe == TRANSPORT_ALL_PES || context->held[i]->op.pe == pe;
    deliver_chosen(context);
}

static bool should_hold(struct checked_context *context, const struct rma_op *op)
{
    struct delay *delay = context->checker->delay;
    unsigned site = op->site;
    if (!context->checker->settings->check_seed || op_returns_complete(op) ||
        delay->timeouts[site] >= TIMEOUTS_MOST)
        return false;
    if (delay->issued[site] < ALWAYS_HELD)
        delay->issued[site]++;
    else if (random_draw(context) % ALWAYS_HELD)
        return false;
    return (op->nonblocking || op_extent(op, false) <= HANDLED_MOST) &&
           (is_counted_put(op) || !is_awaited(delay, op));
}

static void poison_destination(const struct checker *checker, const struct rma_op *op)
{
    if (op->fetched)
        poison_local(op->fetched, op->update.bytes);
    /* Otherwise the bytes may still be needed: as the source, or by earlier work. */
    if (op->shape.count != 1 || op->pe == checker->pe || op->ordered)
        return;
    if (op->is_get)
        poison_local(op->dest, op->shape.bytes);
    else if (op->mapped && op->shape.bytes >= POISON_FROM)
        poison(op->mapped, op->shape.bytes);
}

static void hold(struct checked_context *context, const struct rma_op *op, uint64_t signal)
{
    struct delay *delay = context->checker->delay;
    size_t bytes = op->is_get ? 0 : op_extent(op, false);
    size_t copied = size_min(bytes, HANDLED_MOST), half = copied / 2;
    if (context->held_count == HELD_MOST || context->held_bytes + copied > HELD_BYTES_MOST)
        delay_deliver(context, TRANSPORT_ALL_PES);
    struct held *held = error_calloc(1, sizeof *held + copied, op->call);
    bool awaited = is_awaited(delay, op);
    int64_t span = awaited ? AWAITED_HOLD : LONGEST_HOLD >> 2 * delay->timeouts[op->site];
    *held = (struct held){*op, context->fences, .signal = signal, .due = clock_now() + span,
                          .copied = copied};
    race_set_held(signal, true);
    if (awaited)
        delay->holds_awaited = true;
    if (copied) {
        memcpy(held->copy, op->source, half);
        memcpy(held->copy + half, (const char *)op->source + bytes - (copied - half),
               copied - half);
    }
    if (copied && !op->nonblocking)
        held->op.source = held->copy;
    poison_destination(context->checker, op);
    context->held[context->held_count++] = held;
    context->held_bytes += copied;
}

/* A second read of one word, with nothing between, is a wait. */
static void notice_polling(struct checker *checker, const struct rma_op *op)
{
    uint64_t symaddr = op->word ? op->word_symaddr : op->symaddr;
    bool reads =
        op_returns_complete(op) && symaddr != SYMADDR_NONE && op->shape.bytes <= sizeof(uint64_t);
    if (reads && check_thread.polled == symaddr + 1)
        delay_expect(checker, symaddr, 1);
    check_thread.polled = reads ? symaddr + 1 : 0;
}

bool delay_take(struct checked_context *context, const struct rma_op *op, uint64_t signal,
                bool may_hold)
{
    notice_polling(context->checker, op);
    context->fences += op->ordered;
    if (may_hold && should_hold(context, op)) {
        hold(context, op, signal);
        return true;
    }
    if (context->held_count && context->held[0]->fences < context->fences) {
        choose_before(context, op, context->fences);
        deliver_chosen(context);
    }
    return false;
}

static void deliver_due(struct checked_context *context, int64_t now)
{
    struct delay *delay = context->checker->delay;
    unsigned last_counted = SITES_MAX;
    for (int i = 0; i < context->held_count; i++) {
        struct held *held = context->held[i];
        unsigned site = held->op.site;
        if (now < held->due && !is_awaited(delay, &held->op))
            continue;
        if (now >= held->due && site != last_counted && delay->timeouts[site] < TIMEOUTS_MOST)
            delay->timeouts[last_counted = site]++;
        held->chosen = true;
        choose_before(context, &held->op, held->fences);
    }
    deliver_chosen(context);
}

static bool deliver_all_due(struct checker *checker, int64_t now)
{
    bool remain = false;
    struct checked_context *context;
    mutex_lock(&checker->lock);
    LIST_FOREACH (context, &checker->contexts, entry) {
        mutex_lock(&context->lock);
        remain |= context->held_count > 0;
        deliver_due(context, now);
        mutex_unlock(&context->lock);
    }
    mutex_unlock(&checker->lock);
    return remain;
}

bool delay_deliver_due(struct checker *checker) { return deliver_all_due(checker, clock_now()); }

void delay_deliver_awaited(struct checker *checker)
{
    if (checker->delay && checker->delay->holds_awaited &&
        atomic_exchange(&checker->delay->holds_awaited, false))
        deliver_all_due(checker, 0);
}
