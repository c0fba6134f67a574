/* Operations on a context, as the checker sees them. */
#include "check/checked_context.h"
#include "check/delay.h"
#include "check/site.h"
#include "check/usage.h"
#include "check/wrapper.h"
#include "core/rma.h"
#include "kernel/notify.h"

#include <isomem/fast.h>
#include <shmem.h>

static void perform_transfer(struct context *context, const struct rma_op *op, unsigned flags)
{
    const struct strides *shape = &op->shape;
    if (shape->count > 1)
        (op->is_get ? rma_get_strided_direct : rma_put_strided_direct)(
            context, op->dest, op->source, shape, op->context_pe, op->call);
    else
        (op->is_get ? rma_get_direct : rma_put_direct)(context, op->dest, op->source, shape->bytes,
                                                       op->context_pe, flags, op->call);
}

static void perform(void *context, const struct rma_op *op)
{
    unsigned flags = (op->nonblocking ? RMA_NBI : 0) | (op->ordered ? RMA_ORDERED : 0) |
                     (op->more ? RMA_MORE : 0);
    /* The program may have called a fence while the operation was held back. */
    isomem_fence_stores();
    struct transport_context *network = ((struct context *)context)->network;
    if (network)
        transport_fence(network, TRANSPORT_ALL_PES, op->call);
    if (op->is_signal)
        rma_put_signal_direct(
            context, op->dest, op->source, op->shape.bytes,
            &(struct signal){(uint64_t *)op->word, op->update.value, op->update.kind == ATOMIC_ADD},
            op->context_pe, flags, op->call);
    else if (op->word)
        rma_atomic_direct(context, op->word, &op->update, op->fetched, op->context_pe, flags,
                          op->call);
    else
        perform_transfer(context, op, flags);
}

static struct rma_op op_begin(const struct context *context, int pe, unsigned flags,
                              const char *call)
{
    int job_pe = context_pe(context, pe, call);
    return (struct rma_op){.call = call,
                           .pe = job_pe,
                           .context_pe = pe,
                           .nonblocking = flags & RMA_NBI,
                           .ordered = flags & RMA_ORDERED,
                           .more = flags & RMA_MORE,
                           .reachable = context->local_ranks[job_pe] >= 0};
}

static void op_add_transfer(struct rma_op *op, const struct context *context, bool is_get,
                            void *dest, const void *source, struct strides shape)
{
    op->is_get = is_get;
    op->dest = dest;
    op->source = source;
    op->shape = shape;
    size_t extent = op_extent(op, true);
    const void *remote = is_get ? source : dest;
    op->symaddr = space_symaddr(&context->instance->space, remote, extent);
    if (op->symaddr != SYMADDR_NONE || !is_get || !globals_hold_constant((uintptr_t)remote, extent))
        op->mapped = context_target(context, remote, extent, op->context_pe,
                                    is_get ? "source" : "dest", op->call)
                         .mapped;
}

static void op_add_update(struct rma_op *op, const struct context *context, const void *word,
                          struct atomic_op update, const char *role)
{
    op->word = word;
    op->update = update;
    op->word_symaddr =
        context_target(context, word, update.bytes, op->context_pe, role, op->call).symaddr;
}

static int op_issue(struct context *context, struct rma_op *op)
{
    struct checked_call checked = checked_call_enter(context->instance, op->call);
    if (op_returns_complete(op))
        delay_deliver_awaited(checked.checker);
    op->site = checked.site;
    /* The core reports a null pointer. */
    if (op->shape.count && !op_local(op))
        perform(context, op);
    else
        checked_context_issue(context->tool, op);
    return instance_status(context->instance);
}

static int transfer(struct context *context, bool is_get, void *dest, const void *source,
                    struct strides shape, int pe, unsigned flags, const char *call)
{
    if (!shape.bytes || !shape.count || instance_status(context->instance))
        return instance_status(context->instance);
    if (strides_are_contiguous(&shape)) {
        size_t bytes = size_multiply(shape.bytes, shape.count);
        shape = (struct strides){bytes, 1, bytes, bytes};
    }
    struct rma_op op = op_begin(context, pe, flags, call);
    op_add_transfer(&op, context, is_get, dest, source, shape);
    return op_issue(context, &op);
}

static int checked_put(struct context *context, void *dest, const void *source, size_t bytes,
                       int pe, unsigned flags, const char *call)
{
    return transfer(context, false, dest, source, (struct strides){bytes, .count = 1}, pe, flags,
                    call);
}

