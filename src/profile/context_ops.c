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
ALWAYS_INLINE bool is_repeated(struct site *site, const void *word, int pe, uint64_t value)
{
    uint64_t last = site->fetched;
    site->fetched = ((uintptr_t)word ^ (uint64_t)pe << 48) * HASH_SPREAD + value;
    return site->fetched == last;
}

ALWAYS_INLINE bool is_word(size_t bytes)
{
    return bytes == sizeof(uint64_t) || bytes == sizeof(uint32_t);
}

ALWAYS_INLINE uint64_t word_at(const void *at, size_t bytes)
{
    uint64_t value = 0;
    if (bytes == sizeof value)
        memcpy(&value, at, sizeof value);
    else
        memcpy(&value, at, sizeof(uint32_t));
    return value;
}

ALWAYS_INLINE enum kind atomic_kind_of(const struct atomic_op *op, bool blocks)
{
    return op->kind == ATOMIC_FETCH ? (blocks ? KIND_GET : KIND_GET_NBI)
           : blocks                 ? KIND_FETCH
                                    : KIND_UPDATE;
}

/* ---- In general ---- */

__attribute__((noinline)) static int put_in_general(struct context *context, void *dest,
                                                    const void *source, size_t bytes, int pe,
                                                    unsigned flags, const char *call)
{
    struct call_span span = operation_begin(context, KIND_PUT, call, bytes);
    int status = inner_of(context)->put(context, dest, source, bytes, pe, flags, call);
    operation_end(span, context, false,
                  (struct outcome){KIND_PUT, bytes, pe, .word = dest, .word_bytes = bytes});
    return status;
}

