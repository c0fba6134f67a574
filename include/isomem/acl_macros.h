/* Not for programs: the type-generic names of <aclshmem.h>, for C11. */
#ifndef ISOMEM_ACL_MACROS_H
#define ISOMEM_ACL_MACROS_H

/* clang-format off */
#define ISOMEM_ACL_SIZE_IF(holds, text, pointer) \
    (sizeof(struct { _Static_assert(holds, text); char one; }) * sizeof *(pointer))
#define ISOMEM_ACL_ELEMENT(dst, src) \
    ISOMEM_ACL_SIZE_IF(__builtin_types_compatible_p(__typeof__(*(dst)), __typeof__(*(src))), \
                       "dst and src must point to the same type", dst)
#define ISOMEM_ACL_IS_WORD(op, N, T) , T : 1
#define ISOMEM_ACL_WORD(dst) \
    ISOMEM_ACL_SIZE_IF(_Generic(*(dst) ISOMEM_AMO_DISTINCT(ISOMEM_ACL_IS_WORD, ), default: 0), \
                       "UDMA atomics take 32- and 64-bit integers", dst)

#define ISOMEM_ACL_TRANSFER(name, how, dst, src, buf, ub_size, count, pe, qp, sync_id) \
    ((struct isomem_acl_request){"aclshmemx_" #name, how, dst, src, ISOMEM_ACL_ELEMENT(dst, src), \
                                  (uintptr_t)(buf), ub_size, count, pe, qp, sync_id})
#define ISOMEM_ACL_QP(...) isomem_acl_transfer(ISOMEM_ACL_TRANSFER(__VA_ARGS__))
#define ISOMEM_ACL_QP0(name, how, dst, src, buf, ub_size, count, pe, sync_id) \
    ISOMEM_ACL_QP(name, how, dst, src, buf, ub_size, count, pe, 0, sync_id)

#define aclshmemx_mte_put_nbi(...) ISOMEM_ACL_QP0(mte_put_nbi, ISOMEM_ACL_MTE, __VA_ARGS__)
#define aclshmemx_mte_get_nbi(...) \
    ISOMEM_ACL_QP0(mte_get_nbi, ISOMEM_ACL_MTE | ISOMEM_ACL_GET, __VA_ARGS__)
#define aclshmemx_sdma_put_nbi(...) ISOMEM_ACL_QP0(sdma_put_nbi, ISOMEM_ACL_SDMA, __VA_ARGS__)
#define aclshmemx_sdma_get_nbi(...) \
    ISOMEM_ACL_QP0(sdma_get_nbi, ISOMEM_ACL_SDMA | ISOMEM_ACL_GET, __VA_ARGS__)
#define aclshmemx_sdma_qp_put_nbi(...) ISOMEM_ACL_QP(sdma_qp_put_nbi, ISOMEM_ACL_SDMA, __VA_ARGS__)
#define aclshmemx_sdma_qp_get_nbi(...) \
    ISOMEM_ACL_QP(sdma_qp_get_nbi, ISOMEM_ACL_SDMA | ISOMEM_ACL_GET, __VA_ARGS__)
#define aclshmemx_sdma_quiet(buf, ub_size, sync_id) \
    isomem_acl_sdma_quiet("aclshmemx_sdma_quiet", (uintptr_t)(buf), ub_size, 0, sync_id)
#define aclshmemx_sdma_qp_quiet(buf, ...) \
    isomem_acl_sdma_quiet("aclshmemx_sdma_qp_quiet", (uintptr_t)(buf), __VA_ARGS__)
#define aclshmemx_sdma_notify_record(buf, ub_size, sync_id) \
    isomem_acl_sdma_notify("aclshmemx_sdma_notify_record", (uintptr_t)(buf), ub_size, 0, sync_id)
#define aclshmemx_sdma_qp_notify_record(buf, ...) \
    isomem_acl_sdma_notify("aclshmemx_sdma_qp_notify_record", (uintptr_t)(buf), __VA_ARGS__)

ISOMEM_ACL_INLINE struct isomem_acl_action isomem_acl_defer(aclshmemx_defer_t defer)
{
    return (struct isomem_acl_action){ISOMEM_ACL_DEFER, defer.state};
}

ISOMEM_ACL_INLINE struct isomem_acl_action isomem_acl_submit(aclshmemx_submit_t submit)
{
    return (struct isomem_acl_action){ISOMEM_ACL_SUBMIT, submit.state};
}

