/* Not for programs: the two 16-bit floating-point types. They compute in float, whose precision
 * makes rounding twice harmless for the basic operations. */
#ifndef ISOMEM_EMULATOR_HALVES_H
#define ISOMEM_EMULATOR_HALVES_H

#include <cuda_runtime.h>

#define ISOMEM_BOTH __host__ __device__ inline

namespace isomem_emulator
{
template <int Fraction> struct narrow {
    static constexpr int bias = (1 << (14 - Fraction)) - 1;
    static constexpr unsigned infinity = (2 * bias + 1) << Fraction;
    unsigned short bits;

    narrow() = default;

    /* Rounds to the nearest, and a tie to even. */
    ISOMEM_BOTH narrow(double value)
    {
        auto wide = __builtin_bit_cast(unsigned long long, value);
        int exponent = int(wide >> 52 & 2047) - 1023 + bias;
        int shift = 52 - Fraction + (exponent < 1 ? 1 - exponent : 0);
        unsigned long long digits = (wide << 12 >> 12) | 1ULL << 52, result = 0;
        if (shift < 54)
            result = ((digits + (1ULL << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift) +
                     (exponent < 1 ? 0 : (exponent - 1ULL) << Fraction);
        result =
            value != value ? 0x7fff : (result < infinity ? result : infinity) | wide >> 63 << 15;
        bits = static_cast<unsigned short>(result);
    }

    ISOMEM_BOTH operator float() const
    {
        unsigned rest = bits & 0x7fffU, sign = unsigned(bits >> 15) << 31;
        float shifted = __builtin_bit_cast(float, sign | rest << (23 - Fraction) |
                                                      (rest >= infinity ? 255U << 23 : 0));
        return shifted * __builtin_bit_cast(float, unsigned(254 - bias) << 23);
    }

/* clang-format off */
#define ISOMEM_OPERATOR(sign) \
    template <class T, class = decltype(T::infinity)> \
    friend ISOMEM_BOTH narrow operator sign(narrow a, T b) { return float(a) sign float(b); } \
    ISOMEM_BOTH narrow &operator sign##=(narrow b) { return *this = *this sign b; }
    ISOMEM_OPERATOR(+)
    ISOMEM_OPERATOR(-)
    ISOMEM_OPERATOR(*)
    ISOMEM_OPERATOR(/)
#undef ISOMEM_OPERATOR
    /* clang-format on */
    ISOMEM_BOTH narrow operator-() const { return -float(*this); }
};

template <class T> struct alignas(4) half_pair {
    T x, y;
};
} // namespace isomem_emulator

/* clang-format off */
#define ISOMEM_HALF(T, name) \
    ISOMEM_BOTH T __float2##name(float x) { return x; } \
    ISOMEM_BOTH T __float2##name##_rn(float x) { return x; } \
    ISOMEM_BOTH T __double2##name(double x) { return x; } \
    ISOMEM_BOTH float __##name##2float(T x) { return x; } \
    ISOMEM_BOTH unsigned short __##name##_as_ushort(T x) { return x.bits; } \
    ISOMEM_BOTH T __ushort_as_##name(unsigned short x) { return __builtin_bit_cast(T, x); } \
    ISOMEM_BOTH T##2 __floats2##name##2_rn(float x, float y) { return {x, y}; } \
    ISOMEM_BOTH float2 __##name##22float2(T##2 x) { return {x.x, x.y}; } \
    ISOMEM_BOTH T __hadd(T a, T b) { return a + b; } \
    ISOMEM_BOTH T __hsub(T a, T b) { return a - b; } \
    ISOMEM_BOTH T __hmul(T a, T b) { return a * b; } \
    ISOMEM_BOTH T __hdiv(T a, T b) { return a / b; } \
    ISOMEM_BOTH T##2 __hadd2(T##2 a, T##2 b) { return {a.x + b.x, a.y + b.y}; } \
    ISOMEM_BOTH T##2 __hmul2(T##2 a, T##2 b) { return {a.x * b.x, a.y * b.y}; }
/* clang-format on */

#endif
