/* Not for programs: the engines' calls of <aclshmem.h>, on bytes.
 *
 * Workspaces and configs are nearly always constants, so their rules are checked here, where the
 * compiler folds them away. The library checks what depends on the instance. */
#ifndef ISOMEM_ACL_ENGINES_H
#define ISOMEM_ACL_ENGINES_H

/* A header for another processor defines these two first, and supplies its own entries. */
#ifndef ISOMEM_ACL_INLINE
#define ISOMEM_ACL_INLINE static __inline __attribute__((__always_inline__, __unused__))
#define ISOMEM_ACL_ENTRY(name) isomem_acl_##name
#endif

#define ISOMEM_ACL_WORKSPACE 64 /* its alignment, and its least size */
#define ISOMEM_ACL_ODR_MOST 7
#define ISOMEM_ACL_INLINE_MOST 4096 /* bytes; beyond it a call costs nothing beside the copy */

/* `how` is an engine and any of the flags. */
enum {
    ISOMEM_ACL_MTE = 0,
    ISOMEM_ACL_SDMA = 1,
    ISOMEM_ACL_UDMA = 2,
    ISOMEM_ACL_ENGINE = 3,
    ISOMEM_ACL_GET = 4, /* for an atomic: the old value is wanted */
    ISOMEM_ACL_ORDERED = 8,
    ISOMEM_ACL_FENCE = 16,
    ISOMEM_ACL_DEFER = 32,
    ISOMEM_ACL_SUBMIT = 64,
    ISOMEM_ACL_ONE_PE = 128, /* these two are for a quiet */
    ISOMEM_ACL_ALL_QPS = 256
};

enum isomem_acl_atomic {
    ISOMEM_ACL_FETCH,
    ISOMEM_ACL_SET,
    ISOMEM_ACL_SWAP,
    ISOMEM_ACL_COMPARE_SWAP,
    ISOMEM_ACL_ADD,
    ISOMEM_ACL_AND,
    ISOMEM_ACL_OR,
    ISOMEM_ACL_XOR
};

enum isomem_acl_rule {
    ISOMEM_ACL_RULE_ALIGNED,
    ISOMEM_ACL_RULE_ROOM,
    ISOMEM_ACL_RULE_LENGTH,
    ISOMEM_ACL_RULE_CQE,
    ISOMEM_ACL_RULE_SE,
    ISOMEM_ACL_RULE_FENCE,
    ISOMEM_ACL_RULE_ODR,
    ISOMEM_ACL_RULE_ATOMIC_CQE,
    ISOMEM_ACL_RULE_BATCH_CQE,
    ISOMEM_ACL_RULE_BATCH_STATE,
    ISOMEM_ACL_RULE_BATCH_OPERATION,
    ISOMEM_ACL_RULE_BATCH_PE,
    ISOMEM_ACL_RULE_BATCH_QP,
    ISOMEM_ACL_RULE_BATCH_BUF,
    ISOMEM_ACL_RULE_BATCH_SYNC_ID,
    ISOMEM_ACL_RULE_BATCH_LENGTH,
    ISOMEM_ACL_RULE_BATCH_ROOM,
    ISOMEM_ACL_RULE_TENSOR
};

void isomem_acl_move(void *dst, const void *src, size_t bytes, int pe, uint32_t qp, unsigned how,
                     const char *call);
void isomem_acl_signal(void *dst, const void *src, size_t bytes, uint64_t *sig_addr, uint64_t value,
                       int pe, uint32_t qp, unsigned how, const char *call);
uint64_t isomem_acl_atomic(const void *dst, size_t bytes, enum isomem_acl_atomic kind,
                           uint64_t value, uint64_t cond, int pe, unsigned how, const char *call);
void isomem_acl_quiet(int pe, uint32_t qp, unsigned how, const char *call);
void isomem_acl_notify(uint32_t qp, const char *call);
void isomem_acl_prof_start(int frame);
void isomem_acl_prof_end(int frame);
void isomem_acl_refuse(enum isomem_acl_rule rule, uint64_t given, uint64_t wanted, const char *call)
    __attribute__((__noreturn__, __cold__));

ISOMEM_ACL_INLINE void isomem_acl_require(int holds, enum isomem_acl_rule rule, uint64_t given,
                                          uint64_t wanted, const char *call)
{
    if (__builtin_expect(!holds, 0))
        ISOMEM_ACL_ENTRY(refuse)(rule, given, wanted, call);
}

ISOMEM_ACL_INLINE void isomem_acl_workspace(uintptr_t buf, uint64_t ub_size, const char *call)
{
    isomem_acl_require(buf % ISOMEM_ACL_WORKSPACE == 0, ISOMEM_ACL_RULE_ALIGNED, buf,
                       ISOMEM_ACL_WORKSPACE, call);
    isomem_acl_require(ub_size >= ISOMEM_ACL_WORKSPACE && ub_size <= UINT32_MAX,
                       ISOMEM_ACL_RULE_ROOM, ub_size, ISOMEM_ACL_WORKSPACE, call);
}

