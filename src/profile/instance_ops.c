/* Waits, locks, collectives, messages, experts, queues and kernels, as the profiler sees them. */
#include "collective/prepare.h"
#include "collective/small.h"
#include "core/wait_until.h"
#include "experts/experts.h"
#include "experts/sum.h"
#include "kernel/launch.h"
#include "profile/recorder.h"
#include "profile/rounds.h"
#include "profile/trace.h"
#include "queue/queue.h"
#include "team/tagged.h"

/* ---- Waits and locks ---- */

static ptrdiff_t wait_for_words(struct instance *instance, const struct wait_until *until)
{
    struct call_span span = span_begin(instance->profiler, KIND_WAIT, until->call, 0);
    ptrdiff_t found = instance->profiler->inner.wait_until(instance, until);
    bool is_poll = !until->blocking && !found;
    /* A fetch of a signal is a test that always succeeds. */
    if (!until->blocking && until->seen && found > 0 && span.site) {
        is_poll = span.site->fetched == *until->seen + 1;
        span.site->fetched = *until->seen + 1;
    }
    span_end(span, (struct outcome){KIND_WAIT, 0, NO_PE, is_poll, .word = until->words,
                                    until->count * until->bytes});
    return found;
}

static int lock_call(struct instance *instance, long *word, const char *call,
                     int (*inner)(struct instance *, long *, const char *))
{
    struct call_span span = span_begin(instance->profiler, KIND_LOCK, call, 0);
    int result = inner(instance, word, call);
    span_end(span, (struct outcome){KIND_LOCK, 0, NO_PE, .is_poll = result > 0});
    return result;
}

static int set_lock(struct instance *instance, long *word, const char *call)
{
    return lock_call(instance, word, call, instance->profiler->inner.lock_set);
}

static int test_lock(struct instance *instance, long *word, const char *call)
{
    return lock_call(instance, word, call, instance->profiler->inner.lock_test);
}

static int clear_lock(struct instance *instance, long *word, const char *call)
{
    return lock_call(instance, word, call, instance->profiler->inner.lock_clear);
}

/* ---- Collectives ---- */

static struct profiler *profiler_of(const struct team *team) { return team->instance->profiler; }

/* `request` is NULL after a call that blocks. */
static void collective_end(struct call_span span, struct team *team, enum kind kind, size_t bytes,
                           struct request *request)
{
    int64_t took = span_end(span, (struct outcome){kind, bytes, NO_PE, .team_size = team->size});
    if (!span.recorder)
        return;
    struct round round = rounds_next(profiler_of(team), team);
    if (took || !span.site)
        rounds_add(profiler_of(team), round, span.site ? span.site->place : NULL, took,
                   request ? 0 : took);
    if (request)
        request->profiled = (struct profiled_request){
            round.rounds, round.number, round.rounds ? clock_now() : 0, bytes, .pe = NO_PE};
}

static int meet(struct team *team, const struct signature *signature, const char *call)
{
    struct call_span span = span_begin(profiler_of(team), KIND_COLLECTIVE, call, 0);
    int status = profiler_of(team)->inner.team_meet(team, signature, call);
    collective_end(span, team, KIND_COLLECTIVE, 0, NULL);
    return status;
}

/* What this member has for another, as if each part went straight to its receiver. An allreduce
 * counts as a reduce-scatter and an allgather, and a scan as a chain. */
ALWAYS_INLINE size_t bytes_for(const struct team *team, const struct collective *what, size_t part,
                               int member)
{
    switch (prepare_pattern(what->step)) {
    case BROADCAST:
    case SCATTER: return team->me == what->root ? part : 0;
    case GATHER:
    case REDUCE: return member == what->root ? part : 0;
    case ALLREDUCE: return size_divide_up(2 * part, (size_t)team->size);
    case INSCAN:
    case EXSCAN: return member == team->me + 1 ? part : 0;
    default: return part;
    }
}

