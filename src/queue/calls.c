/* What the program's threads do in a queue: push, handle, pop, and finish a phase. */
#include "queue/queue.h"

#include "core/block.h"
#include "core/poll.h"

#include <stdio.h>

/* So many batches are handled before the caller's own work goes on. */
#define HANDLED_MOST 16

THREAD_LOCAL struct isomem_queue_recent isomem_queue_recent[ISOMEM_QUEUE_SLOTS];

/* The generation of what this thread's handler pushes, or 0 outside a handler. */
static THREAD_LOCAL int handler_generation;

static int next_generation(const queue_batch *batch)
{
    int generation = (int)batch->header.level / 2;
    return generation + (generation < GENERATIONS - 1);
}

static int status_of(const struct queue *queue, const char *call)
{
    return team_status(queue->team)
               ?: queue->team->is_destroyed
                  ? queue_refuse(queue->team, call,
                                 "the queue's team is destroyed; destroy the queue first")
                  : 0;
}

/* For the race detector, what comes before a push comes before the use of the item. It knows a
 * symmetric address alike on all PEs of a machine, so an odd one stands for a PE's queues. */
static void tell_detector(const struct queue *queue, int pe, bool releases)
{
    const struct instance *instance = queue->team->instance;
    int rank = instance->local_ranks[queue->team->pes[pe]];
    if (UNLIKELY(instance->ops->release) && rank >= 0)
        (releases ? instance->ops->release : instance->ops->acquire)(
            space_at(&instance->space, symaddr_make(SEGMENT_HEAP, 1), rank));
}

/* Takes what has arrived, and then the lock. */
static int enter(struct queue *queue, const char *call)
{
    int status = status_of(queue, call);
    if (status)
        return status;
    if (queue->team->instance->transport)
        transport_progress(queue->team->instance->transport);
    queues_listen(queue->queues);
    return messages_lock(queue->messages);
}

/* ---- Handlers. From here on, a function that gives an error has let go of the lock. ---- */

static void switch_generation(int generation)
{
    handler_generation = generation;
    memset(isomem_queue_recent, 0, sizeof isomem_queue_recent);
}

static int handle(struct queue *queue, queue_batch *batch)
{
    struct queues *queues = queue->queues;
    queues->is_handling = true;
    messages_unlock(queue->messages);
    switch_generation(next_generation(batch));
    tell_detector(queue, queue->team->me, false);
    queue->attr.handler(&queue->head, batch->items, batch->bytes / queue->head.item_bytes,
                        queue->attr.arg);
    tell_detector(queue, queue->team->me, true);
    switch_generation(0);
    int status = messages_lock(queue->messages);
    if (status)
        return status;
    queues->is_handling = false;
    batches_release(queue, batch);
    return 0;
}

/* Moves all the PE's queues on, since another PE may be waiting in any of them. Returns 1 if it has
 * stopped with batches left to handle. */
static int serve(struct queues *queues)
{
    for (int handled = 0; handled < HANDLED_MOST; handled++) {
        struct queue *queue, *chosen = NULL;
        queue_batch *batch = NULL;
        LIST_FOREACH (queue, &queues->all, entry) {
            if (isolation_status(queue->team->isolation))
                continue;
            batches_advance(queue);
            if (!batch && queue->attr.handler && !queues->is_handling)
                batch = batches_take(chosen = queue);
        }
        if (!batch)
            return 0;
        int status = handle(chosen, batch);
        if (status)
            return status;
    }
    return 1;
}

/* ---- Waiting ---- */

struct waiter {
    struct queue *queue;
    int pe; /* that has no room, in the job; or MESSAGE_ANY_PE in a finish */
};

static const void *describe(const void *subject, char *text, size_t room)
{
    const struct waiter *waiter = subject;
    if (waiter->pe == MESSAGE_ANY_PE)
        snprintf(text, room, "some PE has not taken its items, or has not called this");
    else
        snprintf(text, room, "PE %d has not taken the earlier items", waiter->pe);
    return NULL;
}

static void depends(const void *subject, struct dependencies *dependencies)
{
    const struct team *team = dependencies->team = ((const struct waiter *)subject)->queue->team;
    for (int member = 0; member < team->size; member++)
        dependencies->add(dependencies, team->pes[member]);
}

/* A PE of the team that has left an instance which goes on, or -1. */
static int missing_pe(const struct team *team)
{
    for (int member = 0; UNLIKELY(team->instance->may_leave) && member < team->size; member++)
        if (instance_pe_has_left(team->instance, team->pes[member], NULL))
            return team->pes[member];
    return -1;
}

static int refuse_missing(const struct team *team, const char *call)
{
    int pe = missing_pe(team);
    return pe < 0 ? 0
                  : failure_raise_in(team->instance, isolation_scope(team->isolation), ESRCH, call,
                                     "PE %d of the queue's team has left or is lost", pe);
}

/* Lets go of the lock until something has changed. A finish also waits for its vote, and once that
 * has begun, a PE may have left because the phase is over. */
