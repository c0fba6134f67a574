/* Operations on a context, as the checker sees them. */
#include "check/queue.h"
#include "check/site.h"
#include "check/trace.h"
#include "check/usage.h"
#include "check/wrapper.h"
#include "core/rma.h"
#include "kernel/notify.h"

#include <isomem/fast.h>
#include <shmem.h>

static void perform_transfer(struct context *context, const struct operation *operation,
                             unsigned flags)
{
    const struct strides *shape = &operation->shape;
    if (shape->count > 1)
        (operation->is_get ? rma_get_strided_direct
                           : rma_put_strided_direct)(context, operation->dest, operation->source,
                                                     shape, operation->context_pe, operation->call);
    else
        (operation->is_get ? rma_get_direct : rma_put_direct)(
            context, operation->dest, operation->source, shape->bytes, operation->context_pe, flags,
            operation->call);
}

static void perform(void *context, const struct operation *operation)
{
    unsigned flags = (operation->nonblocking ? RMA_NBI : 0) |
                     (operation->ordered ? RMA_ORDERED : 0) | (operation->more ? RMA_MORE : 0);
    /* For the fences that it has been held across. */
    isomem_fence_stores();
    struct transport_context *network = ((struct context *)context)->network;
    if (network)
        transport_fence(network, TRANSPORT_ALL_PES, operation->call);
    if (operation->is_signal)
        rma_put_signal_direct(context, operation->dest, operation->source, operation->shape.bytes,
                              &(struct signal){(uint64_t *)operation->word, operation->update.value,
                                               operation->update.kind == ATOMIC_ADD},
                              operation->context_pe, flags, operation->call);
    else if (operation->word)
        rma_atomic_direct(context, operation->word, &operation->update, operation->fetched,
                          operation->context_pe, flags, operation->call);
    else
        perform_transfer(context, operation, flags);
}

static struct operation operation_begin(const struct context *context, int pe, unsigned flags,
                                        const char *call)
{
    int job_pe = context_pe(context, pe, call);
    return (struct operation){.call = call,
                              .pe = job_pe,
                              .context_pe = pe,
                              .nonblocking = flags & RMA_NBI,
                              .ordered = flags & RMA_ORDERED,
                              .more = flags & RMA_MORE,
                              .reachable = context->local_ranks[job_pe] >= 0};
}

static void operation_add_transfer(struct operation *operation, const struct context *context,
                                   bool is_get, void *dest, const void *source,
                                   struct strides shape)
{
    operation->is_get = is_get;
    operation->dest = dest;
    operation->source = source;
    operation->shape = shape;
    size_t extent = operation_extent(operation, true);
    const void *remote = is_get ? source : dest, *local = is_get ? dest : source;
    if (range_holds(context->instance->space.segments[SEGMENT_GPU].range, (uintptr_t)local, 1))
        error_fatal(operation->call, "%s %p " SPACE_ON_GPU, is_get ? "dest" : "source", local);
    operation->symaddr = space_symaddr(&context->instance->space, remote, extent);
    if (operation->symaddr != SYMADDR_NONE || !is_get ||
        !globals_hold_constant((uintptr_t)remote, extent))
        operation->mapped = context_target(context, remote, extent, operation->context_pe,
                                           is_get ? "source" : "dest", operation->call)
                                .mapped;
}

static void operation_add_update(struct operation *operation, const struct context *context,
                                 const void *word, struct atomic_op update, const char *role)
{
    operation->word = word;
    operation->update = update;
    operation->word_symaddr =
        context_target(context, word, update.bytes, operation->context_pe, role, operation->call)
            .symaddr;
}

static int operation_issue(struct context *context, struct operation *operation)
{
    struct checked_call checked = checked_call_begin(context->instance, operation->call);
    operation->site = checked.site;
    /* The core has the words for a null pointer, and knows what to do after a failure. */
    if (instance_status(context->instance) ||
        (operation->shape.count && !operation_local(operation)))
        perform(context, operation);
    else
        queue_issue(context->tool, operation);
    size_t bytes = operation->shape.bytes * operation->shape.count + operation->update.bytes;
    bool fetches = operation->word && operation->update.kind == ATOMIC_FETCH;
    if (checked.checker->trace)
        trace_add(checked.checker,
                  &(struct trace_event){operation->call, "operation", checked.start, operation->pe,
                                        bytes, operation->is_get || fetches});
    return instance_status(context->instance);
}

static int transfer(struct context *context, bool is_get, void *dest, const void *source,
                    struct strides shape, int pe, unsigned flags, const char *call)
{
    if (!shape.bytes || !shape.count)
        return instance_status(context->instance);
    if (strides_are_contiguous(&shape)) {
        size_t bytes = size_multiply(shape.bytes, shape.count);
        shape = (struct strides){bytes, 1, bytes, bytes};
    }
    struct operation operation = operation_begin(context, pe, flags, call);
    operation_add_transfer(&operation, context, is_get, dest, source, shape);
    return operation_issue(context, &operation);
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
    struct operation operation = operation_begin(context, pe, flags, call);
    operation.is_signal = true;
    operation_add_update(&operation, context, signal->word, signal_update(signal), "the signal");
    if (bytes)
        operation_add_transfer(&operation, context, false, dest, source,
                               (struct strides){bytes, 1, bytes, bytes});
    return operation_issue(context, &operation);
}

static int checked_atomic(struct context *context, const void *word, const struct atomic_op *op,
                          void *fetched, int pe, unsigned flags, const char *call)
{
    struct operation operation = operation_begin(context, pe, flags, call);
    operation_add_update(&operation, context, word, *op,
                         op->kind == ATOMIC_FETCH ? "source" : "dest");
    operation.type = rma_type_in_flags(flags);
    operation.fetched = fetched;
    return operation_issue(context, &operation);
}

static int checked_fence(struct context *context, const char *call)
{
    struct checked_call checked = checked_call_begin(context->instance, call);
    int status = context_fence_direct(context, call);
    queue_fence(context->tool, checked.site);
    checked_call_end(&checked, "order");
    return status;
}

static int checked_submit(struct context *context, const char *call)
{
    queue_submit(context->tool);
    return checked_fence(context, call);
}

static int checked_quiet(struct context *context, int job_pe, const char *call)
{
    struct checked_call checked = checked_call_begin(context->instance, call);
    queue_quiet(context->tool, job_pe == TRANSPORT_ALL_PES ? QUEUE_ALL_PES : job_pe, checked.site);
    int status = context_quiet_direct(context, job_pe, call);
    checked_call_end(&checked, "order");
    return status;
}

static void checked_notify_record(struct notify *notify, struct context *context, const char *call)
{
    struct checked_call checked = checked_call_begin(context->instance, call);
    queue_notify(context->tool, notify, checked.site);
    checked_call_end(&checked, "order");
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
    context->ops = &ops;
    context->tool =
        queue_open(checker, &(struct queue_plan){context, perform, sharing, plan->shared_domain});
    if (checker->usage && plan->qp_kind != QP_NONE)
        usage_name_qp(context->tool, plan->qp_kind == QP_UDMA, plan->qp_index);
}

static void context_closing(struct context *context)
{
    if (context->tool)
        queue_close(context->tool);
    context->tool = NULL;
    context->ops = &context_ops_direct;
}

void wrapper_add_context_ops(struct instance_ops *ops)
{
    ops->context_opened = context_opened;
    ops->context_closing = context_closing;
    ops->notify_record = checked_notify_record;
}
