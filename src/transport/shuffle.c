/* Operations, fences and sends wait in one queue, each until a random time. One that is due goes to
 * the inner transport, after all that it must follow. */
#include "transport/shuffle.h"

#include "base/error.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

#define DELAY_MOST (40 * MICROSECOND)
#define DROP_ONE_IN 128
#define RESEND_AFTER MILLISECOND
#define QUEUED_MOST 64
/* A larger blocking put is not delayed, since that takes a copy of its source. */
#define COPIED_MOST (16 * MIB)

enum delayed_kind {
    DELAYED_PUT,
    DELAYED_SIGNAL,
    DELAYED_GET,
    DELAYED_ATOMIC,
    DELAYED_FENCE,
    DELAYED_SEND
};

struct delayed {
    TAILQ_ENTRY(delayed) entry;
    enum delayed_kind kind;
    struct transport_context *context; /* NULL for a send */
    int pe;
    const char *call;
    unsigned flags;
    uint64_t symaddr;
    char *local;
    size_t bytes;
    struct transport_signal signal; /* also holds an atomic */
    void *cookie;
    uint64_t number;
    int64_t due;
    size_t copied; /* the header of a send, or the source of a blocking put */
};

TAILQ_HEAD(delayed_queue, delayed);

struct shuffle {
    struct transport base, *inner;
    bool ignores_fences;
    struct mutex lock;
    unsigned seed;
    struct delayed_queue queue;
    _Atomic size_t queued;
    uint64_t numbers;
    struct delayed *issuing; /* stays in the queue until the inner transport has it */
    pthread_cond_t changed;
    pthread_t thread;
    bool running;
};

struct shuffle_context {
    struct transport_context base, *inner;
};

static struct shuffle *shuffle_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct shuffle, base);
}

static struct transport_context *inner_of(struct transport_context *context)
{
    return CONTAINER_OF(context, struct shuffle_context, base)->inner;
}

static int shuffle_status(const struct shuffle *shuffle)
{
    return shuffle->base.plan.policy->status;
}

/* ---- The queue ---- */

/* The whole of the order that transport.h promises. */
static bool must_follow(const struct delayed *later, const struct delayed *earlier)
{
    if (later->pe != earlier->pe && later->pe != TRANSPORT_ALL_PES &&
        earlier->pe != TRANSPORT_ALL_PES)
        return false;
    if (later->kind == DELAYED_SEND)
        return earlier->kind == DELAYED_FENCE || earlier->kind == DELAYED_SEND;
    return later->context == earlier->context &&
           (later->kind == DELAYED_FENCE || earlier->kind == DELAYED_FENCE);
}

/* The lock is held. Gives the entry that is due first: of all, or of those that `later` follows. */
static struct delayed *first_due(struct shuffle *shuffle, const struct delayed *later)
{
    struct delayed *first = NULL, *at;
    TAILQ_FOREACH (at, &shuffle->queue, entry)
        if ((!later || (at->number < later->number && must_follow(later, at))) &&
            (!first || at->due < first->due))
            first = at;
    return first;
}

static int issue(struct shuffle *shuffle, const struct delayed *op)
{
    struct transport_context *inner = op->kind == DELAYED_SEND ? NULL : inner_of(op->context);
    switch (op->kind) {
    case DELAYED_PUT:
        return transport_put(inner, op->pe, op->symaddr, op->local, op->bytes, op->flags, op->call);
    case DELAYED_SIGNAL:
        return transport_put_signal(inner, op->pe, op->symaddr, op->local, op->bytes, &op->signal,
                                    op->flags, op->call);
    case DELAYED_GET:
        return transport_get(inner, op->pe, op->symaddr, op->local, op->bytes, op->flags, op->call);
    case DELAYED_ATOMIC:
        return transport_atomic(inner, op->pe, op->signal.symaddr, &op->signal.op, op->local,
                                op->flags, op->call);
    case DELAYED_FENCE: return transport_fence(inner, op->pe, op->call);
    default: break;
    }
    mutex_lock(shuffle->base.plan.lock);
    if (!shuffle_status(shuffle)) {
        transport_send(shuffle->inner,
                       &(struct transport_packet){op->pe, op + 1, op->local, op->copied, op->bytes,
                                                  op->cookie});
        transport_dispatch(shuffle->inner);
    }
    mutex_unlock(shuffle->base.plan.lock);
    return 0;
}