ISOMEM_ACL_INLINE size_t isomem_acl_bytes(uint64_t count, size_t size, const char *call)
{
    isomem_acl_require(count <= UINT32_MAX / size, ISOMEM_ACL_RULE_LENGTH, count, size, call);
    return count * size;
}

/* Returns the flags that a config stands for. */
ISOMEM_ACL_INLINE unsigned isomem_acl_config(aclshmemx_udma_op_config_t config, const char *call)
{
    isomem_acl_require(config.cqe <= 1, ISOMEM_ACL_RULE_CQE, config.cqe, 1, call);
    isomem_acl_require(config.se == 0, ISOMEM_ACL_RULE_SE, config.se, 0, call);
    isomem_acl_require(config.fence <= 1, ISOMEM_ACL_RULE_FENCE, config.fence, 1, call);
    isomem_acl_require(config.odr <= ISOMEM_ACL_ODR_MOST, ISOMEM_ACL_RULE_ODR, config.odr,
                       ISOMEM_ACL_ODR_MOST, call);
    return (config.odr ? ISOMEM_ACL_ORDERED : 0) | (config.fence ? ISOMEM_ACL_FENCE : 0);
}

struct isomem_acl_request {
    const char *call;
    unsigned how;
    void *dst;
    const void *src;
    size_t size; /* of an element */
    uintptr_t buf;
    uint64_t ub_size, count;
    int pe;
    uint32_t qp, sync_id;
};

/* Copies a small entry of a batch whose first entry has been through the library, which thereby
 * vouched for the engine and the QP. Returns 0 if the library must do this one too. */
ISOMEM_ACL_INLINE int isomem_acl_batch_copy(const struct isomem_acl_request *t)
{
#if defined(ISOMEM_NO_INLINE) || defined(__CUDA_ARCH__) || defined(__CUDA__)
    (void)t;
    return 0;
#else
    int is_get = (t->how & ISOMEM_ACL_GET) != 0;
    uintptr_t remote = (uintptr_t)(is_get ? t->src : t->dst), first, last;
    uintptr_t local = (uintptr_t)(is_get ? t->dst : t->src);
    size_t bytes = t->count * t->size;
    if (t->count - 1 >= ISOMEM_ACL_INLINE_MOST / t->size || !local || isomem_fast.gpu_buffers ||
        !isomem_fast_find((const void *)remote, t->pe, &first))
        return 0;
    if (bytes > sizeof(uint64_t) &&
        !(isomem_fast_find((const void *)(remote + bytes - 1), t->pe, &last) &&
          last - first == bytes - 1))
        return 0;
    /* Hides the local object, or compilers warn of the sizes below that it is too small for. */
    __asm__("" : "+r"(local));
    isomem_copy_bytes((void *)(is_get ? local : first), (const void *)(is_get ? first : local),
                      bytes);
    return 1;
#endif
}

ISOMEM_ACL_INLINE void isomem_acl_transfer(struct isomem_acl_request t)
{
    if ((t.how & ISOMEM_ACL_ENGINE) == ISOMEM_ACL_MTE)
        isomem_acl_require(t.ub_size >= t.size && t.ub_size <= UINT32_MAX, ISOMEM_ACL_RULE_ROOM,
                           t.ub_size, t.size, t.call);
    else
        isomem_acl_workspace(t.buf, t.ub_size, t.call);
    size_t bytes = isomem_acl_bytes(t.count, t.size, t.call);
    ISOMEM_ACL_ENTRY(move)(t.dst, t.src, bytes, t.pe, t.qp, t.how, t.call);
}

