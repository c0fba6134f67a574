/* IEEE half and bfloat16 to and from float, rounding to nearest even. No branches, so that loops
 * over them vectorise on every processor. */
#pragma once

#include "base/platform.h"

union float_bits {
    float value;
    uint32_t bits;
};

ALWAYS_INLINE float float_from_bits(uint32_t bits)
{
    return (union float_bits){.bits = bits}.value;
}
ALWAYS_INLINE uint32_t float_to_bits(float value) { return (union float_bits){value}.bits; }

ALWAYS_INLINE uint32_t bits_select(bool condition, uint32_t then, uint32_t otherwise)
{
    return otherwise ^ ((then ^ otherwise) & -(uint32_t)condition);
}

#define FLOAT_INFINITY 0x7f800000U
#define FLOAT_MAGNITUDE 0x7fffffffU

ALWAYS_INLINE float bfloat16_widen(uint16_t value)
{
    return float_from_bits((uint32_t)value << 16);
}

/* The result is in the upper half. A NaN stays one only if its lower half is zero. */
ALWAYS_INLINE uint32_t bfloat16_round(uint32_t bits) { return bits + 0x7fff + (bits >> 16 & 1); }

ALWAYS_INLINE uint16_t bfloat16_narrow(float value)
{
    uint32_t bits = float_to_bits(value), rounded = bfloat16_round(bits);
    return (uint16_t)(bits_select((bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY, bits | 0x400000,
                                  rounded) >>
                      16);
}

ALWAYS_INLINE float half_widen(uint16_t value)
{
    uint32_t magnitude = value & 0x7fffU;
    uint32_t normal = (magnitude << 13) + bits_select(magnitude >= 0x7c00, 224U << 23, 112U << 23);
    uint32_t subnormal = float_to_bits((float)(int32_t)magnitude * 0x1p-24F);
    return float_from_bits((value & 0x8000U) << 16 |
                           bits_select(magnitude < 0x400, subnormal, normal));
}

ALWAYS_INLINE uint16_t half_narrow(float value)
{
    uint32_t bits = float_to_bits(value), magnitude = bits & FLOAT_MAGNITUDE;
    uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* The last bit of a float near 0.5 is worth a half's smallest step, so the addition rounds. */
    uint32_t subnormal = float_to_bits(float_from_bits(magnitude) + 0.5F) - float_to_bits(0.5F);
    uint32_t special = bits_select(magnitude > FLOAT_INFINITY, 0x7e00, 0x7c00);
    uint32_t finite = bits_select(magnitude < 113U << 23, subnormal, normal);
    return (uint16_t)((bits >> 16 & 0x8000) |
                      bits_select(magnitude >= 143U << 23, special, finite));
}
