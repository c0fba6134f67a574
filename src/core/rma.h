/* One-sided operations on bytes. PE numbers are the context's. Each call ends the job if the PE is
 * out of range or the remote range is not symmetric, and names `call` in doing so. They give 0, or
 * the status of a failed instance. */
#pragma once

#include "core/context.h"
#include "core/element.h"

enum rma_flags {
    RMA_BLOCKING = 0,
    RMA_NBI = 1,     /* the local buffer is in use until a quiet */
    RMA_ORDERED = 2, /* takes effect after the context's earlier work towards that PE */
    RMA_MORE = 4,    /* more of a batch follows, and this may be held until then */
};

/* The flags of an atomic also carry its type. */
static inline unsigned rma_flags_of_type(enum element_type type) { return (unsigned)type << 8; }
static inline enum element_type rma_type_in_flags(unsigned flags) { return flags >> 8; }

static inline int rma_put(struct context *context, void *dest, const void *source, size_t bytes,
                          int pe, unsigned flags, const char *call)
{
    return context->ops->put(context, dest, source, bytes, pe, flags, call);
}

static inline int rma_get(struct context *context, void *dest, const void *source, size_t bytes,
                          int pe, unsigned flags, const char *call)
{
    return context->ops->get(context, dest, source, bytes, pe, flags, call);
}

/* These block. Steps are at least a block long. */
static inline int rma_put_strided(struct context *context, void *dest, const void *source,
                                  const struct strides *shape, int pe, const char *call)
{
    return context->ops->put_strided(context, dest, source, shape, pe, call);
}

static inline int rma_get_strided(struct context *context, void *dest, const void *source,
                                  const struct strides *shape, int pe, const char *call)
{
    return context->ops->get_strided(context, dest, source, shape, pe, call);
}

/* Makes a shape from counts of elements of `size` bytes, and checks the strides. */
struct strides rma_strides(ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t block,
                           size_t blocks, size_t size, const char *call);

struct signal {
    uint64_t *word;
    uint64_t value;
    bool add;
};

static inline struct atomic_op signal_update(const struct signal *signal)
{
    return (struct atomic_op){signal->add ? ATOMIC_ADD : ATOMIC_SET, sizeof *signal->word,
                              signal->value, 0};
}

/* The data, and then the signal, which is sent even if there is no data. */
static inline int rma_put_signal(struct context *context, void *dest, const void *source,
                                 size_t bytes, const struct signal *signal, int pe, unsigned flags,
                                 const char *call)
{
    return context->ops->put_signal(context, dest, source, bytes, signal, pe, flags, call);
}

/* Unless `fetched` is NULL it gets the word's old value: on return, or with RMA_NBI after a quiet.
 * An update that fetches nothing is complete only after a quiet. */
static inline int rma_atomic(struct context *context, const void *word, const struct atomic_op *op,
                             void *fetched, int pe, unsigned flags, const char *call)
{
    return context->ops->atomic(context, word, op, fetched, pe, flags, call);
}

/* The same, unseen by any tool: a copy to a mapped PE, or else a call of the transport. */
__typeof__(rma_put) rma_put_direct, rma_get_direct;
__typeof__(rma_put_strided) rma_put_strided_direct, rma_get_strided_direct;
__typeof__(rma_put_signal) rma_put_signal_direct;
__typeof__(rma_atomic) rma_atomic_direct;