ISOMEM_ACL_INLINE void isomem_acl_batch_add(aclshmemx_submit_state_t *batch,
                                            const struct isomem_acl_request *t)
{
    const char *call = t->call;
    uint32_t is_get = (t->how & ISOMEM_ACL_GET) != 0;
    isomem_acl_require(batch != NULL, ISOMEM_ACL_RULE_BATCH_STATE, 0, 0, call);
    if (batch->entries) {
        isomem_acl_require(is_get == batch->is_get, ISOMEM_ACL_RULE_BATCH_OPERATION, 0, 0, call);
        isomem_acl_require(t->pe == batch->pe, ISOMEM_ACL_RULE_BATCH_PE, (uint64_t)t->pe,
                           (uint64_t)batch->pe, call);
        isomem_acl_require(t->qp == batch->qp_idx, ISOMEM_ACL_RULE_BATCH_QP, t->qp, batch->qp_idx,
                           call);
        isomem_acl_require(t->buf == batch->buf, ISOMEM_ACL_RULE_BATCH_BUF, t->buf, batch->buf,
                           call);
        isomem_acl_require(t->sync_id == batch->sync_id, ISOMEM_ACL_RULE_BATCH_SYNC_ID, t->sync_id,
                           batch->sync_id, call);
    }
    uint64_t entries = (uint64_t)batch->entries + 1;
    isomem_acl_require(entries <= ACLSHMEMX_UDMA_MAX_BATCH, ISOMEM_ACL_RULE_BATCH_LENGTH, entries,
                       ACLSHMEMX_UDMA_MAX_BATCH, call);
    isomem_acl_require(entries * ACLSHMEMX_UDMA_ENTRY_SIZE <= t->ub_size,
                       ISOMEM_ACL_RULE_BATCH_ROOM, t->ub_size, entries * ACLSHMEMX_UDMA_ENTRY_SIZE,
                       call);
    aclshmemx_submit_state_t next = {(uint32_t)entries, is_get, t->qp, t->sync_id, t->pe, t->buf};
    *batch = next;
}

/* The last argument of a UDMA put or get, whichever type it has. */
struct isomem_acl_action {
    unsigned how;
    aclshmemx_submit_state_t *batch;
};

ISOMEM_ACL_INLINE void isomem_acl_udma(struct isomem_acl_request t,
                                       aclshmemx_udma_op_config_t config,
                                       struct isomem_acl_action action)
{
    t.how |= isomem_acl_config(config, t.call) | action.how;
    if (action.how) {
        uint32_t is_last = action.how == ISOMEM_ACL_SUBMIT;
        isomem_acl_require(config.cqe == is_last, ISOMEM_ACL_RULE_BATCH_CQE, config.cqe, is_last,
                           t.call);
        isomem_acl_batch_add(action.batch, &t);
        if (is_last)
            action.batch->entries = 0;
        else if (action.batch->entries > 1 && !config.odr && !config.fence &&
                 isomem_acl_batch_copy(&t))
            return;
    }
    isomem_acl_transfer(t);
}

ISOMEM_ACL_INLINE void isomem_acl_udma_signal(const char *call, void *dst, const void *src,
                                              size_t size, uint64_t count, uint64_t *sig_addr,
                                              uint64_t value, int pe, uint32_t qp,
                                              aclshmemx_udma_op_config_t config)
{
    size_t bytes = isomem_acl_bytes(count, size, call);
    unsigned how = ISOMEM_ACL_UDMA | isomem_acl_config(config, call);
    ISOMEM_ACL_ENTRY(signal)(dst, src, bytes, sig_addr, value, pe, qp, how, call);
}

ISOMEM_ACL_INLINE uint64_t isomem_acl_udma_atomic(const char *call, enum isomem_acl_atomic kind,
                                                  unsigned how, const void *dst, size_t size,
                                                  uint64_t cond, uint64_t value, int pe,
                                                  aclshmemx_udma_op_config_t config)
{
    how |= ISOMEM_ACL_UDMA | isomem_acl_config(config, call);
    isomem_acl_require(config.cqe == 1, ISOMEM_ACL_RULE_ATOMIC_CQE, config.cqe, 1, call);
    return ISOMEM_ACL_ENTRY(atomic)(dst, size, kind, value, cond, pe, how, call);
}

ISOMEM_ACL_INLINE void isomem_acl_sdma_quiet(const char *call, uintptr_t buf, uint64_t ub_size,
                                             uint32_t qp, uint32_t sync_id)
{
    (void)sync_id;
    isomem_acl_workspace(buf, ub_size, call);
    ISOMEM_ACL_ENTRY(quiet)(0, qp, ISOMEM_ACL_SDMA, call);
}

ISOMEM_ACL_INLINE void isomem_acl_sdma_notify(const char *call, uintptr_t buf, uint64_t ub_size,
                                              uint32_t qp, uint32_t sync_id)
{
    (void)sync_id;
    isomem_acl_workspace(buf, ub_size, call);
    ISOMEM_ACL_ENTRY(notify)(qp, call);
}

ISOMEM_ACL_INLINE void aclshmemx_udma_quiet(int pe)
{
    unsigned how = ISOMEM_ACL_UDMA | ISOMEM_ACL_ONE_PE | ISOMEM_ACL_ALL_QPS;
    ISOMEM_ACL_ENTRY(quiet)(pe, 0, how, "aclshmemx_udma_quiet");
}

ISOMEM_ACL_INLINE void aclshmemx_udma_qp_quiet(int pe, uint32_t qp_idx)
{
    unsigned how = ISOMEM_ACL_UDMA | ISOMEM_ACL_ONE_PE;
    ISOMEM_ACL_ENTRY(quiet)(pe, qp_idx, how, "aclshmemx_udma_qp_quiet");
}

#endif
