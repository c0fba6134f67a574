/* MTE, SDMA and UDMA: the entries of <isomem/acl_engines.h>. */
#include "front/aclshmem/front.h"

_Static_assert((int)ISOMEM_ACL_FETCH == ATOMIC_FETCH && (int)ISOMEM_ACL_SET == ATOMIC_SET &&
                   (int)ISOMEM_ACL_SWAP == ATOMIC_SWAP &&
                   (int)ISOMEM_ACL_COMPARE_SWAP == ATOMIC_COMPARE_SWAP &&
                   (int)ISOMEM_ACL_ADD == ATOMIC_ADD && (int)ISOMEM_ACL_AND == ATOMIC_AND &&
                   (int)ISOMEM_ACL_OR == ATOMIC_OR && (int)ISOMEM_ACL_XOR == ATOMIC_XOR,
               "the public kinds of atomics pass as the core's");

__attribute__((cold)) static _Noreturn void qp_reject(uint32_t qp, uint32_t count, unsigned how,
                                                      const char *call)
{
    const char *engine = (how & ISOMEM_ACL_ENGINE) == ISOMEM_ACL_SDMA ? "SDMA" : "UDMA";
    if (!count)
        error_fatal(call,
                    "%s was not chosen at init; add ACLSHMEM_DATA_OP_%s to "
                    "option_attr.data_op_engine_type",
                    engine, engine);
    error_fatal(call,
                "QP %d is out of range; %s has QPs 0 to %u; call aclshmemx_set_qp_num before init "
                "for more",
                (int)qp, engine, count - 1);
}

ALWAYS_INLINE struct context *qp_context(uint32_t qp, unsigned how, const char *call)
{
    const struct queue_pairs *pairs = &front_current(call)->engines[how & ISOMEM_ACL_ENGINE];
    if (UNLIKELY(qp >= pairs->count))
        qp_reject(qp, pairs->count, how, call);
    return pairs->contexts[qp];
}

/* Does what must come before an operation, and returns the core's flags for it. */
ALWAYS_INLINE unsigned qp_prepare(struct context *context, unsigned how, const char *call)
{
    if (UNLIKELY(how & ISOMEM_ACL_FENCE))
        context_quiet(context, call);
    if (how & ISOMEM_ACL_ORDERED)
        isomem_fence_stores();
    /* A submit goes behind whatever its batch has queued, and so wakes the engine for all. */
    return (how & (ISOMEM_ACL_ORDERED | ISOMEM_ACL_SUBMIT) ? RMA_ORDERED : 0) |
           (how & ISOMEM_ACL_DEFER ? RMA_MORE : 0);
}

__attribute__((noinline)) static void move_with_flags(void *dst, const void *src, size_t bytes,
                                                      int pe, struct context *context, unsigned how,
                                                      const char *call)
{
    unsigned flags = qp_prepare(context, how, call) | RMA_NBI;
    if (bytes || !(how & ISOMEM_ACL_SUBMIT)) {
        (how & ISOMEM_ACL_GET ? rma_get : rma_put)(context, dst, src, bytes, pe, flags, call);
        return;
    }
    /* A submit of no bytes queues nothing that would wake the engine, so we finish the batch. */
    context_submit(context, call);
}

/* Each way out is a jump, so a plain transfer saves no registers here (udmabench). */
void isomem_acl_move(void *dst, const void *src, size_t bytes, int pe, uint32_t qp, unsigned how,
                     const char *call)
{
    struct context *context = qp_context(qp, how, call_enter(call, CALLER));
    if (UNLIKELY(how & ~(ISOMEM_ACL_ENGINE | ISOMEM_ACL_GET)))
        move_with_flags(dst, src, bytes, pe, context, how, call);
    else if (how & ISOMEM_ACL_GET)
        rma_get(context, dst, src, bytes, pe, RMA_NBI, call);
    else
        rma_put(context, dst, src, bytes, pe, RMA_NBI, call);
}

void isomem_acl_signal(void *dst, const void *src, size_t bytes, uint64_t *sig_addr, uint64_t value,
                       int pe, uint32_t qp, unsigned how, const char *call)
{
    struct context *context = qp_context(qp, how, call_enter(call, CALLER));
    /* A later signal must not be overwritten by an earlier one that is still queued. */
    unsigned flags = qp_prepare(context, how, call) | RMA_NBI | RMA_ORDERED;
    call_put_signal(context, dst, src, bytes, sig_addr, value, SHMEM_SIGNAL_SET, pe, flags, call);
}

uint64_t isomem_acl_atomic(const void *dst, size_t bytes, enum isomem_acl_atomic kind,
                           uint64_t value, uint64_t cond, int pe, unsigned how, const char *call)
{
    struct context *context = qp_context(0, how, call_enter(call, CALLER));
    uint64_t old = 0;
    call_atomic(context, dst, (enum atomic_kind)kind, bytes, value, cond,
                how & ISOMEM_ACL_GET ? &old : NULL, pe, qp_prepare(context, how, call), call);
    return old;
}

void isomem_acl_quiet(int pe, uint32_t qp, unsigned how, const char *call)
{
    struct context *context = qp_context(qp, how, call_enter(call, CALLER));
    if (!(how & ISOMEM_ACL_ONE_PE)) {
        context_quiet(context, call);
        return;
    }
    context_quiet_pe(context, pe, call);
    const struct queue_pairs *pairs = &front_current(call)->engines[ISOMEM_ACL_UDMA];
    for (uint32_t other = 1; how & ISOMEM_ACL_ALL_QPS && other < pairs->count; other++)
        context_quiet_pe(pairs->contexts[other], pe, call);
}

void isomem_acl_notify(uint32_t qp, const char *call)
{
    struct context *context = qp_context(qp, ISOMEM_ACL_SDMA, call_enter(call, CALLER));
    notify_record(&front_current(call)->notifies[qp], context, call);
}

aclrtNotify aclshmemx_sdma_get_notify(uint32_t qp_idx)
{
    qp_context(qp_idx, ISOMEM_ACL_SDMA, CALL);
    return (aclrtNotify)&front_current(CALL)->notifies[qp_idx];
}
