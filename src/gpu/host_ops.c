#include "gpu/host_ops.h"

#include "core/fast.h"
#include "core/rma.h"
#include "core/wait_until.h"
#include "gpu/fault.h"
#include "gpu/host_rma.h"
#include "gpu/proxy.h"

#include <stdlib.h>

/* A process has one GPU at a time. `inner` and `inner_context` are what we stand before. */
static struct instance_ops instance_ops;
static const struct instance_ops *inner;
static const struct context_ops *inner_context;

static bool starts_in_gpu_heap(const struct instance *instance, const void *address)
{
    return range_holds(instance->space.segments[SEGMENT_GPU].range, (uintptr_t)address, 1);
}

/* Ends the job unless the PE exists and the range is symmetric. */
static struct host_target target_of(const struct context *context, const void *address,
                                    size_t bytes, int pe, const char *role, const char *call)
{
    const struct instance *instance = context->instance;
    int job_pe = context_pe(context, pe, call);
    uint64_t symaddr = space_symaddr_any(&instance->space, address, bytes);
    if (symaddr == SYMADDR_NONE)
        space_reject(&instance->space, address, bytes, role, call);
    return host_target_of(instance->gpu, symaddr, job_pe);
}

/* The ring and CUDA's copies know nothing of the context's other work. So an operation that must
 * follow earlier ones completes the ring first, */
static int order_after_ring(const struct context *context, unsigned flags, const char *call)
{
    return flags & RMA_ORDERED ? proxy_drain(context->instance->gpu, false, call) : 0;
}

/* and one of ours completes the context, in which a fence may still be pending. */
static int order_after_context(struct context *context, struct host_target target, unsigned flags,
                               const char *call)
{
    return instance_status(context->instance)
               ?: inner_context->quiet(context, target.pe, call)
               ?: order_after_ring(context, target.mapped ? flags : 0, call);
}

/* ---- Transfers ---- */

static bool involves_gpu(const struct context *context, const void *symmetric, const void *local)
{
    return starts_in_gpu_heap(context->instance, symmetric) ||
           host_cannot_touch(context->instance->gpu, local);
}

static int transfer(struct context *context, bool is_get, void *dest, const void *source,
                    struct strides shape, int pe, unsigned flags, const char *call)
{
    if (!shape.bytes || !shape.count)
        return instance_status(context->instance);
    size_t extent = strides_extent(&shape, is_get ? shape.source_step : shape.dest_step);
    if (strides_are_contiguous(&shape))
        shape = (struct strides){extent, .count = 1};
    struct host_target target =
        is_get && globals_hold_constant((uintptr_t)source, extent)
            ? (struct host_target){context_pe(context, pe, call), SYMADDR_NONE, (char *)source}
            : target_of(context, is_get ? source : dest, extent, pe, is_get ? "source" : "dest",
                        call);
    void *local = is_get ? dest : (void *)source;
    if (!local)
        error_fatal(call, "%s is a null pointer, with %zu bytes to move",
                    is_get ? "dest" : "source", extent);
    return order_after_context(context, target, flags, call)
               ?: host_transfer(context->instance->gpu, is_get, target, local, &shape, call);
}

static int put(struct context *context, void *dest, const void *source, size_t bytes, int pe,
               unsigned flags, const char *call)
{
    if (involves_gpu(context, dest, source))
        return transfer(context, false, dest, source, (struct strides){bytes, .count = 1}, pe,
                        flags, call);
    return order_after_ring(context, flags, call)
               ?: inner_context->put(context, dest, source, bytes, pe, flags, call);
}

static int get(struct context *context, void *dest, const void *source, size_t bytes, int pe,
               unsigned flags, const char *call)
{
    if (involves_gpu(context, source, dest))
        return transfer(context, true, dest, source, (struct strides){bytes, .count = 1}, pe, flags,
                        call);
    return order_after_ring(context, flags, call)
               ?: inner_context->get(context, dest, source, bytes, pe, flags, call);
}

static int put_strided(struct context *context, void *dest, const void *source,
                       const struct strides *shape, int pe, const char *call)
{
    return involves_gpu(context, dest, source)
               ? transfer(context, false, dest, source, *shape, pe, RMA_BLOCKING, call)
               : inner_context->put_strided(context, dest, source, shape, pe, call);
}

static int get_strided(struct context *context, void *dest, const void *source,
                       const struct strides *shape, int pe, const char *call)
{
    return involves_gpu(context, source, dest)
               ? transfer(context, true, dest, source, *shape, pe, RMA_BLOCKING, call)
               : inner_context->get_strided(context, dest, source, shape, pe, call);
}

/* ---- Atomics and signals ---- */

static int atomic(struct context *context, const void *word, const struct atomic_op *op,
                  void *fetched, int pe, unsigned flags, const char *call)
{
    struct gpu *gpu = context->instance->gpu;
    bool fetches_to_gpu = host_cannot_touch(gpu, fetched);
    uint64_t old = 0;
    int status;
    if (starts_in_gpu_heap(context->instance, word)) {
        struct host_target target = target_of(context, word, op->bytes, pe,
                                              op->kind == ATOMIC_FETCH ? "source" : "dest", call);
        status = order_after_context(context, target, flags, call)
                     ?: host_atomic(gpu, target, op, fetched ? &old : NULL, call);
        if (fetched && !fetches_to_gpu)
            memcpy(fetched, &old, op->bytes);
    } else {
        /* If this fails then so does the atomic, which also clears the result. */
        order_after_ring(context, flags, call);
        status = fetches_to_gpu
                     ? inner_context->atomic(context, word, op, &old, pe, flags & ~RMA_NBI, call)
                     : inner_context->atomic(context, word, op, fetched, pe, flags, call);
    }
    if (fetches_to_gpu)
        host_copy(gpu, fetched, &old, op->bytes, call);
    return status;
}

