#include "check/race.h"

#include "base/error.h"
#include "check/atomic_type.h"
#include "check/detector.h"

#include <stdlib.h>

/* A context's operations towards one PE. Gets stand apart, as a fence does not order them. */
struct lane {
    uint64_t last, fenced, last_get;
};

static _Atomic bool wanted;
static const struct order *const order = &detector.shadow.order;

void isomem_race_want_1(void) { wanted = true; }
bool race_is_wanted(void) { return wanted; }

size_t race_control_bytes(int count, size_t heap_bytes)
{
    return detector_control_bytes(count, heap_bytes);
}

void race_open(struct checker *checker)
{
    if (checker_sees_all(checker))
        detector_open(checker);
    else if (checker->pe == 0)
        error_warn("check", "races are not looked for, as the job spans machines; run it on one");
}

void race_start(struct checker *checker) { detector_start(checker); }
void race_close(struct checker *checker) { detector_close(checker); }

static struct lane *lanes_of(struct queue *queue)
{
    if (!queue->lanes)
        queue->lanes = error_calloc((size_t)queue->checker->npes, sizeof *queue->lanes, "check");
    return queue->lanes;
}

void race_forget_queue(struct queue *queue)
{
    free(queue->lanes);
    free(queue->notifier);
}

/* Turns an access into one that lasts until its record is stamped. */
static struct record *outlive(struct toucher *toucher, struct actor *actor, struct lane *lane,
                              bool is_get)
{
    struct record *record = order_record(order, actor);
    uint64_t *last = is_get ? &lane->last_get : &lane->last;
    record->in_lane = *last;
    record->fenced = lane->fenced;
    record->lane = is_get ? NULL : lane;
    *last = record->name;
    toucher->touch.access.is_record = true;
    toucher->touch.access.when = record->name >> RANK_BITS;
    return record;
}

static void touch_local(const void *start, const struct strides *shape, size_t step,
                        struct toucher toucher, bool write)
{
    toucher.touch.access.is_write = write;
    toucher.touch.access.is_local = true;
    toucher.touch.type = 0;
    toucher.fenced = 0;
    for (size_t i = 0; i < shape->count; i++)
        detector_touch((uintptr_t)start + i * step, shape->bytes, &toucher);
}

static struct toucher lane_toucher(const struct actor *actor, const struct lane *lane, bool write,
                                   unsigned site)
{
    struct toucher toucher = detector_toucher(actor, write, site);
    toucher.lane = lane;
    toucher.fenced = lane->fenced;
    return toucher;
}

/* Returns the record's name, or 0 if it needs none. */
static uint64_t issue_transfer(struct actor *actor, struct lane *lane, int local_rank,
                               const struct operation *operation)
{
    struct toucher now = lane_toucher(actor, lane, !operation->is_get, operation->site);
    struct toucher lasting = now;
    uint64_t name = operation_returns_complete(operation)
                        ? 0
                        : outlive(&lasting, actor, lane, operation->is_get)->name;
    touch_local(operation_local(operation), &operation->shape, operation_step(operation, false),
                operation->nonblocking ? lasting : now, operation->is_get);
    for (size_t i = 0; operation->symaddr != SYMADDR_NONE && i < operation->shape.count; i++)
        detector_touch_symaddr(local_rank, operation->symaddr + i * operation_step(operation, true),
                               operation->shape.bytes, &lasting);
    return name;
}

static void issue_update(struct queue *queue, struct actor *actor, uint64_t payload,
                         const struct operation *operation)
{
    struct lane *lane = &queue->lanes[operation->pe];
    const struct atomic_op *update = &operation->update;
    bool writes = update->kind != ATOMIC_FETCH;
    struct toucher toucher = lane_toucher(actor, lane, writes, operation->site);
    toucher.touch.type = atomic_type_of(operation, queue->plan.shared_domain);
    if (writes || operation->nonblocking) {
        struct record *record = outlive(&toucher, actor, lane, false);
        record->payload = payload;
        record->sets = update->kind == ATOMIC_SET;
        record->value = update->bytes == sizeof(uint32_t) ? (uint32_t)update->value : update->value;
    }
    detector_touch_symaddr(queue->checker->local_ranks[operation->pe], operation->word_symaddr,
                           update->bytes, &toucher);
    if (operation->fetched && operation->nonblocking) {
        /* A fence orders the update, but not the arrival of its result. */
        outlive(&toucher, actor, lane, true);
        touch_local(operation->fetched, &(struct strides){update->bytes, 1, 0, 0}, 0, toucher,
                    true);
    }
}

