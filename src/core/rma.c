#include "core/rma.h"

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
        context_fence_direct(context, call);
    return false;
}

ALWAYS_INLINE void rma_check_local(const void *buffer, size_t bytes, const char *role,
                                   const char *call)
{
    if (UNLIKELY(!buffer))
        error_fatal(call, "%s is a null pointer, with %zu bytes to move", role, bytes);
}

ALWAYS_INLINE int rma_copy(struct context *context, void *dest, const void *source, size_t bytes,
                           struct doorbell *peer, unsigned flags, const char *call)
{
    if (!rma_queues(context, bytes, flags, call))
        return engine_copy(&context->instance->engine, dest, source, bytes, peer);
    context_queue(context, &(struct work_request){dest, source, bytes, .doorbell = peer},
                  !(flags & RMA_MORE), call);
    return 0;
}

ALWAYS_INLINE unsigned network_flags(unsigned flags)
{
    return (flags & RMA_NBI ? TRANSPORT_NBI : 0) | (flags & RMA_MORE ? TRANSPORT_MORE : 0);
}

ALWAYS_INLINE int network_order(struct context *context, int pe, unsigned flags, const char *call)
{
    return flags & RMA_ORDERED ? transport_fence(context->network, pe, call) : 0;
}

int rma_put_direct(struct context *context, void *dest, const void *source, size_t bytes, int pe,
                   unsigned flags, const char *call)
{
    if (UNLIKELY(!bytes || instance_status(context->instance)))
        return instance_status(context->instance);
    struct target target = context_target(context, dest, bytes, pe, "dest", call);
    rma_check_local(source, bytes, "source", call);
    if (UNLIKELY(!target.mapped))
        return network_order(context, target.pe, flags, call)
                   ?: transport_put(context->network, target.pe, target.symaddr, source, bytes,
                                    network_flags(flags), call);
    return rma_copy(context, target.mapped, source, bytes, target.doorbell, flags, call);
}

ALWAYS_INLINE struct target rma_source(const struct context *context, const void *source,
                                       size_t bytes, int pe, const char *call)
{
    if (UNLIKELY(space_symaddr(&context->instance->space, source, bytes) == SYMADDR_NONE) &&
        globals_hold_constant((uintptr_t)source, bytes))
        return (struct target){context_pe(context, pe, call), SYMADDR_NONE, (char *)source, NULL};
    return context_target(context, source, bytes, pe, "source", call);
}

