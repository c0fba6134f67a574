#include "collective/collective.h"

#include "collective/direct.h"
#include "collective/small_allreduce.h"
#include "core/block.h"

#include <stdlib.h>

/* The members first tell each other their sizes. */
__attribute__((noinline)) static int collect_across_machines(struct prepared *prepared)
{
    struct team *team = prepared->team;
    struct part *parts = error_calloc((size_t)team->size, sizeof *parts, prepared->state.call);
    size_t size = sizeof parts->count, total = 0;
    struct exchange gather = {EXCHANGE_MOVE,
                              EXCHANGE_ALL,
                              EXCHANGE_ALL,
                              .dest = {(char *)&parts->count, size, sizeof *parts, NULL},
                              .source = {.base = (char *)&prepared->bytes, .bytes = size},
                              .longest = size};
    int status = execution_run(team, &gather, NULL, &prepared->state);
    for (int i = 0; i < team->size; i++) {
        parts[i].offset = total;
        total += parts[i].count;
    }
    if (!status && !(status = prepare_collected(prepared, total, parts[team->me].offset))) {
        gather.dest = (struct layout){.base = prepared->what->dest, .parts = parts};
        gather.source = prepared->exchange.source;
        status = execution_run(team, &gather, NULL, &prepared->state);
    }
    free(parts);
    return status;
}

/* A short fcollect may have its source at the start of dest, where the others' parts will go. */
static void move_source_to_own_part(struct prepared *prepared)
{
    struct exchange *exchange = &prepared->exchange;
    char *own = layout_at(&exchange->dest, prepared->team->me);
    exchange->source.base = memmove(own, exchange->source.base, prepared->bytes);
}

int collective_run_direct(struct prepared *prepared)
{
    struct team *team = prepared->team;
    const struct collective *what = prepared->what;
    int status = team_ready(team, what->call);
    if (UNLIKELY(status))
        return status;
    if (what->any_memory)
        return execution_run(team, &prepared->exchange, NULL, &prepared->state);
    if (!team->leaders && direct_is_better(prepared) &&
        (status = direct_run(prepared)) != COLLECTIVE_DECLINED)
        return status;
    if (what->step == STEP_COLLECT)
        return collect_across_machines(prepared);
    if (UNLIKELY(what->step == STEP_FCOLLECT && what->dest == what->source && prepared->bytes))
        move_source_to_own_part(prepared);
    status = execution_run(team, &prepared->exchange,
                           prepared->is_strided ? &prepared->shape : NULL, &prepared->state);
    return status ? status : prepare_check_arrays(prepared, prepared->state.arrays);
}

__attribute__((noinline)) static int prepare_and_run(struct team *team,
                                                     const struct collective *collective)
{
    struct prepared prepared;
    size_t needed = prepare_parts_needed(team, collective);
    struct part *parts =
        UNLIKELY(needed) ? error_calloc(needed, sizeof *parts, collective->call) : NULL;
    if (!prepare(&prepared, team, collective, parts) && block_lead(collective->call)) {
        if (collective->step == STEP_BARRIER)
            context_quiet(&team->instance->context, collective->call);
        team->instance->ops->collective(&prepared);
    }
    block_rejoin(collective->call);
    if (UNLIKELY(parts))
        free(parts);
    return instance_status(team->instance);
}

int collective_run(struct team *team, const struct collective *collective)
{
    int status = COLLECTIVE_DECLINED;
    if (collective->step == STEP_REDUCE && !block_has_siblings() &&
        team->instance->ops->collective == collective_run_direct)
        status = small_allreduce(team, collective);
    return status == COLLECTIVE_DECLINED ? prepare_and_run(team, collective) : status;
}

int collective_start(struct team *team, const struct collective *collective,
                     struct request **request)
{
    if (!request)
        return collective_run(team, collective);
    *request = NULL;
    block_refuse(collective->call);
    if (collective->step == STEP_BARRIER)
        context_quiet(&team->instance->context, collective->call);
    int status = instance_status(team->instance);
    return status ? status : team->instance->ops->collective_start(team, collective, request);
}

static int sync_blocks_and_team(struct team *team, bool complete, const char *call)
{
    if (block_lead(call)) {
        if (complete)
            context_quiet(&team->instance->context, call);
        team_meet(team, &(struct signature){.step = STEP_SYNC}, call);
    }
    block_rejoin(call);
    return instance_status(team->instance);
}

int collective_sync(struct team *team, const char *call)
{
    return sync_blocks_and_team(team, false, call);
}

int collective_barrier(struct team *team, const char *call)
{
    return sync_blocks_and_team(team, true, call);
}
