/* <isomem/moe.h>: dispatch and combine for a mixture of experts. */
#include "experts/experts.h"
#include "front/openshmem/start.h"

int shmemx_moe_create(shmem_team_t team, const shmemx_moe_attr_t *attr, shmemx_moe_t *moe)
{
    if (!attr || !moe)
        return error_report(CALL, error_set(EINVAL, "%s is a null pointer", attr ? "moe" : "attr"));
    *moe = NULL;
    if (team_is_stale(team))
        return stale_report("team", CALL);
    if (!(*moe = moe_create(team_from(team, CALL), attr, CALL)))
        return error_report(CALL, -EINVAL);
    (*moe)->handle = team;
    return 0;
}

void shmemx_moe_destroy(shmemx_moe_t moe)
{
    if (moe && !exit_runs_handlers())
        moe_release(moe);
}

/* A handle is null if the call that should have made it has failed. */
static int check_handle(const struct shmemx_moe *moe, const char *kind, const char *call)
{
    if (!moe)
        return failure_raise(instance_current(call), EINVAL, call,
                             "the %s is a null pointer; check that making it succeeded", kind);
    return team_is_stale(moe->handle) || !moe_is_of(moe, team_from(moe->handle, call))
               ? stale_report(kind, call)
               : 0;
}

int shmemx_moe_route(shmemx_moe_t moe, const int64_t *experts, const float *weights, size_t tokens,
                     int top, shmemx_routing_t *routing, shmemx_request_t *request)
{
    struct route_call what = {CALL, experts, weights, tokens, top};
    struct routing *made = NULL;
    int status = check_handle(moe, "layer", what.call);
    if (!status && !routing)
        status = moe_refuse(moe->team, what.call, "routing is a null pointer; say where it goes");
    status = status
                 ?: moe->team->instance->ops->experts_route(moe, &what, &made,
                                                            (struct request **)request);
    if (routing)
        *routing = (shmemx_routing_t)made;
    return start_result(status, request);
}

void shmemx_routing_destroy(shmemx_routing_t routing)
{
    if (routing && !exit_runs_handlers())
        routing_release((struct routing *)routing);
}

static int transfer(shmemx_routing_t handle, const struct transfer_call *what,
                    shmemx_request_t *request)
{
    struct routing *routing = (struct routing *)handle;
    int status = check_handle(routing ? routing->moe : NULL, "routing", what->call);
    if (routing && !status)
        status = routing->moe->team->instance->ops->experts_transfer(routing, what,
                                                                     (struct request **)request);
    return start_result(status, request);
}

int shmemx_moe_dispatch(shmemx_routing_t routing, const shmemx_rows_t *dest,
                        const shmemx_rows_t *source, shmemx_request_t *request)
{
    return transfer(routing, &(struct transfer_call){CALL, STEP_DISPATCH, dest, .source = source},
                    request);
}

int shmemx_moe_combine(shmemx_routing_t routing, const shmemx_rows_t *dest,
                       const shmemx_rows_t *source, const float *weights,
                       const shmemx_rows_t *addend, shmemx_request_t *request)
{
    return transfer(routing,
                    &(struct transfer_call){CALL, STEP_COMBINE, dest, source, weights, addend},
                    request);
}
