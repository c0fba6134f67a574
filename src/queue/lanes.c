/* Where threads gather items, and how those become batches. */
#include "queue/queue.h"

/* By default a batch for a neighbour fills one buffer of an inbox. */
#define NEAR_BATCH (32 * KIB - sizeof(struct batch_header))
/* One for another machine costs system calls, so it is larger while there are few lanes. */
#define FAR_BATCH (128 * KIB)
#define FAR_BATCHES_TOTAL (2 * MIB)

struct queue_writer *lanes_find(struct queue *queue, const void *thread, int generation)
{
    struct queue_writer *writer = queue->writers;
    while (writer && (writer->thread != thread || writer->generation != generation))
        writer = writer->next;
    if (writer)
        return writer;
    size_t bytes = sizeof *writer + (size_t)queue->lane_count * sizeof(queue_lane);
    writer = memset(messages_need_scratch(queue->messages, bytes), 0, bytes);
    writer->next = queue->writers;
    writer->thread = thread;
    writer->generation = generation;
    return queue->writers = writer;
}

static size_t batch_room(const struct queue *queue, int lane)
{
    const struct team *team = queue->team;
    if (queue->attr.batch_bytes)
        return queue->attr.batch_bytes;
    if (team->instance->local_ranks[team->pes[queue->lane_pes[lane]]] >= 0)
        return NEAR_BATCH;
    return size_max(NEAR_BATCH, size_min(FAR_BATCH, FAR_BATCHES_TOTAL / (size_t)queue->lane_count));
}

size_t lanes_batch_bytes(const struct queue *queue, int lane)
{
    size_t step = queue->head.item_bytes + (lane < queue->head.direct_lanes ? 0 : sizeof(int));
    return size_max(batch_room(queue, lane) / step, 1) * step;
}

size_t lanes_append(struct queue *queue, struct queue_writer *writer, const char *items,
                    size_t bytes, int pe)
{
    int number = queue->head.lane_of[pe];
    bool is_relayed = number >= queue->head.direct_lanes;
    queue_lane *lane = &writer->lanes[number];
    size_t size = queue->head.item_bytes, step = size + (is_relayed ? sizeof pe : 0), taken = 0;
    if (!lane->batch) {
        lane->batch = batches_make(queue, lanes_batch_bytes(queue, number));
        lane->at = lane->sent = lane->batch->items;
        lane->end = lane->at + lane->batch->bytes;
    }
    if (!is_relayed) {
        taken = size_min(bytes, (size_t)(lane->end - lane->at));
        memcpy(lane->at, items, taken);
        lane->at += taken;
        return taken;
    }
    for (; taken < bytes && lane->at != lane->end; taken += size, lane->at += step) {
        memcpy(lane->at, items + taken, size);
        memcpy(lane->at + size, &pe, sizeof pe);
    }
    return taken;
}

void lanes_send_full(struct queue *queue, struct queue_writer *writer, int number)
{
    queue_lane *lane = &writer->lanes[number];
    queue_batch *batch = lane->batch;
    if (!batch || lane->at != lane->end)
        return;
    batch->items = lane->sent;
    batch->bytes = (size_t)(lane->end - lane->sent);
    *lane = (queue_lane){0};
    if (batch->bytes)
        batches_submit(queue, batch, writer->generation, number);
    else
        messages_give_scratch(queue->messages, batch);
}

/* The lane's thread may be adding items meanwhile. Returns true if some are left. */
static bool sweep_lane(struct queue *queue, struct queue_writer *writer, int number,
                       enum sweep sweep)
{
    queue_lane *lane = &writer->lanes[number];
    /* Pairs with the release in isomem_queue_push(). */
    char *at = __atomic_load_n(&lane->at, __ATOMIC_ACQUIRE);
    if (at == lane->sent)
        return false;
    if ((sweep == SWEEP_OLD && !lane->batch->is_old) ||
        (sweep != SWEEP_LATE &&
         !batches_may_leave(queue, queue_level(queue, writer->generation, number), number)))
        return lane->batch->is_old = true;
    queue_batch *copy = batches_make(queue, (size_t)(at - lane->sent));
    memcpy(copy->items, lane->sent, copy->bytes);
    /* If no other thread can be writing, the lane starts again, in lines that are in the cache. */
    if (writer->thread == isomem_queue_recent || writer->thread == queue)
        lane->at = lane->sent = lane->batch->items;
    else
        lane->sent = at;
    lane->batch->is_old = false;
    batches_submit(queue, copy, writer->generation, number);
    return false;
}

bool lanes_sweep(struct queue *queue, enum sweep sweep)
{
    bool has_more = false;
    for (struct queue_writer *writer = queue->writers; writer; writer = writer->next) {
        if ((writer->generation == GENERATION_LATE) != (sweep == SWEEP_LATE))
            continue;
        for (int lane = 0; lane < queue->lane_count; lane++)
            has_more |= sweep_lane(queue, writer, lane, sweep);
    }
    return has_more;
}

void lanes_relay(struct queue *queue, const queue_batch *batch)
{
    struct queue_writer *writer = lanes_find(queue, queue, (int)batch->header.level / 2);
    size_t size = queue->head.item_bytes;
    for (size_t at = 0; at < batch->bytes; at += size + sizeof(int)) {
        int pe;
        memcpy(&pe, batch->items + at + size, sizeof pe);
        lanes_append(queue, writer, batch->items + at, size, pe);
        lanes_send_full(queue, writer, queue->head.lane_of[pe]);
    }
    for (int lane = 0; lane < queue->head.direct_lanes; lane++)
        sweep_lane(queue, writer, lane, SWEEP_ALL);
}

void lanes_close(struct queue *queue)
{
    for (struct queue_writer *writer; (writer = queue->writers);) {
        for (int lane = 0; lane < queue->lane_count; lane++)
            if (writer->lanes[lane].batch)
                messages_give_scratch(queue->messages, writer->lanes[lane].batch);
        queue->writers = writer->next;
        messages_give_scratch(queue->messages, writer);
    }
}