static void dequeue(struct shuffle *shuffle, struct delayed *op)
{
    TAILQ_REMOVE(&shuffle->queue, op, entry);
    shuffle->queued--;
    free(op);
}

/* The lock is held, and let go meanwhile. Issues `op`, or else something that it must follow.
 * Returns false if something is being issued already, perhaps further up our own stack. */
static bool advance(struct shuffle *shuffle, struct delayed *op)
{
    if (shuffle->issuing)
        return false;
    for (struct delayed *earlier; (earlier = first_due(shuffle, op));)
        op = earlier;
    shuffle->issuing = op;
    mutex_unlock(&shuffle->lock);
    if (!shuffle_status(shuffle))
        issue(shuffle, op);
    transport_push(shuffle->inner);
    mutex_lock(&shuffle->lock);
    shuffle->issuing = NULL;
    dequeue(shuffle, op);
    mutex_unlock(&shuffle->lock);
    doorbell_ring(shuffle->base.plan.policy->doorbell);
    mutex_lock(&shuffle->lock);
    return true;
}

/* Returns true when nothing that `later` follows is queued; or, if that is NULL, there is room. */
static bool try_to_clear(struct shuffle *shuffle, const struct delayed *later)
{
    mutex_lock(&shuffle->lock);
    struct delayed *op;
    do
        op = later || shuffle->queued >= QUEUED_MOST ? first_due(shuffle, later) : NULL;
    while (op && advance(shuffle, op));
    mutex_unlock(&shuffle->lock);
    return !op;
}

/* After a failure, the inner transport's next call reports it. */
static void clear_way(struct shuffle *shuffle, struct delayed *later, const char *call)
{
    mutex_lock(&shuffle->lock);
    if (later)
        later->number = shuffle->numbers++;
    mutex_unlock(&shuffle->lock);
    struct wait wait = wait_begin(shuffle->base.plan.policy, call);
    wait.outlasts_failure = true;
    WAIT_UNTIL(&wait, try_to_clear(shuffle, later));
}

static void enqueue(struct shuffle *shuffle, const struct delayed *model, const void *data)
{
    struct delayed *op = error_calloc(1, sizeof *op + model->copied, "network");
    *op = *model;
    if (op->copied)
        memcpy(op + 1, data, op->copied);
    if (op->copied && op->kind != DELAYED_SEND)
        op->local = (char *)(op + 1);
    mutex_lock(&shuffle->lock);
    op->number = shuffle->numbers++;
    op->due =
        clock_now() +
        (rand_r(&shuffle->seed) % DROP_ONE_IN ? rand_r(&shuffle->seed) % DELAY_MOST : RESEND_AFTER);
    /* A fence leaves only when something needs it to, so it hurries nothing. */
    op->due += op->kind == DELAYED_FENCE ? RESEND_AFTER : 0;
    TAILQ_INSERT_TAIL(&shuffle->queue, op, entry);
    if (!shuffle->queued++)
        pthread_cond_signal(&shuffle->changed);
    mutex_unlock(&shuffle->lock);
}

/* Delays the operation, unless the caller waits for its result. */
static int submit(struct transport_context *context, struct delayed op)
{
    struct shuffle *shuffle = shuffle_of(context->transport);
    op.context = context;
    op.flags &= TRANSPORT_NBI;
    bool blocks = op.local && !op.flags;
    if (blocks && op.kind <= DELAYED_SIGNAL && op.bytes <= COPIED_MOST) {
        op.copied = op.bytes;
        blocks = false;
    }
    clear_way(shuffle, blocks ? &op : NULL, op.call);
    if (blocks || shuffle_status(shuffle))
        return issue(shuffle, &op);
    enqueue(shuffle, &op, op.local);
    return 0;
}

