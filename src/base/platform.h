/* What differs between compilers and processors, and arithmetic that every layer needs. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* The default model costs a function call for each access from a shared library. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define CACHE_LINE 64
/* Processors fetch lines in pairs, so words with different writers stay this far apart. */
#define CACHE_PAIR 128

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

static inline size_t size_min(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t size_max(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t size_round_down(size_t size, size_t unit) { return size / unit * unit; }
static inline size_t size_divide_up(size_t size, size_t unit) { return (size + unit - 1) / unit; }

static inline size_t size_round_up(size_t size, size_t unit)
{
    return size_divide_up(size, unit) * unit;
}

/* Saturates, so that an overflow fails the range check that follows. */
static inline size_t size_multiply(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#else
#error "isomem runs on x86-64 and aarch64"
#endif
}

/* Hot loops are compiled once for each level, and cpu_vector_level() picks one. */
enum vector_level { VECTOR_BASE, VECTOR_256, VECTOR_512, VECTOR_LEVELS };

#define VECTOR_BASE_TARGET
#if defined(__x86_64__)
#define VECTOR_256_TARGET __attribute__((target("avx2")))
#define VECTOR_512_TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#else
#define VECTOR_256_TARGET
#define VECTOR_512_TARGET
#endif

static inline enum vector_level cpu_vector_level(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return VECTOR_512;
    if (__builtin_cpu_supports("avx2"))
        return VECTOR_256;
#endif
    return VECTOR_BASE;
}