ISOMEM_ACL_INLINE struct isomem_acl_action isomem_acl_alone(aclshmemx_udma_op_config_t padding)
{
    (void)padding;
    return (struct isomem_acl_action){0, NULL};
}

/* A UDMA call appends default configs to its arguments, which stand in for those left out. */
#define ISOMEM_ACL_PADDED(macro, ...) \
    macro(__VA_ARGS__, ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT, ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT, 0)
#define ISOMEM_ACL_UDMA_QP(name, how, dst, src, buf, ub_size, count, pe, qp, id, config, last, ...) \
    isomem_acl_udma(ISOMEM_ACL_TRANSFER(name, ISOMEM_ACL_UDMA | (how), dst, src, buf, ub_size, \
                                        count, pe, qp, id), config, \
                    _Generic(last, aclshmemx_defer_t: isomem_acl_defer, \
                             aclshmemx_submit_t: isomem_acl_submit, \
                             aclshmemx_udma_op_config_t: isomem_acl_alone)(last))
#define ISOMEM_ACL_UDMA_QP0(name, how, dst, src, buf, ub_size, count, pe, ...) \
    ISOMEM_ACL_UDMA_QP(name, how, dst, src, buf, ub_size, count, pe, 0, __VA_ARGS__)
#define ISOMEM_ACL_SIGNAL_QP(name, dst, src, count, sig_addr, value, pe, qp, config, ...) \
    isomem_acl_udma_signal("aclshmemx_" #name, dst, src, ISOMEM_ACL_ELEMENT(dst, src), count, \
                           sig_addr, value, pe, qp, config)
#define ISOMEM_ACL_SIGNAL_QP0(name, dst, src, count, sig_addr, value, pe, ...) \
    ISOMEM_ACL_SIGNAL_QP(name, dst, src, count, sig_addr, value, pe, 0, __VA_ARGS__)

#define aclshmemx_udma_put_nbi(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UDMA_QP0, udma_put_nbi, 0, __VA_ARGS__)
#define aclshmemx_udma_get_nbi(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UDMA_QP0, udma_get_nbi, ISOMEM_ACL_GET, __VA_ARGS__)
#define aclshmemx_udma_qp_put_nbi(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UDMA_QP, udma_qp_put_nbi, 0, __VA_ARGS__)
#define aclshmemx_udma_qp_get_nbi(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UDMA_QP, udma_qp_get_nbi, ISOMEM_ACL_GET, __VA_ARGS__)
#define aclshmemx_udma_put_signal_nbi(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_SIGNAL_QP0, udma_put_signal_nbi, __VA_ARGS__)
#define aclshmemx_udma_qp_put_signal_nbi(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_SIGNAL_QP, udma_qp_put_signal_nbi, __VA_ARGS__)

#define ISOMEM_ACL_ATOMIC(name, kind, how, dst, cond, value, pe, config) \
    isomem_acl_udma_atomic("aclshmemx_udma_atomic_" #name, kind, how, dst, ISOMEM_ACL_WORD(dst), \
                           (uint64_t)(cond), (uint64_t)(value), pe, config)
#define ISOMEM_ACL_UPDATE(name, kind, dst, value, pe, config, ...) \
    ((void)ISOMEM_ACL_ATOMIC(name, kind, 0, dst, 0, value, pe, config))
/* The statement keeps compilers quiet about a result that is not used. */
#define ISOMEM_ACL_EXCHANGE_IF(name, kind, dst, cond, value, pe, config, ...) \
    __extension__({ \
        (__typeof__(*(dst) + 0))ISOMEM_ACL_ATOMIC(name, kind, ISOMEM_ACL_GET, dst, cond, value, \
                                                  pe, config); \
    })
#define ISOMEM_ACL_EXCHANGE(name, kind, dst, ...) \
    ISOMEM_ACL_EXCHANGE_IF(name, kind, dst, 0, __VA_ARGS__)

