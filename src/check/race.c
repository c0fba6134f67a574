#include "check/race.h"

#include "base/error.h"
#include "base/hash.h"
#include "check/atomic_type.h"
#include "check/detector.h"
#include "check/private_memory.h"
#include "team/team.h"

#include <stdlib.h>

/* One thread's operations towards one PE on one context. Gets have a lane of their own, as a fence
 * does not order them. */
struct thread_lanes {
    unsigned actor;
    uint64_t updates, gets;
    uint64_t fenced;  /* all threads' operations that must take effect before this one's next */
    uint64_t changes; /* the actor's count when `fenced` was found */
};

/* A context's operations towards one PE. A fence or a quiet covers only those whose calls happen
 * before it, so each thread's are listed apart. */
struct race_endpoint {
    struct thread_lanes *threads;
    size_t count;
};

static _Atomic bool wanted;
static const struct happens_before *const hb = &detector.shadow.hb;

void isomem_race_want(void) { wanted = true; }
bool race_is_wanted(void) { return wanted; }

size_t race_control_bytes(int count, size_t heap_bytes)
{
    return detector_control_bytes(count, heap_bytes);
}

void race_open(struct checker *checker)
{
    if (checker_sees_all(checker) || checker->job_memory.start)
        detector_open(checker);
    else if (checker->pe == 0)
        error_warn("check", "races are not looked for, as the job spans machines; run it on one, "
                            "with ISOMEM_NODE_SIZE for the same placement");
}

void race_start(struct checker *checker) { detector_start(checker); }
void race_close(struct checker *checker) { detector_close(checker); }

static struct race_endpoint *endpoint_of(struct checked_context *context, int pe)
{
    if (!context->endpoints)
        context->endpoints =
            error_calloc((size_t)context->checker->npes, sizeof *context->endpoints, "check");
    return &context->endpoints[pe];
}

static struct thread_lanes *lanes_of(struct race_endpoint *endpoint, const struct actor *actor)
{
    for (size_t i = 0; i < endpoint->count; i++)
        if (endpoint->threads[i].actor == actor->id)
            return &endpoint->threads[i];
    struct thread_lanes *grown = error_calloc(endpoint->count + 1, sizeof *grown, "check");
    if (endpoint->count)
        memcpy(grown, endpoint->threads, endpoint->count * sizeof *grown);
    free(endpoint->threads);
    endpoint->threads = grown;
    grown[endpoint->count] = (struct thread_lanes){actor->id, .changes = UINT64_MAX};
    return &grown[endpoint->count++];
}

static void lanes_find_fenced(struct thread_lanes *lanes, const struct race_endpoint *endpoint,
                              struct actor *actor)
{
    if (lanes->changes == actor->changes)
        return;
    lanes->changes = actor->changes;
    lanes->fenced = 0;
    for (size_t i = 0; i < endpoint->count; i++)
        lanes->fenced = hb_add_fenced(hb, actor, lanes->fenced, endpoint->threads[i].updates);
}

void race_forget_context(struct checked_context *context)
{
    for (int pe = 0; context->endpoints && pe < context->checker->npes; pe++)
        free(context->endpoints[pe].threads);
    free(context->endpoints);
    free(context->notifier);
}

/* An operation that is being issued. */
struct issue {
    const struct rma_op *op;
    const struct checked_context *context;
    struct actor *actor;
    const struct race_endpoint *endpoint;
    struct thread_lanes *lanes;
};

/* Turns an access into one that lasts until its record is stamped. */
static struct op_record *make_lasting(const struct issue *issue, struct accessor *accessor,
                                      bool is_get)
{
    struct thread_lanes *lanes = issue->lanes;
    struct op_record *record = hb_record(hb, issue->actor, is_get ? &lanes->gets : &lanes->updates);
    record->fenced = lanes->fenced;
    record->endpoint = is_get ? NULL : issue->endpoint;
    record->context_kind = issue->context->plan.kind;
    accessor->access.bits.is_record = true;
    accessor->access.bits.when = record->name >> PE_BITS;
    return record;
}