/* Counts the traffic of a collective whose arguments are right. Returns the size of its source. */
static size_t count_parts(struct call_span span, const struct team *team,
                          const struct collective *what)
{
    enum pattern pattern = prepare_pattern(what->step);
    struct reducer reducer = {.bytes = what->size};
    if (!span.site || pattern == BARRIER ||
        (pattern >= REDUCE && !reducer_find(&reducer, what->type, what->op)))
        return 0;
    size_t count = what->dest_parts ? what->dest_parts[team->me].count : what->count, total = 0;
    for (int member = 0; member < team->size; member++) {
        size_t part = what->source_parts ? what->source_parts[member].count : count;
        size_t bytes = bytes_for(team, what, part * reducer.bytes, member);
        total += bytes;
        if (member != team->me)
            recorder_aim(span.recorder, FLOW_COLLECTIVES, team->pes[member], false, bytes);
    }
    return pattern & SOURCE_HAS_PARTS ? total : count * reducer.bytes;
}

static int collective(struct prepared *prepared)
{
    struct team *team = prepared->operation.team;
    const struct collective *what = prepared->what;
    struct call_span span = span_begin(profiler_of(team), KIND_COLLECTIVE, what->call,
                                       size_max(prepared->source_bytes, prepared->dest_bytes));
    int status = profiler_of(team)->inner.collective(prepared);
    collective_end(span, team, KIND_COLLECTIVE, status ? 0 : count_parts(span, team, what), NULL);
    return status;
}

static bool small_collective(struct team *team, const struct collective *what)
{
    struct call_span span = span_begin(profiler_of(team), KIND_COLLECTIVE, what->call, 0);
    bool has_run = small_run(team, what);
    if (has_run)
        collective_end(span, team, KIND_COLLECTIVE, count_parts(span, team, what), NULL);
    else
        span_cancel(span);
    return has_run;
}

static int start_collective(struct team *team, const struct collective *what,
                            struct request **request)
{
    struct call_span span = span_begin(profiler_of(team), KIND_COLLECTIVE, what->call, 0);
    int status = profiler_of(team)->inner.collective_start(team, what, request);
    collective_end(span, team, KIND_COLLECTIVE, status ? 0 : count_parts(span, team, what),
                   status ? NULL : *request);
    return status;
}

/* ---- Messages and requests ---- */

static int message(struct team *team, const struct message_call *what)
{
    enum kind kind = what->is_send ? KIND_SEND : KIND_RECEIVE;
    struct call_span span = span_begin(profiler_of(team), kind, what->call, what->bytes);
    struct message_info info = {what->pe, what->bytes};
    struct message_call told = *what;
    bool has_arrived = !what->is_send && !what->request;
    if (has_arrived && !told.info)
        told.info = &info;
    int status = profiler_of(team)->inner.message(team, &told);
    if (status)
        info = (struct message_info){MESSAGE_ANY_PE, 0};
    else if (has_arrived)
        info = *told.info;
    int pe = info.pe == MESSAGE_ANY_PE ? NO_PE : team->pes[info.pe];
    if (span.site && what->is_send && !status)
        recorder_aim(span.recorder, FLOW_MESSAGES, pe, false, info.bytes);
    if (what->request && !status)
        (*what->request)->profiled =
            (struct profiled_request){.bytes = info.bytes, .pe = pe, .is_message = true};
    span_end(span, (struct outcome){kind, info.bytes, pe, .waits_for_pe = !what->request});
    return status;
}

static int finish_request(struct request **handle, int64_t timeout, const char *call)
{
    struct profiler *profiler = (*handle)->instance->profiler;
    struct profiled_request of = (*handle)->profiled;
    struct call_span span = span_begin(profiler, KIND_WAIT, call, of.bytes);
    int status = profiler->inner.request_finish(handle, timeout, call);
    int64_t took = span_end(span, (struct outcome){KIND_WAIT, 0, of.is_message ? of.pe : NO_PE,
                                                   *handle && timeout < 0, .waits_for_pe = true});
    if (of.rounds && span.recorder && (took || !*handle))
        rounds_add(profiler, (struct round){of.rounds, of.round},
                   span.site ? span.site->place : NULL, took,
                   *handle ? 0 : clock_now() - of.started);
    return status;
}

