/* Not for programs: inline forms of the smallest routines of <shmem.h>.
 *
 * Each is one range check and one instruction. Whatever fails the check goes to isomem_call_*(),
 * which calls the routine of the same name in the library, or a profiler's. These definitions only
 * serve inlining, so a profiler may define the routines again. */
#ifndef ISOMEM_INLINE_H
#define ISOMEM_INLINE_H

#include <isomem/fast.h>

#define ISOMEM_DECLARE_CALL(result, name, op, T, parameters, arguments)                            \
    result isomem_call##name parameters;
ISOMEM_INLINE_ROUTINES(ISOMEM_DECLARE_CALL)
#undef ISOMEM_DECLARE_CALL
void isomem_call_fence(void);
void isomem_call_quiet(void);

#if defined(__OPTIMIZE__) && !defined(ISOMEM_NO_INLINE) && !defined(__CUDA_ARCH__)

#define ISOMEM_INLINE extern __inline __attribute__((__gnu_inline__))

/* clang-format off */
#define ISOMEM_INLINE_UPDATE(name, T, parameters, arguments, access) \
    ISOMEM_INLINE void shmem##name parameters \
    { \
        uintptr_t at; \
        if (isomem_fast_find(dest, pe, &at)) \
            access; \
        else \
            isomem_call##name arguments; \
    }

#define ISOMEM_INLINE_FETCH(name, T, parameters, arguments, is_fast, access) \
    ISOMEM_INLINE T shmem##name parameters \
    { \
        uintptr_t at; \
        T old; \
        if (is_fast) \
            access; \
        else \
            old = isomem_call##name arguments; \
        return old; \
    }

#define ISOMEM_LIST(...) __VA_ARGS__

/* A fetching atomic, and its nonblocking form, whose result may be for GPU memory. */
#define ISOMEM_INLINE_ATOMIC(name, T, parameters, arguments, is_fast, access) \
    ISOMEM_INLINE_FETCH(name, T, parameters, arguments, is_fast, access) \
    ISOMEM_INLINE void shmem##name##_nbi(T *fetch, ISOMEM_LIST parameters) \
    { \
        uintptr_t at; \
        T old; \
        if (fetch && !isomem_fast.gpu_buffers && is_fast) { \
            access; \
            *fetch = old; \
        } else { \
            isomem_call##name##_nbi(fetch, ISOMEM_LIST arguments); \
        } \
    }

#define ISOMEM_INLINE_MODIFY(name, T, parameters, arguments, access) \
    ISOMEM_INLINE_ATOMIC(name, T, parameters, arguments, isomem_fast_find(dest, pe, &at), access)

#define ISOMEM_INLINE_ELEMENT(unused, N, T) \
    ISOMEM_INLINE_UPDATE(N##_p, T, (T *dest, T value, int pe), (dest, value, pe), \
                         *(volatile T *)at = value) \
    ISOMEM_INLINE_FETCH(N##_g, T, (const T *source, int pe), (source, pe), \
                        isomem_fast_find(source, pe, &at), old = *(const volatile T *)at)

#define ISOMEM_INLINE_EXTENDED(unused, N, T) \
    ISOMEM_INLINE_ATOMIC(N##_atomic_fetch, T, (const T *source, int pe), (source, pe), \
                         __builtin_expect(++isomem_fetches != 0, 1) && \
                             isomem_fast_find(source, pe, &at), \
                         __atomic_load((T *)at, &old, __ATOMIC_ACQUIRE)) \
    ISOMEM_INLINE_UPDATE(N##_atomic_set, T, (T *dest, T value, int pe), (dest, value, pe), \
                         __atomic_store((T *)at, &value, __ATOMIC_RELEASE)) \
    ISOMEM_INLINE_MODIFY(N##_atomic_swap, T, (T *dest, T value, int pe), (dest, value, pe), \
                         __atomic_exchange((T *)at, &value, &old, __ATOMIC_ACQ_REL))

#define ISOMEM_INLINE_OPERATOR(op, N, T) \
    ISOMEM_INLINE_UPDATE(N##_atomic##op, T, (T *dest, T value, int pe), (dest, value, pe), \
                         __atomic_fetch##op((T *)at, value, __ATOMIC_ACQ_REL)) \
    ISOMEM_INLINE_MODIFY(N##_atomic_fetch##op, T, (T *dest, T value, int pe), (dest, value, pe), \
                         old = __atomic_fetch##op((T *)at, value, __ATOMIC_ACQ_REL))

#define ISOMEM_INLINE_STANDARD(unused, N, T) \
    ISOMEM_INLINE_UPDATE(N##_atomic_inc, T, (T *dest, int pe), (dest, pe), \
                         __atomic_fetch_add((T *)at, 1, __ATOMIC_ACQ_REL)) \
    ISOMEM_INLINE_MODIFY(N##_atomic_fetch_inc, T, (T *dest, int pe), (dest, pe), \
                         old = __atomic_fetch_add((T *)at, 1, __ATOMIC_ACQ_REL)) \
    ISOMEM_INLINE_MODIFY(N##_atomic_compare_swap, T, (T *dest, T cond, T value, int pe), \
                         (dest, cond, value, pe), \
                         old = __sync_val_compare_and_swap((T *)at, cond, value))

ISOMEM_RMA_TYPES(ISOMEM_INLINE_ELEMENT, )
ISOMEM_EXTENDED_AMO_TYPES(ISOMEM_INLINE_EXTENDED, )
ISOMEM_AMO_TYPES(ISOMEM_INLINE_STANDARD, )
ISOMEM_AMO_TYPES(ISOMEM_INLINE_OPERATOR, _add)
ISOMEM_BITWISE_AMO_TYPES(ISOMEM_INLINE_OPERATOR, _and)
ISOMEM_BITWISE_AMO_TYPES(ISOMEM_INLINE_OPERATOR, _or)
ISOMEM_BITWISE_AMO_TYPES(ISOMEM_INLINE_OPERATOR, _xor)
/* clang-format on */

ISOMEM_INLINE void shmem_fence(void)
{
    if (__builtin_expect(__atomic_load_n(&isomem_fast.quiet_is_fence, __ATOMIC_RELAXED), 1))
        isomem_fence_stores();
    else
        isomem_call_fence();
}

ISOMEM_INLINE void shmem_quiet(void)
{
    if (__builtin_expect(__atomic_load_n(&isomem_fast.quiet_is_fence, __ATOMIC_RELAXED), 1))
        isomem_fence_all();
    else
        isomem_call_quiet();
}

#endif
#endif
