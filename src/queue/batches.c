/* Batches between PEs: their messages, acknowledgements and order of use. */
#include "queue/queue.h"

/* Full batches that a link may have unacknowledged. */
#define WINDOW 4
/* What a batch counts for in the window, besides its items. */
#define BATCH_OVERHEAD (2 * KIB)
/* With so many batches of the last generation in its backlog, a PE halts the team's pushes. */
#define HALTING_BACKLOG 8
#define LAST (GENERATIONS - 1)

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

static void on_sent(struct message *message)
{
    queue_batch *batch = (queue_batch *)message;
    struct queue *queue = batch->queue;
    if (queue) {
        STAILQ_REMOVE(&queue->sending, batch, isomem_queue_batch, entry);
        if (STAILQ_EMPTY(&queue->sending))
            queues_note_change(queue->queues);
    }
    free_batch(batch);
}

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
    STAILQ_INSERT_TAIL(&queue->sending, batch, entry);
    message_send(queue->messages, &batch->message);
}

static size_t window_of(const struct queue *queue, int lane)
{
    return WINDOW * (lanes_batch_bytes(queue, lane) + BATCH_OVERHEAD);
}

bool batches_may_leave(const struct queue *queue, int level, int lane)
{
    return queue_link_of(queue, level, lane)->unacknowledged < window_of(queue, lane);
}

static void send_backlog(struct queue *queue, int level, int lane)
{
    struct queue_link *link = queue_link_of(queue, level, lane);
    for (queue_batch *batch;
         batches_may_leave(queue, level, lane) && (batch = take_first(&link->backlog));
         queue->backlogs[level]--) {
        link->unacknowledged += (uint32_t)(batch->bytes + BATCH_OVERHEAD);
        link->unasked += (uint32_t)(batch->bytes + BATCH_OVERHEAD);
        if (link->unasked >= window_of(queue, lane) / 2) {
            batch->header.credit = link->unasked;
            link->unasked = 0;
            queue->awaited++;
        }
        int pe = queue->team->pes[queue->lane_pes[lane]];
        OPS_EVENT(queue->team->instance->ops, batch_left, queue->team->instance, pe, batch->bytes);
        send_batch(queue, batch, pe);
    }
}

static struct batch_header header_of(const struct queue *queue, enum batch_kind kind,
                                     int generation, int lane)
{
    return (struct batch_header){kind, (uint8_t)queue_level(queue, generation, lane), queue->phase,
                                 (uint32_t)lane, .wave = queue->votes.wave};
}

void batches_submit(struct queue *queue, queue_batch *batch, int generation, int lane)
{
    int level = queue_level(queue, generation, lane);
    batch->header = header_of(queue, BATCH_ITEMS, generation, lane);
    if (generation == GENERATION_LATE) {
        STAILQ_INSERT_TAIL(&queue->late, batch, entry);
        return;
    }
    STAILQ_INSERT_TAIL(&queue_link_of(queue, level, lane)->backlog, batch, entry);
    queue->backlogs[level]++;
    queue->votes.open++;
    send_backlog(queue, level, lane);
}

void batches_notify(struct queue *queue, struct batch_header header, const struct vote *vote,
                    int pe)
{
    queue_batch *notice = batches_make(queue, vote ? sizeof *vote : 0);
    notice->header = header;
    if (vote)
        memcpy(notice->items, vote, sizeof *vote);
    send_batch(queue, notice, pe);
}

/* ---- Holding pushes back ---- */

/* A handler may push to any queue, so their backlogs bear on each other. Those that are popped do
 * not count, because only the program can empty them. */
static bool bears_on(const struct queue *other, const struct queue *queue)
{
    return (other == queue || other->attr.handler) && !isolation_status(other->team->isolation);
}

static int backlog_of(const struct queue *queue, int generation)
{
    const struct queue *other;
    int count = 0;
    LIST_FOREACH (other, &queue->queues->all, entry)
        if (bears_on(other, queue))
            count += other->backlogs[2 * generation] + other->backlogs[2 * generation + 1];
    return count;
}

bool batches_are_behind(const struct queue *queue, int lane)
{
    const struct queue *other;
    LIST_FOREACH (other, &queue->queues->all, entry)
        if (other->halts && bears_on(other, queue))
            return true;
    return !STAILQ_EMPTY(&queue_link_of(queue, queue_level(queue, 0, lane), lane)->backlog);
}

