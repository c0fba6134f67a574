/* Batches between PEs: their messages, acknowledgements and order of use. */
#include "queue/queue.h"

/* Batches that a link may have unacknowledged. One may be held back as a parent. */
#define WINDOW 4

static queue_batch *take_first(struct batch_list *list)
{
    queue_batch *batch = STAILQ_FIRST(list);
    if (batch)
        STAILQ_REMOVE_HEAD(list, entry);
    return batch;
}

queue_batch *batches_make(struct queue *queue, size_t bytes)
{
    queue_batch *batch =
        messages_need_scratch(queue->messages, sizeof *batch + sizeof batch->header + bytes);
    batch->messages = queue->messages;
    batch->queue = queue;
    batch->items = batch->data + sizeof batch->header;
    batch->bytes = bytes;
    batch->is_received = batch->is_old = false;
    return batch;
}

static void free_batch(queue_batch *batch)
{
    if (batch->is_received)
        message_give_back(batch->messages, &batch->message);
    messages_give_scratch(batch->messages, batch);
}

/* ---- Sending ---- */

static void on_sent(struct message *message) { free_batch((queue_batch *)message); }

/* The header goes in front of the items, where there is room or what has been sent already. */
static void send_batch(struct queue *queue, queue_batch *batch, int pe)
{
    if (pe == queue->team->instance->pe) {
        batch->sender = pe;
        STAILQ_INSERT_TAIL(&queue->arrived, batch, entry);
        queues_note_change(queue->queues);
        return;
    }
    char *start = memcpy(batch->items - sizeof batch->header, &batch->header, sizeof batch->header);
    message_of(&batch->message, pe, queue->key, 0, buffer_private(start),
               sizeof batch->header + batch->bytes);
    batch->message.completed = on_sent;
    batch->message.never_lends = batch->message.is_exchanged = true;
    message_send(queue->messages, &batch->message);
}

static void send_backlog(struct queue *queue, int level, int lane)
{
    struct queue_link *link = queue_link_of(queue, level, lane);
    for (queue_batch *batch; link->unacknowledged < WINDOW && (batch = take_first(&link->backlog));
         queue->backlogs[level]--) {
        link->unacknowledged++;
        send_batch(queue, batch, queue->team->pes[queue->lane_pes[lane]]);
    }
}

bool batches_may_leave(const struct queue *queue, int level, int lane)
{
    return queue_link_of(queue, level, lane)->unacknowledged < WINDOW;
}

void batches_submit(struct queue *queue, queue_batch *batch, int generation, int lane)
{
    int level = queue_level(queue, generation, lane);
    batch->header = (struct batch_header){(uint32_t)level, (uint32_t)lane, queue->phase};
    if (generation == GENERATION_LATE) {
        STAILQ_INSERT_TAIL(&queue->late, batch, entry);
        return;
    }
    STAILQ_INSERT_TAIL(&queue_link_of(queue, level, lane)->backlog, batch, entry);
    queue->backlogs[level]++;
    queue->open_batches++;
    send_backlog(queue, level, lane);
}

void batches_acknowledge(struct queue *queue, const struct batch_header *header, int pe)
{
    queue_batch *answer = batches_make(queue, 0);
    answer->header = *header;
    send_batch(queue, answer, pe);
}

/* ---- Receiving ---- */

static void on_received(struct message *message)
{
    queue_batch *batch = (queue_batch *)message;
    struct queue *queue = batch->queue;
    if (!queue) {
        messages_give_scratch(batch->messages, batch);
        return;
    }
    for (int i = 0; i < QUEUE_RECEIVES; i++)
        if (queue->receives[i] == batch)
            queue->receives[i] = NULL;
    batch->is_received = true;
    batch->sender = message->pe;
    memcpy(&batch->header, message->data, sizeof batch->header);
    batch->items = message->data + sizeof batch->header;
    batch->bytes = message->total - sizeof batch->header;
    STAILQ_INSERT_TAIL(&queue->arrived, batch, entry);
    queues_note_change(queue->queues);
}

/* The receives borrow, so a handler reads a neighbour's items where they have arrived. */
static void post_receives(struct queue *queue)
{
    for (int i = 0; i < QUEUE_RECEIVES; i++) {
        while (!queue->receives[i]) {
            queue_batch *batch = queue->receives[i] = batches_make(queue, 0);
            message_of(&batch->message, MESSAGE_ANY_PE, queue->key, 0, buffer_private(NULL),
                       SIZE_MAX);
            batch->message.completed = on_received;
            message_receive(queue->messages, &batch->message);
        }
    }
}

