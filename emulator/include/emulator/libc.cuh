/* Not for programs: what kernels have of the C library. It comes before the C++ library's headers,
 * so that namespace std gets these overloads too. */
#ifndef ISOMEM_EMULATOR_LIBC_CUH
#define ISOMEM_EMULATOR_LIBC_CUH

#include <emulator/math_list.h>

extern "C" {
#define ISOMEM_DECLARE(name)                                                                       \
    __device__ double name(double);                                                                \
    __device__ float name##f(float);
ISOMEM_EMULATOR_MATH_1(ISOMEM_DECLARE)
#undef ISOMEM_DECLARE
#define ISOMEM_DECLARE(name)                                                                       \
    __device__ double name(double, double);                                                        \
    __device__ float name##f(float, float);
ISOMEM_EMULATOR_MATH_2(ISOMEM_DECLARE)
#undef ISOMEM_DECLARE

__device__ int printf(const char *format, ...);
__device__ __attribute__((noreturn)) void isomem_assert_fail(const char *text, const char *file,
                                                             unsigned line, const char *function);

/* clang's <new> needs these two. A kernel that calls them is refused when it is compiled. */
__device__ void *malloc(size_t bytes);
__device__ void free(void *address);

__device__ __forceinline__ __attribute__((noreturn)) void
__assert_fail(const char *text, const char *file, unsigned line, const char *function)
{
    isomem_assert_fail(text, file, line, function);
}
}

static __device__ __forceinline__ void *memcpy(void *dest, const void *source, size_t bytes)
{
    return __builtin_memcpy(dest, source, bytes);
}

static __device__ __forceinline__ void *memset(void *dest, int value, size_t bytes)
{
    return __builtin_memset(dest, value, bytes);
}

/* clang-format off */
static __device__ __forceinline__ int abs(int x) { return x < 0 ? -x : x; }
static __device__ __forceinline__ long labs(long x) { return x < 0 ? -x : x; }
static __device__ __forceinline__ long long llabs(long long x) { return x < 0 ? -x : x; }
static __device__ __forceinline__ float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static __device__ __forceinline__ double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
static __device__ __forceinline__ float rsqrtf(float x) { return 1 / sqrtf(x); }
static __device__ __forceinline__ double rsqrt(double x) { return 1 / sqrt(x); }
static __device__ __forceinline__ float __expf(float x) { return expf(x); }
static __device__ __forceinline__ float __logf(float x) { return logf(x); }
static __device__ __forceinline__ float __sinf(float x) { return sinf(x); }
static __device__ __forceinline__ float __cosf(float x) { return cosf(x); }
static __device__ __forceinline__ float __powf(float x, float y) { return powf(x, y); }
static __device__ __forceinline__ float __fdividef(float x, float y) { return x / y; }
static __device__ __forceinline__ float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
static __device__ __forceinline__ float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
static __device__ __forceinline__ float __int2float_rn(int x) { return float(x); }
static __device__ __forceinline__ int __float2int_rn(float x) { return __nvvm_f2i_rn(x); }
static __device__ __forceinline__ void sincosf(float x, float *s, float *c) { *s = sinf(x), *c = cosf(x); }
static __device__ __forceinline__ void sincos(double x, double *s, double *c) { *s = sin(x), *c = cos(x); }
/* clang-format on */

#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

template <class A, class B>
__host__ __device__ constexpr auto min(A a, B b) -> decltype(A() * 1 + B())
{
    using common = decltype(a + b);
    return common(b) < common(a) || a != a ? common(b) : common(a);
}

template <class A, class B>
__host__ __device__ constexpr auto max(A a, B b) -> decltype(A() * 1 + B())
{
    using common = decltype(a + b);
    return common(b) > common(a) || a != a ? common(b) : common(a);
}

#endif