static int checked_put_strided(struct context *context, void *dest, const void *source,
                               const struct strides *shape, int pe, const char *call)
{
    return transfer(context, false, dest, source, *shape, pe, RMA_BLOCKING, call);
}

static int checked_get(struct context *context, void *dest, const void *source, size_t bytes,
                       int pe, unsigned flags, const char *call)
{
    return transfer(context, true, dest, source, (struct strides){bytes, .count = 1}, pe, flags,
                    call);
}

static int checked_get_strided(struct context *context, void *dest, const void *source,
                               const struct strides *shape, int pe, const char *call)
{
    return transfer(context, true, dest, source, *shape, pe, RMA_BLOCKING, call);
}

static int checked_put_signal(struct context *context, void *dest, const void *source, size_t bytes,
                              const struct signal *signal, int pe, unsigned flags, const char *call)
{
    if (instance_status(context->instance))
        return instance_status(context->instance);
    struct rma_op op = op_begin(context, pe, flags, call);
    op.is_signal = true;
    op_add_update(&op, context, signal->word, signal_update(signal), "the signal");
    if (bytes)
        op_add_transfer(&op, context, false, dest, source,
                        (struct strides){bytes, 1, bytes, bytes});
    return op_issue(context, &op);
}

static int checked_atomic(struct context *context, const void *word, const struct atomic_op *update,
                          void *fetched, int pe, unsigned flags, const char *call)
{
    if (instance_status(context->instance))
        return rma_atomic_direct(context, word, update, fetched, pe, flags, call);
    struct rma_op op = op_begin(context, pe, flags, call);
    op_add_update(&op, context, word, *update, update->kind == ATOMIC_FETCH ? "source" : "dest");
    op.type = rma_type_in_flags(flags);
    op.fetched = fetched;
    return op_issue(context, &op);
}

static int checked_fence(struct context *context, const char *call)
{
    struct checked_call checked = checked_call_enter(context->instance, call);
    int status = context_fence_direct(context, call);
    checked_context_fence(context->tool, checked.site);
    return status;
}

static int checked_submit(struct context *context, const char *call)
{
    checked_context_submit(context->tool);
    return checked_fence(context, call);
}

static int checked_quiet(struct context *context, int job_pe, const char *call)
{
    struct checked_call checked = checked_call_enter(context->instance, call);
    checked_context_quiet(context->tool, job_pe, checked.site);
    return context_quiet_direct(context, job_pe, call);
}

static void checked_notify_record(struct notify *notify, struct context *context, const char *call)
{
    struct checked_call checked = checked_call_begin(context->instance, call);
    checked_context_notify(context->tool, notify, checked.site);
    notify_record_direct(notify, context, call);
}

static void context_opened(struct context *context, const struct context_plan *plan)
{
    static const struct context_ops ops = {.put = checked_put,
                                           .get = checked_get,
                                           .put_strided = checked_put_strided,
                                           .get_strided = checked_get_strided,
                                           .put_signal = checked_put_signal,
                                           .atomic = checked_atomic,
                                           .fence = checked_fence,
                                           .submit = checked_submit,
                                           .quiet = checked_quiet};
    struct checker *checker = checker_of(context->instance);
    enum sharing sharing = plan->options & SHMEM_CTX_PRIVATE      ? SHARING_NONE
                           : plan->options & SHMEM_CTX_SERIALIZED ? SHARING_IN_TURNS
                                                                  : SHARING_FREE;
    enum context_kind kind = plan->qp_kind != QP_NONE ? CONTEXT_QUEUE_PAIR
                             : plan->has_handle       ? CONTEXT_CREATED
                                                      : CONTEXT_DEFAULT;
    context->ops = &ops;
    context->tool =
        checked_context_open(checker, &(struct checked_context_plan){context, perform, sharing,
                                                                     plan->shared_domain, kind});
    if (checker->usage && plan->qp_kind != QP_NONE)
        usage_name_qp(context->tool, plan->qp_kind == QP_UDMA, plan->qp_index);
}

static void context_closing(struct context *context)
{
    if (context->tool)
        checked_context_close(context->tool);
    context->tool = NULL;
    context->ops = &context_ops_direct;
}

void wrapper_add_context_ops(struct instance_ops *ops)
{
    ops->context_opened = context_opened;
    ops->context_closing = context_closing;
    ops->notify_record = checked_notify_record;
}
