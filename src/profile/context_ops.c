/* Operations on a context, as the profiler sees them. */
#include "core/rma.h"
#include "profile/recorder.h"

ALWAYS_INLINE const struct context_ops *inner_of(const struct context *context)
{
    return atomic_load_explicit(&context->instance->profiler->inner_context, memory_order_relaxed);
}

ALWAYS_INLINE struct call_span operation_begin(const struct context *context, enum kind kind,
                                               const char *call, size_t bytes)
{
    return span_begin(context->instance->profiler, kind, call, bytes);
}

/* A call that moves nothing, or whose instance has failed, may have any number for its PE. */
ALWAYS_INLINE void operation_end(struct call_span span, const struct context *context,
                                 bool is_inbound, struct outcome outcome)
{
    if (UNLIKELY((unsigned)outcome.pe >= (unsigned)context->npes)) {
        outcome.pe = NO_PE;
    } else if (LIKELY(span.site)) {
        outcome.pe = UNLIKELY(context->pes) ? context->pes[outcome.pe] : outcome.pe;
        recorder_aim(span.recorder, FLOW_ONE_SIDED, outcome.pe, is_inbound, outcome.bytes);
    }
    span_end(span, outcome);
}

/* A fetch is a poll if it finds what the last one from its site found. */
ALWAYS_INLINE bool is_repeated(struct call_span span, const void *word, int pe, const void *fetched,
                               size_t bytes)
{
    uint64_t value;
    uint32_t half;
    if (!span.site || (bytes != sizeof value && bytes != sizeof half))
        return false;
    if (bytes == sizeof value)
        memcpy(&value, fetched, sizeof value);
    else
        value = *(uint32_t *)memcpy(&half, fetched, sizeof half);
    uint64_t last = span.site->fetched;
    span.site->fetched = ((uintptr_t)word ^ (uint64_t)pe << 48) * HASH_SPREAD + value;
    return span.site->fetched == last;
}

static int put(struct context *context, void *dest, const void *source, size_t bytes, int pe,
               unsigned flags, const char *call)
{
    struct call_span span = operation_begin(context, KIND_PUT, call, bytes);
    int status = inner_of(context)->put(context, dest, source, bytes, pe, flags, call);
    operation_end(span, context, false,
                  (struct outcome){KIND_PUT, bytes, pe, .word = dest, .word_bytes = bytes});
    return status;
}

static int get(struct context *context, void *dest, const void *source, size_t bytes, int pe,
               unsigned flags, const char *call)
{
    enum kind kind = flags & RMA_NBI ? KIND_GET_NBI : KIND_GET;
    struct call_span span = operation_begin(context, kind, call, bytes);
    int status = inner_of(context)->get(context, dest, source, bytes, pe, flags, call);
    bool is_poll = kind == KIND_GET && !status && is_repeated(span, source, pe, dest, bytes);
    operation_end(span, context, true,
                  (struct outcome){KIND_GET, bytes, pe, is_poll, .word = source, bytes});
    return status;
}

static int put_strided(struct context *context, void *dest, const void *source,
                       const struct strides *shape, int pe, const char *call)
{
    size_t bytes = shape->bytes * shape->count;
    struct call_span span = operation_begin(context, KIND_PUT, call, bytes);
    int status = inner_of(context)->put_strided(context, dest, source, shape, pe, call);
    operation_end(span, context, false, (struct outcome){KIND_PUT, bytes, .pe = pe});
    return status;
}

static int get_strided(struct context *context, void *dest, const void *source,
                       const struct strides *shape, int pe, const char *call)
{
    size_t bytes = shape->bytes * shape->count;
    struct call_span span = operation_begin(context, KIND_GET, call, bytes);
    int status = inner_of(context)->get_strided(context, dest, source, shape, pe, call);
    operation_end(span, context, true, (struct outcome){KIND_GET, bytes, .pe = pe});
    return status;
}

static int put_signal(struct context *context, void *dest, const void *source, size_t bytes,
                      const struct signal *signal, int pe, unsigned flags, const char *call)
{
    struct call_span span = operation_begin(context, KIND_PUT, call, bytes);
    int status =
        inner_of(context)->put_signal(context, dest, source, bytes, signal, pe, flags, call);
    operation_end(span, context, false,
                  (struct outcome){KIND_PUT, bytes + sizeof *signal->word, pe, .word = signal->word,
                                   sizeof *signal->word});
    return status;
}

static int atomic(struct context *context, const void *word, const struct atomic_op *op,
                  void *fetched, int pe, unsigned flags, const char *call)
{
    bool only_reads = op->kind == ATOMIC_FETCH, blocks = fetched && !(flags & RMA_NBI);
    enum kind kind = only_reads ? (blocks ? KIND_GET : KIND_GET_NBI)
                     : blocks   ? KIND_FETCH
                                : KIND_UPDATE;
    struct call_span span = operation_begin(context, kind, call, 0);
    int status = inner_of(context)->atomic(context, word, op, fetched, pe, flags, call);
    bool is_poll = blocks && is_repeated(span, word, pe, fetched, op->bytes);
    operation_end(span, context, only_reads,
                  (struct outcome){KIND_UPDATE, op->bytes, pe, is_poll, .word = word, op->bytes});
    return status;
}

static int fence(struct context *context, const char *call)
{
    struct call_span span = operation_begin(context, KIND_ORDER, call, 0);
    int status = inner_of(context)->fence(context, call);
    span_end(span, (struct outcome){KIND_ORDER, .pe = NO_PE});
    return status;
}

static int submit(struct context *context, const char *call)
{
    struct call_span span = operation_begin(context, KIND_ORDER, call, 0);
    int status = inner_of(context)->submit(context, call);
    span_end(span, (struct outcome){KIND_ORDER, .pe = NO_PE});
    return status;
}

static int quiet(struct context *context, int job_pe, const char *call)
{
    struct call_span span = operation_begin(context, KIND_ORDER, call, 0);
    int status = inner_of(context)->quiet(context, job_pe, call);
    span_end(span,
             (struct outcome){KIND_ORDER, .pe = job_pe == TRANSPORT_ALL_PES ? NO_PE : job_pe});
    return status;
}

/* All contexts of an instance come with the same table. */
static void context_opened(struct context *context, const struct context_plan *plan)
{
    static const struct context_ops ops = {.put = put,
                                           .get = get,
                                           .put_strided = put_strided,
                                           .get_strided = get_strided,
                                           .put_signal = put_signal,
                                           .atomic = atomic,
                                           .fence = fence,
                                           .submit = submit,
                                           .quiet = quiet};
    struct profiler *profiler = context->instance->profiler;
    OPS_EVENT(&profiler->inner, context_opened, context, plan);
    profiler->inner_context = context->ops;
    context->ops = &ops;
}

void profiler_wrap_contexts(struct instance_ops *ops) { ops->context_opened = context_opened; }