/* ---- Operations ---- */

/* The halves of a large put arrive in either order. */
static int shuffle_put(struct transport_context *context, int pe, uint64_t symaddr,
                       const void *source, size_t bytes, unsigned flags, const char *call)
{
    struct delayed op = {.kind = DELAYED_PUT,
                         .pe = pe,
                         .call = call,
                         .flags = flags,
                         .symaddr = symaddr,
                         .local = (char *)source,
                         .bytes = bytes};
    if (bytes >= KIB) {
        op.bytes = size_round_down(symaddr + bytes / 2, CACHE_LINE) - symaddr;
        submit(context, op);
        op.symaddr += op.bytes;
        op.local += op.bytes;
        op.bytes = bytes - op.bytes;
    }
    return submit(context, op);
}

static int shuffle_put_signal(struct transport_context *context, int pe, uint64_t symaddr,
                              const void *source, size_t bytes,
                              const struct transport_signal *signal, unsigned flags,
                              const char *call)
{
    return submit(context, (struct delayed){.kind = DELAYED_SIGNAL,
                                            .pe = pe,
                                            .call = call,
                                            .flags = flags,
                                            .symaddr = symaddr,
                                            .local = (char *)source,
                                            .bytes = bytes,
                                            .signal = *signal});
}

static int shuffle_get(struct transport_context *context, int pe, uint64_t symaddr, void *dest,
                       size_t bytes, unsigned flags, const char *call)
{
    return submit(context, (struct delayed){.kind = DELAYED_GET,
                                            .pe = pe,
                                            .call = call,
                                            .flags = flags,
                                            .symaddr = symaddr,
                                            .local = dest,
                                            .bytes = bytes});
}

static int shuffle_atomic(struct transport_context *context, int pe, uint64_t symaddr,
                          const struct atomic_op *op, void *fetched, unsigned flags,
                          const char *call)
{
    return submit(context, (struct delayed){.kind = DELAYED_ATOMIC,
                                            .pe = pe,
                                            .call = call,
                                            .flags = flags,
                                            .local = fetched,
                                            .signal = {symaddr, *op}});
}

static int shuffle_fence(struct transport_context *context, int pe, const char *call)
{
    if (shuffle_of(context->transport)->ignores_fences)
        return 0;
    return submit(context, (struct delayed){.kind = DELAYED_FENCE, .pe = pe, .call = call});
}

static int shuffle_flush(struct transport_context *context, int pe, const char *call)
{
    struct delayed fence = {.kind = DELAYED_FENCE, .context = context, .pe = pe};
    clear_way(shuffle_of(context->transport), &fence, call);
    return transport_flush(inner_of(context), pe, call);
}

static void shuffle_send(struct transport *transport, const struct transport_packet *packet)
{
    enqueue(shuffle_of(transport),
            &(struct delayed){.kind = DELAYED_SEND,
                              .pe = packet->pe,
                              .local = (char *)packet->body,
                              .bytes = packet->bytes,
                              .cookie = packet->cookie,
                              .copied = packet->header_bytes},
            packet->header);
}

/* ---- Progress ---- */

/* The lock is held. */
static bool issue_what_is_due(struct shuffle *shuffle)
{
    bool any = false;
    for (struct delayed *op;
         (op = first_due(shuffle, NULL)) && op->due <= clock_now() && advance(shuffle, op);)
        any = true;
    return any;
}

static bool shuffle_progress(struct transport *transport)
{
    struct shuffle *shuffle = shuffle_of(transport);
    mutex_lock(&shuffle->lock);
    bool any = issue_what_is_due(shuffle);
    mutex_unlock(&shuffle->lock);
    return transport_progress(shuffle->inner) || any;
}

