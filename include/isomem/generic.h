/* Not for programs: the type-generic names of <shmem.h>, as C11 macros or C++ overloads. */
#ifndef ISOMEM_GENERIC_H
#define ISOMEM_GENERIC_H

#if defined(__cplusplus)
extern "C++" {

#define ISOMEM_OVERLOAD(result, name, op, T, parameters, arguments)                                \
    static inline result shmem##op parameters { return shmem##name arguments; }
#define ISOMEM_CONTEXT_OVERLOAD(result, name, op, T, parameters, arguments)                        \
    static inline result shmem##op(shmem_ctx_t ctx, ISOMEM_UNPACK parameters)                      \
    {                                                                                              \
        return shmem_ctx##name(ctx, ISOMEM_UNPACK arguments);                                      \
    }

ISOMEM_CONTEXT_OVERLOADS(ISOMEM_OVERLOAD)
ISOMEM_CONTEXT_OVERLOADS(ISOMEM_CONTEXT_OVERLOAD)
ISOMEM_PLAIN_OVERLOADS(ISOMEM_OVERLOAD)
ISOMEM_SIGNALS(ISOMEM_CONTEXT_OVERLOAD)
ISOMEM_OLD_EXTENDED_AMO_TYPES(ISOMEM_OLD_EXTENDED_AMO, ISOMEM_OVERLOAD)
ISOMEM_INTS(ISOMEM_OLD_AMO, ISOMEM_OVERLOAD)

static inline int shmem_sync(shmem_team_t team) { return shmem_team_sync(team); }
}
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L

#define ISOMEM_CASE(op, N, T) , T : shmem##N##op
#define ISOMEM_CONTEXT_CASE(op, N, T) , T : shmem_ctx##N##op

/* clang-format off */
#define ISOMEM_PLAIN(table, op, pointer, ...) \
    _Generic(*(pointer) table(ISOMEM_CASE, op))(pointer, __VA_ARGS__)
#define ISOMEM_TEAM(table, op, team, pointer, ...) \
    _Generic(*(pointer) table(ISOMEM_CASE, op))(team, pointer, __VA_ARGS__)
#define ISOMEM_CONTEXT(table, op, ctx, pointer, ...) \
    _Generic(*(pointer) table(ISOMEM_CONTEXT_CASE, op))(ctx, pointer, __VA_ARGS__)