void race_issue(struct queue *queue, const struct operation *operation)
{
    struct actor *actor = detector_enter(queue->checker);
    if (!actor)
        return;
    struct lane *lane = &lanes_of(queue)[operation->pe];
    if (operation->ordered) {
        lane->fenced = lane->last;
        order_learn_lane(order, actor, lane->last_get);
    }
    if (operation_returns_complete(operation))
        order_learn_lane(order, actor, lane->fenced);
    uint64_t payload = 0;
    if (operation->shape.count)
        payload =
            issue_transfer(actor, lane, queue->checker->local_ranks[operation->pe], operation);
    if (operation->word)
        issue_update(queue, actor, payload, operation);
    detector_leave();
}

static void observe(struct actor *actor, int local_rank, uint64_t symaddr, const uint64_t *seen)
{
    shadow_observe(&detector.shadow, actor, local_rank, symaddr, seen);
    /* C11 atomics may have written it too. */
    order_acquire(order, actor,
                  detector_key(space_at(detector.checker->space, symaddr, local_rank)));
}

void race_fetched(struct queue *queue, const struct operation *operation)
{
    struct actor *actor = detector_enter(queue->checker);
    if (!actor)
        return;
    observe(actor, queue->checker->local_ranks[operation->pe], operation->word_symaddr, NULL);
    detector_leave();
}

void race_observe(struct checker *checker, const void *word, uint64_t seen)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    observe(actor, checker->space->local_rank, space_symaddr(checker->space, word, 1), &seen);
    detector_leave();
}

void race_fence(struct queue *queue)
{
    if (!detector_enter(queue->checker))
        return;
    for (int pe = 0; queue->lanes && pe < queue->checker->npes; pe++)
        queue->lanes[pe].fenced = queue->lanes[pe].last;
    detector_leave();
}

static void complete(struct queue *queue, struct actor *actor, int only)
{
    for (int pe = 0; queue->lanes && pe < queue->checker->npes; pe++) {
        struct lane *lane = &queue->lanes[pe];
        if (only != QUEUE_ALL_PES && pe != only)
            continue;
        order_learn_lane(order, actor, lane->last);
        order_learn_lane(order, actor, lane->last_get);
        detector_finish_lane(lane);
    }
}

void race_quiet(struct queue *queue, int pe)
{
    struct actor *actor = detector_enter(queue->checker);
    if (!actor)
        return;
    complete(queue, actor, pe);
    detector_leave();
}

/* The recorder does not wait, so it is the context that learns, and passes it on. */
void race_notify(struct queue *queue, const void *key)
{
    struct actor *actor = detector_enter(queue->checker);
    if (!actor)
        return;
    if (queue->notifier || (queue->notifier = detector_make_actor())) {
        order_join(order, queue->notifier, &actor->clock);
        actor->clock.ticks[actor->id]++;
        complete(queue, queue->notifier, QUEUE_ALL_PES);
        order_release(order, queue->notifier, detector_key(key));
    }
    detector_leave();
}

void race_access(struct checker *checker, const void *start, size_t bytes, size_t count,
                 size_t step, bool write, unsigned site)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    struct toucher toucher = detector_toucher(actor, write, site);
    for (size_t i = 0; bytes && i < count; i++)
        detector_touch((uintptr_t)start + i * step, bytes, &toucher);
    detector_leave();
}

void race_lock(struct checker *checker, uint64_t symaddr, bool taken)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    (taken ? order_acquire : order_release)(order, actor,
                                            detector_key(space_at(checker->space, symaddr, 0)));
    detector_leave();
}

void race_synchronize(struct checker *checker, uint64_t key, bool acquires)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    (acquires ? order_acquire : order_release)(order, actor, key);
    detector_leave();
}

unsigned race_arrive(struct checker *checker, uint64_t team, bool tells)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return 0;
    unsigned round = order_arrive(order, actor, team, tells);
    detector_leave();
    return round;
}

void race_leave(struct checker *checker, uint64_t team, unsigned round)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    order_leave(order, actor, team, round);
    detector_leave();
}

void isomem_race_release_1(const void *object)
{
    struct actor *actor = detector_enter(NULL);
    if (!actor)
        return;
    order_release(order, actor, detector_key(object));
    detector_leave();
}

void isomem_race_acquire_1(const void *object)
{
    struct actor *actor = detector_enter(NULL);
    if (!actor)
        return;
    int local_rank;
    uint64_t symaddr;
    if (detector_locate((uintptr_t)object, &local_rank, &symaddr))
        shadow_observe(&detector.shadow, actor, local_rank, symaddr, NULL);
    order_acquire(order, actor, detector_key(object));
    detector_leave();
}

unsigned isomem_race_arrive_1(const void *object)
{
    struct actor *actor = detector_enter(NULL);
    if (!actor)
        return 0;
    unsigned round = order_arrive(order, actor, detector_key(object), true);
    detector_leave();
    return round;
}

void isomem_race_leave_1(const void *object, unsigned round)
{
    struct actor *actor = detector_enter(NULL);
    if (!actor)
        return;
    order_leave(order, actor, detector_key(object), round);
    detector_leave();
}
