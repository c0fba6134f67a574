/* <shmemx.h>: teams of a list, collectives and messages on any memory, and their requests. */
#include "front/common/calls.h"
#include "front/openshmem/start.h"
#include "team/tagged.h"

#include <errno.h>
#include <shmemx.h>

_Static_assert(sizeof(shmemx_part_t) == sizeof(struct part) &&
                   sizeof(shmemx_message_t) == sizeof(struct message_info) &&
                   SHMEMX_ANY_PE == MESSAGE_ANY_PE, /* NOLINT(misc-redundant-expression) */
               "the core takes the public records as they are");

#define PARTS(table) ((const struct part *)(table))

int shmemx_team_create(shmem_team_t parent, const int *pes, int n_pes, shmem_team_t *team)
{
    if (!team)
        return error_report(CALL, error_set(EINVAL, "team is a null pointer"));
    *team = SHMEM_TEAM_INVALID;
    if (team_is_stale(parent))
        return stale_report("parent team", CALL);
    struct team *from = team_from(parent, CALL), *made;
    int status = team_create(from, pes, n_pes, &made, CALL);
    *team = (shmem_team_t)made;
    return instance_status(from->instance) ? call_result(status) : error_report(CALL, status);
}

/* A count of bytes has elements of one byte, and a reduction does not use that size. */
ALWAYS_INLINE int start(shmem_team_t team, struct collective what, shmemx_request_t *request)
{
    if (team_is_stale(team))
        return start_result(stale_report("team", what.call), request);
    what.any_memory = true;
    what.size = 1;
    return start_result(
        collective_start(team_from(team, what.call), &what, (struct request **)request), request);
}

int shmemx_team_barrier(shmem_team_t team, shmemx_request_t *request)
{
    return start(team, (struct collective){STEP_BARRIER, .call = CALL}, request);
}

int shmemx_team_broadcast(shmem_team_t team, void *dest, const void *source, size_t bytes, int root,
                          shmemx_request_t *request)
{
    return start(team, (struct collective){STEP_BROADCAST, CALL, dest, source, bytes, .root = root},
                 request);
}

int shmemx_team_gather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                       const shmemx_part_t *parts, int root, shmemx_request_t *request)
{
    return start(team,
                 (struct collective){STEP_GATHER, CALL, dest, source, bytes, .root = root,
                                     .dest_parts = PARTS(parts)},
                 request);
}

int shmemx_team_allgather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                          const shmemx_part_t *parts, shmemx_request_t *request)
{
    return start(
        team,
        (struct collective){STEP_FCOLLECT, CALL, dest, source, bytes, .dest_parts = PARTS(parts)},
        request);
}

int shmemx_team_scatter(shmem_team_t team, void *dest, const void *source, size_t bytes,
                        const shmemx_part_t *parts, int root, shmemx_request_t *request)
{
    return start(team,
                 (struct collective){STEP_SCATTER, CALL, dest, source, bytes, .root = root,
                                     .source_parts = PARTS(parts)},
                 request);
}

int shmemx_team_alltoall(shmem_team_t team, void *dest, const void *source, size_t bytes,
                         const shmemx_part_t *dest_parts, const shmemx_part_t *source_parts,
                         shmemx_request_t *request)
{
    return start(team,
                 (struct collective){STEP_ALLTOALL, CALL, dest, source, bytes,
                                     .dest_parts = PARTS(dest_parts),
                                     .source_parts = PARTS(source_parts)},
                 request);
}

int shmemx_team_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                       shmemx_type_t type, shmemx_op_t op, int root, shmemx_request_t *request)
{
    return start(team,
                 (struct collective){STEP_REDUCE, CALL, dest, source, nelems, .root = root,
                                     .type = (int)type, .op = (int)op},
                 request);
}

int shmemx_team_allreduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                          shmemx_type_t type, shmemx_op_t op, shmemx_request_t *request)
{
    return start(team,
                 (struct collective){STEP_ALLREDUCE, CALL, dest, source, nelems, .type = (int)type,
                                     .op = (int)op},
                 request);
}

int shmemx_team_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                               const shmemx_part_t *parts, shmemx_type_t type, shmemx_op_t op,
                               shmemx_request_t *request)
{
    return start(team,
                 (struct collective){STEP_REDUCE_SCATTER, CALL, dest, source, nelems,
                                     .type = (int)type, .op = (int)op,
                                     .source_parts = PARTS(parts)},
                 request);
}

static int post(shmem_team_t team, const struct message_call *what)
{
    return start_result(team_is_stale(team) ? stale_report("team", what->call)
                                            : tagged_run(team_from(team, what->call), what),
                        (shmemx_request_t *)what->request);
}

int shmemx_team_send(shmem_team_t team, const void *source, size_t bytes, int pe, int tag,
                     shmemx_request_t *request)
{
    return post(team, &(struct message_call){CALL, true, (void *)source, bytes, pe, tag, NULL,
                                             (struct request **)request});
}

int shmemx_team_recv(shmem_team_t team, void *dest, size_t bytes, int pe, int tag,
                     shmemx_message_t *message, shmemx_request_t *request)
{
    return post(team,
                &(struct message_call){CALL, false, dest, bytes, pe, tag,
                                       (struct message_info *)message, (struct request **)request});
}

static int finish(shmemx_request_t *request, int64_t timeout, const char *call)
{
    if (!request || !*request)
        return 0;
    int status;
    if (UNLIKELY((uintptr_t)*request <= ERRNO_MOST)) {
        status = -(int)(uintptr_t)*request;
        *request = NULL;
    } else if (UNLIKELY(!((struct request *)*request)->instance)) {
        stale_free(*request);
        *request = NULL;
        status = stale_report("request", call);
    } else {
        struct instance *instance = instance_current(call);
        OPS_EVENT(instance->ops, handle_used, instance, *request, call);
        status = request_finish((struct request **)request, timeout, call);
    }
    return *request ? status : call_answer(status);
}

int shmemx_request_test(shmemx_request_t *request) { return finish(request, -1, CALL); }

int shmemx_request_wait(shmemx_request_t *request, double timeout)
{
    return finish(request, timeout_from(timeout, CALL), CALL);
}