static void access_local(const void *start, const struct strides *shape, size_t step,
                         struct accessor accessor, bool write)
{
    accessor.access.bits.is_write = write;
    accessor.access.bits.is_local = true;
    accessor.access.type = 0;
    accessor.endpoint = NULL;
    for (size_t i = 0; i < shape->count; i++)
        detector_access((uintptr_t)start + i * step, shape->bytes, &accessor);
}

static struct accessor remote_accessor(const struct issue *issue, bool write)
{
    struct accessor accessor = detector_accessor(issue->actor, write, issue->op->site);
    accessor.endpoint = issue->endpoint;
    return accessor;
}

/* These two return the record's name, or 0 if the operation needs none. */
static uint64_t issue_transfer(const struct issue *issue)
{
    const struct rma_op *op = issue->op;
    struct accessor now = remote_accessor(issue, !op->is_get), lasting = now;
    uint64_t name = op_returns_complete(op) ? 0 : make_lasting(issue, &lasting, op->is_get)->name;
    access_local(op_local(op), &op->shape, op_step(op, false), op->nonblocking ? lasting : now,
                 op->is_get);
    for (size_t i = 0; op->symaddr != SYMADDR_NONE && i < op->shape.count; i++)
        detector_access_symaddr(op->pe, op->symaddr + i * op_step(op, true), op->shape.bytes,
                                &lasting);
    return name;
}

static uint64_t issue_update(const struct issue *issue, uint64_t payload)
{
    const struct rma_op *op = issue->op;
    const struct atomic_op *update = &op->update;
    bool writes = update->kind != ATOMIC_FETCH;
    struct accessor accessor = remote_accessor(issue, writes);
    accessor.access.type = atomic_type_of(op, issue->context->plan.shared_domain);
    uint64_t name = 0;
    if (writes || op->nonblocking) {
        struct op_record *record = make_lasting(issue, &accessor, false);
        record->payload = payload;
        record->sets = update->kind == ATOMIC_SET;
        record->value = update->bytes == sizeof(uint32_t) ? (uint32_t)update->value : update->value;
        name = record->name;
    }
    detector_access_symaddr(op->pe, op->word_symaddr, update->bytes, &accessor);
    if (op->fetched && op->nonblocking) {
        /* A fence orders the update, but not the arrival of its result. */
        make_lasting(issue, &accessor, true);
        access_local(op->fetched, &(struct strides){update->bytes, 1, 0, 0}, 0, accessor, true);
    }
    return name;
}

uint64_t race_issue(struct checked_context *context, const struct rma_op *op)
{
    struct actor *actor = detector_enter(context->checker);
    if (!actor)
        return 0;
    struct race_endpoint *endpoint = endpoint_of(context, op->pe);
    struct issue issue = {op, context, actor, endpoint, lanes_of(endpoint, actor)};
    for (size_t i = 0; op->ordered && i < endpoint->count; i++) {
        hb_fence(hb, actor, endpoint->threads[i].updates);
        hb_quiet(hb, actor, endpoint->threads[i].gets);
    }
    lanes_find_fenced(issue.lanes, endpoint, actor);
    if (op_returns_complete(op))
        hb_learn_fenced(hb, actor, issue.lanes->fenced);
    uint64_t payload = op->shape.count ? issue_transfer(&issue) : 0;
    uint64_t update = op->word ? issue_update(&issue, payload) : 0;
    detector_leave();
    return payload ? update : 0;
}

void race_set_held(uint64_t signal, bool held)
{
    struct op_record *record = signal ? hb_find(hb, signal) : NULL;
    if (record)
        record->held = held;
}

static void observe(struct actor *actor, int pe, uint64_t symaddr, const uint64_t *seen)
{
    shadow_observe(&detector.shadow, actor, pe, symaddr, seen);
    /* C11 atomics may have written it too. */
    hb_acquire(hb, actor, detector_key_at(pe, symaddr));
}

void race_fetched(struct checked_context *context, const struct rma_op *op)
{
    struct actor *actor = detector_enter(context->checker);
    if (!actor)
        return;
    observe(actor, op->pe, op->word_symaddr, NULL);
    detector_leave();
}

void race_observe(struct checker *checker, const void *word, uint64_t seen)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    observe(actor, checker->pe, space_symaddr(checker->space, word, 1), &seen);
    detector_leave();
}

