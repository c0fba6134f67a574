/* Not for programs: the routines that exist for many types, each written once.
 *
 * A list calls F(result, _name, _operation, T, (parameters), (arguments)) for each routine. The
 * name lacks its prefix, and T is the element's type. Declarations, C++ overloads and the library's
 * definitions all come from here. N is a type's name and S a size, as in N##_put##S. */
#ifndef ISOMEM_ROUTINES_H
#define ISOMEM_ROUTINES_H

#include <isomem/types.h>

/* clang-format off */
#define ISOMEM_TRANSFERS(F, N, S, T, P) \
    F(void, N##_put##S, _put, T, (P *dest, const P *source, size_t nelems, int pe), \
      (dest, source, nelems, pe)) \
    F(void, N##_get##S, _get, T, (P *dest, const P *source, size_t nelems, int pe), \
      (dest, source, nelems, pe)) \
    F(void, N##_put##S##_nbi, _put_nbi, T, (P *dest, const P *source, size_t nelems, int pe), \
      (dest, source, nelems, pe)) \
    F(void, N##_get##S##_nbi, _get_nbi, T, (P *dest, const P *source, size_t nelems, int pe), \
      (dest, source, nelems, pe)) \
    F(void, N##_put##S##_signal, _put_signal, T, \
      (P *dest, const P *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, \
       int pe), \
      (dest, source, nelems, sig_addr, signal, sig_op, pe)) \
    F(void, N##_put##S##_signal_nbi, _put_signal_nbi, T, \
      (P *dest, const P *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, \
       int pe), \
      (dest, source, nelems, sig_addr, signal, sig_op, pe))