int rma_get_direct(struct context *context, void *dest, const void *source, size_t bytes, int pe,
                   unsigned flags, const char *call)
{
    if (UNLIKELY(!bytes || instance_status(context->instance)))
        return instance_status(context->instance);
    struct target target = rma_source(context, source, bytes, pe, call);
    rma_check_local(dest, bytes, "dest", call);
    if (UNLIKELY(!target.mapped))
        return network_order(context, target.pe, flags, call)
                   ?: transport_get(context->network, target.pe, target.symaddr, dest, bytes,
                                    network_flags(flags), call);
    return rma_copy(context, dest, target.mapped, bytes, target.doorbell, flags, call);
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

int rma_put_strided_direct(struct context *context, void *dest, const void *source,
                           const struct strides *shape, int pe, const char *call)
{
    size_t extent = strides_extent(shape, shape->dest_step);
    if (strides_are_contiguous(shape))
        return rma_put_direct(context, dest, source, extent, pe, RMA_BLOCKING, call);
    if (UNLIKELY(instance_status(context->instance)))
        return instance_status(context->instance);
    struct target target = context_target(context, dest, extent, pe, "dest", call);
    rma_check_local(source, extent, "source", call);
    if (target.mapped)
        copy_strided(target.mapped, source, shape);
    int status = 0;
    for (size_t i = 0; !target.mapped && !status && i < shape->count; i++)
        status = transport_put(context->network, target.pe, target.symaddr + i * shape->dest_step,
                               (const char *)source + i * shape->source_step, shape->bytes,
                               i + 1 < shape->count ? TRANSPORT_MORE : 0, call);
    return status;
}

int rma_get_strided_direct(struct context *context, void *dest, const void *source,
                           const struct strides *shape, int pe, const char *call)
{
    size_t extent = strides_extent(shape, shape->source_step);
    if (strides_are_contiguous(shape))
        return rma_get_direct(context, dest, source, extent, pe, RMA_BLOCKING, call);
    if (UNLIKELY(instance_status(context->instance)))
        return instance_status(context->instance);
    struct target target = rma_source(context, source, extent, pe, call);
    rma_check_local(dest, extent, "dest", call);
    if (target.mapped) {
        copy_strided(dest, target.mapped, shape);
        return 0;
    }
    int status = 0;
    for (size_t i = 0; !status && i < shape->count; i++)
        status = transport_get(context->network, target.pe, target.symaddr + i * shape->source_step,
                               (char *)dest + i * shape->dest_step, shape->bytes,
                               TRANSPORT_NBI | TRANSPORT_MORE, call);
    return status ?: transport_flush(context->network, target.pe, call);
}

int rma_put_signal_direct(struct context *context, void *dest, const void *source, size_t bytes,
                          const struct signal *signal, int pe, unsigned flags, const char *call)
{
    if (UNLIKELY(instance_status(context->instance)))
        return instance_status(context->instance);
    struct target word =
        context_target(context, signal->word, sizeof *signal->word, pe, "the signal", call);
    struct atomic_op op = signal_update(signal);
    struct target data = {0};
    if (bytes) {
        data = context_target(context, dest, bytes, pe, "dest", call);
        rma_check_local(source, bytes, "source", call);
    }
    struct instance *instance = context->instance;
    if (UNLIKELY(!word.mapped))
        return network_order(context, word.pe, flags, call)
                   ?: transport_put_signal(context->network, word.pe, data.symaddr, source, bytes,
                                           &(struct transport_signal){word.symaddr, op},
                                           network_flags(flags), call);
    if (rma_queues(context, bytes, flags, call)) {
        context_queue(
            context,
            &(struct work_request){data.mapped, source, bytes, word.mapped, op, word.doorbell},
            !(flags & RMA_MORE), call);
    } else {
        if (bytes && engine_copy(&instance->engine, data.mapped, source, bytes, word.doorbell))
            return instance_status(instance);
        atomic_apply(word.mapped, &op);
        doorbell_ring(word.doorbell);
    }
    return 0;
}

int rma_atomic_direct(struct context *context, const void *word, const struct atomic_op *op,
                      void *fetched, int pe, unsigned flags, const char *call)
{
    if (UNLIKELY(instance_status(context->instance))) {
        if (fetched)
            memset(fetched, 0, op->bytes);
        return instance_status(context->instance);
    }
    struct target target = context_target(context, word, op->bytes, pe,
                                          op->kind == ATOMIC_FETCH ? "source" : "dest", call);
    if (UNLIKELY(!target.mapped)) {
        /* If the fence fails then so does the atomic, which also clears `fetched`. */
        network_order(context, target.pe, flags, call);
        return transport_atomic(context->network, target.pe, target.symaddr, op, fetched,
                                network_flags(flags), call);
    }
    if (rma_queues(context, 0, fetched ? flags & ~RMA_NBI : flags | RMA_NBI, call)) {
        context_queue(context, &(struct work_request){.word = target.mapped, *op, target.doorbell},
                      !(flags & RMA_MORE), call);
    } else {
        uint64_t old = atomic_apply(target.mapped, op);
        if (fetched)
            copy_bytes(fetched, &old, op->bytes == sizeof old ? sizeof old : sizeof(uint32_t));
        if (op->kind != ATOMIC_FETCH)
            doorbell_ring(target.doorbell);
    }
    return 0;
}