void race_fence(struct checked_context *context)
{
    struct actor *actor = detector_enter(context->checker);
    if (!actor)
        return;
    for (int pe = 0; context->endpoints && pe < context->checker->npes; pe++)
        for (size_t i = 0; i < context->endpoints[pe].count; i++)
            hb_fence(hb, actor, context->endpoints[pe].threads[i].updates);
    detector_leave();
}

static void complete(struct checked_context *context, struct actor *actor, int only)
{
    for (int pe = 0; context->endpoints && pe < context->checker->npes; pe++) {
        const struct race_endpoint *endpoint = &context->endpoints[pe];
        for (size_t i = 0; (only == TRANSPORT_ALL_PES || pe == only) && i < endpoint->count; i++) {
            hb_quiet(hb, actor, endpoint->threads[i].updates);
            hb_quiet(hb, actor, endpoint->threads[i].gets);
        }
    }
}

void race_quiet(struct checked_context *context, int pe)
{
    struct actor *actor = detector_enter(context->checker);
    if (!actor)
        return;
    complete(context, actor, pe);
    private_memory_complete(&detector.shadow, actor);
    detector_leave();
}

/* The recorder does not wait for the work, so an actor of the context completes it instead. */
void race_notify(struct checked_context *context, const void *key)
{
    struct actor *actor = detector_enter(context->checker);
    if (!actor)
        return;
    if (context->notifier || (context->notifier = detector_make_actor())) {
        hb_join(hb, context->notifier, &actor->clock);
        actor->clock.ticks[actor->id]++;
        complete(context, context->notifier, TRANSPORT_ALL_PES);
        private_memory_complete(&detector.shadow, context->notifier);
        hb_release(hb, context->notifier, detector_key(key));
    }
    detector_leave();
}

void race_access(struct checker *checker, const void *start, size_t bytes, size_t count,
                 size_t step, bool write, unsigned site)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    struct accessor accessor = detector_accessor(actor, write, site);
    for (size_t i = 0; bytes && i < count; i++)
        detector_access((uintptr_t)start + i * step, bytes, &accessor);
    detector_leave();
}

void race_lock(struct checker *checker, uint64_t symaddr, bool taken)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    (taken ? hb_acquire : hb_release)(hb, actor, detector_key_at(0, symaddr));
    detector_leave();
}

void race_synchronize(struct checker *checker, uint64_t key, bool acquires)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    (acquires ? hb_acquire : hb_release)(hb, actor, key);
    detector_leave();
}

uint64_t race_key_of(const struct team *team)
{
    return hash_add(team->identity.key, team->pes, sizeof *team->pes);
}

unsigned race_arrive(struct checker *checker, uint64_t team, bool releases)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return 0;
    unsigned round = hb_arrive(hb, actor, team, releases);
    detector_leave();
    return round;
}

void race_leave(struct checker *checker, uint64_t team, unsigned round)
{
    struct actor *actor = detector_enter(checker);
    if (!actor)
        return;
    hb_leave(hb, actor, team, round);
    detector_leave();
}

void isomem_race_release(const void *object)
{
    struct actor *actor = detector_enter(NULL);
    if (!actor)
        return;
    detector_expect_threads();
    hb_release(hb, actor, detector_key(object));
    detector_leave();
}

void isomem_race_acquire(const void *object)
{
    struct actor *actor = detector_enter(NULL);
    if (!actor)
        return;
    int pe;
    uint64_t symaddr;
    if (detector_locate((uintptr_t)object, &pe, &symaddr))
        shadow_observe(&detector.shadow, actor, pe, symaddr, NULL);
    hb_acquire(hb, actor, detector_key(object));
    detector_leave();
}

unsigned isomem_race_arrive(const void *object)
{
    struct actor *actor = detector_enter(NULL);
    if (!actor)
        return 0;
    detector_expect_threads();
    unsigned round = hb_arrive(hb, actor, detector_key(object), true);
    detector_leave();
    return round;
}

void isomem_race_leave(const void *object, unsigned round)
{
    struct actor *actor = detector_enter(NULL);
    if (!actor)
        return;
    hb_leave(hb, actor, detector_key(object), round);
    detector_leave();
}