#define ISOMEM_STRIDED(F, N, S, T, P) \
    F(void, N##_iput##S, _iput, T, \
      (P *dest, const P *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
      (dest, source, dst, sst, nelems, pe)) \
    F(void, N##_iget##S, _iget, T, \
      (P *dest, const P *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
      (dest, source, dst, sst, nelems, pe)) \
    F(void, N##_ibput##S, _ibput, T, \
      (P *dest, const P *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, int \
       pe), \
      (dest, source, dst, sst, bsize, nblocks, pe)) \
    F(void, N##_ibget##S, _ibget, T, \
      (P *dest, const P *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, int \
       pe), \
      (dest, source, dst, sst, bsize, nblocks, pe))

#define ISOMEM_TYPED_RMA(F, N, T) ISOMEM_TRANSFERS(F, N, , T, T) ISOMEM_STRIDED(F, N, , T, T)
#define ISOMEM_SIZED_RMA(F, S) \
    ISOMEM_TRANSFERS(F, , S, char[(S) / 8], void) ISOMEM_STRIDED(F, , S, char[(S) / 8], void)

#define ISOMEM_ELEMENT(F, N, T) \
    F(void, N##_p, _p, T, (T *dest, T value, int pe), (dest, value, pe)) \
    F(T, N##_g, _g, T, (const T *source, int pe), (source, pe))

#define ISOMEM_EXTENDED_AMO(F, N, T) \
    F(T, N##_atomic_fetch, _atomic_fetch, T, (const T *source, int pe), (source, pe)) \
    F(void, N##_atomic_set, _atomic_set, T, (T *dest, T value, int pe), (dest, value, pe)) \
    F(T, N##_atomic_swap, _atomic_swap, T, (T *dest, T value, int pe), (dest, value, pe))

#define ISOMEM_EXTENDED_AMO_NBI(F, N, T) \
    F(void, N##_atomic_fetch_nbi, _atomic_fetch_nbi, T, (T *fetch, const T *source, int pe), \
      (fetch, source, pe)) \
    F(void, N##_atomic_swap_nbi, _atomic_swap_nbi, T, (T *fetch, T *dest, T value, int pe), \
      (fetch, dest, value, pe))

#define ISOMEM_AMO(F, N, T) \
    F(T, N##_atomic_compare_swap, _atomic_compare_swap, T, (T *dest, T cond, T value, int pe), \
      (dest, cond, value, pe)) \
    F(T, N##_atomic_fetch_inc, _atomic_fetch_inc, T, (T *dest, int pe), (dest, pe)) \
    F(void, N##_atomic_inc, _atomic_inc, T, (T *dest, int pe), (dest, pe)) \
    F(T, N##_atomic_fetch_add, _atomic_fetch_add, T, (T *dest, T value, int pe), \
      (dest, value, pe)) \
    F(void, N##_atomic_add, _atomic_add, T, (T *dest, T value, int pe), (dest, value, pe))

#define ISOMEM_AMO_NBI(F, N, T) \
    F(void, N##_atomic_compare_swap_nbi, _atomic_compare_swap_nbi, T, \
      (T *fetch, T *dest, T cond, T value, int pe), \
      (fetch, dest, cond, value, pe)) \
    F(void, N##_atomic_fetch_inc_nbi, _atomic_fetch_inc_nbi, T, (T *fetch, T *dest, int pe), \
      (fetch, dest, pe)) \
    F(void, N##_atomic_fetch_add_nbi, _atomic_fetch_add_nbi, T, \
      (T *fetch, T *dest, T value, int pe), \
      (fetch, dest, value, pe))

#define ISOMEM_BITWISE_AMO(F, N, T) \
    F(T, N##_atomic_fetch_and, _atomic_fetch_and, T, (T *dest, T value, int pe), \
      (dest, value, pe)) \
    F(T, N##_atomic_fetch_or, _atomic_fetch_or, T, (T *dest, T value, int pe), (dest, value, pe)) \
    F(T, N##_atomic_fetch_xor, _atomic_fetch_xor, T, (T *dest, T value, int pe), \
      (dest, value, pe)) \
    F(void, N##_atomic_and, _atomic_and, T, (T *dest, T value, int pe), (dest, value, pe)) \
    F(void, N##_atomic_or, _atomic_or, T, (T *dest, T value, int pe), (dest, value, pe)) \
    F(void, N##_atomic_xor, _atomic_xor, T, (T *dest, T value, int pe), (dest, value, pe))

#define ISOMEM_BITWISE_AMO_NBI(F, N, T) \
    F(void, N##_atomic_fetch_and_nbi, _atomic_fetch_and_nbi, T, \
      (T *fetch, T *dest, T value, int pe), \
      (fetch, dest, value, pe)) \
    F(void, N##_atomic_fetch_or_nbi, _atomic_fetch_or_nbi, T, \
      (T *fetch, T *dest, T value, int pe), \
      (fetch, dest, value, pe)) \
    F(void, N##_atomic_fetch_xor_nbi, _atomic_fetch_xor_nbi, T, \
      (T *fetch, T *dest, T value, int pe), \
      (fetch, dest, value, pe))

#define ISOMEM_SIGNALS(F) \
    F(void, _signal_set, _signal_set, uint64_t, (uint64_t *sig_addr, uint64_t signal, int pe), \
      (sig_addr, signal, pe)) \
    F(void, _signal_add, _signal_add, uint64_t, (uint64_t *sig_addr, uint64_t signal, int pe), \
      (sig_addr, signal, pe))

#define ISOMEM_WAITS(F, N, T) \
    F(void, N##_wait_until, _wait_until, T, (T *ivar, int cmp, T cmp_value), \
      (ivar, cmp, cmp_value)) \
    F(int, N##_test, _test, T, (T *ivar, int cmp, T cmp_value), (ivar, cmp, cmp_value)) \
    F(void, N##_wait_until_all, _wait_until_all, T, \
      (T *ivars, size_t nelems, const int *status, int cmp, T cmp_value), \
      (ivars, nelems, status, cmp, cmp_value)) \
    F(void, N##_wait_until_all_vector, _wait_until_all_vector, T, \
      (T *ivars, size_t nelems, const int *status, int cmp, const T *cmp_values), \
      (ivars, nelems, status, cmp, cmp_values)) \
    F(size_t, N##_wait_until_any, _wait_until_any, T, \
      (T *ivars, size_t nelems, const int *status, int cmp, T cmp_value), \
      (ivars, nelems, status, cmp, cmp_value)) \
    F(size_t, N##_wait_until_any_vector, _wait_until_any_vector, T, \
      (T *ivars, size_t nelems, const int *status, int cmp, const T *cmp_values), \
      (ivars, nelems, status, cmp, cmp_values)) \
    F(size_t, N##_wait_until_some, _wait_until_some, T, \
      (T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, T cmp_value), \
      (ivars, nelems, indices, status, cmp, cmp_value)) \
    F(size_t, N##_wait_until_some_vector, _wait_until_some_vector, T, \
      (T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, const T \
       *cmp_values), \
      (ivars, nelems, indices, status, cmp, cmp_values)) \
    F(int, N##_test_all, _test_all, T, \
      (T *ivars, size_t nelems, const int *status, int cmp, T cmp_value), \
      (ivars, nelems, status, cmp, cmp_value)) \
    F(int, N##_test_all_vector, _test_all_vector, T, \
      (T *ivars, size_t nelems, const int *status, int cmp, const T *cmp_values), \
      (ivars, nelems, status, cmp, cmp_values)) \
    F(size_t, N##_test_any, _test_any, T, \
      (T *ivars, size_t nelems, const int *status, int cmp, T cmp_value), \
      (ivars, nelems, status, cmp, cmp_value)) \
    F(size_t, N##_test_any_vector, _test_any_vector, T, \
      (T *ivars, size_t nelems, const int *status, int cmp, const T *cmp_values), \
      (ivars, nelems, status, cmp, cmp_values)) \
    F(size_t, N##_test_some, _test_some, T, \
      (T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, T cmp_value), \
      (ivars, nelems, indices, status, cmp, cmp_value)) \
    F(size_t, N##_test_some_vector, _test_some_vector, T, \
      (T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, const T \
       *cmp_values), \
      (ivars, nelems, indices, status, cmp, cmp_values))

#define ISOMEM_EXCHANGES(F, N, S, T, P) \
    F(int, N##_broadcast##S, _broadcast, T, \
      (shmem_team_t team, P *dest, const P *source, size_t nelems, int PE_root), \
      (team, dest, source, nelems, PE_root)) \
    F(int, N##_collect##S, _collect, T, \
      (shmem_team_t team, P *dest, const P *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_fcollect##S, _fcollect, T, \
      (shmem_team_t team, P *dest, const P *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_alltoall##S, _alltoall, T, \
      (shmem_team_t team, P *dest, const P *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_alltoalls##S, _alltoalls, T, \
      (shmem_team_t team, P *dest, const P *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
      (team, dest, source, dst, sst, nelems))

#define ISOMEM_TYPED_EXCHANGES(F, N, T) ISOMEM_EXCHANGES(F, N, , T, T)

#define ISOMEM_BITWISE_REDUCE(F, N, T) \
    F(int, N##_and_reduce, _and_reduce, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_or_reduce, _or_reduce, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_xor_reduce, _xor_reduce, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems))

#define ISOMEM_ORDERED_REDUCE(F, N, T) \
    F(int, N##_min_reduce, _min_reduce, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_max_reduce, _max_reduce, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems))

#define ISOMEM_SUM_REDUCE(F, N, T) \
    F(int, N##_sum_reduce, _sum_reduce, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_prod_reduce, _prod_reduce, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_sum_inscan, _sum_inscan, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems)) \
    F(int, N##_sum_exscan, _sum_exscan, T, \
      (shmem_team_t team, T *dest, const T *source, size_t nelems), \
      (team, dest, source, nelems))

#define ISOMEM_OLD_EXTENDED_AMO(F, N, T) \
    F(T, N##_fetch, _fetch, T, (const T *source, int pe), (source, pe)) \
    F(void, N##_set, _set, T, (T *dest, T value, int pe), (dest, value, pe)) \
    F(T, N##_swap, _swap, T, (T *dest, T value, int pe), (dest, value, pe))

#define ISOMEM_OLD_AMO(F, N, T) \
    F(T, N##_cswap, _cswap, T, (T *dest, T cond, T value, int pe), (dest, cond, value, pe)) \
    F(T, N##_finc, _finc, T, (T *dest, int pe), (dest, pe)) \
    F(void, N##_inc, _inc, T, (T *dest, int pe), (dest, pe)) \
    F(T, N##_fadd, _fadd, T, (T *dest, T value, int pe), (dest, value, pe)) \
    F(void, N##_add, _add, T, (T *dest, T value, int pe), (dest, value, pe))

#define ISOMEM_OLD_WAIT(F, N, T) \
    F(void, N##_wait, _wait, T, (T *ivar, T cmp_value), (ivar, cmp_value))

#define ISOMEM_OLD_EXCHANGES(F, S) \
    F(void, _broadcast##S, _set_broadcast, char[(S) / 8], \
      (void *dest, const void *source, size_t nelems, int PE_root, int PE_start, int \
       logPE_stride, int PE_size, long *pSync), \
      (dest, source, nelems, PE_root, PE_start, logPE_stride, PE_size, pSync)) \
    F(void, _collect##S, _set_collect, char[(S) / 8], \
      (void *dest, const void *source, size_t nelems, int PE_start, int logPE_stride, int \
       PE_size, long *pSync), \
      (dest, source, nelems, PE_start, logPE_stride, PE_size, pSync)) \
    F(void, _fcollect##S, _set_fcollect, char[(S) / 8], \
      (void *dest, const void *source, size_t nelems, int PE_start, int logPE_stride, int \
       PE_size, long *pSync), \
      (dest, source, nelems, PE_start, logPE_stride, PE_size, pSync)) \
    F(void, _alltoall##S, _set_alltoall, char[(S) / 8], \
      (void *dest, const void *source, size_t nelems, int PE_start, int logPE_stride, int \
       PE_size, long *pSync), \
      (dest, source, nelems, PE_start, logPE_stride, PE_size, pSync)) \
    F(void, _alltoalls##S, _set_alltoalls, char[(S) / 8], \
      (void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int PE_start, \
       int logPE_stride, int PE_size, long *pSync), \
      (dest, source, dst, sst, nelems, PE_start, logPE_stride, PE_size, pSync))

#define ISOMEM_TO_ALL(F, name, op, T) \
    F(void, name, op, T, \
      (T *dest, const T *source, int nreduce, int PE_start, int logPE_stride, int PE_size, T \
       *pWrk, long *pSync), \
      (dest, source, nreduce, PE_start, logPE_stride, PE_size, pWrk, pSync))

#define ISOMEM_OLD_BITWISE_REDUCE(F, N, T) \
    ISOMEM_TO_ALL(F, N##_and_to_all, _and_to_all, T) \
    ISOMEM_TO_ALL(F, N##_or_to_all, _or_to_all, T) \
    ISOMEM_TO_ALL(F, N##_xor_to_all, _xor_to_all, T)

#define ISOMEM_OLD_ORDERED_REDUCE(F, N, T) \
    ISOMEM_TO_ALL(F, N##_min_to_all, _min_to_all, T) \
    ISOMEM_TO_ALL(F, N##_max_to_all, _max_to_all, T)

#define ISOMEM_OLD_SUM_REDUCE(F, N, T) \
    ISOMEM_TO_ALL(F, N##_sum_to_all, _sum_to_all, T) \
    ISOMEM_TO_ALL(F, N##_prod_to_all, _prod_to_all, T)

/* Those that have an inline form, those that also take a context, and the rest. */
#define ISOMEM_INLINE_ROUTINES(F) \
    ISOMEM_RMA_TYPES(ISOMEM_ELEMENT, F) \
    ISOMEM_EXTENDED_AMO_TYPES(ISOMEM_EXTENDED_AMO, F) \
    ISOMEM_AMO_TYPES(ISOMEM_AMO, F) \
    ISOMEM_BITWISE_AMO_TYPES(ISOMEM_BITWISE_AMO, F) \
    ISOMEM_EXTENDED_AMO_TYPES(ISOMEM_EXTENDED_AMO_NBI, F) \
    ISOMEM_AMO_TYPES(ISOMEM_AMO_NBI, F) \
    ISOMEM_BITWISE_AMO_TYPES(ISOMEM_BITWISE_AMO_NBI, F)

#define ISOMEM_CONTEXT_ROUTINES(F) \
    ISOMEM_INLINE_ROUTINES(F) \
    ISOMEM_RMA_TYPES(ISOMEM_TYPED_RMA, F) \
    ISOMEM_SIZES(ISOMEM_SIZED_RMA, F) \
    ISOMEM_TRANSFERS(F, , mem, char, void) \
    ISOMEM_SIGNALS(F)

#define ISOMEM_WAIT_ROUTINES(F) ISOMEM_WAIT_TYPES(ISOMEM_WAITS, F)

#define ISOMEM_TEAM_ROUTINES(F) \
    ISOMEM_RMA_TYPES(ISOMEM_TYPED_EXCHANGES, F) \
    ISOMEM_EXCHANGES(F, , mem, char, void) \
    ISOMEM_BITWISE_TYPES(ISOMEM_BITWISE_REDUCE, F) \
    ISOMEM_RMA_TYPES(ISOMEM_ORDERED_REDUCE, F) \
    ISOMEM_SUM_TYPES(ISOMEM_SUM_REDUCE, F)

#define ISOMEM_DEPRECATED_ROUTINES(F) \
    ISOMEM_OLD_EXTENDED_AMO_TYPES(ISOMEM_OLD_EXTENDED_AMO, F) \
    ISOMEM_INTS(ISOMEM_OLD_AMO, F) \
    ISOMEM_WAIT_TYPES(ISOMEM_OLD_WAIT, F) \
    ISOMEM_OLD_WAIT(F, , long) \
    ISOMEM_OLD_EXCHANGES(F, 32) \
    ISOMEM_OLD_EXCHANGES(F, 64) \
    ISOMEM_OLD_BITWISE_TYPES(ISOMEM_OLD_BITWISE_REDUCE, F) \
    ISOMEM_OLD_ORDERED_TYPES(ISOMEM_OLD_ORDERED_REDUCE, F) \
    ISOMEM_OLD_SUM_TYPES(ISOMEM_OLD_SUM_REDUCE, F)

/* The routines of the one-per-type lists above for the distinct types only, with and without a
 * context. C++ overloads the operation's name for each. */
#define ISOMEM_CONTEXT_OVERLOADS(F) \
    ISOMEM_RMA_DISTINCT(ISOMEM_ELEMENT, F) \
    ISOMEM_RMA_DISTINCT(ISOMEM_TYPED_RMA, F) \
    ISOMEM_EXTENDED_AMO_DISTINCT(ISOMEM_EXTENDED_AMO, F) \
    ISOMEM_EXTENDED_AMO_DISTINCT(ISOMEM_EXTENDED_AMO_NBI, F) \
    ISOMEM_AMO_DISTINCT(ISOMEM_AMO, F) \
    ISOMEM_AMO_DISTINCT(ISOMEM_AMO_NBI, F) \
    ISOMEM_BITWISE_AMO_DISTINCT(ISOMEM_BITWISE_AMO, F) \
    ISOMEM_BITWISE_AMO_DISTINCT(ISOMEM_BITWISE_AMO_NBI, F)

#define ISOMEM_PLAIN_OVERLOADS(F) \
    ISOMEM_WAIT_DISTINCT(ISOMEM_WAITS, F) \
    ISOMEM_RMA_DISTINCT(ISOMEM_TYPED_EXCHANGES, F) \
    ISOMEM_BITWISE_DISTINCT(ISOMEM_BITWISE_REDUCE, F) \
    ISOMEM_RMA_DISTINCT(ISOMEM_ORDERED_REDUCE, F) \
    ISOMEM_SUM_DISTINCT(ISOMEM_SUM_REDUCE, F)
/* clang-format on */

#define ISOMEM_UNPACK(...) __VA_ARGS__

#endif
