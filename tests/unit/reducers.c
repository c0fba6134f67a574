/* The operators at every vector width, and the 16-bit floats. */
#include "../api/elements.h"
#include "collective/float16.h"
#include "collective/reducer.h"
#include "listed.h"

#include <math.h>

#define LONGEST 150

static struct type type_of(int type, size_t bytes)
{
    return (struct type){type <= REDUCE_INT64         ? KIND_SIGNED
                         : type <= REDUCE_UINT64      ? KIND_UNSIGNED
                         : type <= REDUCE_LONG_DOUBLE ? KIND_REAL
                                                      : KIND_COMPLEX,
                         bytes};
}

static void check_combine(struct reducer reducer, struct type type, const char *op)
{
    static _Alignas(ELEMENT_MOST) char buffers[3][(LONGEST + 8) * ELEMENT_MOST];
    static _Alignas(ELEMENT_MOST) char expected[(LONGEST + 1) * ELEMENT_MOST];
    char *arrays[3];
    size_t count = draw(LONGEST + 1);
    for (int i = 0; i < 3; i++) {
        arrays[i] = buffers[i] + draw(8) * type.bytes;
        elements_make(type, arrays[i], count + 1, draw(UINT64_MAX));
    }
    char *out = arrays[draw(3)];
    memcpy(expected, out, (count + 1) * type.bytes);
    memcpy(expected, arrays[0], count * type.bytes);
    for (size_t at = 0; at < count * type.bytes; at += type.bytes)
        element_combine(type, op, expected + at, arrays[1] + at);
    reducer.combine(out, arrays[0], arrays[1], count);
    assert_true(elements_equal(type, out, expected, count + 1));
}

static struct reducer reducer_at(enum vector_level level, int type, int op)
{
    struct reducer reducer;
    assert_true(reducer_find_at(&reducer, level, type, op));
    return reducer;
}

LISTED_TEST(every_operator_agrees_with_plain_arithmetic)
{
    for (enum vector_level level = 0; level <= cpu_vector_level(); level++) {
        for (int type = 0; type < REDUCE_HALF; type++) {
            int ops = type <= REDUCE_UINT64        ? REDUCE_AVG
                      : type <= REDUCE_LONG_DOUBLE ? REDUCE_AND
                                                   : REDUCE_MIN;
            for (int round = 0; round < 20 * ops; round++) {
                struct reducer reducer = reducer_at(level, type, round % ops);
                check_combine(reducer, type_of(type, reducer.bytes), reduce_op_name(round % ops));
            }
        }
    }
}

LISTED_TEST(a_nan_wins_on_either_side_at_every_width)
{
    static const int types[] = {REDUCE_FLOAT, REDUCE_HALF, REDUCE_BFLOAT16};
    for (enum vector_level level = 0; level <= cpu_vector_level(); level++) {
        for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
            struct reducer reducer =
                reducer_at(level, types[i / 2], i % 2 ? REDUCE_MIN : REDUCE_MAX);
            /* All ones is a NaN in every format, and zeros are a number. */
            char sides[2][LONGEST * sizeof(float)] = {{0}};
            for (size_t at = 0; at < LONGEST; at++)
                memset(sides[draw(2)] + at * reducer.bytes, 0xff, reducer.bytes);
            reducer_update(&reducer, sides[0], sides[1], LONGEST);
            float results[LONGEST];
            memcpy(results, sides[0], sizeof results);
            if (reducer.widen)
                reducer.widen(results, sides[0], LONGEST);
            for (size_t at = 0; at < LONGEST; at++)
                assert_true(isnan(results[at]));
        }
    }
}

static const struct format {
    int type, fraction_bits, bias;
    uint16_t infinity;
} formats[] = {{REDUCE_HALF, 10, 15, 0x7c00}, {REDUCE_BFLOAT16, 7, 127, 0x7f80}};

/* By the definition, with infinity's code read as the next number in line. */
static double value_of(const struct format *format, unsigned code)
{
    int exponent = (int)(code >> format->fraction_bits);
    double fraction = ldexp(code & ((1U << format->fraction_bits) - 1), -format->fraction_bits);
    return ldexp(fraction + (exponent > 0), exponent + (exponent == 0) - format->bias);
}

