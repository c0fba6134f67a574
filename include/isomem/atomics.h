/* The atomics that OpenSHMEM lacks. <shmemx.h> includes them. */
#ifndef ISOMEM_ATOMICS_H
#define ISOMEM_ATOMICS_H

#include <isomem/combine.h>
#include <shmem.h>

/** @defgroup shmemx_atomic_add Makes atomic sums of floats, minima and maxima on another PE
 *
 * These calls combine the symmetric `dest` on PE `pe` with `value`. TYPE is float or double, and
 * for a minimum or a maximum it may also be an integer of 4 or 8 bytes. The forms that fetch
 * nothing are complete after a quiet. All are atomic with each other and with the standard's
 * atomics.
 *
 * In a minimum or a maximum a NaN wins, and -0 is below +0. A sum rounds to nearest, keeps
 * subnormal numbers and traps on nothing, whatever the floating-point mode is.
 *
 * Each call also has a name for every TYPE, such as shmemx_float_atomic_add(). A generic name takes
 * an optional context as its first argument, and a typed name does so if it starts with
 * shmemx_ctx_.
 *
 * @return The value that `dest` had before the call, from the fetch forms. The _nbi forms put it in
 * `*fetch`, where it is after a quiet.
 * @{ */
#ifdef ISOMEM_DOXYGEN
void shmemx_atomic_add(TYPE *dest, TYPE value, int pe);
void shmemx_atomic_min(TYPE *dest, TYPE value, int pe);
void shmemx_atomic_max(TYPE *dest, TYPE value, int pe);
TYPE shmemx_atomic_fetch_add(TYPE *dest, TYPE value, int pe);
TYPE shmemx_atomic_fetch_min(TYPE *dest, TYPE value, int pe);
TYPE shmemx_atomic_fetch_max(TYPE *dest, TYPE value, int pe);
void shmemx_atomic_fetch_add_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
void shmemx_atomic_fetch_min_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
void shmemx_atomic_fetch_max_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
#endif
/** @} */