/* Halts or resumes generation 0 along each lane, or as a relay along those to its own machine. The
 * votes count these messages as batches, so none outlasts its phase. */
static void announce(struct queue *queue, enum batch_kind kind, bool as_relay)
{
    const struct team *team = queue->team;
    const int *machine = team->machines->machine;
    for (int lane = 0; lane < queue->lane_count; lane++) {
        int member = queue->lane_pes[lane];
        if (as_relay && machine[member] != machine[team->me])
            continue;
        queue->votes.open++;
        batches_notify(queue, header_of(queue, kind, 0, lane), NULL, team->pes[member]);
    }
}

static void set_halting(struct queue *queue, bool is_halting)
{
    if (queue->is_halting != is_halting)
        announce(queue, is_halting ? BATCH_HALT : BATCH_RESUME, false);
    queue->is_halting = is_halting;
}

static void obey(struct queue *queue, const queue_batch *notice)
{
    queue_set_quiet(queue, false);
    if (notice->header.level % 2)
        queue->halts += notice->header.kind == BATCH_HALT ? 1 : -1;
    else
        announce(queue, notice->header.kind, true);
    votes_count_use(queue, notice);
}

/* ---- Receiving ---- */

static void on_received(struct message *message)
{
    queue_batch *batch = (queue_batch *)message;
    struct queue *queue = batch->queue;
    batch->is_received = true;
    if (!queue) {
        free_batch(batch);
        return;
    }
    for (int i = 0; i < QUEUE_RECEIVES; i++)
        if (queue->receives[i] == batch)
            queue->receives[i] = NULL;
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
    int level = batch->header.level, lane = (int)batch->header.lane;
    if (batch->header.kind == BATCH_VOTE) {
        votes_receive(queue, batch);
    } else if (batch->header.kind == BATCH_ACKNOWLEDGEMENT) {
        queue_link_of(queue, level, lane)->unacknowledged -= batch->header.credit;
        queue->awaited--;
        send_backlog(queue, level, lane);
    } else if (batch->header.phase != queue->phase) {
        STAILQ_INSERT_TAIL(&queue->early, batch, entry);
        return;
    } else if (batch->header.kind == BATCH_ITEMS) {
        STAILQ_INSERT_TAIL(&queue->ready[level], batch, entry);
        return;
    } else {
        obey(queue, batch);
    }
    free_batch(batch);
}

/* ---- Using ---- */

static queue_batch *take_from(struct queue *queue, int level)
{
    queue_set_quiet(queue, false);
    return take_first(&queue->ready[level]);
}

queue_batch *batches_take(struct queue *queue)
{
    if (!STAILQ_EMPTY(&queue->ready[2 * LAST + 1])) {
        if (backlog_of(queue, LAST) >= HALTING_BACKLOG)
            set_halting(queue, true);
        return take_from(queue, 2 * LAST + 1);
    }
    for (int generation = LAST - 1; generation >= 0; generation--)
        if (!STAILQ_EMPTY(&queue->ready[2 * generation + 1]) && !backlog_of(queue, generation + 1))
            return take_from(queue, 2 * generation + 1);
    return NULL;
}

void batches_release(struct queue *queue, queue_batch *batch)
{
    votes_count_use(queue, batch);
    batch->header.kind = BATCH_ACKNOWLEDGEMENT;
    if (batch->header.credit)
        batches_notify(queue, batch->header, NULL, batch->sender);
    free_batch(batch);
    queues_note_change(queue->queues);
}

bool batches_are_settled(const struct queue *queue)
{
    for (int level = 0; level < LEVELS; level++)
        if (!STAILQ_EMPTY(&queue->ready[level]))
            return false;
    /* A link with a backlog awaits an acknowledgement. */
    return !queue->awaited && !queue->is_halting && !queue->popping;
}

void batches_advance(struct queue *queue)
{
    post_receives(queue);
    do {
        for (queue_batch *batch; (batch = take_first(&queue->arrived));)
            sort_arrival(queue, batch);
        if (UNLIKELY(queue->is_halting) && !backlog_of(queue, LAST))
            set_halting(queue, false);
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
        queue->links[i].unacknowledged = queue->links[i].unasked = 0;
        STAILQ_INIT(&queue->links[i].backlog);
    }
    for (int level = 0; level < LEVELS; level++)
        STAILQ_INIT(&queue->ready[level]);
    STAILQ_INIT(&queue->sending);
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
    for (queue_batch *batch; (batch = take_first(&queue->sending));)
        batch->queue = NULL;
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
