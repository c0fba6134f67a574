/* Operations on a context, as the checker sees them. */
#include "check/queue.h"
#include "check/site.h"
#include "check/trace.h"
#include "check/usage.h"
#include "core/inspect.h"

#include <isomem/fast.h>
#include <shmem.h>

static void perform_transfer(struct context *context, const struct operation *operation,
                             unsigned flags)
{
    const struct strides *shape = &operation->shape;
    if (shape->count > 1)
        (operation->is_get ? rma_get_strided
                           : rma_put_strided)(context, operation->dest, operation->source, shape,
                                              operation->context_pe, operation->call);
    else
        (operation->is_get ? rma_get : rma_put)(context, operation->dest, operation->source,
                                                shape->bytes, operation->context_pe, flags,
                                                operation->call);
}

static void perform(void *context, const struct operation *operation)
{
    bool inside = inspect_inside;
    inspect_inside = true;
    unsigned flags = (operation->nonblocking ? RMA_NBI : 0) |
                     (operation->ordered ? RMA_ORDERED : 0) | (operation->more ? RMA_MORE : 0);
    /* For the fences that it has been held across. */
    isomem_fence_stores();
    struct transport_context *network = ((struct context *)context)->network;
    if (network)
        transport_fence(network, TRANSPORT_ALL_PES, operation->call);
    if (operation->is_signal)
        rma_put_signal(context, operation->dest, operation->source, operation->shape.bytes,
                       &(struct signal){(uint64_t *)operation->word, operation->update.value,
                                        operation->update.kind == ATOMIC_ADD},
                       operation->context_pe, flags, operation->call);
    else if (operation->word)
        rma_atomic(context, operation->word, &operation->update, operation->fetched,
                   operation->context_pe, flags, operation->call);
    else
        perform_transfer(context, operation, flags);
    inspect_inside = inside;
}

void inspect_context_open(struct context *context, bool shared_domain)
{
    enum sharing sharing = context->options & SHMEM_CTX_PRIVATE      ? SHARING_NONE
                           : context->options & SHMEM_CTX_SERIALIZED ? SHARING_IN_TURNS
                                                                     : SHARING_FREE;
    context->queue = queue_open(context->instance->checker,
                                &(struct queue_plan){context, perform, sharing, shared_domain});
}

void inspect_context_close(struct context *context)
{
    if (context->queue)
        queue_close(context->queue);
    context->queue = NULL;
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

static void operation_issue(struct context *context, struct operation *operation)
{
    struct inspection inspection = inspect_begin(context->instance, operation->call);
    operation->site = inspection.site;
    /* The core has the words for a null pointer. */
    if (!context->queue || (operation->shape.count && !operation_local(operation)))
        perform(context, operation);
    else
        queue_issue(context->queue, operation);
    inspect_inside = false;
    if (!inspection.checker->trace)
        return;
    size_t bytes = operation->shape.bytes * operation->shape.count + operation->update.bytes;
    bool fetches = operation->word && operation->update.kind == ATOMIC_FETCH;
    trace_add(inspection.checker,
              &(struct trace_event){operation->call, "operation", inspection.start, operation->pe,
                                    bytes, operation->is_get || fetches});
}

void inspect_strided(struct context *context, bool is_get, void *dest, const void *source,
                     const struct strides *shape, int pe, const char *call)
{
    struct operation operation = operation_begin(context, pe, RMA_BLOCKING, call);
    operation_add_transfer(&operation, context, is_get, dest, source, *shape);
    operation_issue(context, &operation);
}

void inspect_transfer(struct context *context, bool is_get, void *dest, const void *source,
                      size_t bytes, int pe, unsigned flags, const char *call)
{
    struct operation operation = operation_begin(context, pe, flags, call);
    operation_add_transfer(&operation, context, is_get, dest, source,
                           (struct strides){bytes, 1, bytes, bytes});
    operation_issue(context, &operation);
}

void inspect_put_signal(struct context *context, void *dest, const void *source, size_t bytes,
                        const struct signal *signal, int pe, unsigned flags, const char *call)
{
    struct operation operation = operation_begin(context, pe, flags, call);
    operation.is_signal = true;
    operation_add_update(&operation, context, signal->word, signal_update(signal), "the signal");
    if (bytes)
        operation_add_transfer(&operation, context, false, dest, source,
                               (struct strides){bytes, 1, bytes, bytes});
    operation_issue(context, &operation);
}

void inspect_atomic(struct context *context, const void *word, const struct atomic_op *op,
                    void *fetched, int pe, unsigned flags, const char *call)
{
    struct operation operation = operation_begin(context, pe, flags, call);
    operation_add_update(&operation, context, word, *op,
                         op->kind == ATOMIC_FETCH ? "source" : "dest");
    operation.fetched = fetched;
    operation_issue(context, &operation);
}

void inspect_fence(struct context *context, const char *call)
{
    struct inspection inspection = inspect_begin(context->instance, call);
    context_fence(context, call);
    if (context->queue)
        queue_fence(context->queue, inspection.site);
    inspect_end(&inspection, "order");
}

void inspect_quiet(struct context *context, int pe, const char *call)
{
    struct inspection inspection = inspect_begin(context->instance, call);
    if (context->queue)
        queue_quiet(context->queue, pe == TRANSPORT_ALL_PES ? QUEUE_ALL_PES : pe, inspection.site);
    context_complete(context, pe, call);
    inspect_end(&inspection, "order");
}

void inspect_notify(struct context *context, const void *notify, const char *call)
{
    struct inspection inspection = inspect_begin(context->instance, call);
    if (context->queue)
        queue_notify(context->queue, notify, inspection.site);
    inspect_end(&inspection, "order");
}

void inspect_empty_submit(struct context *context)
{
    if (context->queue)
        queue_submit(context->queue);
}

void inspect_qp(struct context *context, bool is_udma, int index)
{
    struct checker *checker = context->instance->checker;
    if (checker->usage)
        usage_name_qp(context->queue, is_udma, index);
}

void inspect_ccu(const char *call)
{
    struct checker *checker = instance_current(call)->checker;
    usage_need(checker, FEATURE_CCU, site_here(checker, call));
}