#define aclshmemx_udma_atomic_fetch(dst, ...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_EXCHANGE, fetch, ISOMEM_ACL_FETCH, dst, 0, __VA_ARGS__)
#define aclshmemx_udma_atomic_inc(dst, ...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UPDATE, inc, ISOMEM_ACL_ADD, dst, 1, __VA_ARGS__)
#define aclshmemx_udma_atomic_fetch_inc(dst, ...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_EXCHANGE, fetch_inc, ISOMEM_ACL_ADD, dst, 1, __VA_ARGS__)
#define aclshmemx_udma_atomic_set(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UPDATE, set, ISOMEM_ACL_SET, __VA_ARGS__)
#define aclshmemx_udma_atomic_swap(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_EXCHANGE, swap, ISOMEM_ACL_SWAP, __VA_ARGS__)
#define aclshmemx_udma_atomic_compare_swap(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_EXCHANGE_IF, compare_swap, ISOMEM_ACL_COMPARE_SWAP, __VA_ARGS__)
#define aclshmemx_udma_atomic_add(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UPDATE, add, ISOMEM_ACL_ADD, __VA_ARGS__)
#define aclshmemx_udma_atomic_fetch_add(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_EXCHANGE, fetch_add, ISOMEM_ACL_ADD, __VA_ARGS__)
#define aclshmemx_udma_atomic_and(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UPDATE, and, ISOMEM_ACL_AND, __VA_ARGS__)
#define aclshmemx_udma_atomic_fetch_and(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_EXCHANGE, fetch_and, ISOMEM_ACL_AND, __VA_ARGS__)
#define aclshmemx_udma_atomic_or(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UPDATE, or, ISOMEM_ACL_OR, __VA_ARGS__)
#define aclshmemx_udma_atomic_fetch_or(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_EXCHANGE, fetch_or, ISOMEM_ACL_OR, __VA_ARGS__)
#define aclshmemx_udma_atomic_xor(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_UPDATE, xor, ISOMEM_ACL_XOR, __VA_ARGS__)
#define aclshmemx_udma_atomic_fetch_xor(...) \
    ISOMEM_ACL_PADDED(ISOMEM_ACL_EXCHANGE, fetch_xor, ISOMEM_ACL_XOR, __VA_ARGS__)

/* The high-level calls, for the types of one of the tables ISOMEM_*_DISTINCT. */
#define ISOMEM_ACL_CASE(op, N, T) , T : aclshmem##N##op
#define ISOMEM_ACL_FOR(table, op, pointer, ...) \
    _Generic(*(pointer) ISOMEM_##table##_DISTINCT(ISOMEM_ACL_CASE, op))(pointer, __VA_ARGS__)

#define aclshmem_g(...) ISOMEM_ACL_FOR(RMA, _g, __VA_ARGS__)
#define aclshmem_p(...) ISOMEM_ACL_FOR(RMA, _p, __VA_ARGS__)
#define aclshmem_put(...) ISOMEM_ACL_FOR(RMA, _put, __VA_ARGS__)
#define aclshmem_get(...) ISOMEM_ACL_FOR(RMA, _get, __VA_ARGS__)
#define aclshmem_put_nbi(...) ISOMEM_ACL_FOR(RMA, _put_nbi, __VA_ARGS__)
#define aclshmem_get_nbi(...) ISOMEM_ACL_FOR(RMA, _get_nbi, __VA_ARGS__)
#define aclshmem_iput(...) ISOMEM_ACL_FOR(RMA, _iput, __VA_ARGS__)
#define aclshmem_iget(...) ISOMEM_ACL_FOR(RMA, _iget, __VA_ARGS__)
#define aclshmem_ibput(...) ISOMEM_ACL_FOR(RMA, _ibput, __VA_ARGS__)
#define aclshmem_ibget(...) ISOMEM_ACL_FOR(RMA, _ibget, __VA_ARGS__)
#define aclshmem_put_signal(...) ISOMEM_ACL_FOR(RMA, _put_signal, __VA_ARGS__)
#define aclshmem_put_signal_nbi(...) ISOMEM_ACL_FOR(RMA, _put_signal_nbi, __VA_ARGS__)
#define aclshmem_atomic_fetch(...) ISOMEM_ACL_FOR(EXTENDED_AMO, _atomic_fetch, __VA_ARGS__)
#define aclshmem_atomic_set(...) ISOMEM_ACL_FOR(EXTENDED_AMO, _atomic_set, __VA_ARGS__)
#define aclshmem_atomic_swap(...) ISOMEM_ACL_FOR(EXTENDED_AMO, _atomic_swap, __VA_ARGS__)
#define aclshmem_atomic_fetch_nbi(...) ISOMEM_ACL_FOR(EXTENDED_AMO, _atomic_fetch_nbi, __VA_ARGS__)
#define aclshmem_atomic_swap_nbi(...) ISOMEM_ACL_FOR(EXTENDED_AMO, _atomic_swap_nbi, __VA_ARGS__)
#define aclshmem_atomic_fetch_inc(...) ISOMEM_ACL_FOR(AMO, _atomic_fetch_inc, __VA_ARGS__)
#define aclshmem_atomic_inc(...) ISOMEM_ACL_FOR(AMO, _atomic_inc, __VA_ARGS__)
#define aclshmem_atomic_fetch_add(...) ISOMEM_ACL_FOR(AMO, _atomic_fetch_add, __VA_ARGS__)
#define aclshmem_atomic_add(...) ISOMEM_ACL_FOR(AMO, _atomic_add, __VA_ARGS__)
#define aclshmem_atomic_fetch_inc_nbi(...) ISOMEM_ACL_FOR(AMO, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define aclshmem_atomic_compare_swap(...) ISOMEM_ACL_FOR(AMO, _atomic_compare_swap, __VA_ARGS__)
#define aclshmem_atomic_fetch_add_nbi(...) ISOMEM_ACL_FOR(AMO, _atomic_fetch_add_nbi, __VA_ARGS__)
#define aclshmem_atomic_compare_swap_nbi(...) \
    ISOMEM_ACL_FOR(AMO, _atomic_compare_swap_nbi, __VA_ARGS__)
#define aclshmem_atomic_and(...) ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_and, __VA_ARGS__)
#define aclshmem_atomic_fetch_and(...) ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_fetch_and, __VA_ARGS__)
#define aclshmem_atomic_or(...) ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_or, __VA_ARGS__)
#define aclshmem_atomic_fetch_or(...) ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_fetch_or, __VA_ARGS__)
#define aclshmem_atomic_xor(...) ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_xor, __VA_ARGS__)
#define aclshmem_atomic_fetch_xor(...) ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_fetch_xor, __VA_ARGS__)
#define aclshmem_atomic_fetch_and_nbi(...) \
    ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_fetch_and_nbi, __VA_ARGS__)