static void check_format(const struct format *format, struct reducer reducer)
{
    static uint16_t codes[1 << 16], back[1 << 16];
    static float wide[1 << 16];
    for (size_t code = 0; code < COUNT_OF(codes); code++)
        codes[code] = (uint16_t)code;
    reducer.widen(wide, codes, COUNT_OF(codes));
    reducer.narrow(back, wide, COUNT_OF(codes));
    for (unsigned code = 0; code < COUNT_OF(codes); code++) {
        unsigned size = code & 0x7fff;
        double value = size == format->infinity ? INFINITY : value_of(format, size);
        if (size > format->infinity)
            assert_true(isnan(wide[code]) && (back[code] & 0x7fff) > format->infinity);
        else
            assert_true(wide[code] == (code == size ? value : -value) && back[code] == code);
    }

    /* Rounding changes only halfway between two numbers, so those places cover all floats. */
    for (unsigned code = 0; code < format->infinity; code++) {
        float middle = (float)((value_of(format, code) + value_of(format, code + 1)) / 2);
        float near[] = {nextafterf(middle, 0), middle, nextafterf(middle, INFINITY), -middle};
        unsigned even = code + code % 2;
        reducer.narrow(back, near, 4);
        assert_true(back[0] == code && back[1] == even && back[2] == code + 1 &&
                    back[3] == (even | 0x8000));
    }
    float extremes[] = {0x1.fffffep127F, float_from_bits(FLOAT_INFINITY + 1), 0x1p-149F};
    reducer.narrow(back, extremes, 3);
    assert_true(back[0] == format->infinity && back[1] > format->infinity && back[2] == 0);
}

LISTED_TEST(every_16_bit_float_converts_exactly_and_ties_go_to_even)
{
    for (enum vector_level level = 0; level <= cpu_vector_level(); level++)
        for (size_t i = 0; i < COUNT_OF(formats); i++)
            check_format(&formats[i], reducer_at(level, formats[i].type, REDUCE_SUM));
}

LISTED_TEST(an_update_of_halves_rounds_each_sum)
{
    static uint16_t sums[2500], before[2500], terms[2500];
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        sums[i] = before[i] = (uint16_t)draw(0x7c00);
        terms[i] = (uint16_t)(draw(0x7c00) | draw(2) << 15);
    }
    struct reducer reducer = reducer_at(cpu_vector_level(), REDUCE_HALF, REDUCE_SUM);
    reducer_update(&reducer, sums, terms, COUNT_OF(sums));
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        assert_int_equal(sums[i], half_narrow(half_widen(before[i]) + half_widen(terms[i])));
}

LISTED_TEST(two_16_bit_floats_combine_as_they_do_through_partial_results)
{
    enum { COUNT = 2501 };
    static uint16_t a[COUNT + 1], b[COUNT], expected[COUNT];
    static float wide[COUNT];
    for (enum vector_level level = 0; level <= cpu_vector_level(); level++) {
        for (int round = 0; round < 2 * REDUCE_AND; round++) {
            const struct format *format = &formats[round % 2];
            struct reducer reducer = reducer_at(level, format->type, round / 2);
            for (size_t i = 0; i < COUNT; i++) {
                a[i] = (uint16_t)draw(1 << 16);
                b[i] = (uint16_t)(i % 2 ? draw(1 << 16) : a[i] ^ draw(1 << 9) ^ draw(2) << 15);
            }
            reducer.widen(wide, a, COUNT);
            reducer.combine(wide, wide, b, COUNT);
            reducer.narrow(expected, wide, COUNT);
            reducer.combine_pair(a, a, b, COUNT);
            for (size_t i = 0; i < COUNT; i++)
                assert_true((expected[i] & 0x7fff) > format->infinity
                                ? (a[i] & 0x7fff) > format->infinity
                                : a[i] == expected[i]);
            assert_int_equal(a[COUNT], 0);
        }
    }
}
