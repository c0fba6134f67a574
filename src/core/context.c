#include "core/context.h"

#include "core/fast.h"
#include "core/rma.h"
#include "core/stale.h"

#include <errno.h>
#include <isomem/fast.h>
#include <shmem.h>
#include <stdlib.h>

const struct context_ops context_ops_direct = {.put = rma_put_direct,
                                               .get = rma_get_direct,
                                               .put_strided = rma_put_strided_direct,
                                               .get_strided = rma_get_strided_direct,
                                               .put_signal = rma_put_signal_direct,
                                               .atomic = rma_atomic_direct,
                                               .fence = context_fence_direct,
                                               .submit = context_fence_direct,
                                               .quiet = context_quiet_direct};

static void context_open(struct context *context, struct instance *instance,
                         const struct context_plan *plan)
{
    *context = (struct context){.ops = &context_ops_direct,
                                .instance = instance,
                                .npes = plan->team ? plan->npes : instance->npes,
                                .pes = plan->team ? plan->pes : NULL,
                                .local_ranks = plan->networked ? instance->no_local_ranks
                                                               : instance->local_ranks,
                                .queues = instance->engine.enabled && !plan->direct,
                                .team = plan->team,
                                .options = plan->options};
    if (instance->transport)
        context->network =
            transport_context_open(instance->transport, plan->options & SHMEM_CTX_PRIVATE);
    OPS_EVENT(instance->ops, context_opened, context, plan);
}

static void context_close(struct context *context)
{
    OPS_EVENT(context->instance->ops, context_closing, context);
    ring_destroy(&context->instance->engine, &context->ring);
    if (context->network)
        transport_context_close(context->network);
    context->network = NULL;
}

void context_open_default(struct instance *instance, const struct context_plan *plan)
{
    context_open(&instance->context, instance, plan);
}

struct context *context_create(struct instance *instance, const struct context_plan *plan)
{
    struct context *context = NULL;
    mutex_lock(&instance->lock);
    if (instance->context_count < CONTEXTS_MAX && (context = malloc(sizeof *context))) {
        context_open(context, instance, plan);
        LIST_INSERT_HEAD(&instance->contexts, context, entry);
        if (plan->team)
            LIST_INSERT_HEAD(plan->team_contexts, context, team_entry);
        instance->context_count++;
    } else {
        error_set(ENOSPC, "%d contexts exist, and no more can; destroy some",
                  instance->context_count);
    }
    mutex_unlock(&instance->lock);
    return context;
}

static void context_end(struct context *context, const char *call)
{
    struct instance *instance = context->instance;
    context_quiet(context, call);
    mutex_lock(&instance->lock);
    LIST_REMOVE(context, entry);
    if (context->team)
        LIST_REMOVE(context, team_entry);
    context->instance->context_count--;
    context_close(context);
    mutex_unlock(&instance->lock);
}

void context_destroy(struct context *context, const char *call)
{
    context_end(context, call);
    instance_free_handle(context->instance, context, "context", call);
}

void context_destroy_team(struct context_list *contexts, const char *call)
{
    while (!LIST_EMPTY(contexts))
        context_destroy(LIST_FIRST(contexts), call);
}

void context_destroy_all(struct instance *instance, const char *call)
{
    for (struct context *context; (context = LIST_FIRST(&instance->contexts));) {
        context_end(context, call);
        stale_bury(instance, context);
    }
    context_close(&instance->context);
}

static void context_drain(struct context *context, const char *call)
{
    if (UNLIKELY(!ring_is_idle(&context->ring)))
        ring_drain(&context->instance->engine, &context->ring, call);
}

int context_fence_direct(struct context *context, const char *call)
{
    /* Small operations bypass the ring, so it must be empty before they may follow. */
    context_drain(context, call);
    isomem_fence_stores();
    return UNLIKELY(context->network) ? transport_fence(context->network, TRANSPORT_ALL_PES, call)
                                      : instance_status(context->instance);
}

int context_quiet_direct(struct context *context, int job_pe, const char *call)
{
    context_drain(context, call);
    int status = UNLIKELY(context->network) ? transport_flush(context->network, job_pe, call)
                                            : instance_status(context->instance);
    isomem_fence_all();
    return status;
}

void context_quiet_all(struct instance *instance, const char *call)
{
    mutex_lock(&instance->lock);
    struct context *context;
    LIST_FOREACH (context, &instance->contexts, entry)
        context_quiet(context, call);
    mutex_unlock(&instance->lock);
    context_quiet(&instance->context, call);
}

void context_reject_pe(const struct context *context, int pe, const char *call)
{
    error_fatal(call, "PE %d is out of range; the %s has PEs 0 to %d", pe,
                context->team ? "context's team" : "job", context->npes - 1);
}

void context_queue(struct context *context, const struct work_request *work, bool wake,
                   const char *call)
{
    if (context == &context->instance->context)
        fast_forbid_quiet();
    ring_push(&context->instance->engine, &context->ring, work, wake, call);
}

void *context_pointer(const struct instance *instance, const void *address, int pe)
{
    uint64_t symaddr = space_symaddr(&instance->space, address, 1);
    if ((unsigned)pe >= (unsigned)instance->npes || instance->local_ranks[pe] < 0 ||
        symaddr == SYMADDR_NONE)
        return NULL;
    return space_at(&instance->space, symaddr, instance->local_ranks[pe]);
}