static int put_signal(struct context *context, void *dest, const void *source, size_t bytes,
                      const struct signal *signal, int pe, unsigned flags, const char *call)
{
    bool word_on_gpu = starts_in_gpu_heap(context->instance, signal->word);
    if (!word_on_gpu && !(bytes && involves_gpu(context, dest, source)))
        return order_after_ring(context, flags, call)
                   ?: inner_context->put_signal(context, dest, source, bytes, signal, pe, flags,
                                                call);
    struct atomic_op op = signal_update(signal);
    int status = put(context, dest, source, bytes, pe, flags & ~RMA_MORE, call);
    if (status || word_on_gpu)
        return status ?: atomic(context, signal->word, &op, NULL, pe, flags | RMA_ORDERED, call);
    return order_after_ring(context, RMA_ORDERED, call)
               ?: inner_context->put_signal(context, NULL, NULL, 0, signal, pe, flags, call);
}

/* ---- Ordering ---- */

static int fence(struct context *context, const char *call)
{
    return order_after_ring(context, RMA_ORDERED, call) ?: inner_context->fence(context, call);
}

static int submit(struct context *context, const char *call)
{
    return inner_context->submit(context, call);
}

/* A kernel that has ended has completed its stores to mapped PEs. Completing its requests here lets
 * a program that relies on that work on any number of machines. */
static int quiet(struct context *context, int job_pe, const char *call)
{
    proxy_drain(context->instance->gpu, true, call);
    return inner_context->quiet(context, job_pe, call);
}

/* ---- Waiting ---- */

static bool includes_any(const struct wait_until *until)
{
    for (size_t i = 0; i < until->count; i++)
        if (!until->excluded || !until->excluded[i])
            return true;
    return false;
}

static const void *describe_wait(const void *subject, char *text, size_t room)
{
    snprintf(text, room, "is in GPU memory, and does not meet the condition");
    return ((const struct wait_until *)subject)->words;
}

/* `test` is on a copy of the `words`, which this fills. */
static ptrdiff_t test_words(struct instance *instance, const struct wait_until *test,
                            const void *words)
{
    void *copy = (void *)test->words;
    host_copy(instance->gpu, copy, words, test->count * test->bytes, test->call);
    if (!wait_until_direct(instance, test))
        return 0;
    host_confirm_words(instance->gpu, copy, words, test->count, (unsigned)test->bytes, test->call);
    return wait_until_direct(instance, test);
}

static ptrdiff_t wait_for_words(struct instance *instance, const struct wait_until *until)
{
    if (!until->count || !starts_in_gpu_heap(instance, until->words))
        return inner->wait_until(instance, until);
    void *copy = error_calloc(until->count, until->bytes, until->call);
    struct wait_until test = *until;
    test.words = copy;
    test.blocking = false;
    struct wait wait = instance_wait(instance, until->call);
    wait_describe(&wait, describe_wait, until);
    wait.has_deadline = until->deadline;
    ptrdiff_t found;
    while (!(found = test_words(instance, &test, until->words)) && until->blocking &&
           includes_any(until) && (!until->deadline || clock_now() < until->deadline) &&
           !wait_step(&wait)) {}
    wait_end(&wait);
    free(copy);
    return instance_status(instance) ?: found;
}

/* ---- Installing ---- */

static const struct context_ops context_ops = {.put = put,
                                               .get = get,
                                               .put_strided = put_strided,
                                               .get_strided = get_strided,
                                               .put_signal = put_signal,
                                               .atomic = atomic,
                                               .fence = fence,
                                               .submit = submit,
                                               .quiet = quiet};

static void context_opened(struct context *context, const struct context_plan *plan)
{
    OPS_EVENT(inner, context_opened, context, plan);
    context->ops = &context_ops;
}

static void use_tables(struct instance *instance, const struct instance_ops *ops,
                       const struct context_ops *for_contexts)
{
    mutex_lock(&instance->lock);
    instance->ops = ops;
    instance->context.ops = for_contexts;
    struct context *context;
    LIST_FOREACH (context, &instance->contexts, entry)
        context->ops = for_contexts;
    mutex_unlock(&instance->lock);
}

void host_ops_install(struct instance *instance)
{
    inner = instance->ops;
    inner_context = instance->context.ops;
    instance_ops = *inner;
    instance_ops.context_opened = context_opened;
    instance_ops.wait_until = wait_for_words;
    instance->gpu_hides = host_cannot_touch;
    use_tables(instance, &instance_ops, &context_ops);
    isomem_fast.gpu_buffers = true;
    if (instance->gpu->proxy)
        fast_forbid_quiet();
}

void host_ops_remove(struct instance *instance)
{
    isomem_fast.gpu_buffers = false;
    use_tables(instance, inner, inner_context);
}
