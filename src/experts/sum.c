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

/* ---- bfloat16 alone ----
 *
 * The sums stay in registers, and all terms are read side by side. A word holds two values, which
 * widen and narrow with no shuffle. */

#define PREFETCH_AHEAD (2 * KIB) /* moebench: the rows of 7168 values */
#define LANES 16
#define LINES 2 /* of each term, in one step */
typedef uint32_t words __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef float reals __attribute__((vector_size(LANES * 4)));

/* Rounds two sums into each word, as bfloat16_narrow() does. A NaN needs no care: unless a weight
 * is one, it is quiet and has nothing in its lower half. The loop is bound by its instructions, and
 * this saves a third of them (bench/workloads: moe). */
typedef void narrowing(words *dest, const reals *low, const reals *high);

static inline void narrow_any(words *dest, const reals *low, const reals *high)
{
    words first = (words)*low, second = (words)*high;
    *dest = (first + 0x7fff + (first >> 16 & 1)) >> 16 |
            ((second + 0x7fff + (second >> 16 & 1)) & 0xffff0000);
}

#if defined(__x86_64__)
/* Gathers the halves that are kept and those that are dropped, and rounds both values at once. */
VECTOR_512_TARGET static inline void narrow_512(words *dest, const reals *low, const reals *high)
{
    const __m512i swap = _mm512_set4_epi32(0x0d0c0f0e, 0x09080b0a, 0x05040706, 0x01000302),
                  one = _mm512_set1_epi16(1);
    const __mmask64 lower = 0x3333333333333333;
    __m512i kept = _mm512_mask_shuffle_epi8((__m512i)*high, lower, (__m512i)*low, swap),
            dropped = _mm512_mask_shuffle_epi8((__m512i)*low, ~lower, (__m512i)*high, swap);
    __mmask32 goes_up =
        _mm512_cmpgt_epu16_mask(dropped | (kept & one), _mm512_set1_epi16(INT16_MIN));
    *dest = (words)_mm512_mask_add_epi16(kept, goes_up, kept, one);
}
#else
#define narrow_512 narrow_any
#endif

ALWAYS_INLINE void add_lines(reals *low, reals *high, const struct term *term, size_t line,
                             bool has_weight)
{
    _Pragma("GCC unroll 4") for (int i = 0; i < LINES; i++)
    {
        __builtin_prefetch(
            (void *)((uintptr_t)term->values + (line + i) * sizeof(words) + PREFETCH_AHEAD));
        words pairs = ((const words *)term->values)[line + i];
        if (!has_weight && term->rewrites)
            cache_rewrite_line((const words *)term->values + line + i);
        reals first = (reals)(pairs << 16), second = (reals)(pairs & 0xffff0000);
        low[i] += has_weight ? first * term->weight : first;
        high[i] += has_weight ? second * term->weight : second;
    }
}

/* Returns how many of the row's values it has done. */
ALWAYS_INLINE size_t sum_bfloat16(const struct sum *sum, const struct term *terms, size_t count,
                                  narrowing *narrow)
{
    size_t lines = size_round_down(sum->hidden / 2 / LANES, LINES);
    words *dest = sum->dest;
    for (size_t line = 0; line < lines; line += LINES) {
        reals low[LINES] = {0}, high[LINES] = {0};
        _Pragma("GCC unroll 2") for (const struct term *term = terms; term < terms + count; term++)
        {
            if (float_to_bits(term->weight) == float_to_bits(1))
                add_lines(low, high, term, line, false);
            else
                add_lines(low, high, term, line, true);
        }
        _Pragma("GCC unroll 4") for (int i = 0; i < LINES; i++)
            narrow(&dest[line + i], &low[i], &high[i]);
    }
    return lines * 2 * LANES;
}

ALWAYS_INLINE void sum_either(const struct sum *sum, narrowing *narrow)
{
    const struct term *terms = sum->terms;
    bool is_plain = sum->type == SHMEMX_ROW_BFLOAT16;
    for (size_t i = 0; i < sum->count; i++)
        is_plain &=
            terms[i].type == SHMEMX_ROW_BFLOAT16 && !terms[i].scales && !isnan(terms[i].weight);
    /* A copy of two terms stays in registers. */
    size_t done = !is_plain ? 0
                  : sum->count == 2
                      ? sum_bfloat16(sum, (struct term[]){terms[0], terms[1]}, 2, narrow)
                      : sum_bfloat16(sum, terms, sum->count, narrow);
    sum_any(sum, done);
    for (size_t i = 0; i < sum->count; i++) {
        size_t bytes = row_type_bytes(terms[i].type);
        if (terms[i].rewrites)
            cache_rewrite((const char *)terms[i].values + done * bytes,
                          (sum->hidden - done) * bytes);
    }
}

VECTOR_BASE_TARGET static void sum_base(const struct sum *sum) { sum_either(sum, narrow_any); }
VECTOR_256_TARGET static void sum_256(const struct sum *sum) { sum_either(sum, narrow_any); }
VECTOR_512_TARGET static void sum_512(const struct sum *sum) { sum_either(sum, narrow_512); }

void sum_run(const struct sum *sum, enum vector_level level)
{
    static void (*const by_level[VECTOR_LEVELS])(const struct sum *) = {sum_base, sum_256, sum_512};
    struct float_mode mode;
    float_mode_enter(&mode, FLOAT_UNIT_VECTOR);
    by_level[level](sum);
    float_mode_leave(&mode);
}