static void sort_arrival(struct queue *queue, queue_batch *batch)
{
    int level = (int)batch->header.level, lane = (int)batch->header.lane;
    if (!batch->bytes) {
        queue_link_of(queue, level, lane)->unacknowledged--;
        queue->open_batches--;
        send_backlog(queue, level, lane);
        free_batch(batch);
    } else if (batch->header.phase == queue->phase) {
        STAILQ_INSERT_TAIL(&queue->ready[level], batch, entry);
    } else {
        STAILQ_INSERT_TAIL(&queue->early, batch, entry);
    }
}

/* ---- Using ---- */

/* A handler may push to any queue. Those that are popped do not count, because only the program can
 * empty them. */
static bool has_backlog(const struct queue *queue, int generation)
{
    const struct queue *other;
    LIST_FOREACH (other, &queue->queues->all, entry)
        if ((other == queue || other->attr.handler) && !isolation_status(other->team->isolation) &&
            other->backlogs[2 * generation] + other->backlogs[2 * generation + 1])
            return true;
    return false;
}

static queue_batch *take_from(struct queue *queue, int level)
{
    queue_batch *batch = take_first(&queue->ready[level]);
    queue->open_batches++;
    if (queue->has_voted && !queue->has_parent) {
        queue->has_parent = true;
        queue->parent = batch->header;
        queue->parent_pe = batch->sender;
        batch->sender = MESSAGE_ANY_PE;
    }
    return batch;
}

queue_batch *batches_take(struct queue *queue)
{
    for (int generation = GENERATIONS - 1; generation >= 0; generation--)
        if (!STAILQ_EMPTY(&queue->ready[2 * generation + 1]) &&
            (generation == GENERATIONS - 1 || !has_backlog(queue, generation + 1)))
            return take_from(queue, 2 * generation + 1);
    return NULL;
}

void batches_release(struct queue *queue, queue_batch *batch)
{
    if (batch->sender != MESSAGE_ANY_PE)
        batches_acknowledge(queue, &batch->header, batch->sender);
    queue->open_batches--;
    free_batch(batch);
    queues_note_change(queue->queues);
}

void batches_advance(struct queue *queue)
{
    post_receives(queue);
    do {
        for (queue_batch *batch; (batch = take_first(&queue->arrived));)
            sort_arrival(queue, batch);
        for (int level = 0; level < LEVELS; level += 2) {
            while (!STAILQ_EMPTY(&queue->ready[level]) && !queue->backlogs[level + 1]) {
                queue_batch *batch = take_from(queue, level);
                lanes_relay(queue, batch);
                batches_release(queue, batch);
            }
        }
    } while (!STAILQ_EMPTY(&queue->arrived));
}

/* ---- Phases, opening and closing ---- */

void batches_begin_phase(struct queue *queue)
{
    queue->phase++;
    STAILQ_CONCAT(&queue->arrived, &queue->early);
    for (queue_batch *batch; (batch = take_first(&queue->late));)
        batches_submit(queue, batch, 1, (int)batch->header.lane);
    queues_note_change(queue->queues);
}

void batches_open(struct queue *queue)
{
    size_t count = LEVELS * (size_t)queue->lane_count;
    queue->links = messages_need_scratch(queue->messages, count * sizeof *queue->links);
    for (size_t i = 0; i < count; i++) {
        queue->links[i].unacknowledged = 0;
        STAILQ_INIT(&queue->links[i].backlog);
    }
    for (int level = 0; level < LEVELS; level++)
        STAILQ_INIT(&queue->ready[level]);
    STAILQ_INIT(&queue->arrived);
    STAILQ_INIT(&queue->early);
    STAILQ_INIT(&queue->late);
    post_receives(queue);
}

static void free_all(struct batch_list *list)
{
    for (queue_batch *batch; (batch = take_first(list));)
        free_batch(batch);
}

void batches_close(struct queue *queue)
{
    for (int i = 0; i < QUEUE_RECEIVES; i++) {
        queue_batch *batch = queue->receives[i];
        if (batch && message_cancel(queue->messages, &batch->message))
            free_batch(batch);
        else if (batch)
            batch->queue = NULL;
    }
    for (size_t i = 0; i < LEVELS * (size_t)queue->lane_count; i++)
        free_all(&queue->links[i].backlog);
    for (int level = 0; level < LEVELS; level++)
        free_all(&queue->ready[level]);
    free_all(&queue->arrived);
    free_all(&queue->early);
    free_all(&queue->late);
    if (queue->popping)
        free_batch(queue->popping);
    messages_give_scratch(queue->messages, queue->links);
}
