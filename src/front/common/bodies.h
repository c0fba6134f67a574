/* A table: for each operation in <isomem/routines.h>, the function of routine.h that it calls. An
 * entry is an expression. It uses the routine's parameters by name, and `self` for the routine. */
#pragma once

#include "front/common/routine.h"

#include <isomem/order.h>
#include <isomem/routines.h>

/* clang-format off */
/* The initializer of `self`. */
#define SELF(name, T, ctx) {ctx, name, CALLER, sizeof(T), ELEMENT_TYPE(T)}

#define AS_TEST(T) ((T)-1 < (T)1 ? WAIT_SIGNED : 0)
#define AS_WAIT(T) ((T)-1 < (T)1 ? WAIT_BLOCKING | WAIT_SIGNED : WAIT_BLOCKING)
#define ADD_OF(T) (ISOMEM_ORDER_OF(T) == ISOMEM_ORDER_FLOAT ? ATOMIC_ADD_FLOAT : ATOMIC_ADD)
#define MIN_OF(T) (ATOMIC_MIN + ISOMEM_ORDER_OF(T))
#define MAX_OF(T) (ATOMIC_MAX + ISOMEM_ORDER_OF(T))
#define REDUCE_TYPE(T) \
    _Generic((T)0, float: REDUCE_FLOAT, double: REDUCE_DOUBLE, long double: REDUCE_LONG_DOUBLE, \
             isomem_complexf: REDUCE_COMPLEX_FLOAT, isomem_complexd: REDUCE_COMPLEX_DOUBLE, \
             default: (__real__(T)-1 < 1 ? REDUCE_INT8 : REDUCE_UINT8) + __builtin_ctz(sizeof(T)))

#define BODY_put(T) routine_put(self, dest, source, nelems, pe, RMA_BLOCKING)
#define BODY_put_nbi(T) routine_put(self, dest, source, nelems, pe, RMA_NBI)
#define BODY_get(T) routine_get(self, dest, source, nelems, pe, RMA_BLOCKING)
#define BODY_get_nbi(T) routine_get(self, dest, source, nelems, pe, RMA_NBI)
#define BODY_p(T) routine_p(self, dest, &value, pe)
#define BODY_g(T) *(T *)routine_g(self, &(T){0}, source, pe)
#define BODY_iput(T) routine_strided(self, true, dest, source, dst, sst, 1, nelems, pe)
#define BODY_ibput(T) routine_strided(self, true, dest, source, dst, sst, bsize, nblocks, pe)
#define BODY_iget(T) routine_strided(self, false, dest, source, dst, sst, 1, nelems, pe)
#define BODY_ibget(T) routine_strided(self, false, dest, source, dst, sst, bsize, nblocks, pe)
#define BODY_put_signal(T) \
    routine_put_signal(self, dest, source, nelems, sig_addr, signal, sig_op, pe, RMA_BLOCKING)
#define BODY_put_signal_nbi(T) \
    routine_put_signal(self, dest, source, nelems, sig_addr, signal, sig_op, pe, RMA_NBI)
#define BODY_signal_set(T) \
    routine_put_signal(self, NULL, NULL, 0, sig_addr, signal, SHMEM_SIGNAL_SET, pe, RMA_BLOCKING)
#define BODY_signal_add(T) \
    routine_put_signal(self, NULL, NULL, 0, sig_addr, signal, SHMEM_SIGNAL_ADD, pe, RMA_BLOCKING)

#define BODY_atomic_fetch(T) \
    *(T *)routine_atomic(self, ATOMIC_FETCH, &(T){0}, source, NULL, NULL, pe, RMA_BLOCKING)
