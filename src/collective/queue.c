#include "collective/queue.h"

#include "collective/executor.h"

struct queued {
    struct request request;
    STAILQ_ENTRY(queued) entry;
    struct prepared call;
    struct executor executor;
    bool has_begun;
    void (*release)(void *state); /* of a custom operation, whose state lies in place of `parts` */
    struct part parts[];
};

/* ---- Moving on ---- */

/* A collective of a failed instance stays where it is, until its owner gives it up. */
static bool advance_team(struct requests *requests, struct team *team)
{
    struct queued *first = STAILQ_FIRST(&team->queue);
    int status = isolation_status(team->isolation), result;
    if (UNLIKELY(status)) {
        result = !first->has_begun || executor_abandon(&first->executor) ? ADVANCE_DONE
                                                                         : ADVANCE_WAITING;
    } else {
        if (!first->has_begun && (first->has_begun = team_connect(team)))
            executor_begin(&first->executor, &first->call.operation);
        result = first->has_begun ? executor_advance(&first->executor) : ADVANCE_WAITING;
    }
    if (result != ADVANCE_DONE)
        return result == ADVANCE_MOVED;
    STAILQ_REMOVE_HEAD(&team->queue, entry);
    if (STAILQ_EMPTY(&team->queue))
        LIST_REMOVE(team, busy_entry);
    requests->queued--;
    team->queued--;
    request_complete(&first->request, status);
    return true;
}

static bool advance_all(struct requests *requests)
{
    bool moved = false;
    for (struct team *team = LIST_FIRST(&requests->busy_teams), *next; team; team = next) {
        next = LIST_NEXT(team, busy_entry);
        moved |= advance_team(requests, team);
    }
    return moved;
}

/* ---- What is missing ---- */

static const void *describe_team(const void *subject, char *text, size_t room)
{
    const struct team *team = subject;
    const struct queued *first = STAILQ_FIRST(&team->queue);
    return first->has_begun ? executor_describe(&first->executor, text, room)
                            : sync_describe(&team->sync, text, room);
}

static void team_depends(const struct team *team, struct dependencies *dependencies)
{
    const struct queued *first = STAILQ_FIRST(&team->queue);
    if (first->has_begun)
        executor_depends(&first->executor, dependencies);
    else
        sync_depends(&team->sync, dependencies);
}

static void all_depend(const void *subject, struct dependencies *dependencies)
{
    const struct team *team;
    LIST_FOREACH (team, &((const struct requests *)subject)->busy_teams, busy_entry)
        team_depends(team, dependencies);
}

static void depends(const void *subject, struct dependencies *dependencies)
{
    team_depends(((const struct queued *)subject)->call.operation.team, dependencies);
}

static const void *describe(const void *subject, char *text, size_t room)
{
    const struct queued *queued = subject;
    struct requests *requests = queued->request.instance->requests;
    mutex_lock(&requests->lock);
    if (!queued->request.done && !requests->instance->policy.status)
        describe_team(queued->call.operation.team, text, room);
    mutex_unlock(&requests->lock);
    return NULL;
}

/* ---- Starting ---- */

/* Claims the parts of dest, joined where they follow each other. The lock is held. */
static int claim_dest(const struct prepared *prepared, struct request *request)
{
    const struct operation *operation = &prepared->operation;
    const struct layout *dest = &operation->exchange.dest;
    struct team *team = operation->team;
    if (exchange_only_reads(&operation->exchange, team->me))
        return 0;
    if (!dest->parts)
        return request_claim(team->instance->requests, request, dest->base.at,
                             prepared->is_strided ? 0 : prepared->dest_bytes, team,
                             operation->call);
    int status = 0;
    for (int member = 0, next;
         !status && exchange_receives(&operation->exchange, team->me) && member < team->size;
         member = next) {
        size_t bytes = 0;
        for (next = member;
             next < team->size && dest->parts[next].offset == dest->parts[member].offset + bytes;
             next++)
            bytes += dest->parts[next].count;
        status = request_claim(team->instance->requests, request, layout_at(dest, member), bytes,
                               team, operation->call);
    }
    return status;
}