/* ---- Experts ---- */

static int route(struct shmemx_moe *moe, const struct route_call *what, struct routing **routing,
                 struct request **request)
{
    struct team *team = moe->team;
    struct call_span span = span_begin(profiler_of(team), KIND_EXPERTS, what->call, SIZE_MAX);
    int status = profiler_of(team)->inner.experts_route(moe, what, routing, request);
    collective_end(span, team, KIND_EXPERTS, status ? 0 : what->tokens * ticket_bytes(what->top),
                   status || !request ? NULL : *request);
    return status;
}

/* A PE knows the tokens that come to its experts. Each counts once, however many of those it needs.
 */
static size_t count_tokens(struct call_span span, const struct routing *routing,
                           const struct transfer_call *what)
{
    const struct team *team = routing->moe->team;
    size_t row_bytes = what->dest->hidden * row_type_bytes(what->dest->type) +
                       what->dest->scales_per_row * sizeof(float);
    size_t total = 0;
    for (int home = 0; home < team->size; home++) {
        size_t bytes = home == team->me ? 0 : routing->own[home].count * row_bytes;
        recorder_aim(span.recorder, FLOW_COLLECTIVES, team->pes[home], what->step == STEP_DISPATCH,
                     bytes);
        total += bytes;
    }
    return total;
}

static int transfer(struct routing *routing, const struct transfer_call *what,
                    struct request **request)
{
    struct team *team = routing->moe->team;
    struct call_span span = span_begin(profiler_of(team), KIND_EXPERTS, what->call, SIZE_MAX);
    int status = profiler_of(team)->inner.experts_transfer(routing, what, request);
    collective_end(span, team, KIND_EXPERTS,
                   status || !span.site ? 0 : count_tokens(span, routing, what),
                   status || !request ? NULL : *request);
    return status;
}

/* ---- Queues. Most pushes are inline, so items are counted as their batches leave. ---- */

static int push(struct queue *queue, const char *items, size_t bytes, int pe, const char *call)
{
    struct team *team = queue->team;
    struct call_span span = span_begin(profiler_of(team), KIND_QUEUE, call, bytes);
    int status = profiler_of(team)->inner.queue_push(queue, items, bytes, pe, call);
    span_end(span, (struct outcome){KIND_QUEUE, 0,
                                    (unsigned)pe < (unsigned)team->size ? team->pes[pe] : NO_PE,
                                    status == -EAGAIN, .waits_for_pe = wait_idled_at});
    return status;
}

static ptrdiff_t pop(struct queue *queue, char *items, size_t most, const char *call)
{
    struct call_span span = span_begin(profiler_of(queue->team), KIND_QUEUE, call, 0);
    ptrdiff_t count = profiler_of(queue->team)->inner.queue_pop(queue, items, most, call);
    span_end(span,
             (struct outcome){KIND_QUEUE, count > 0 ? (size_t)count * queue->head.item_bytes : 0,
                              NO_PE, .is_poll = !count});
    return count;
}

static int flush(struct queue *queue, const char *call)
{
    struct call_span span = span_begin(profiler_of(queue->team), KIND_QUEUE, call, 0);
    int status = profiler_of(queue->team)->inner.queue_flush(queue, call);
    span_end(span, (struct outcome){KIND_QUEUE, .pe = NO_PE});
    return status;
}

