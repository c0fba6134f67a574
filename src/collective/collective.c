#include "collective/collective.h"

#include "collective/executor.h"
#include "collective/queue.h"
#include "collective/small.h"
#include "core/block.h"

/* ---- The library's own collectives ---- */

static int run_exchange(struct team *team, struct signature signature, const char *call,
                        struct exchange exchange)
{
    return executor_run(&(struct operation){team, signature, call, .exchange = exchange});
}

static int allgather(struct team *team, struct signature signature, const char *call, void *all,
                     size_t step, const void *own, size_t bytes)
{
    return run_exchange(team, signature, call,
                        (struct exchange){ALLGATHER, EXCHANGE_ALL, EXCHANGE_ALL,
                                          .dest = {buffer_private(all), bytes, step, NULL},
                                          .source = layout_whole(buffer_private(own), bytes),
                                          .longest = bytes});
}

int collective_allgather(struct team *team, void *all, const void *own, size_t bytes,
                         const char *call)
{
    return allgather(team, (struct signature){.step = STEP_FINISH}, call, all, bytes, own, bytes);
}

static int allreduce(struct team *team, void *values, size_t count, enum reduce_type type,
                     enum reduce_op op, const char *call)
{
    struct reducer reducer;
    reducer_find(&reducer, type, op);
    struct layout layout = layout_whole(buffer_private(values), count * reducer.bytes);
    return run_exchange(team, (struct signature){.step = STEP_FINISH}, call,
                        (struct exchange){ALLREDUCE, EXCHANGE_ALL, EXCHANGE_ALL, false, layout,
                                          layout, count * reducer.bytes, &reducer});
}

int collective_minimum(struct team *team, int32_t *value, const char *call)
{
    return allreduce(team, value, 1, REDUCE_INT32, REDUCE_MIN, call);
}

int collective_maximum(struct team *team, int64_t *values, size_t count, const char *call)
{
    return allreduce(team, values, count, REDUCE_INT64, REDUCE_MAX, call);
}

int team_meet_direct(struct team *team, const struct signature *signature, const char *call)
{
    if (LIKELY(team->machines->count == 1))
        return team_ready(team, call) ?: sync_run(&team->sync, signature, call);
    return run_exchange(team, *signature, call,
                        (struct exchange){BARRIER, EXCHANGE_ALL, .receiver = EXCHANGE_ALL});
}

/* ---- The program's ---- */

/* The members first tell each other their sizes. */
__attribute__((noinline)) static int run_collect(struct prepared *prepared)
{
    struct operation *operation = &prepared->operation;
    struct team *team = operation->team;
    struct part *parts = messages_lock_for_scratch(
        team->instance->messages, (size_t)team->size * sizeof *parts, operation->call);
    if (!parts)
        return team_status(team);
    if (allgather(team, operation->signature, operation->call, &parts->count, sizeof *parts,
                  &prepared->bytes, sizeof parts->count))
        return messages_lock_to_give(team->instance->messages, parts) ?: team_status(team);
    size_t total = 0;
    for (int i = 0; i < team->size; i++) {
        parts[i].offset = total;
        total += parts[i].count;
        operation->exchange.longest = size_max(operation->exchange.longest, parts[i].count);
    }
    if (!prepare_collected(prepared, total, parts[team->me].offset)) {
        struct exchange exchange = operation->exchange;
        exchange.dest.parts = parts;
        run_exchange(team, operation->signature, operation->call, exchange);
    }
    return messages_lock_to_give(team->instance->messages, parts);
}

/* The elements of an alltoall with strides are packed on the way. */
__attribute__((noinline)) static int run_strided(const struct prepared *prepared)
{
    const struct operation *operation = &prepared->operation;
    const struct strides *shape = &prepared->shape;
    size_t bytes = shape->bytes, count = shape->count * (size_t)operation->team->size;
    char *packed = messages_lock_for_scratch(operation->team->instance->messages, 2 * count * bytes,
                                             operation->call);
    if (!packed)
        return team_status(operation->team);
    struct exchange exchange = operation->exchange;
    exchange.source.base = buffer_private(packed);
    exchange.dest.base = buffer_private(packed + count * bytes);
    copy_strided(packed, prepared->what->source,
                 &(struct strides){bytes, count, bytes, shape->source_step});
    if (!run_exchange(operation->team, operation->signature, operation->call, exchange))
        copy_strided(prepared->what->dest, exchange.dest.base.at,
                     &(struct strides){bytes, count, shape->dest_step, bytes});
    return messages_lock_to_give(operation->team->instance->messages, packed);
}

/* A short fcollect may have its source at the start of dest, where the others' parts will go. */
static void move_source_to_own_part(struct prepared *prepared)
{
    struct exchange *exchange = &prepared->operation.exchange;
    char *own = layout_at(&exchange->dest, prepared->operation.team->me);
    exchange->source.base.at = memmove(own, exchange->source.base.at, prepared->bytes);
}

int collective_run_direct(struct prepared *prepared)
{
    const struct collective *what = prepared->what;
    int status;
    if (UNLIKELY(prepared->operation.team->instance->requests->claims) &&
        (status = queue_check_dest(prepared)))
        return status;
    if (UNLIKELY(what->step == STEP_COLLECT))
        return run_collect(prepared);
    if (UNLIKELY(prepared->is_strided))
        return run_strided(prepared);
    if (UNLIKELY(what->dest == what->source) && what->step == STEP_FCOLLECT && !what->any_memory &&
        prepared->bytes)
        move_source_to_own_part(prepared);
    return executor_run(&prepared->operation);
}

__attribute__((noinline)) static int run_any(struct team *team, const struct collective *collective)
{
    struct prepared prepared;
    size_t needed = prepare_parts_needed(team, collective);
    struct part *parts = UNLIKELY(needed)
                             ? messages_lock_for_scratch(team->instance->messages,
                                                         needed * sizeof *parts, collective->call)
                             : NULL;
    /* After a failure the buffers may be the null results of allocations. */
    if (!team_status(team) && !prepare(&prepared, team, collective, parts) &&
        block_lead(collective->call)) {
        if (collective->step == STEP_BARRIER)
            context_quiet(&team->instance->context, collective->call);
        team->instance->ops->collective(&prepared);
    }
    block_rejoin(collective->call);
    if (UNLIKELY(parts))
        messages_lock_to_give(team->instance->messages, parts);
    return team_status(team);
}

int collective_run(struct team *team, const struct collective *collective)
{
    const struct instance_ops *ops = team->instance->ops;
    return !block_current && !team_status(team) &&
                   (LIKELY(ops->collective == collective_run_direct)
                        ? small_run(team, collective)
                        : ops->collective_small && ops->collective_small(team, collective))
               ? team_status(team)
               : run_any(team, collective);
}

int collective_start(struct team *team, const struct collective *collective,
                     struct request **request)
{
    if (!request)
        return collective_run(team, collective);
    block_refuse(collective->call);
    if (collective->step == STEP_BARRIER)
        context_quiet(&team->instance->context, collective->call);
    int status = team_status(team);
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
    return team_status(team);
}

int collective_sync(struct team *team, const char *call)
{
    return sync_blocks_and_team(team, false, call);
}

int collective_barrier(struct team *team, const char *call)
{
    return sync_blocks_and_team(team, true, call);
}