int queue_check_dest(const struct prepared *prepared)
{
    struct requests *requests = prepared->operation.team->instance->requests;
    mutex_lock(&requests->lock);
    int status = claim_dest(prepared, NULL);
    mutex_unlock(&requests->lock);
    return status;
}

static void enqueue(struct requests *requests, struct team *team, struct queued *queued)
{
    static const struct request_queues queues = {advance_all, describe_team, all_depend};
    requests->queues = &queues;
    queued->has_begun = false;
    queued->request.isolation = team->isolation;
    queued->request.source = (struct range){
        (uintptr_t)queued->call.operation.exchange.source.base.at, queued->call.source_bytes};
    STAILQ_INSERT_TAIL(&team->queue, queued, entry);
    requests->queued++;
    if (!team->queued++) {
        LIST_INSERT_HEAD(&requests->busy_teams, team, busy_entry);
        advance_team(requests, team);
    }
}

int queue_start_direct(struct team *team, const struct collective *what, struct request **request)
{
    static const struct request_ops ops = {.describe = describe, .depends = depends};
    struct requests *requests = team->instance->requests;
    mutex_lock(&requests->lock);
    struct queued *queued = request_make(
        requests, &ops, sizeof *queued + prepare_parts_needed(team, what) * sizeof(struct part),
        what->dest_parts ? (size_t)team->size : 1, what->call);
    int status = prepare(&queued->call, team, what, queued->parts);
    status = status ?: claim_dest(&queued->call, &queued->request) ?: team_status(team);
    if (status) {
        request_discard(&queued->request);
    } else {
        *request = &queued->request;
        enqueue(requests, team, queued);
    }
    mutex_unlock(&requests->lock);
    return status;
}

/* ---- Custom operations ---- */

static void release_custom(struct request *request)
{
    struct queued *queued = (struct queued *)request;
    queued->release(queued->call.operation.state);
}

/* The lock is held. */
static int claim_custom(const struct custom_operation *custom, struct request *request)
{
    struct team *team = custom->operation.team;
    int status = 0;
    for (size_t i = 0; !status && i < COUNT_OF(custom->dests); i++)
        status = request_claim(team->instance->requests, request, (void *)custom->dests[i].start,
                               custom->dests[i].bytes, team, custom->operation.call);
    return status ?: team_status(team);
}

static int start_custom(const struct custom_operation *custom, struct request **request)
{
    static const struct request_ops ops = {describe, depends, .release = release_custom};
    struct team *team = custom->operation.team;
    struct requests *requests = team->instance->requests;
    struct queued *queued = request_make(requests, &ops, sizeof *queued + custom->state_bytes,
                                         COUNT_OF(custom->dests), custom->operation.call);
    int status = claim_custom(custom, &queued->request);
    if (status) {
        request_discard(&queued->request);
        return status;
    }
    queued->release = custom->release;
    queued->call.operation = custom->operation;
    queued->call.operation.state =
        memcpy(queued->parts, custom->operation.state, custom->state_bytes);
    queued->call.operation.exchange.source.base.at = (char *)custom->source.start;
    queued->call.source_bytes = custom->source.bytes;
    *request = &queued->request;
    enqueue(requests, team, queued);
    return 0;
}

int queue_run_custom(const struct custom_operation *custom, struct request **request)
{
    struct requests *requests = custom->operation.team->instance->requests;
    mutex_lock(&requests->lock);
    int status = request ? start_custom(custom, request) : claim_custom(custom, NULL);
    mutex_unlock(&requests->lock);
    if (!request && !status)
        status = executor_run(&custom->operation);
    if (!request || status)
        custom->release(custom->operation.state);
    return status;
}
