/* The body of each operation in <isomem/routines.h>. A body uses the routine's parameters by name,
 * `call` for the routine's name, and `ctx` for its context. */
#pragma once

#include "front/common/calls.h"

#include <isomem/routines.h>

/* clang-format off */
#define CONTEXT context_from(ctx, call)
#define BYTES(T) size_multiply(nelems, sizeof(T))
#define IS_SIGNED(T) ((T)-1 < (T)1)

#define TRANSFER(way, T, flags) \
    ctx == SHMEM_CTX_DEFAULT ? call_##way(dest, source, BYTES(T), pe, flags, call) \
                             : rma_##way(CONTEXT, dest, source, BYTES(T), pe, flags, call)
#define PUT_SIGNAL(T, flags) \
    call_put_signal(CONTEXT, dest, source, BYTES(T), sig_addr, signal, sig_op, pe, flags, call)
#define STRIDED(T, put, block, blocks) \
    call_strided(CONTEXT, put, dest, source, dst, sst, block, blocks, sizeof(T), pe, call)

static inline uint64_t bits_of(const void *value, size_t bytes)
{
    uint64_t bits = 0;
    memcpy(&bits, value, bytes);
    return bits;
}

#define ATOMIC(T, word, kind, value, expected, fetched, flags) \
    call_atomic(CONTEXT, word, kind, sizeof(T), bits_of(&(T){value}, sizeof(T)), \
                bits_of(&(T){expected}, sizeof(T)), fetched, pe, flags, call)
#define FETCH(T, word, kind, value, expected) \
    T old; ATOMIC(T, word, kind, value, expected, &old, RMA_BLOCKING); return old

#define UNTIL(T, words, count, excluded, values, step, block) \
    &(struct wait_until){words, count, excluded, sizeof(T), IS_SIGNED(T), cmp, values, step, block, call}
#define UNTIL_SAME(T, block) UNTIL(T, ivars, nelems, status, &cmp_value, 0, block)
#define UNTIL_EACH(T, block) UNTIL(T, ivars, nelems, status, cmp_values, sizeof(T), block)

#define EXCHANGE(T, team, step, dst, sst) \
    call_exchange(team, step, dest, source, nelems, sizeof(T), dst, sst, call)
#define REDUCE_TYPE(T) \
    _Generic((T)0, float: REDUCE_FLOAT, double: REDUCE_DOUBLE, long double: REDUCE_LONG_DOUBLE, \
             isomem_complexf: REDUCE_COMPLEX_FLOAT, isomem_complexd: REDUCE_COMPLEX_DOUBLE, \
             default: (__real__(T)-1 < 1 ? REDUCE_INT8 : REDUCE_UINT8) + __builtin_ctz(sizeof(T)))
#define TEAM_REDUCE(T, step, op) \
    return call_reduce(team_from(team, call), step, dest, source, nelems, REDUCE_TYPE(T), op, call)

#define BODY_put(T) TRANSFER(put, T, RMA_BLOCKING)
#define BODY_put_nbi(T) TRANSFER(put, T, RMA_NBI)
#define BODY_get(T) TRANSFER(get, T, RMA_BLOCKING)
#define BODY_get_nbi(T) TRANSFER(get, T, RMA_NBI)
#define BODY_put_signal(T) PUT_SIGNAL(T, RMA_BLOCKING)
#define BODY_put_signal_nbi(T) PUT_SIGNAL(T, RMA_NBI)
#define BODY_iput(T) STRIDED(T, true, 1, nelems)
#define BODY_iget(T) STRIDED(T, false, 1, nelems)
#define BODY_ibput(T) STRIDED(T, true, bsize, nblocks)
#define BODY_ibget(T) STRIDED(T, false, bsize, nblocks)
#define BODY_p(T) rma_put(CONTEXT, dest, &value, sizeof(T), pe, RMA_BLOCKING, call)
#define BODY_g(T) \
    T value; rma_get(CONTEXT, &value, source, sizeof(T), pe, RMA_BLOCKING, call); return value
#define BODY_signal_set(T) \
    call_put_signal(CONTEXT, NULL, NULL, 0, sig_addr, signal, SHMEM_SIGNAL_SET, pe, 0, call)
#define BODY_signal_add(T) \
    call_put_signal(CONTEXT, NULL, NULL, 0, sig_addr, signal, SHMEM_SIGNAL_ADD, pe, 0, call)

#define BODY_atomic_fetch(T) FETCH(T, source, ATOMIC_FETCH, 0, 0)
#define BODY_atomic_fetch_nbi(T) ATOMIC(T, source, ATOMIC_FETCH, 0, 0, fetch, RMA_NBI)
#define BODY_atomic_swap(T) FETCH(T, dest, ATOMIC_SWAP, value, 0)
#define BODY_atomic_swap_nbi(T) ATOMIC(T, dest, ATOMIC_SWAP, value, 0, fetch, RMA_NBI)
#define BODY_atomic_compare_swap(T) FETCH(T, dest, ATOMIC_COMPARE_SWAP, value, cond)
#define BODY_atomic_compare_swap_nbi(T) \
    ATOMIC(T, dest, ATOMIC_COMPARE_SWAP, value, cond, fetch, RMA_NBI)
