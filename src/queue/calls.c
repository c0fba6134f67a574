/* What the program's threads do in a queue: push, handle, pop, and finish a phase. */
#include "queue/queue.h"

#include "core/block.h"
#include "core/poll.h"
#include "message/farewell.h"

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

int queue_refuse_handler(struct team *team, const char *call)
{
    return handler_generation && !exit_runs_handlers()
               ? queue_refuse(team, call, "a handler has called this; let it return first")
               : 0;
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

/* Takes what has arrived from neighbours, and then the lock. */
static int enter(struct queue *queue, const char *call)
{
    int status = status_of(queue, call);
    if (status)
        return status;
    queues_listen(queue->queues);
    return messages_lock(queue->messages);
}

/* The same with what has arrived from other machines, which takes a system call. */
static int poll_and_enter(struct queue *queue, const char *call)
{
    if (queue->team->instance->transport)
        transport_progress(queue->team->instance->transport);
    return enter(queue, call);
}

/* Has the lock before and after. What has been sent leaves, and what has arrived is taken in. */
static int exchange(struct queue *queue, const char *call)
{
    messages_unlock(queue->messages);
    return poll_and_enter(queue, call);
}

/* ---- Handlers. From here on, a function that gives an error has let go of the lock. ---- */

static void switch_generation(int generation)
{
    handler_generation = generation;
    memset(isomem_queue_recent, 0, sizeof isomem_queue_recent);
}

void queue_handle(struct queue *queue, const void *items, size_t bytes)
{
    queue->attr.handler(&queue->head, items, bytes / queue->head.item_bytes, queue->attr.arg);
}

static int handle(struct queue *queue, queue_batch *batch)
{
    struct queues *queues = queue->queues;
    queues->is_handling = true;
    messages_unlock(queue->messages);
    switch_generation(next_generation(batch));
    tell_detector(queue, queue->team->me, false);
    queue->team->instance->ops->queue_handle(queue, batch->items, batch->bytes);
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
    int pe; /* in the job, or MESSAGE_ANY_PE if it is not known */
    bool pushes;
};

static const void *describe(const void *subject, char *text, size_t room)
{
    const struct waiter *waiter = subject;
    const char *why = waiter->pushes ? "has not taken the earlier items"
                                     : "has not called this, or still has items under way";
    if (waiter->pe == MESSAGE_ANY_PE)
        snprintf(text, room, "some PE %s", why);
    else
        snprintf(text, room, "PE %d %s", waiter->pe, why);
    return NULL;
}

static void depends(const void *subject, struct dependencies *dependencies)
{
    const struct team *team = dependencies->team = ((const struct waiter *)subject)->queue->team;
    for (int member = 0; member < team->size; member++)
        dependencies->add(dependencies, team->pes[member]);
}

/* How many PEs of the team have left an instance which goes on. */
static int count_departures(const struct team *team)
{
    int count = 0;
    for (int member = 0; UNLIKELY(team->instance->may_leave) && member < team->size; member++)
        count += instance_pe_has_left(team->instance, team->pes[member], NULL);
    return count;
}

/* One of those that the phase needs, or -1. Unless `is_open`, a PE may have left because the phase
 * is over. It needs the lock. */
static int missing_pe(const struct queue *queue, bool is_open)
{
    const struct team *team = queue->team;
    int missing = -1;
    for (int member = 0; UNLIKELY(team->instance->may_leave) && member < team->size; member++) {
        uint64_t note;
        if (!instance_pe_has_left(team->instance, team->pes[member], &note))
            continue;
        if (note == NOTE_LOST)
            return team->pes[member];
        if (is_open || votes_need(queue, member))
            missing = team->pes[member];
    }
    return missing;
}

static int refuse_missing(const struct team *team, int pe, const char *call)
{
    return failure_raise_in(team->instance, isolation_scope(team->isolation), ESRCH, call,
                            "PE %d of the queue's team has left or is lost", pe);
}

/* Lets go of the lock until something has changed. */
static int await_change(struct waiter waiter, const char *call)
{
    struct queue *queue = waiter.queue;
    int64_t timeout = waiter.pushes ? 0 : queue->finish_timeout;
    int64_t deadline = timeout ? queue->finish_began + timeout : 0;
    struct wait wait = team_wait(queue->team, call);
    uint64_t seen = queue->queues->changes;
    int departures = count_departures(queue->team), missing = missing_pe(queue, !queue->is_quiet);
    wait_describe(&wait, describe, &waiter);
    wait.depends = depends;
    wait.has_deadline = timeout;
    messages_unlock(queue->messages);
    if (UNLIKELY(missing >= 0))
        return farewell_has_come(queue->messages, missing, NULL) && queue->queues->changes == seen
                   ? refuse_missing(queue->team, missing, call)
                   : poll_and_enter(queue, call);
    bool is_over;
    int status = WAIT_UNTIL(&wait, (is_over = queue->queues->changes != seen ||
                                              count_departures(queue->team) != departures) ||
                                       (timeout && clock_now() > deadline));
    if (!status && !is_over) {
        poll_timed_out(queue->team->instance, &wait, deadline - timeout);
        return -EINPROGRESS;
    }
    if (timeout)
        poll_end();
    return status ?: enter(queue, call);
}

/* Lets go of the lock, for a call that has found nothing to do and is likely to be repeated. */
static int pause_poll(struct queue *queue, bool pushes, const char *call)
{
    struct waiter waiter = {queue, MESSAGE_ANY_PE, pushes};
    struct wait wait = team_wait(queue->team, call);
    int missing = missing_pe(queue, pushes);
    messages_unlock(queue->messages);
    wait_describe(&wait, describe, &waiter);
    poll_failed(queue->team->instance, &wait);
    return missing < 0 ? 0 : refuse_missing(queue->team, missing, call);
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

/* Puts the lanes first among this thread's recent ones. The oldest of those is forgotten. */
static void remember(const struct queue *queue, struct queue_writer *writer)
{
    struct isomem_queue_recent *recent = isomem_queue_recent;
    int slot = 0;
    while (slot < ISOMEM_QUEUE_SLOTS - 1 && recent[slot].lanes != writer->lanes)
        slot++;
    memmove(recent + 1, recent, (size_t)slot * sizeof *recent);
    *recent = (struct isomem_queue_recent){queue->head.serial, writer->lanes};
}

static struct queue_writer *writer_of_thread(struct queue *queue)
{
    int generation = queue->is_quiet       ? GENERATION_LATE
                     : handler_generation  ? handler_generation
                     : queue->is_finishing ? queue->popped_generation
                                           : 0;
    struct queue_writer *writer = lanes_find(queue, isomem_queue_recent, generation);
    queue->has_pushed = true;
    /* The checker must see every push. */
    if (LIKELY(!queue->team->instance->ops->release))
        remember(queue, writer);
    return writer;
}

/* Waits until the program may begin another batch in the lane; or, without a handler, gives -EAGAIN
 * if it may not and `may_refuse`. */
static int make_room(struct queue *queue, int lane, bool may_refuse, const char *call)
{
    int more = exchange(queue, call) ?: serve(queue->queues);
    for (; more >= 0 && batches_are_behind(queue, lane); more = serve(queue->queues)) {
        if (!queue->attr.handler)
            return may_refuse ? pause_poll(queue, true, call) ?: -EAGAIN : 0;
        int pe = batches_may_leave(queue, queue_level(queue, 0, lane), lane)
                     ? MESSAGE_ANY_PE
                     : queue->team->pes[queue->lane_pes[lane]];
        int status = more ? 0 : await_change((struct waiter){queue, pe, true}, call);
        if (status)
            return status;
    }
    return more < 0 ? more : 0;
}

int queue_push(struct queue *queue, const char *items, size_t bytes, int pe, const char *call)
{
    int status = check_push(queue, items, bytes, pe, call);
    if (status)
        return status;
    tell_detector(queue, pe, true);
    if ((status = status_of(queue, call) ?: messages_lock(queue->messages)))
        return status;
    int lane = queue->head.lane_of[pe];
    for (size_t taken = 0; taken < bytes;) {
        struct queue_writer *writer = writer_of_thread(queue);
        lanes_send_full(queue, writer, lane);
        if (!writer->generation && !writer->lanes[lane].batch) {
            if ((status = make_room(queue, lane, !taken, call)))
                return status;
            writer = writer_of_thread(queue);
        }
        taken += lanes_append(queue, writer, items + taken, bytes - taken, pe);
    }
    messages_unlock(queue->messages);
    return 0;
}

int queue_flush(struct queue *queue, const char *call)
{
    int status = poll_and_enter(queue, call);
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
    batches_advance(queue);
    if (queue->team->instance->transport && !has_items(queue)) {
        if ((status = exchange(queue, call)))
            return status;
        batches_advance(queue);
    }
    size_t size = queue->head.item_bytes, count = 0;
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
    if (!count && !queue->is_finishing)
        return pause_poll(queue, false, call);
    messages_unlock(queue->messages);
    if (count)
        tell_detector(queue, queue->team->me, false);
    poll_end();
    return (ptrdiff_t)count;
}

/* ---- Finishing ---- */

/* Sends what is left in the lanes. Returns true if the PE has nothing more to do or wait for. */
static bool settle(struct queue *queue)
{
    return !lanes_sweep(queue, SWEEP_ALL) && batches_are_settled(queue) &&
           !queue->queues->is_handling;
}

/* The first PE whose vote is missing here, if that is known. */
static int awaited_pe(const struct queue *queue)
{
    for (int member = 0; member < queue->team->size; member++)
        if (votes_need(queue, member))
            return queue->team->pes[member];
    return MESSAGE_ANY_PE;
}

static void begin_finish(struct queue *queue, const int64_t *sum)
{
    queue->is_finishing = true;
    queue->term = sum ? *sum : 0;
    queue->popped_generation = 1;
    queue_renew_serial(queue);
    votes_cast(queue, settle(queue));
}

static int end_phase(struct queue *queue, struct vote result, int64_t *sum, const char *call)
{
    tell_detector(queue, queue->team->me, false);
    /* The checker does not see the votes, so it learns of the order from a sync. */
    if (UNLIKELY(queue->is_checked)) {
        messages_unlock(queue->messages);
        int status = team_meet(queue->team, &(struct signature){.step = STEP_SYNC}, call)
                         ?: messages_lock(queue->messages);
        if (status)
            return status;
    }
    queue->is_finishing = queue->is_quiet = false;
    queue_renew_serial(queue);
    lanes_sweep(queue, SWEEP_LATE);
    queue->has_pushed = !STAILQ_EMPTY(&queue->late);
    batches_begin_phase(queue);
    messages_unlock(queue->messages);
    if (sum)
        *sum = (int64_t)result.term;
    return 0;
}

/* A finish that always has work never waits, and must end in time all the same. */
static int check_time(struct queue *queue)
{
    if (!queue->finish_timeout || clock_now() <= queue->finish_began + queue->finish_timeout)
        return 0;
    messages_unlock(queue->messages);
    return -EINPROGRESS;
}

static int finish(struct queue *queue, int64_t *sum, const char *call)
{
    int status = enter(queue, call);
    if (status)
        return status;
    queue->finish_began = queue->finish_timeout ? clock_now() : 0;
    if (!queue->is_finishing)
        begin_finish(queue, sum);
    for (struct vote result; !status;) {
        if ((status = serve(queue->queues))) {
            status = status < 0 ? status : check_time(queue) ?: exchange(queue, call);
        } else if (!queue->attr.handler && has_items(queue)) {
            messages_unlock(queue->messages);
            return 1;
        } else if (votes_take_result(queue, &result)) {
            if (!result.open)
                return end_phase(queue, result, sum, call);
            queue_set_quiet(queue, false);
            status = check_time(queue);
        } else if (settle(queue) && !queue->votes.is_awaited) {
            votes_cast(queue, true);
        } else if (STAILQ_EMPTY(&queue->arrived)) {
            status = await_change((struct waiter){queue, awaited_pe(queue), false}, call);
        }
    }
    return status;
}

int queue_finish(struct queue *queue, int64_t *sum, const char *call)
{
    int status = queue_refuse_handler(queue->team, call);
    if (status)
        return status;
    if (block_lead(call))
        queue->result = finish(queue, sum, call);
    block_rejoin(call);
    return instance_status(queue->team->instance) ?: queue->result;
}
