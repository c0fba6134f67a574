#include "core/rma.h"

#include "core/inspect.h"

/* True if the transfer should go to the engine thread rather than be copied now. */
ALWAYS_INLINE bool rma_queues(struct context *context, size_t bytes, unsigned flags,
                              const char *call)
{
    if (LIKELY(!context->queues))
        return false;
    bool behind = flags & (RMA_ORDERED | RMA_MORE) && !ring_is_idle(&context->ring);
    if (flags & RMA_NBI)
        return bytes >= ENGINE_QUEUE_FROM || behind;
    if (behind)
        context_fence(context, call);
    return false;
}

ALWAYS_INLINE void rma_check_local(const void *buffer, size_t bytes, const char *role,
                                   const char *call)
{
    if (UNLIKELY(!buffer))
        error_fatal(call, "%s is a null pointer, with %zu bytes to move", role, bytes);
}

ALWAYS_INLINE void rma_copy(struct context *context, void *dest, const void *source, size_t bytes,
                            struct doorbell *peer, unsigned flags, const char *call)
{
    if (rma_queues(context, bytes, flags, call))
        context_queue(context, &(struct work){dest, source, bytes, .doorbell = peer},
                      !(flags & RMA_MORE), call);
    else
        engine_copy(&context->instance->engine, dest, source, bytes, peer);
}

void rma_put(struct context *context, void *dest, const void *source, size_t bytes, int pe,
             unsigned flags, const char *call)
{
    if (UNLIKELY(!bytes))
        return;
    if (inspecting()) {
        inspect_transfer(context, false, dest, source, bytes, pe, flags, call);
        return;
    }
    struct target target = context_target(context, dest, bytes, pe, "dest", call);
    rma_check_local(source, bytes, "source", call);
    if (LIKELY(target.mapped))
        rma_copy(context, target.mapped, source, bytes, target.doorbell, flags, call);
    else
        remote_put(context->instance->remote, target.pe, target.symaddr, source, bytes,
                   !(flags & RMA_NBI), call);
}

ALWAYS_INLINE struct target rma_source(const struct context *context, const void *source,
                                       size_t bytes, int pe, const char *call)
{
    if (UNLIKELY(space_symaddr(&context->instance->space, source, bytes) == SYMADDR_NONE) &&
        globals_hold_constant((uintptr_t)source, bytes))
        return (struct target){context_pe(context, pe, call), SYMADDR_NONE, (char *)source, NULL};
    return context_target(context, source, bytes, pe, "source", call);
}

void rma_get(struct context *context, void *dest, const void *source, size_t bytes, int pe,
             unsigned flags, const char *call)
{
    if (UNLIKELY(!bytes))
        return;
    if (inspecting()) {
        inspect_transfer(context, true, dest, source, bytes, pe, flags, call);
        return;
    }
    struct target target = rma_source(context, source, bytes, pe, call);
    rma_check_local(dest, bytes, "dest", call);
    if (LIKELY(target.mapped))
        rma_copy(context, dest, target.mapped, bytes, target.doorbell, flags, call);
    else
        remote_get(context->instance->remote, target.pe, target.symaddr, dest, bytes,
                   !(flags & RMA_NBI), call);
}

struct strides rma_strides(ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t block,
                           size_t blocks, size_t size, const char *call)
{
    if (!block || !blocks)
        return (struct strides){0};
    if (dest_stride < 1 || source_stride < 1 ||
        (blocks > 1 && size_min((size_t)dest_stride, (size_t)source_stride) < block))
        error_fatal(call, "the strides are %td and %td elements; both must be at least %zu",
                    dest_stride, source_stride, block);
    return (struct strides){size_multiply(block, size), blocks,
                            size_multiply((size_t)dest_stride, size),
                            size_multiply((size_t)source_stride, size)};
}

static bool is_contiguous(const struct strides *shape)
{
    return shape->count < 2 ||
           (shape->dest_step == shape->bytes && shape->source_step == shape->bytes);
}