/* A phase is one round, however many calls it takes, and however many blocks make them. */
static int finish(struct queue *queue, int64_t *sum, const char *call)
{
    struct team *team = queue->team;
    struct profiler *profiler = profiler_of(team);
    struct call_span span = span_begin(profiler, KIND_QUEUE, call, SIZE_MAX);
    int result = profiler->inner.queue_finish(queue, sum, call);
    int64_t took = span_end(span, (struct outcome){KIND_QUEUE, 0, NO_PE, .team_size = team->size});
    if (span.recorder && !block_index())
        rounds_add(profiler, result ? rounds_coming(profiler, team) : rounds_next(profiler, team),
                   span.site ? span.site->place : NULL, took, took);
    return result;
}

static void batch_left(struct instance *instance, int pe, size_t bytes)
{
    recorder_note(instance->profiler, "a queue's batch",
                  (struct outcome){KIND_BATCH, bytes, .pe = pe});
}

struct handling {
    struct queue *queue;
    const void *items;
    size_t bytes;
};

static void run_handler(void *argument)
{
    const struct handling *handling = argument;
    profiler_of(handling->queue->team)
        ->inner.queue_handle(handling->queue, handling->items, handling->bytes);
}

static void handle(struct queue *queue, const void *items, size_t bytes)
{
    recorder_run_program(recorder_of(profiler_of(queue->team)), "a queue's handler",
                         (struct outcome){KIND_HANDLER, bytes, .pe = NO_PE}, run_handler,
                         &(struct handling){queue, items, bytes});
}

/* ---- Kernels ---- */

static int sync_blocks(const char *call)
{
    struct profiler *profiler = block_current->grid->instance->profiler;
    struct call_span span = span_begin(profiler, KIND_WAIT, call, 0);
    int status = profiler->inner.block_sync(call);
    span_end(span, (struct outcome){KIND_WAIT, .pe = NO_PE});
    return status;
}

static void record_notify(struct notify *notify, struct context *context, const char *call)
{
    struct call_span span = span_begin(context->instance->profiler, KIND_ORDER, call, 0);
    context->instance->profiler->inner.notify_record(notify, context, call);
    span_end(span, (struct outcome){KIND_ORDER, .pe = NO_PE});
}

struct profiled_kernel {
    const struct kernel *kernel;
    unsigned launcher;
};

static void run_block(void *argument)
{
    const struct profiled_kernel *profiled = argument;
    const struct kernel *kernel = profiled->kernel;
    struct recorder *recorder = recorder_of(kernel->instance->profiler);
    recorder_end_polls(recorder);
    recorder->track = trace_track_of_block(profiled->launcher, block_current->index);
    recorder->launched_at = kernel->return_address;
    recorder_run_program(recorder, kernel->call, (struct outcome){KIND_KERNEL, .pe = NO_PE},
                         kernel->function, kernel->arguments);
    recorder->track = trace_track_of_thread(recorder->number);
    recorder->launched_at = NULL;
}

static void launch(const struct kernel *kernel)
{
    struct profiler *profiler = kernel->instance->profiler;
    struct kernel outer = *kernel;
    outer.function = run_block;
    outer.arguments = &(struct profiled_kernel){kernel, recorder_of(profiler)->number};
    profiler->inner.launch(&outer);
}

void profiler_wrap_instance(struct instance_ops *ops)
{
    ops->wait_until = wait_for_words;
    ops->lock_set = set_lock;
    ops->lock_test = test_lock;
    ops->lock_clear = clear_lock;
    ops->team_meet = meet;
    ops->collective_small = ops->collective == collective_run_direct ? small_collective : NULL;
    ops->collective = collective;
    ops->collective_start = start_collective;
    ops->message = message;
    ops->request_finish = finish_request;
    ops->experts_route = route;
    ops->experts_transfer = transfer;
    ops->queue_push = push;
    ops->queue_pop = pop;
    ops->queue_flush = flush;
    ops->queue_finish = finish;
    ops->queue_handle = handle;
    ops->batch_left = batch_left;
    ops->launch = launch;
    ops->block_sync = sync_blocks;
    ops->notify_record = record_notify;
}
