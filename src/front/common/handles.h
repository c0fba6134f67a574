/* From public handles and constants to the core's records, for every front. */
#pragma once

#include "collective/collective.h"
#include "core/block.h"
#include "core/rma.h"
#include "core/stale.h"

#include <isomem/handles.h>

_Static_assert(offsetof(struct team, instance) <= sizeof(void *) &&
                   offsetof(struct context, instance) <= sizeof(void *) &&
                   offsetof(struct request, instance) <= sizeof(void *),
               "a stale record has no instance");

static inline bool context_is_stale(shmem_ctx_t ctx)
{
    return ctx != SHMEM_CTX_DEFAULT && ctx != SHMEM_CTX_INVALID &&
           UNLIKELY(!((struct context *)ctx)->instance);
}

static inline bool team_is_stale(shmem_team_t team)
{
    return team != SHMEM_TEAM_WORLD && team != SHMEM_TEAM_SHARED && team != SHMEM_TEAM_INVALID &&
           UNLIKELY(!((struct team *)team)->instance);
}

/* A failed instance cannot create handles, so there an invalid one is no misuse. The call goes on
 * with the default context or the world team, and returns the status. */
static inline struct context *context_from(shmem_ctx_t ctx, const char *call)
{
    if (ctx == SHMEM_CTX_DEFAULT)
        return context_default(call);
    struct instance *instance = instance_current(call);
    if (UNLIKELY(ctx == SHMEM_CTX_INVALID) || context_is_stale(ctx)) {
        if (ctx != SHMEM_CTX_INVALID)
            stale_raise(instance, "context", call);
        if (instance_status(instance))
            return &instance->context;
        error_fatal(call, "the context is SHMEM_CTX_INVALID; check that its creation succeeded");
    }
    OPS_EVENT(instance->ops, handle_used, instance, ctx, call);
    return (struct context *)ctx;
}

/* NULL for the invalid team, and for a stale one, which it reports. */
static inline struct team *team_or_null(shmem_team_t team, const char *call)
{
    struct instance *instance = instance_current(call);
    const struct teams *teams = instance->teams;
    if (team_is_stale(team)) {
        stale_report("team", call);
        return NULL;
    }
    OPS_EVENT(instance->ops, handle_used, instance, team, call);
    return team == SHMEM_TEAM_WORLD    ? teams->world
           : team == SHMEM_TEAM_SHARED ? teams->shared
                                       : (struct team *)team;
}

static inline struct team *team_from(shmem_team_t team, const char *call)
{
    if (UNLIKELY(team == SHMEM_TEAM_INVALID) || team_is_stale(team)) {
        if (team != SHMEM_TEAM_INVALID)
            stale_raise(instance_current(call), "team", call);
        if (instance_status(instance_current(call)))
            return team_or_null(SHMEM_TEAM_WORLD, call);
        error_fatal(call, "the team is the invalid one; only members of a team may call this");
    }
    return team_or_null(team, call);
}

static inline shmem_team_t team_handle(struct team *team)
{
    const struct teams *teams = team->instance->teams;
    return team == teams->world    ? SHMEM_TEAM_WORLD
           : team == teams->shared ? SHMEM_TEAM_SHARED
                                   : (shmem_team_t)team;
}

static inline struct signal signal_from(uint64_t *sig_addr, uint64_t value, int sig_op,
                                        const char *call)
{
    if (UNLIKELY(sig_op != SHMEM_SIGNAL_SET && sig_op != SHMEM_SIGNAL_ADD))
        error_fatal(call, "%d is not a signal operator; use SHMEM_SIGNAL_SET or _ADD", sig_op);
    return (struct signal){sig_addr, value, sig_op == SHMEM_SIGNAL_ADD};
}

/* From seconds to nanoseconds. 0 stays 0, which means no limit or the default. */
static inline int64_t timeout_from(double seconds, const char *call)
{
    if (!(seconds >= 0))
        error_fatal(call, "the timeout is %g; give seconds, 0 or more", seconds);
    return (int64_t)((seconds < 1e9 ? seconds : 1e9) * SECOND) + (seconds > 0);
}

static inline struct notify *notify_from(shmemx_notify_t notify, const char *call)
{
    if (!notify)
        error_fatal(call, "the notify is a null pointer; create it first");
    return (struct notify *)notify;
}