void rma_put_strided(struct context *context, void *dest, const void *source,
                     const struct strides *shape, int pe, const char *call)
{
    size_t extent = strides_extent(shape, shape->dest_step);
    if (is_contiguous(shape)) {
        rma_put(context, dest, source, extent, pe, RMA_BLOCKING, call);
        return;
    }
    if (inspecting()) {
        inspect_strided(context, false, dest, source, shape, pe, call);
        return;
    }
    struct target target = context_target(context, dest, extent, pe, "dest", call);
    rma_check_local(source, extent, "source", call);
    if (target.mapped)
        copy_strided(target.mapped, source, shape);
    for (size_t i = 0; !target.mapped && i < shape->count; i++)
        remote_put(context->instance->remote, target.pe, target.symaddr + i * shape->dest_step,
                   (const char *)source + i * shape->source_step, shape->bytes, true, call);
}

void rma_get_strided(struct context *context, void *dest, const void *source,
                     const struct strides *shape, int pe, const char *call)
{
    size_t extent = strides_extent(shape, shape->source_step);
    if (is_contiguous(shape)) {
        rma_get(context, dest, source, extent, pe, RMA_BLOCKING, call);
        return;
    }
    if (inspecting()) {
        inspect_strided(context, true, dest, source, shape, pe, call);
        return;
    }
    struct target target = rma_source(context, source, extent, pe, call);
    rma_check_local(dest, extent, "dest", call);
    if (target.mapped)
        copy_strided(dest, target.mapped, shape);
    /* Answers come in order, so waiting for the last waits for all. */
    for (size_t i = 0; !target.mapped && i < shape->count; i++)
        remote_get(context->instance->remote, target.pe, target.symaddr + i * shape->source_step,
                   (char *)dest + i * shape->dest_step, shape->bytes, i == shape->count - 1, call);
}

void rma_put_signal(struct context *context, void *dest, const void *source, size_t bytes,
                    const struct signal *signal, int pe, unsigned flags, const char *call)
{
    if (inspecting()) {
        inspect_put_signal(context, dest, source, bytes, signal, pe, flags, call);
        return;
    }
    struct target word =
        context_target(context, signal->word, sizeof *signal->word, pe, "the signal", call);
    struct atomic_op op = signal_update(signal);
    struct target data = {0};
    if (bytes) {
        data = context_target(context, dest, bytes, pe, "dest", call);
        rma_check_local(source, bytes, "source", call);
    }
    struct instance *instance = context->instance;
    if (UNLIKELY(!word.mapped)) {
        remote_put_signal(instance->remote, word.pe, data.symaddr, source, bytes, word.symaddr, &op,
                          !(flags & RMA_NBI), call);
    } else if (rma_queues(context, bytes, flags, call)) {
        context_queue(context,
                      &(struct work){data.mapped, source, bytes, word.mapped, op, word.doorbell},
                      !(flags & RMA_MORE), call);
    } else {
        if (bytes)
            engine_copy(&instance->engine, data.mapped, source, bytes, word.doorbell);
        atomic_apply(word.mapped, &op);
        doorbell_ring(word.doorbell);
    }
}

void rma_atomic(struct context *context, const void *word, const struct atomic_op *op,
                void *fetched, int pe, unsigned flags, const char *call)
{
    if (inspecting()) {
        inspect_atomic(context, word, op, fetched, pe, flags, call);
        return;
    }
    struct target target = context_target(context, word, op->bytes, pe,
                                          op->kind == ATOMIC_FETCH ? "source" : "dest", call);
    if (UNLIKELY(!target.mapped)) {
        remote_atomic(context->instance->remote, target.pe, target.symaddr, op, fetched,
                      !(flags & RMA_NBI), call);
    } else if (rma_queues(context, 0, fetched ? flags & ~RMA_NBI : flags | RMA_NBI, call)) {
        context_queue(context, &(struct work){.word = target.mapped, *op, target.doorbell},
                      !(flags & RMA_MORE), call);
    } else {
        uint64_t old = atomic_apply(target.mapped, op);
        if (fetched)
            copy_bytes(fetched, &old, op->bytes == sizeof old ? sizeof old : sizeof(uint32_t));
        if (op->kind != ATOMIC_FETCH)
            doorbell_ring(target.doorbell);
    }
}
