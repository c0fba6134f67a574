/* The sum of rows that are all bfloat16, for one width of vector. The sums stay in registers, and
 * all terms are read side by side. A word holds two values, which widen and narrow with no shuffle.
 *
 * sum.c includes this once for each width, because gcc passes a vector that is wider than the
 * registers through the stack, at ten times the cost. It first defines WIDTH, in bits, TARGET, and
 * VECTORS, which is how many of each term one step takes. */

#define words WITH_WIDTH(words, WIDTH)
#define reals WITH_WIDTH(reals, WIDTH)
#define narrow WITH_WIDTH(narrow, WIDTH)
#define add_step WITH_WIDTH(add_step, WIDTH)
#define sum_steps WITH_WIDTH(sum_steps, WIDTH)

typedef uint32_t words __attribute__((vector_size(WIDTH / 8), aligned(1), may_alias));
typedef float reals __attribute__((vector_size(WIDTH / 8)));

/* Rounds two sums into each word, as bfloat16_narrow() does. A NaN needs no care: unless a weight
 * is one, it is quiet and has nothing in its lower half. */
TARGET ALWAYS_INLINE words narrow(words low, words high)
{
#if WIDTH == 512
    /* Gathers the halves that are kept and those that are dropped, and rounds both values at once.
     * That saves a third of the loop's instructions (bench/workloads: moe). */
    const __m512i swap = _mm512_set4_epi32(0x0d0c0f0e, 0x09080b0a, 0x05040706, 0x01000302),
                  one = _mm512_set1_epi16(1);
    const __mmask64 lower = 0x3333333333333333;
    __m512i kept = _mm512_mask_shuffle_epi8((__m512i)high, lower, (__m512i)low, swap),
            dropped = _mm512_mask_shuffle_epi8((__m512i)low, ~lower, (__m512i)high, swap);
    __mmask32 goes_up =
        _mm512_cmpgt_epu16_mask(dropped | (kept & one), _mm512_set1_epi16(INT16_MIN));
    return (words)_mm512_mask_add_epi16(kept, goes_up, kept, one);
#else
    return (low + 0x7fff + (low >> 16 & 1)) >> 16 |
           ((high + 0x7fff + (high >> 16 & 1)) & 0xffff0000);
#endif
}

TARGET ALWAYS_INLINE void add_step(reals *low, reals *high, const struct term *term, size_t first,
                                   bool has_weight)
{
    const words *values = (const words *)term->values + first;
    float weight = term->weight;
    bool rewrites = !has_weight && term->rewrites;
    _Pragma("GCC unroll 4") for (size_t i = 0; i < VECTORS; i++)
    {
        bool begins_line = i * sizeof(words) % CACHE_LINE == 0;
        if (begins_line)
            __builtin_prefetch((void *)((uintptr_t)(values + i) + PREFETCH_AHEAD));
        words pairs = values[i];
        if (begins_line && rewrites)
            cache_rewrite_line(values + i);
        reals even = (reals)(pairs << 16), odd = (reals)(pairs & 0xffff0000);
        low[i] += has_weight ? even * weight : even;
        high[i] += has_weight ? odd * weight : odd;
    }
}

TARGET ALWAYS_INLINE size_t sum_steps(const struct sum *sum, const struct term *terms, size_t count)
{
    size_t each = sizeof(words) / sizeof(uint16_t),
           vectors = size_round_down(sum->hidden / each, VECTORS);
    words *dest = sum->dest;
    for (size_t first = 0; first < vectors; first += VECTORS) {
        reals low[VECTORS] = {0}, high[VECTORS] = {0};
        _Pragma("GCC unroll 2") for (const struct term *term = terms; term < terms + count; term++)
        {
            if (float_to_bits(term->weight) == float_to_bits(1))
                add_step(low, high, term, first, false);
            else
                add_step(low, high, term, first, true);
        }
        _Pragma("GCC unroll 4") for (size_t i = 0; i < VECTORS; i++) dest[first + i] =
            narrow((words)low[i], (words)high[i]);
    }
    return vectors * each;
}

/* Returns how many of the row's values it has done. A copy of two terms stays in registers. */
TARGET static size_t WITH_WIDTH(sum_bfloat16, WIDTH)(const struct sum *sum)
{
    const struct term *terms = sum->terms;
    return sum->count == 2 ? sum_steps(sum, (struct term[]){terms[0], terms[1]}, 2)
                           : sum_steps(sum, terms, sum->count);
}

#undef words
#undef reals
#undef narrow
#undef add_step
#undef sum_steps
#undef WIDTH
#undef TARGET
#undef VECTORS
