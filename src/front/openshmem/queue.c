/* <isomem/queue.h>: a distributed queue. */
#include "queue/queue.h"
#include "front/common/calls.h"

#undef shmemx_queue_push

int shmemx_queue_create(shmem_team_t team, const shmemx_queue_attr_t *attr, shmemx_queue_t *queue)
{
    if (!attr || !queue)
        return error_report(CALL,
                            error_set(EINVAL, "%s is a null pointer", attr ? "queue" : "attr"));
    *queue = NULL;
    if (team_is_stale(team))
        return stale_report("team", CALL);
    struct queue *made = NULL;
    int status = queue_create(team_from(team, CALL), attr, timeout_from(attr->finish_timeout, CALL),
                              &made, CALL);
    *queue = (shmemx_queue_t)made;
    return call_result(status);
}

void shmemx_queue_destroy(shmemx_queue_t queue)
{
    if (!queue || exit_runs_handlers())
        return;
    if (queue->n_pes)
        queue_destroy((struct queue *)queue, CALL);
    else
        stale_free(queue);
}

static int check_handle(shmemx_queue_t queue, const char *call)
{
    if (!queue)
        return failure_raise(instance_current(call), EINVAL, call,
                             "the queue is a null pointer; check that making it succeeded");
    return queue->n_pes ? 0 : stale_report("queue", call);
}

static const struct instance_ops *ops_of(shmemx_queue_t queue)
{
    return ((struct queue *)queue)->team->instance->ops;
}

int shmemx_queue_push(shmemx_queue_t queue, const void *items, size_t bytes, int pe)
{
    return call_result(
        check_handle(queue, CALL)
            ?: ops_of(queue)->queue_push((struct queue *)queue, items, bytes, pe, CALL));
}

ptrdiff_t shmemx_queue_pop(shmemx_queue_t queue, void *items, size_t most)
{
    ptrdiff_t count = check_handle(queue, CALL)
                          ?: ops_of(queue)->queue_pop((struct queue *)queue, items, most, CALL);
    return count < 0 ? call_result((int)count) : count;
}

int shmemx_queue_flush(shmemx_queue_t queue)
{
    return call_result(check_handle(queue, CALL)
                           ?: ops_of(queue)->queue_flush((struct queue *)queue, CALL));
}

int shmemx_queue_finish(shmemx_queue_t queue, int64_t *sum)
{
    return call_result(check_handle(queue, CALL)
                           ?: ops_of(queue)->queue_finish((struct queue *)queue, sum, CALL));
}
