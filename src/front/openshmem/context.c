/* Contexts, the operations that take one, and ordering. */
#include "front/openshmem/define.h"

#include <errno.h>

ISOMEM_CONTEXT_ROUTINES(DEFINE_WITH_CONTEXT)

static int create(shmem_team_t handle, long options, shmem_ctx_t *ctx, const char *call)
{
    struct team *team = team_or_null(handle, call);
    *ctx = SHMEM_CTX_INVALID;
    if (!team)
        return -EINVAL;
    if (options & ~(SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE))
        return error_report(
            call, error_set(EINVAL, "the options %#lx are not SHMEM_CTX_ flags", options));
    struct context_plan plan = {handle == SHMEM_TEAM_WORLD ? NULL : team,
                                team->pes,
                                team->size,
                                &team->live_contexts,
                                .options = options,
                                .shared_domain = team->shared_domain,
                                .has_handle = true};
    *ctx = (shmem_ctx_t)context_create(team->instance, &plan);
    return error_report(call, *ctx ? 0 : -ENOSPC);
}

ROUTINE(int, shmem_ctx_create, (long options, shmem_ctx_t *ctx))
{
    return create(SHMEM_TEAM_WORLD, options, ctx, CALL);
}

ROUTINE(int, shmem_team_create_ctx, (shmem_team_t team, long options, shmem_ctx_t *ctx))
{
    return create(team, options, ctx, CALL);
}

ROUTINE(void, shmem_ctx_destroy, (shmem_ctx_t ctx))
{
    if (ctx == SHMEM_CTX_DEFAULT)
        error_fatal(CALL, "the default context cannot be destroyed; finalize does that");
    if (exit_runs_handlers())
        return;
    if (context_is_stale(ctx))
        stale_free(ctx);
    else if (ctx != SHMEM_CTX_INVALID)
        context_destroy(context_from(ctx, CALL), CALL);
}

ROUTINE(int, shmem_ctx_get_team, (shmem_ctx_t ctx, shmem_team_t *team))
{
    *team = SHMEM_TEAM_INVALID;
    if (ctx == SHMEM_CTX_INVALID)
        return -EINVAL;
    if (context_is_stale(ctx))
        return stale_report("context", CALL);
    struct team *owner = context_from(ctx, CALL)->team;
    *team = owner ? team_handle(owner) : SHMEM_TEAM_WORLD;
    return 0;
}

/* Small operations on the network are always batched, so the hints of a session add nothing. */
ROUTINE(void, shmem_ctx_session_start,
        (shmem_ctx_t ctx, long options, const shmem_ctx_session_config_t *config, long config_mask))
{
    (void)ctx, (void)options, (void)config, (void)config_mask;
    instance_current(CALL);
}

ROUTINE(void, shmem_ctx_session_stop, (shmem_ctx_t ctx))
{
    (void)ctx;
    struct transport *transport = instance_current(CALL)->transport;
    if (transport)
        transport_push(transport);
}

ROUTINE(void, shmem_fence, (void)) { context_fence(context_default(CALL), CALL); }
ROUTINE(void, shmem_quiet, (void)) { context_quiet(context_default(CALL), CALL); }

ROUTINE(void, shmem_ctx_fence, (shmem_ctx_t ctx))
{
    if (ctx != SHMEM_CTX_INVALID)
        context_fence(context_from(ctx, CALL), CALL);
}

ROUTINE(void, shmem_ctx_quiet, (shmem_ctx_t ctx))
{
    if (ctx != SHMEM_CTX_INVALID)
        context_quiet(context_from(ctx, CALL), CALL);
}

static void quiet_pes(shmem_ctx_t ctx, const int *pes, size_t count, const char *call)
{
    for (size_t i = 0; ctx != SHMEM_CTX_INVALID && i < count; i++)
        context_quiet_pe(context_from(ctx, call), pes[i], call);
}

ROUTINE(void, shmem_pe_quiet, (const int *target_pes, size_t npes))
{
    quiet_pes(SHMEM_CTX_DEFAULT, target_pes, npes, CALL);
}

ROUTINE(void, shmem_ctx_pe_quiet, (shmem_ctx_t ctx, const int *target_pes, size_t npes))
{
    quiet_pes(ctx, target_pes, npes, CALL);
}