/* One argument more than ISOMEM_TAKES_n expects is a context. */
#define ISOMEM_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define ISOMEM_TAKES_2(table, op, ...) \
    ISOMEM_NINTH(0, 0, 0, 0, 0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_3(table, op, ...) \
    ISOMEM_NINTH(0, 0, 0, 0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_4(table, op, ...) \
    ISOMEM_NINTH(0, 0, 0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_5(table, op, ...) \
    ISOMEM_NINTH(0, 0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_6(table, op, ...) \
    ISOMEM_NINTH(0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_7(table, op, ...) \
    ISOMEM_NINTH(__VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)

#define shmem_g(...) ISOMEM_TAKES_2(ISOMEM_RMA_DISTINCT, _g, __VA_ARGS__)
#define shmem_p(...) ISOMEM_TAKES_3(ISOMEM_RMA_DISTINCT, _p, __VA_ARGS__)
#define shmem_put(...) ISOMEM_TAKES_4(ISOMEM_RMA_DISTINCT, _put, __VA_ARGS__)
#define shmem_get(...) ISOMEM_TAKES_4(ISOMEM_RMA_DISTINCT, _get, __VA_ARGS__)
#define shmem_put_nbi(...) ISOMEM_TAKES_4(ISOMEM_RMA_DISTINCT, _put_nbi, __VA_ARGS__)
#define shmem_get_nbi(...) ISOMEM_TAKES_4(ISOMEM_RMA_DISTINCT, _get_nbi, __VA_ARGS__)
#define shmem_iput(...) ISOMEM_TAKES_6(ISOMEM_RMA_DISTINCT, _iput, __VA_ARGS__)
#define shmem_iget(...) ISOMEM_TAKES_6(ISOMEM_RMA_DISTINCT, _iget, __VA_ARGS__)
#define shmem_ibput(...) ISOMEM_TAKES_7(ISOMEM_RMA_DISTINCT, _ibput, __VA_ARGS__)
#define shmem_ibget(...) ISOMEM_TAKES_7(ISOMEM_RMA_DISTINCT, _ibget, __VA_ARGS__)
#define shmem_put_signal(...) ISOMEM_TAKES_7(ISOMEM_RMA_DISTINCT, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) ISOMEM_TAKES_7(ISOMEM_RMA_DISTINCT, _put_signal_nbi, __VA_ARGS__)

#define shmem_atomic_fetch(...) \
    ISOMEM_TAKES_2(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_set(...) ISOMEM_TAKES_3(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) \
    ISOMEM_TAKES_3(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) \
    ISOMEM_TAKES_3(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) \
    ISOMEM_TAKES_2(ISOMEM_AMO_DISTINCT, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_inc(...) ISOMEM_TAKES_2(ISOMEM_AMO_DISTINCT, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) \
    ISOMEM_TAKES_3(ISOMEM_AMO_DISTINCT, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_add(...) ISOMEM_TAKES_3(ISOMEM_AMO_DISTINCT, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) \
    ISOMEM_TAKES_3(ISOMEM_AMO_DISTINCT, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) \
    ISOMEM_TAKES_4(ISOMEM_AMO_DISTINCT, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_AMO_DISTINCT, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) \
    ISOMEM_TAKES_5(ISOMEM_AMO_DISTINCT, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) \
    ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_or(...) ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) \
    ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_xor(...) ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) \
    ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until, __VA_ARGS__)
#define shmem_test(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test, __VA_ARGS__)
#define shmem_wait_until_all(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) \
    ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) \
    ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) \
    ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test_all(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_all, __VA_ARGS__)
#define shmem_test_all_vector(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_all_vector, __VA_ARGS__)
#define shmem_test_any(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_any, __VA_ARGS__)
#define shmem_test_any_vector(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_any_vector, __VA_ARGS__)
#define shmem_test_some(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_some, __VA_ARGS__)
#define shmem_test_some_vector(...) \
    ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_some_vector, __VA_ARGS__)

#define shmem_broadcast(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _broadcast, __VA_ARGS__)
#define shmem_collect(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _collect, __VA_ARGS__)
#define shmem_fcollect(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _alltoalls, __VA_ARGS__)
#define shmem_min_reduce(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _min_reduce, __VA_ARGS__)
#define shmem_max_reduce(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _max_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) ISOMEM_TEAM(ISOMEM_BITWISE_DISTINCT, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) ISOMEM_TEAM(ISOMEM_BITWISE_DISTINCT, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) ISOMEM_TEAM(ISOMEM_BITWISE_DISTINCT, _xor_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) ISOMEM_TEAM(ISOMEM_SUM_DISTINCT, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) ISOMEM_TEAM(ISOMEM_SUM_DISTINCT, _prod_reduce, __VA_ARGS__)
#define shmem_sum_inscan(...) ISOMEM_TEAM(ISOMEM_SUM_DISTINCT, _sum_inscan, __VA_ARGS__)
#define shmem_sum_exscan(...) ISOMEM_TEAM(ISOMEM_SUM_DISTINCT, _sum_exscan, __VA_ARGS__)

#define shmem_fetch(...) ISOMEM_PLAIN(ISOMEM_OLD_EXTENDED_AMO_TYPES, _fetch, __VA_ARGS__)
#define shmem_set(...) ISOMEM_PLAIN(ISOMEM_OLD_EXTENDED_AMO_TYPES, _set, __VA_ARGS__)
#define shmem_swap(...) ISOMEM_PLAIN(ISOMEM_OLD_EXTENDED_AMO_TYPES, _swap, __VA_ARGS__)
#define shmem_cswap(...) ISOMEM_PLAIN(ISOMEM_INTS, _cswap, __VA_ARGS__)
#define shmem_finc(...) ISOMEM_PLAIN(ISOMEM_INTS, _finc, __VA_ARGS__)
#define shmem_inc(...) ISOMEM_PLAIN(ISOMEM_INTS, _inc, __VA_ARGS__)
#define shmem_fadd(...) ISOMEM_PLAIN(ISOMEM_INTS, _fadd, __VA_ARGS__)
#define shmem_add(...) ISOMEM_PLAIN(ISOMEM_INTS, _add, __VA_ARGS__)

#define shmem_signal_set(...) \
    ISOMEM_NINTH(0, 0, 0, 0, __VA_ARGS__, shmem_ctx_signal_set, shmem_signal_set, 0)(__VA_ARGS__)
#define shmem_signal_add(...) \
    ISOMEM_NINTH(0, 0, 0, 0, __VA_ARGS__, shmem_ctx_signal_add, shmem_signal_add, 0)(__VA_ARGS__)
#define shmem_sync(...) \
    ISOMEM_NINTH(0, 0, 0, 0, __VA_ARGS__, shmem_sync, 0, 0, shmem_team_sync, 0)(__VA_ARGS__)
/* clang-format on */

#endif
#endif