static int await_change(struct queue *queue, int pe, const struct request *vote, const char *call)
{
    int64_t timeout = pe == MESSAGE_ANY_PE ? queue->finish_timeout : 0;
    int64_t deadline = timeout ? queue->finish_began + timeout : 0;
    struct waiter waiter = {queue, pe};
    struct wait wait = team_wait(queue->team, call);
    uint64_t seen = queue->queues->changes;
    bool has_voted = queue->has_voted;
    wait_describe(&wait, describe, &waiter);
    wait.depends = depends;
    wait.has_deadline = timeout;
    messages_unlock(queue->messages);
    bool is_over;
    int status =
        WAIT_UNTIL(&wait, (is_over = queue->queues->changes != seen || (vote && vote->done) ||
                                     (!has_voted && missing_pe(queue->team) >= 0)) ||
                              (timeout && clock_now() > deadline));
    if (!status && !is_over) {
        poll_timed_out(queue->team->instance, &wait, deadline - timeout);
        return -EINPROGRESS;
    }
    if (timeout)
        poll_end();
    return status ?: (has_voted ? 0 : refuse_missing(queue->team, call)) ?: enter(queue, call);
}

/* For a call that has found nothing to do, and is likely to be repeated. */
static void pause_poll(struct queue *queue, const char *call)
{
    struct wait wait = team_wait(queue->team, call);
    wait_describe(&wait, describe, &(struct waiter){queue, MESSAGE_ANY_PE});
    poll_failed(queue->team->instance, &wait);
}

/* ---- Pushing ---- */

static int check_push(const struct queue *queue, const char *items, size_t bytes, int pe,
                      const char *call)
{
    struct team *team = queue->team;
    if ((unsigned)pe >= (unsigned)team->size)
        return queue_refuse(team, call, "PE %d is out of range; the team has PEs 0 to %d", pe,
                            team->size - 1);
    if (bytes % queue->head.item_bytes)
        return queue_refuse(team, call, "bytes is %zu; give a multiple of the item's size, %zu",
                            bytes, queue->head.item_bytes);
    return bytes && !items ? queue_refuse(team, call, "items is a null pointer") : 0;
}

/* A PE that has voted and has no parent may not add work to the phase. */
static struct queue_writer *writer_of_thread(struct queue *queue)
{
    int generation = queue->has_voted && !queue->has_parent ? GENERATION_LATE
                     : handler_generation                   ? handler_generation
                     : queue->is_finishing                  ? queue->popped_generation
                                                            : 0;
    struct queue_writer *writer = lanes_find(queue, &handler_generation, generation);
    queue->has_pushed = true;
    /* The checker must see every push. */
    if (LIKELY(!queue->team->instance->ops->release))
        isomem_queue_recent[queue->head.slot] =
            (struct isomem_queue_recent){queue->head.serial, writer->lanes};
    return writer;
}

static bool is_behind(const struct queue *queue, int lane)
{
    return !STAILQ_EMPTY(&queue_link_of(queue, queue_level(queue, 0, lane), lane)->backlog);
}

static int make_room(struct queue *queue, int lane, const char *call)
{
    for (;;) {
        int more = serve(queue->queues);
        if (more < 0 || !is_behind(queue, lane))
            return more < 0 ? more : 0;
        int pe = queue->team->pes[queue->lane_pes[lane]];
        int status = more ? 0 : await_change(queue, pe, NULL, call);
        if (status)
            return status;
    }
}

int queue_push(struct queue *queue, const char *items, size_t bytes, int pe, const char *call)
{
    int status = check_push(queue, items, bytes, pe, call);
    if (status)
        return status;
    tell_detector(queue, pe, true);
    if ((status = enter(queue, call)))
        return status;
    int lane = queue->head.lane_of[pe];
    batches_advance(queue);
    for (size_t taken = 0; taken < bytes;) {
        struct queue_writer *writer = writer_of_thread(queue);
        lanes_send_full(queue, writer, lane);
        if (!writer->generation && !writer->lanes[lane].batch) {
            if (queue->attr.handler && (status = make_room(queue, lane, call)))
                return status;
            if (!queue->attr.handler && !taken && is_behind(queue, lane)) {
                if ((status = serve(queue->queues)) < 0)
                    return status;
                messages_unlock(queue->messages);
                pause_poll(queue, call);
                return refuse_missing(queue->team, call) ?: -EAGAIN;
            }
        }
        taken += lanes_append(queue, writer_of_thread(queue), items + taken, bytes - taken, pe);
    }
    messages_unlock(queue->messages);
    return 0;
}

int queue_flush(struct queue *queue, const char *call)
{
    int status = enter(queue, call);
    if (status)
        return status;
    lanes_sweep(queue, SWEEP_ALL);
    if ((status = serve(queue->queues)) < 0)
        return status;
    lanes_sweep(queue, SWEEP_ALL);
    messages_unlock(queue->messages);
    return 0;
}

/* ---- Popping ---- */