__attribute__((noinline)) static int get_in_general(struct context *context, void *dest,
                                                    const void *source, size_t bytes, int pe,
                                                    unsigned flags, const char *call)
{
    enum kind kind = flags & RMA_NBI ? KIND_GET_NBI : KIND_GET;
    struct call_span span = operation_begin(context, kind, call, bytes);
    int status = inner_of(context)->get(context, dest, source, bytes, pe, flags, call);
    bool is_poll = kind == KIND_GET && !status && span.site && is_word(bytes) &&
                   is_repeated(span.site, source, pe, word_at(dest, bytes));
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

__attribute__((noinline)) static int atomic_in_general(struct context *context, const void *word,
                                                       const struct atomic_op *op, void *fetched,
                                                       int pe, unsigned flags, const char *call)
{
    bool only_reads = op->kind == ATOMIC_FETCH, blocks = fetched && !(flags & RMA_NBI);
    struct call_span span = operation_begin(context, atomic_kind_of(op, blocks), call, 0);
    int status = inner_of(context)->atomic(context, word, op, fetched, pe, flags, call);
    bool is_poll =
        blocks && span.site && is_repeated(span.site, word, pe, word_at(fetched, op->bytes));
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

/* ---- The quick way ----
 *
 * It is for an untimed small call to a neighbour, which can neither wait nor fail. It does the work
 * itself, as the inline routines do, which halves the cost of a profile (profilebench). */

#define QUICK_BYTES_MOST 256

struct quick_call {
    struct recorder *recorder;
    struct site *site;
    void *mapped; /* NULL if the call must go the general way */
    int pe, local_rank;
};

ALWAYS_INLINE struct quick_call quick_find(const struct context *context, enum kind kind,
                                           const void *remote, size_t bytes, int pe, unsigned flags,
                                           const char *call)
{
    const struct instance *instance = context->instance;
    struct quick_call quick = {recorder_recent.recorder, .pe = pe};
    if (UNLIKELY(recorder_recent.serial != instance->profiler->serial ||
                 inner_of(context) != &context_ops_direct || bytes - 1 >= QUICK_BYTES_MOST ||
                 flags & (RMA_ORDERED | RMA_MORE) || (unsigned)pe >= (unsigned)context->npes ||
                 atomic_load_explicit(&instance->policy.status, memory_order_relaxed) ||
                 !(quick.site = recorder_untimed_site(quick.recorder, call, kind))))
        return quick;
    quick.pe = UNLIKELY(context->pes) ? context->pes[pe] : pe;
    quick.local_rank = context->local_ranks[quick.pe];
    uint64_t symaddr = space_symaddr(&instance->space, remote, bytes);
    if (LIKELY(quick.local_rank >= 0 && symaddr != SYMADDR_NONE))
        quick.mapped = space_at(&instance->space, symaddr, quick.local_rank);
    return quick;
}

ALWAYS_INLINE void quick_count(struct quick_call quick, bool is_inbound, size_t bytes)
{
    quick.site->untimed--;
    recorder_count(quick.recorder, quick.site, &(struct outcome){KIND_PUT, .bytes = bytes});
    recorder_aim(quick.recorder, FLOW_ONE_SIDED, quick.pe, is_inbound, bytes);
}

/* Returns false, having done nothing, if the fetch ends a run of polls. That needs the clock. */
ALWAYS_INLINE bool quick_note_read(struct quick_call quick, const void *word, int pe,
                                   uint64_t value, size_t bytes)
{
    uint64_t last = quick.site->fetched;
    if (is_repeated(quick.site, word, pe, value)) {
        recorder_count_poll(quick.recorder, quick.site, bytes);
    } else if (UNLIKELY(quick.recorder->polls.site)) {
        quick.site->fetched = last;
        return false;
    }
    return true;
}

static int put(struct context *context, void *dest, const void *source, size_t bytes, int pe,
               unsigned flags, const char *call)
{
    struct quick_call quick = quick_find(context, KIND_PUT, dest, bytes, pe, flags, call);
    if (UNLIKELY(!quick.mapped || !source || quick.recorder->polls.site))
        return put_in_general(context, dest, source, bytes, pe, flags, call);
    quick_count(quick, false, bytes);
    copy_bytes(quick.mapped, source, bytes);
    return 0;
}

static int get(struct context *context, void *dest, const void *source, size_t bytes, int pe,
               unsigned flags, const char *call)
{
    enum kind kind = flags & RMA_NBI ? KIND_GET_NBI : KIND_GET;
    struct quick_call quick = quick_find(context, kind, source, bytes, pe, flags, call);
    if (UNLIKELY(!quick.mapped || !dest ||
                 !(kind == KIND_GET && is_word(bytes)
                       ? quick_note_read(quick, source, pe, word_at(quick.mapped, bytes), bytes)
                       : !quick.recorder->polls.site)))
        return get_in_general(context, dest, source, bytes, pe, flags, call);
    quick_count(quick, true, bytes);
    copy_bytes(dest, quick.mapped, bytes);
    return 0;
}

static int atomic(struct context *context, const void *word, const struct atomic_op *op,
                  void *fetched, int pe, unsigned flags, const char *call)
{
    bool only_reads = op->kind == ATOMIC_FETCH, blocks = fetched && !(flags & RMA_NBI);
    struct quick_call quick =
        quick_find(context, atomic_kind_of(op, blocks), word, op->bytes, pe, flags, call);
    if (UNLIKELY(!quick.mapped || (quick.recorder->polls.site && !(only_reads && blocks))))
        return atomic_in_general(context, word, op, fetched, pe, flags, call);
    uint64_t old = atomic_apply(quick.mapped, op);
    if (blocks && UNLIKELY(!quick_note_read(quick, word, pe, old, op->bytes)))
        return atomic_in_general(context, word, op, fetched, pe, flags, call);
    quick_count(quick, only_reads, op->bytes);
    if (fetched && op->bytes == sizeof old)
        memcpy(fetched, &old, sizeof old);
    else if (fetched)
        memcpy(fetched, &old, sizeof(uint32_t));
    if (!only_reads)
        doorbell_ring(node_doorbell(&context->instance->node, quick.local_rank));
    return 0;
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