#define aclshmem_atomic_fetch_or_nbi(...) \
    ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_fetch_or_nbi, __VA_ARGS__)
#define aclshmem_atomic_fetch_xor_nbi(...) \
    ISOMEM_ACL_FOR(BITWISE_AMO, _atomic_fetch_xor_nbi, __VA_ARGS__)
#define aclshmem_wait_until(...) ISOMEM_ACL_FOR(WAIT, _wait_until, __VA_ARGS__)
#define aclshmem_test(...) ISOMEM_ACL_FOR(WAIT, _test, __VA_ARGS__)
#define aclshmem_wait_until_all(...) ISOMEM_ACL_FOR(WAIT, _wait_until_all, __VA_ARGS__)
#define aclshmem_wait_until_all_vector(...) \
    ISOMEM_ACL_FOR(WAIT, _wait_until_all_vector, __VA_ARGS__)
#define aclshmem_wait_until_any(...) ISOMEM_ACL_FOR(WAIT, _wait_until_any, __VA_ARGS__)
#define aclshmem_wait_until_any_vector(...) \
    ISOMEM_ACL_FOR(WAIT, _wait_until_any_vector, __VA_ARGS__)
#define aclshmem_wait_until_some(...) ISOMEM_ACL_FOR(WAIT, _wait_until_some, __VA_ARGS__)
#define aclshmem_wait_until_some_vector(...) \
    ISOMEM_ACL_FOR(WAIT, _wait_until_some_vector, __VA_ARGS__)
#define aclshmem_test_all(...) ISOMEM_ACL_FOR(WAIT, _test_all, __VA_ARGS__)
#define aclshmem_test_all_vector(...) ISOMEM_ACL_FOR(WAIT, _test_all_vector, __VA_ARGS__)
#define aclshmem_test_any(...) ISOMEM_ACL_FOR(WAIT, _test_any, __VA_ARGS__)
#define aclshmem_test_any_vector(...) ISOMEM_ACL_FOR(WAIT, _test_any_vector, __VA_ARGS__)
#define aclshmem_test_some(...) ISOMEM_ACL_FOR(WAIT, _test_some, __VA_ARGS__)
#define aclshmem_test_some_vector(...) ISOMEM_ACL_FOR(WAIT, _test_some_vector, __VA_ARGS__)
/* clang-format on */

#endif