static bool has_items(struct queue *queue)
{
    if (queue->popping || !(queue->popping = batches_take(queue)))
        return queue->popping;
    if (queue->popped_generation != next_generation(queue->popping) && queue->is_finishing)
        queue_renew_serial(queue);
    queue->popped_generation = next_generation(queue->popping);
    return true;
}

ptrdiff_t queue_pop(struct queue *queue, char *items, size_t most, const char *call)
{
    if (queue->attr.handler)
        return queue_refuse(queue->team, call,
                            "the queue has a handler, which takes all items; make it without one");
    if (most && !items)
        return queue_refuse(queue->team, call, "items is a null pointer");
    int status = enter(queue, call);
    if (status)
        return status;
    size_t size = queue->head.item_bytes, count = 0;
    batches_advance(queue);
    while (count < most && has_items(queue)) {
        queue_batch *batch = queue->popping;
        size_t bytes = size_min(most - count, batch->bytes / size) * size;
        memcpy(items + count * size, batch->items, bytes);
        count += bytes / size;
        batch->items += bytes;
        if (!(batch->bytes -= bytes)) {
            queue->popping = NULL;
            batches_release(queue, batch);
        }
    }
    bool is_poll = !count && !queue->is_finishing;
    messages_unlock(queue->messages);
    if (count)
        tell_detector(queue, queue->team->me, false);
    if (is_poll)
        pause_poll(queue, call);
    else
        poll_end();
    return (ptrdiff_t)count;
}

/* ---- Finishing ---- */

static int vote(struct queue *queue, const char *call)
{
    queue->has_voted = true;
    queue_renew_serial(queue);
    messages_unlock(queue->messages);
    struct collective sum = {STEP_REDUCE,     call,      &queue->sum,        &queue->term,
                             .count = 1,      .size = 1, .any_memory = true, .type = REDUCE_INT64,
                             .op = REDUCE_SUM};
    /* A kernel may not start a request, but here one block acts for its whole PE. */
    const struct block *block = block_current;
    block_current = NULL;
    int status = collective_start(queue->team, &sum, &queue->vote);
    block_current = block;
    return status ?: messages_lock(queue->messages);
}

/* Sends what is left in the lanes. Returns true if the PE has nothing more to do or wait for. */
static bool settle(struct queue *queue)
{
    bool has_more = lanes_sweep(queue, SWEEP_ALL);
    if (has_more || queue->open_batches || queue->queues->is_handling)
        return false;
    if (queue->has_parent) {
        queue->has_parent = false;
        queue_renew_serial(queue);
        batches_acknowledge(queue, &queue->parent, queue->parent_pe);
    }
    return true;
}

static int end_phase(struct queue *queue, int64_t *sum, const char *call)
{
    messages_unlock(queue->messages);
    /* Handlers may have run after the vote, so a tool learns of their order from one more sync. */
    tell_detector(queue, queue->team->me, false);
    int status = request_finish(&queue->vote, 0, call);
    if (!status && queue->has_tool)
        status = team_meet(queue->team, &(struct signature){.step = STEP_SYNC}, call);
    if (status || (status = messages_lock(queue->messages)))
        return status;
    queue->is_finishing = queue->has_voted = false;
    queue_renew_serial(queue);
    lanes_sweep(queue, SWEEP_LATE);
    queue->has_pushed = !STAILQ_EMPTY(&queue->late);
    batches_begin_phase(queue);
    messages_unlock(queue->messages);
    if (sum)
        *sum = queue->sum;
    return 0;
}

static int finish(struct queue *queue, int64_t *sum, const char *call)
{
    int status = enter(queue, call);
    if (status)
        return status;
    queue->finish_began = queue->finish_timeout ? clock_now() : 0;
    if (!queue->is_finishing) {
        queue->is_finishing = true;
        queue->term = sum ? *sum : 0;
        queue->popped_generation = 1;
        queue_renew_serial(queue);
        lanes_sweep(queue, SWEEP_ALL);
    }
    while (!status) {
        if ((status = serve(queue->queues))) {
            status = status < 0 ? status : 0;
        } else if (!queue->attr.handler && has_items(queue)) {
            messages_unlock(queue->messages);
            return 1;
        } else if (!settle(queue)) {
            if (STAILQ_EMPTY(&queue->arrived))
                status = await_change(queue, MESSAGE_ANY_PE, NULL, call);
        } else if (!queue->has_voted) {
            status = vote(queue, call);
        } else if (queue->vote->done) {
            return end_phase(queue, sum, call);
        } else if (STAILQ_EMPTY(&queue->arrived)) {
            status = await_change(queue, MESSAGE_ANY_PE, queue->vote, call);
        }
    }
    return status;
}

int queue_finish(struct queue *queue, int64_t *sum, const char *call)
{
    if (handler_generation)
        return queue_refuse(queue->team, call, "a handler has called this; let it return first");
    if (block_lead(call))
        queue->result = finish(queue, sum, call);
    block_rejoin(call);
    return instance_status(queue->team->instance) ?: queue->result;
}