static void *shuffle_run(void *argument)
{
    struct shuffle *shuffle = argument;
    mutex_lock(&shuffle->lock);
    while (shuffle->running) {
        if (!shuffle->queued) {
            pthread_cond_wait(&shuffle->changed, &shuffle->lock.plain);
            continue;
        }
        mutex_unlock(&shuffle->lock);
        struct timespec pause = clock_timespec(DELAY_MOST);
        nanosleep(&pause, NULL);
        mutex_lock(&shuffle->lock);
        if (issue_what_is_due(shuffle))
            transport_hand_over(shuffle->inner);
    }
    mutex_unlock(&shuffle->lock);
    return NULL;
}

/* Neither a push nor a dispatch promises anything that can be observed. */
static void shuffle_push(struct transport *transport) { (void)transport; }

static void shuffle_hand_over(struct transport *transport)
{
    transport_hand_over(shuffle_of(transport)->inner);
}

/* ---- Opening and closing ---- */

static struct transport_context *shuffle_context_open(struct transport *transport, bool is_private)
{
    (void)is_private; /* our thread uses the inner context too */
    struct shuffle_context *context = error_calloc(1, sizeof *context, "network");
    context->base = (struct transport_context){transport->ops, transport};
    context->inner = transport_context_open(shuffle_of(transport)->inner, false);
    return &context->base;
}

static void shuffle_context_close(struct transport_context *context)
{
    struct delayed fence = {.kind = DELAYED_FENCE, .context = context, .pe = TRANSPORT_ALL_PES};
    clear_way(shuffle_of(context->transport), &fence, NULL);
    transport_context_close(inner_of(context));
    free(context);
}

static void shuffle_stop(struct transport *transport)
{
    struct shuffle *shuffle = shuffle_of(transport);
    mutex_lock(&shuffle->lock);
    bool was_running = shuffle->running;
    shuffle->running = false;
    pthread_cond_signal(&shuffle->changed);
    mutex_unlock(&shuffle->lock);
    if (was_running)
        pthread_join(shuffle->thread, NULL);
    transport_stop(shuffle->inner);
}

static void shuffle_close(struct transport *transport)
{
    struct shuffle *shuffle = shuffle_of(transport);
    shuffle_stop(transport);
    transport_close(shuffle->inner);
    for (struct delayed *op = TAILQ_FIRST(&shuffle->queue), *next; op; op = next) {
        next = TAILQ_NEXT(op, entry);
        free(op);
    }
    free(shuffle);
}

int shuffle_open(struct transport **transport, unsigned seed, bool ignores_fences)
{
    static const struct transport_ops ops = {
        .put = shuffle_put,
        .put_signal = shuffle_put_signal,
        .get = shuffle_get,
        .atomic = shuffle_atomic,
        .fence = shuffle_fence,
        .flush = shuffle_flush,
        .send = shuffle_send,
        .dispatch = shuffle_push,
        .push = shuffle_push,
        .progress = shuffle_progress,
        .hand_over = shuffle_hand_over,
        .context_open = shuffle_context_open,
        .context_close = shuffle_context_close,
        .stop = shuffle_stop,
        .close = shuffle_close,
    };
    struct transport *inner = *transport;
    struct shuffle *shuffle = error_calloc(1, sizeof *shuffle, "init");
    *shuffle =
        (struct shuffle){.base = {&ops, inner->plan},
                         .inner = inner,
                         .ignores_fences = ignores_fences,
                         .lock = MUTEX_INITIALIZER,
                         .seed = seed * (unsigned)inner->plan.npes + (unsigned)inner->plan.pe,
                         .changed = PTHREAD_COND_INITIALIZER,
                         .running = true};
    TAILQ_INIT(&shuffle->queue);
    *transport = &shuffle->base;
    int status = system_thread_start(&shuffle->thread, "isomem-shuffle", shuffle_run, shuffle);
    if (status)
        shuffle->running = false;
    return status;
}
