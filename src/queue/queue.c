/* Making and freeing queues, and the thread that keeps their items moving. */
#include "queue/queue.h"

#include "base/system.h"
#include "core/block.h"
#include "core/stale.h"

#include <stdlib.h>

/* In a team of up to so many PEs, each has a lane to every other. */
#define DIRECT_PES_MOST 32
/* A lone item waits for two naps. They grow while nothing happens. */
#define SHORTEST_NAP (2 * MILLISECOND)
#define LONGEST_NAP (8 * MILLISECOND)
#define LISTEN_ROUNDS 64

_Static_assert(offsetof(struct shmemx_queue, n_pes) == sizeof(void *),
               "a stale queue has no PEs, so an inline push goes to the library");

static struct queues *queues_of_instance[INSTANCES_MAX];

void queue_renew_serial(struct queue *queue)
{
    static _Atomic uint64_t serials;
    __atomic_store_n(&queue->head.serial, ++serials, __ATOMIC_RELAXED);
}

/* ---- The thread ---- */

void queues_listen(struct queues *queues)
{
    for (int i = 0; i < LISTEN_ROUNDS && messages_progress(queues->instance->messages); i++) {}
}

static bool tend(struct queues *queues)
{
    struct messages *messages = queues->instance->messages;
    uint64_t changes = queues->changes;
    queues_listen(queues);
    if (messages_lock(messages))
        return false;
    bool has_more = false;
    struct queue *queue;
    LIST_FOREACH (queue, &queues->all, entry) {
        if (isolation_status(queue->team->isolation))
            continue;
        batches_advance(queue);
        has_more |= lanes_sweep(queue, SWEEP_OLD);
    }
    messages_unlock(messages);
    return has_more || changes != queues->changes;
}

static void *thread_run(void *argument)
{
    struct queues *queues = argument;
    struct wait_policy idle = wait_policy_sleepy(&queues->doorbell);
    for (int64_t nap = SHORTEST_NAP; !queues->stopping && !queues->instance->policy.status;) {
        nap = tend(queues) ? SHORTEST_NAP : nap < LONGEST_NAP ? 2 * nap : nap;
        clock_sleep(nap);
        struct wait wait = wait_begin(&idle, NULL);
        WAIT_UNTIL(&wait, queues->count || queues->stopping);
    }
    return NULL;
}

/* ---- The queues of an instance ---- */

static bool is_unfinished(const struct queue *queue)
{
    return (queue->has_pushed || queue->is_finishing) && !isolation_status(queue->team->isolation);
}

/* This needs the lock. */
static void empty_queue(struct queue *queue)
{
    lanes_close(queue);
    batches_close(queue);
    messages_give_scratch(queue->messages, queue->lane_pes);
}

static void queues_close(struct instance *instance)
{
    struct queues *queues = queues_of_instance[instance - instances];
    queues_of_instance[instance - instances] = NULL;
    queues->stopping = true;
    doorbell_ring_surely(&queues->doorbell);
    pthread_join(queues->thread, NULL);
    bool is_locked = !messages_lock(instance->messages);
    for (struct queue *queue; (queue = LIST_FIRST(&queues->all));) {
        LIST_REMOVE(queue, entry);
        if (is_locked && is_unfinished(queue))
            error_warn("finalize", "a queue has items that may not have been handled; end each "
                                   "phase with shmemx_queue_finish");
        if (is_locked)
            empty_queue(queue);
        if (queue->is_destroyed)
            free(queue);
        else
            stale_bury(instance, queue);
    }
    if (is_locked)
        messages_unlock(instance->messages);
    free(queues);
}

static struct queues *queues_open(struct instance *instance, const char *call)
{
    struct queues *queues = error_calloc(1, sizeof *queues, call);
    queues->instance = instance;
    if (system_thread_start(&queues->thread, "isomem-queues", thread_run, queues)) {
        free(queues);
        return NULL;
    }
    instance_at_close(instance, queues_close);
    return queues;
}

/* NULL, with an error text, if the thread cannot start. */
static struct queues *queues_find(struct instance *instance, const char *call)
{
    struct queues **place = &queues_of_instance[instance - instances];
    pthread_mutex_lock(&instance->requests->starting);
    struct queues *queues = *place = *place ?: queues_open(instance, call);
    pthread_mutex_unlock(&instance->requests->starting);
    return queues;
}

/* ---- Making a queue ---- */

static int check_attr(struct team *team, const shmemx_queue_attr_t *attr, const char *call)
{
    if (!attr->item_bytes || attr->item_bytes > SHMEMX_QUEUE_ITEM_MAX)
        return queue_refuse(team, call, "item_bytes is %zu; give 1 to %d", attr->item_bytes,
                            SHMEMX_QUEUE_ITEM_MAX);
    if (attr->batch_bytes > SHMEMX_QUEUE_BATCH_MAX)
        return queue_refuse(team, call, "batch_bytes is %zu; give up to %d, or 0 for the default",
                            attr->batch_bytes, SHMEMX_QUEUE_BATCH_MAX);
    return 0;
}

enum agreed { NUMBER, CHECKED, ITEM, NEGATED_ITEM, BATCH, NEGATED_BATCH, HANDLES, POPS, AGREED };