#define BODY_atomic_fetch_inc(T) FETCH(T, dest, ATOMIC_ADD, 1, 0)
#define BODY_atomic_fetch_inc_nbi(T) ATOMIC(T, dest, ATOMIC_ADD, 1, 0, fetch, RMA_NBI)
#define BODY_atomic_fetch_add(T) FETCH(T, dest, ATOMIC_ADD, value, 0)
#define BODY_atomic_fetch_add_nbi(T) ATOMIC(T, dest, ATOMIC_ADD, value, 0, fetch, RMA_NBI)
#define BODY_atomic_fetch_and(T) FETCH(T, dest, ATOMIC_AND, value, 0)
#define BODY_atomic_fetch_and_nbi(T) ATOMIC(T, dest, ATOMIC_AND, value, 0, fetch, RMA_NBI)
#define BODY_atomic_fetch_or(T) FETCH(T, dest, ATOMIC_OR, value, 0)
#define BODY_atomic_fetch_or_nbi(T) ATOMIC(T, dest, ATOMIC_OR, value, 0, fetch, RMA_NBI)
#define BODY_atomic_fetch_xor(T) FETCH(T, dest, ATOMIC_XOR, value, 0)
#define BODY_atomic_fetch_xor_nbi(T) ATOMIC(T, dest, ATOMIC_XOR, value, 0, fetch, RMA_NBI)
#define BODY_atomic_set(T) ATOMIC(T, dest, ATOMIC_SET, value, 0, NULL, RMA_BLOCKING)
#define BODY_atomic_inc(T) ATOMIC(T, dest, ATOMIC_ADD, 1, 0, NULL, RMA_BLOCKING)
#define BODY_atomic_add(T) ATOMIC(T, dest, ATOMIC_ADD, value, 0, NULL, RMA_BLOCKING)
#define BODY_atomic_and(T) ATOMIC(T, dest, ATOMIC_AND, value, 0, NULL, RMA_BLOCKING)
#define BODY_atomic_or(T) ATOMIC(T, dest, ATOMIC_OR, value, 0, NULL, RMA_BLOCKING)
#define BODY_atomic_xor(T) ATOMIC(T, dest, ATOMIC_XOR, value, 0, NULL, RMA_BLOCKING)

#define BODY_wait_until(T) wait_until_one(UNTIL(T, ivar, 1, NULL, &cmp_value, 0, true), NULL)
#define BODY_test(T) return wait_until_one(UNTIL(T, ivar, 1, NULL, &cmp_value, 0, false), NULL)
#define BODY_wait_until_all(T) wait_until_all(UNTIL_SAME(T, true))
#define BODY_wait_until_all_vector(T) wait_until_all(UNTIL_EACH(T, true))
#define BODY_wait_until_any(T) return wait_until_any(UNTIL_SAME(T, true))
#define BODY_wait_until_any_vector(T) return wait_until_any(UNTIL_EACH(T, true))
#define BODY_wait_until_some(T) return wait_until_some(UNTIL_SAME(T, true), indices)
#define BODY_wait_until_some_vector(T) return wait_until_some(UNTIL_EACH(T, true), indices)
#define BODY_test_all(T) return wait_until_all(UNTIL_SAME(T, false))
#define BODY_test_all_vector(T) return wait_until_all(UNTIL_EACH(T, false))
#define BODY_test_any(T) return wait_until_any(UNTIL_SAME(T, false))
#define BODY_test_any_vector(T) return wait_until_any(UNTIL_EACH(T, false))
#define BODY_test_some(T) return wait_until_some(UNTIL_SAME(T, false), indices)
#define BODY_test_some_vector(T) return wait_until_some(UNTIL_EACH(T, false), indices)

#define BODY_broadcast(T) \
    return call_broadcast(team_from(team, call), dest, source, BYTES(T), PE_root, false, call)
#define BODY_collect(T) return EXCHANGE(T, team_from(team, call), STEP_COLLECT, 1, 1)
#define BODY_fcollect(T) return EXCHANGE(T, team_from(team, call), STEP_FCOLLECT, 1, 1)
#define BODY_alltoall(T) return EXCHANGE(T, team_from(team, call), STEP_ALLTOALL, 1, 1)
#define BODY_alltoalls(T) return EXCHANGE(T, team_from(team, call), STEP_ALLTOALL, dst, sst)
#define BODY_and_reduce(T) TEAM_REDUCE(T, STEP_REDUCE, REDUCE_AND)
#define BODY_or_reduce(T) TEAM_REDUCE(T, STEP_REDUCE, REDUCE_OR)
#define BODY_xor_reduce(T) TEAM_REDUCE(T, STEP_REDUCE, REDUCE_XOR)
#define BODY_min_reduce(T) TEAM_REDUCE(T, STEP_REDUCE, REDUCE_MIN)
#define BODY_max_reduce(T) TEAM_REDUCE(T, STEP_REDUCE, REDUCE_MAX)
#define BODY_sum_reduce(T) TEAM_REDUCE(T, STEP_REDUCE, REDUCE_SUM)
#define BODY_prod_reduce(T) TEAM_REDUCE(T, STEP_REDUCE, REDUCE_PROD)
#define BODY_sum_inscan(T) TEAM_REDUCE(T, STEP_INSCAN, REDUCE_SUM)
#define BODY_sum_exscan(T) TEAM_REDUCE(T, STEP_EXSCAN, REDUCE_SUM)
/* clang-format on */