#define BODY_atomic_swap(T) \
    *(T *)routine_atomic(self, ATOMIC_SWAP, &(T){0}, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_compare_swap(T) \
    *(T *)routine_atomic(self, ATOMIC_COMPARE_SWAP, &(T){0}, dest, &cond, &value, pe, RMA_BLOCKING)
#define BODY_atomic_fetch_inc(T) \
    *(T *)routine_atomic(self, ATOMIC_ADD, &(T){0}, dest, NULL, &(T){1}, pe, RMA_BLOCKING)
#define BODY_atomic_fetch_add(T) \
    *(T *)routine_atomic(self, ADD_OF(T), &(T){0}, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_fetch_min(T) \
    *(T *)routine_atomic(self, MIN_OF(T), &(T){0}, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_fetch_max(T) \
    *(T *)routine_atomic(self, MAX_OF(T), &(T){0}, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_fetch_and(T) \
    *(T *)routine_atomic(self, ATOMIC_AND, &(T){0}, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_fetch_or(T) \
    *(T *)routine_atomic(self, ATOMIC_OR, &(T){0}, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_fetch_xor(T) \
    *(T *)routine_atomic(self, ATOMIC_XOR, &(T){0}, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_fetch_nbi(T) \
    routine_atomic(self, ATOMIC_FETCH, fetch, source, NULL, NULL, pe, RMA_NBI)
#define BODY_atomic_swap_nbi(T) \
    routine_atomic(self, ATOMIC_SWAP, fetch, dest, NULL, &value, pe, RMA_NBI)
#define BODY_atomic_compare_swap_nbi(T) \
    routine_atomic(self, ATOMIC_COMPARE_SWAP, fetch, dest, &cond, &value, pe, RMA_NBI)
#define BODY_atomic_fetch_inc_nbi(T) \
    routine_atomic(self, ATOMIC_ADD, fetch, dest, NULL, &(T){1}, pe, RMA_NBI)
#define BODY_atomic_fetch_add_nbi(T) \
    routine_atomic(self, ADD_OF(T), fetch, dest, NULL, &value, pe, RMA_NBI)
#define BODY_atomic_fetch_min_nbi(T) \
    routine_atomic(self, MIN_OF(T), fetch, dest, NULL, &value, pe, RMA_NBI)
#define BODY_atomic_fetch_max_nbi(T) \
    routine_atomic(self, MAX_OF(T), fetch, dest, NULL, &value, pe, RMA_NBI)
#define BODY_atomic_fetch_and_nbi(T) \
    routine_atomic(self, ATOMIC_AND, fetch, dest, NULL, &value, pe, RMA_NBI)
#define BODY_atomic_fetch_or_nbi(T) \
    routine_atomic(self, ATOMIC_OR, fetch, dest, NULL, &value, pe, RMA_NBI)
#define BODY_atomic_fetch_xor_nbi(T) \
    routine_atomic(self, ATOMIC_XOR, fetch, dest, NULL, &value, pe, RMA_NBI)
#define BODY_atomic_set(T) \
    routine_atomic(self, ATOMIC_SET, NULL, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_inc(T) \
    routine_atomic(self, ATOMIC_ADD, NULL, dest, NULL, &(T){1}, pe, RMA_BLOCKING)
#define BODY_atomic_add(T) \
    routine_atomic(self, ADD_OF(T), NULL, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_min(T) \
    routine_atomic(self, MIN_OF(T), NULL, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_max(T) \
    routine_atomic(self, MAX_OF(T), NULL, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_and(T) \
    routine_atomic(self, ATOMIC_AND, NULL, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_or(T) \
    routine_atomic(self, ATOMIC_OR, NULL, dest, NULL, &value, pe, RMA_BLOCKING)
#define BODY_atomic_xor(T) \
    routine_atomic(self, ATOMIC_XOR, NULL, dest, NULL, &value, pe, RMA_BLOCKING)

#define BODY_wait_until(T) routine_one(self, AS_WAIT(T), ivar, cmp, &cmp_value)
#define BODY_wait_until_all(T) routine_all(self, AS_WAIT(T), ivars, nelems, status, cmp, &cmp_value)
#define BODY_wait_until_all_vector(T) \
    routine_all(self, AS_WAIT(T) | WAIT_VECTOR, ivars, nelems, status, cmp, cmp_values)
#define BODY_wait_until_any(T) routine_any(self, AS_WAIT(T), ivars, nelems, status, cmp, &cmp_value)
#define BODY_wait_until_any_vector(T) \
    routine_any(self, AS_WAIT(T) | WAIT_VECTOR, ivars, nelems, status, cmp, cmp_values)
#define BODY_wait_until_some(T) \
    routine_some(self, AS_WAIT(T), ivars, nelems, indices, status, cmp, &cmp_value)
#define BODY_wait_until_some_vector(T) \
    routine_some(self, AS_WAIT(T) | WAIT_VECTOR, ivars, nelems, indices, status, cmp, cmp_values)
#define BODY_test(T) routine_one(self, AS_TEST(T), ivar, cmp, &cmp_value)
#define BODY_test_all(T) routine_all(self, AS_TEST(T), ivars, nelems, status, cmp, &cmp_value)
#define BODY_test_all_vector(T) \
    routine_all(self, AS_TEST(T) | WAIT_VECTOR, ivars, nelems, status, cmp, cmp_values)
#define BODY_test_any(T) routine_any(self, AS_TEST(T), ivars, nelems, status, cmp, &cmp_value)
#define BODY_test_any_vector(T) \
    routine_any(self, AS_TEST(T) | WAIT_VECTOR, ivars, nelems, status, cmp, cmp_values)
#define BODY_test_some(T) \
    routine_some(self, AS_TEST(T), ivars, nelems, indices, status, cmp, &cmp_value)
#define BODY_test_some_vector(T) \
    routine_some(self, AS_TEST(T) | WAIT_VECTOR, ivars, nelems, indices, status, cmp, cmp_values)

#define BODY_broadcast(T) routine_broadcast(self, team, dest, source, nelems, PE_root)
#define BODY_collect(T) routine_exchange(self, team, STEP_COLLECT, dest, source, 1, 1, nelems)
#define BODY_fcollect(T) routine_exchange(self, team, STEP_FCOLLECT, dest, source, 1, 1, nelems)
#define BODY_alltoall(T) routine_exchange(self, team, STEP_ALLTOALL, dest, source, 1, 1, nelems)
#define BODY_alltoalls(T) \
    routine_exchange(self, team, STEP_ALLTOALL, dest, source, dst, sst, nelems)
#define BODY_and_reduce(T) \
    routine_reduce(self, team, STEP_ALLREDUCE, REDUCE_AND, REDUCE_TYPE(T), dest, source, nelems)
#define BODY_or_reduce(T) \
    routine_reduce(self, team, STEP_ALLREDUCE, REDUCE_OR, REDUCE_TYPE(T), dest, source, nelems)
#define BODY_xor_reduce(T) \
    routine_reduce(self, team, STEP_ALLREDUCE, REDUCE_XOR, REDUCE_TYPE(T), dest, source, nelems)
#define BODY_min_reduce(T) \
    routine_reduce(self, team, STEP_ALLREDUCE, REDUCE_MIN, REDUCE_TYPE(T), dest, source, nelems)
#define BODY_max_reduce(T) \
    routine_reduce(self, team, STEP_ALLREDUCE, REDUCE_MAX, REDUCE_TYPE(T), dest, source, nelems)
#define BODY_sum_reduce(T) \
    routine_reduce(self, team, STEP_ALLREDUCE, REDUCE_SUM, REDUCE_TYPE(T), dest, source, nelems)
#define BODY_prod_reduce(T) \
    routine_reduce(self, team, STEP_ALLREDUCE, REDUCE_PROD, REDUCE_TYPE(T), dest, source, nelems)
#define BODY_sum_inscan(T) \
    routine_reduce(self, team, STEP_INSCAN, REDUCE_SUM, REDUCE_TYPE(T), dest, source, nelems)
#define BODY_sum_exscan(T) \
    routine_reduce(self, team, STEP_EXSCAN, REDUCE_SUM, REDUCE_TYPE(T), dest, source, nelems)
/* clang-format on */
