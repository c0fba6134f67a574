/* Not for programs: the loops behind the atomics that processors lack. The inline calls and the
 * library both use them. Values are a word's bits, and each function returns the old ones. */
#ifndef ISOMEM_COMBINE_H
#define ISOMEM_COMBINE_H

#include <isomem/fast.h>
#include <isomem/order.h>

typedef uint32_t __attribute__((__may_alias__)) isomem_word32;
typedef uint64_t __attribute__((__may_alias__)) isomem_word64;

ISOMEM_HELPER uint64_t isomem_word_load(const void *word, unsigned bytes)
{
    return bytes == 4 ? __atomic_load_n((const isomem_word32 *)word, __ATOMIC_ACQUIRE)
                      : __atomic_load_n((const isomem_word64 *)word, __ATOMIC_ACQUIRE);
}

/* Stores `value` if the word still holds `*old`. Otherwise it returns 0, and updates `*old`. */
ISOMEM_HELPER int isomem_word_replace(void *word, unsigned bytes, uint64_t *old, uint64_t value)
{
    uint32_t narrow = (uint32_t)*old;
    int stored;
    if (bytes == 8)
        return __atomic_compare_exchange_n((isomem_word64 *)word, old, value, 1, __ATOMIC_ACQ_REL,
                                           __ATOMIC_ACQUIRE);
    stored = __atomic_compare_exchange_n((isomem_word32 *)word, &narrow, (uint32_t)value, 1,
                                         __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    *old = narrow;
    return stored;
}

/* A value that does not win costs one load, and leaves the cache line shared. */
ISOMEM_HELPER uint64_t isomem_word_extreme(void *word, unsigned bytes, uint64_t value, int is_max,
                                           int order)
{
    uint64_t old = isomem_word_load(word, bytes);
    while (isomem_replaces(value, old, bytes, is_max, order) &&
           !isomem_word_replace(word, bytes, &old, value)) {}
    return old;
}

#define ISOMEM_ADD_AS(T, sum, value)                                                               \
    do {                                                                                           \
        T a, b;                                                                                    \
        __builtin_memcpy(&a, &(sum), sizeof a);                                                    \
        __builtin_memcpy(&b, &(value), sizeof b);                                                  \
        a += b;                                                                                    \
        __builtin_memcpy(&(sum), &a, sizeof a);                                                    \
    } while (0)

/* Adds in the thread's floating-point mode, which the caller has made sure is the ordinary one. */
ISOMEM_HELPER uint64_t isomem_word_add_float(void *word, unsigned bytes, uint64_t value)
{
    uint64_t old, sum;
    /* The compiler must not fuse the sum with a product that the program passed. */
    __asm__("" : "+r"(value));
    old = isomem_word_load(word, bytes);
    do {
        sum = old;
        if (bytes == 4)
            ISOMEM_ADD_AS(float, sum, value);
        else
            ISOMEM_ADD_AS(double, sum, value);
    } while (!isomem_word_replace(word, bytes, &old, sum));
    return old;
}

/* Whether the caller's code rounds once and to nearest, keeps subnormals and traps on nothing. */
ISOMEM_HELPER int isomem_float_mode_is_ordinary(void)
{
#if defined(__x86_64__) && defined(__SSE2_MATH__)
    uint32_t mxcsr;
    __asm__ __volatile__("stmxcsr %0" : "=m"(mxcsr));
    return (mxcsr & ~0x3fU) == 0x1f80U; /* the low bits only record exceptions */
#elif defined(__aarch64__)
    uint64_t fpcr;
    __asm__ __volatile__("mrs %0, fpcr" : "=r"(fpcr));
    return !fpcr;
#else
    return 0;
#endif
}

#endif