/* Finds the greatest of each value, and so also the least of the sizes. */
static int agree(struct team *team, const struct queues *queues, const shmemx_queue_attr_t *attr,
                 int64_t most[AGREED], const char *call)
{
    most[NUMBER] = queues->next_number;
    most[CHECKED] = team->instance->ops->release != NULL;
    most[NEGATED_ITEM] = -(most[ITEM] = (int64_t)attr->item_bytes);
    most[NEGATED_BATCH] = -(most[BATCH] = (int64_t)attr->batch_bytes);
    most[POPS] = !(most[HANDLES] = attr->handler != NULL);
    int status = collective_maximum(team, most, AGREED, call);
    for (int size = ITEM; !status && size <= BATCH; size += BATCH - ITEM)
        if (most[size] != -most[size + 1])
            status = queue_refuse(team, call,
                                  "%s is %lld on one PE and %lld on another; give all "
                                  "the same",
                                  size == ITEM ? "item_bytes" : "batch_bytes",
                                  (long long)-most[size + 1], (long long)most[size]);
    if (!status && most[HANDLES] && most[POPS])
        return queue_refuse(team, call, "only some PEs have a handler; give one on all or on none");
    return status;
}

/* Each PE of a machine uses another relay on the target's, so the relays share the work. */
static void plan_lanes(struct queue *queue)
{
    const struct team *team = queue->team;
    const struct machines *machines = team->machines;
    bool relays = team->size > DIRECT_PES_MOST || team->instance->settings.flipped & SHORTCUT_SMALL;
    int *pes = messages_need_scratch(queue->messages, 2 * (size_t)team->size * sizeof *pes);
    int *lane_of = pes + team->size, home = machines->machine[team->me], count = 0;
    for (int pe = 0; pe < team->size; pe++) {
        int machine = machines->machine[pe];
        lane_of[pe] = -1;
        if (!relays || machine == home || machines_size(machines, machine) == 1)
            pes[lane_of[pe] = count++] = pe;
    }
    queue->head.direct_lanes = count;
    queue->head.plain_pes = count == team->size ? (size_t)count : 0;
    for (int machine = 0; machine < machines->count; machine++) {
        const int *members = machines_members(machines, machine);
        int size = machines_size(machines, machine);
        if (lane_of[members[0]] >= 0)
            continue;
        for (int i = 0; i < size; i++)
            lane_of[members[i]] = count;
        pes[count++] = members[machines->position[team->me] % size];
    }
    queue->lane_pes = pes;
    queue->head.lane_of = lane_of;
    queue->lane_count = count;
}

int queue_create(struct team *team, const shmemx_queue_attr_t *attr, int64_t timeout,
                 struct queue **made, const char *call)
{
    struct messages *messages = team->instance->messages;
    int64_t agreed[AGREED] = {0};
    block_refuse(call);
    int status = team_status(team) ?: queue_refuse_handler(team, call) ?: check_attr(team, attr, call);
    if (status)
        return status;
    struct queues *queues = queues_find(team->instance, call);
    if (!queues)
        return failure_raise(team->instance, ENOMEM, call, "%s", error_text());
    if ((status = agree(team, queues, attr, agreed, call) ?: messages_lock(messages)))
        return status;
    struct queue *queue = *made = error_calloc(1, sizeof *queue, call);
    queue->head.n_pes = (size_t)team->size;
    queue->head.item_bytes = attr->item_bytes;
    queue->queues = queues;
    queue->messages = messages;
    queue->team = team;
    queue->attr = *attr;
    queue->key = hash_add(~team->identity.key, &agreed[NUMBER], sizeof *agreed);
    queue->finish_timeout = timeout;
    queue->is_checked = agreed[CHECKED];
    if (queues->next_number <= agreed[NUMBER])
        queues->next_number = agreed[NUMBER] + 1;
    /* This keeps the team's record, even if the program destroys the team first. */
    team->messages++;
    queue_renew_serial(queue);
    plan_lanes(queue);
    batches_open(queue);
    LIST_INSERT_HEAD(&queues->all, queue, entry);
    queues->count++;
    messages_unlock(messages);
    doorbell_ring_surely(&queues->doorbell);
    return 0;
}

/* ---- Freeing it ---- */

/* The other members of a team that has failed may still have messages under way. */
static void drop_later_messages(const struct queue *queue, const char *call)
{
    struct isolation *isolation = isolation_enter(queue->messages, queue->key, NULL, 0, 0);
    if (!isolation || messages_lock(queue->messages))
        return;
    isolation_fail(isolation, ECANCELED, call, "the queue's team has failed");
    messages_unlock(queue->messages);
}

void queue_destroy(struct queue *queue, const char *call)
{
    struct team *team = queue->team;
    struct messages *messages = queue->messages;
    block_refuse(call);
    if (queue_refuse_handler(team, call))
        return;
    /* A failed instance frees the record when it is closed. */
    queue->is_destroyed = true;
    if (messages_lock(messages))
        return;
    if (is_unfinished(queue)) {
        messages_unlock(messages);
        failure_raise(team->instance, EINVAL, call,
                      "the queue has items that may not have been handled; end the phase with "
                      "shmemx_queue_finish first");
        return;
    }
    LIST_REMOVE(queue, entry);
    queue->queues->count--;
    empty_queue(queue);
    messages_unlock(messages);
    if (isolation_status(team->isolation))
        drop_later_messages(queue, call);
    team->messages--;
    free(queue);
}
