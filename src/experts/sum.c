#include "experts/sum.h"

#include "base/float_mode.h"
#include "collective/float16.h"
#include "message/cache.h"

#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* So many values are summed at a time, in the first-level cache. */
#define PIECE 512

/* The program's rows need not be aligned. */
typedef float any_float __attribute__((aligned(1), may_alias));
typedef uint16_t any_16 __attribute__((aligned(1), may_alias));

#define EACH(i, count) _Pragma("omp simd") for (size_t i = 0; (i) < (count); (i)++)

/* ---- Any types ---- */

/* Its exponent and fraction, moved to where a half has them, give 1/256 of the value. */
ALWAYS_INLINE float e4m3_widen(uint8_t value)
{
    uint32_t magnitude = value & 0x7fU;
    uint32_t half = (value & 0x80U) << 8 | bits_select(magnitude == 0x7f, 0x7e00, magnitude << 7);
    return half_widen((uint16_t)half) * 256;
}

ALWAYS_INLINE void add_term(float *sums, const struct term *term, size_t first, size_t count,
                            float scale)
{
    const any_float *floats = (const any_float *)term->values;
    const any_16 *halves = (const any_16 *)term->values;
    const uint8_t *bytes = term->values;
    float weight = term->weight;
    if (term->type == SHMEMX_ROW_FLOAT) {
        EACH(i, count) sums[i] += floats[first + i] * scale * weight;
    } else if (term->type == SHMEMX_ROW_HALF) {
        EACH(i, count) sums[i] += half_widen(halves[first + i]) * scale * weight;
    } else if (term->type == SHMEMX_ROW_BFLOAT16) {
        EACH(i, count) sums[i] += bfloat16_widen(halves[first + i]) * scale * weight;
    } else if (term->type == SHMEMX_ROW_FLOAT8_E4M3) {
        EACH(i, count) sums[i] += e4m3_widen(bytes[first + i]) * scale * weight;
    } else {
        EACH(i, count) sums[i] += half_widen((uint16_t)(bytes[first + i] << 8)) * scale * weight;
    }
}

ALWAYS_INLINE void sum_any(const struct sum *sum, size_t first)
{
    any_16 *halves = sum->dest;
    for (size_t count; first < sum->hidden; first += count) {
        _Alignas(CACHE_LINE) float sums[PIECE];
        size_t block = first / sum->block;
        count = size_min((block + 1) * sum->block - first, PIECE);
        EACH(i, count) sums[i] = 0;
        for (const struct term *term = sum->terms; term < sum->terms + sum->count; term++)
            add_term(sums, term, first, count, term->scales ? term->scales[block] : 1);
        if (sum->type == SHMEMX_ROW_FLOAT) {
            memcpy((any_float *)sum->dest + first, sums, count * sizeof *sums);
        } else if (sum->type == SHMEMX_ROW_HALF) {
            EACH(i, count) halves[first + i] = half_narrow(sums[i]);
        } else {
            EACH(i, count) halves[first + i] = bfloat16_narrow(sums[i]);
        }
    }
}

/* ---- bfloat16 alone ---- */

#define PREFETCH_AHEAD (2 * KIB) /* moebench: the rows of 7168 values */
#define JOIN_WIDTH(name, width) name##_##width
#define WITH_WIDTH(name, width) JOIN_WIDTH(name, width)

#define WIDTH 128
#define TARGET VECTOR_BASE_TARGET
#define VECTORS 4
#include "experts/sum_bfloat16.h"

#if defined(__x86_64__)
#define WIDTH 256
#define TARGET VECTOR_256_TARGET
#define VECTORS 4
#include "experts/sum_bfloat16.h"

#define WIDTH 512
#define TARGET VECTOR_512_TARGET
#define VECTORS 2
#include "experts/sum_bfloat16.h"
#else
#define sum_bfloat16_256 sum_bfloat16_128
#define sum_bfloat16_512 sum_bfloat16_128
#endif

ALWAYS_INLINE void sum_either(const struct sum *sum, size_t (*sum_bfloat16)(const struct sum *))
{
    const struct term *terms = sum->terms;
    bool is_plain = sum->type == SHMEMX_ROW_BFLOAT16;
    for (size_t i = 0; i < sum->count; i++)
        is_plain &=
            terms[i].type == SHMEMX_ROW_BFLOAT16 && !terms[i].scales && !isnan(terms[i].weight);
    size_t done = is_plain ? sum_bfloat16(sum) : 0;
    sum_any(sum, done);
    for (size_t i = 0; i < sum->count; i++) {
        size_t bytes = row_type_bytes(terms[i].type);
        if (terms[i].rewrites)
            cache_rewrite((const char *)terms[i].values + done * bytes,
                          (sum->hidden - done) * bytes);
    }
}

VECTOR_BASE_TARGET static void sum_base(const struct sum *sum)
{
    sum_either(sum, sum_bfloat16_128);
}
VECTOR_256_TARGET static void sum_256(const struct sum *sum) { sum_either(sum, sum_bfloat16_256); }
VECTOR_512_TARGET static void sum_512(const struct sum *sum) { sum_either(sum, sum_bfloat16_512); }

void sum_run(const struct sum *sum, enum vector_level level)
{
    static void (*const by_level[VECTOR_LEVELS])(const struct sum *) = {sum_base, sum_256, sum_512};
    struct float_mode mode;
    float_mode_enter(&mode, FLOAT_UNIT_VECTOR);
    by_level[level](sum);
    float_mode_leave(&mode);
}