/* clang-format off */
/* These lists have the form of those in <isomem/routines.h>. */
#define ISOMEM_COMBINING_AMO(F, N, T, op) \
    F(void, N##_atomic##op, _atomic##op, T, (T *dest, T value, int pe), (dest, value, pe)) \
    F(T, N##_atomic_fetch##op, _atomic_fetch##op, T, (T *dest, T value, int pe), \
      (dest, value, pe)) \
    F(void, N##_atomic_fetch##op##_nbi, _atomic_fetch##op##_nbi, T, \
      (T *fetch, T *dest, T value, int pe), (fetch, dest, value, pe))
#define ISOMEM_ADD_AMO(F, N, T) ISOMEM_COMBINING_AMO(F, N, T, _add)
#define ISOMEM_ORDERED_AMO(F, N, T) \
    ISOMEM_COMBINING_AMO(F, N, T, _min) ISOMEM_COMBINING_AMO(F, N, T, _max)

#define ISOMEM_X_ROUTINES(F) \
    ISOMEM_FLOATS(ISOMEM_ADD_AMO, F) ISOMEM_EXTENDED_AMO_TYPES(ISOMEM_ORDERED_AMO, F)
#define ISOMEM_X_OVERLOADS(F) \
    ISOMEM_FLOATS(ISOMEM_ADD_AMO, F) ISOMEM_EXTENDED_AMO_DISTINCT(ISOMEM_ORDERED_AMO, F)

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Declares a routine, its form with a context, and the name by which its inline form calls it. */
#define ISOMEM_DECLARE(result, name, op, T, parameters, arguments) \
    result shmemx##name parameters; \
    result shmemx_ctx##name(shmem_ctx_t ctx, ISOMEM_UNPACK parameters); \
    result isomem_callx##name parameters;
ISOMEM_X_ROUTINES(ISOMEM_DECLARE)
#undef ISOMEM_DECLARE

/* The inline forms use the macros of <isomem/inline.h>, with an x before each name. */
#ifdef ISOMEM_INLINE
#define ISOMEM_ON_BITS(T, combine) \
    do { \
        uint64_t bits = 0; \
        __builtin_memcpy(&bits, &value, sizeof value); \
        bits = combine; \
        __builtin_memcpy(&old, &bits, sizeof old); \
    } while (0)
#define ISOMEM_INLINE_COMBINE(op, N, T, may_inline, combine) \
    ISOMEM_INLINE void shmemx##N##_atomic##op(T *dest, T value, int pe) \
    { \
        uintptr_t at; \
        T old; \
        if (may_inline && isomem_fast_find(dest, pe, &at)) \
            ISOMEM_ON_BITS(T, combine); \
        else \
            isomem_callx##N##_atomic##op(dest, value, pe); \
    } \
    ISOMEM_INLINE_ATOMIC(x##N##_atomic_fetch##op, T, (T *dest, T value, int pe), \
                         (dest, value, pe), may_inline && isomem_fast_find(dest, pe, &at), \
                         ISOMEM_ON_BITS(T, combine))
#define ISOMEM_INLINE_ADD(unused, N, T) \
    ISOMEM_INLINE_COMBINE(_add, N, T, __builtin_expect(isomem_float_mode_is_ordinary(), 1), \
                          isomem_word_add_float((void *)at, sizeof(T), bits))
#define ISOMEM_INLINE_ORDERED(unused, N, T) \
    ISOMEM_INLINE_COMBINE(_min, N, T, 1, \
                          isomem_word_extreme((void *)at, sizeof(T), bits, 0, ISOMEM_ORDER_OF(T))) \
    ISOMEM_INLINE_COMBINE(_max, N, T, 1, \
                          isomem_word_extreme((void *)at, sizeof(T), bits, 1, ISOMEM_ORDER_OF(T)))
ISOMEM_FLOATS(ISOMEM_INLINE_ADD, )
ISOMEM_EXTENDED_AMO_TYPES(ISOMEM_INLINE_ORDERED, )
#endif

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* The type-generic names are overloads in C++, and macros in C11. */
#if defined(ISOMEM_GENERIC_H) && defined(__cplusplus)
extern "C++" {
#define ISOMEM_X_OVERLOAD(result, name, op, T, parameters, arguments) \
    static inline result shmemx##op parameters { return shmemx##name arguments; } \
    static inline result shmemx##op(shmem_ctx_t ctx, ISOMEM_UNPACK parameters) \
    { \
        return shmemx_ctx##name(ctx, ISOMEM_UNPACK arguments); \
    }
ISOMEM_X_OVERLOADS(ISOMEM_X_OVERLOAD)
}
#elif defined(ISOMEM_TAKES_3)
#define ISOMEM_CASE_X(op, N, T) , T : shmemx##N##op
#define ISOMEM_CONTEXT_CASE_X(op, N, T) , T : shmemx_ctx##N##op
#define ISOMEM_X_ADD(X, op) ISOMEM_FLOATS(X##_X, op)
#define ISOMEM_X_ORDERED(X, op) ISOMEM_EXTENDED_AMO_DISTINCT(X##_X, op)

#define shmemx_atomic_add(...) ISOMEM_TAKES_3(ISOMEM_X_ADD, _atomic_add, __VA_ARGS__)
#define shmemx_atomic_min(...) ISOMEM_TAKES_3(ISOMEM_X_ORDERED, _atomic_min, __VA_ARGS__)
#define shmemx_atomic_max(...) ISOMEM_TAKES_3(ISOMEM_X_ORDERED, _atomic_max, __VA_ARGS__)
#define shmemx_atomic_fetch_add(...) ISOMEM_TAKES_3(ISOMEM_X_ADD, _atomic_fetch_add, __VA_ARGS__)
#define shmemx_atomic_fetch_min(...) \
    ISOMEM_TAKES_3(ISOMEM_X_ORDERED, _atomic_fetch_min, __VA_ARGS__)
#define shmemx_atomic_fetch_max(...) \
    ISOMEM_TAKES_3(ISOMEM_X_ORDERED, _atomic_fetch_max, __VA_ARGS__)
#define shmemx_atomic_fetch_add_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_X_ADD, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmemx_atomic_fetch_min_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_X_ORDERED, _atomic_fetch_min_nbi, __VA_ARGS__)
#define shmemx_atomic_fetch_max_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_X_ORDERED, _atomic_fetch_max_nbi, __VA_ARGS__)
#endif
/* clang-format on */

#endif
