/* The sums of rows give the same bits with each set of vector instructions, whatever the values. */
#include "experts/sum.h"
#include "listed.h"
#include "model.h"

enum { HIDDEN = 1000, TERMS = 3 };

/* What a NaN holds besides its exponent is the processor's choice. */
static uint32_t canonical(const shmemx_rows_t *rows, size_t row, size_t column)
{
    struct format format = formats[rows->type];
    uint32_t bits = bits_at(rows, row, column), magnitude = (1U << (8 * format.bytes - 1)) - 1;
    return (bits & magnitude) > magnitude >> format.fraction_bits << format.fraction_bits
               ? magnitude
               : bits;
}

LISTED_TEST(all_levels_agree)
{
    static uint8_t values[TERMS][4 * HIDDEN + 1], results[VECTOR_LEVELS * 4 * HIDDEN];
    for (int trial = 0; trial < 60; trial++) {
        shmemx_rows_t rows = {results, VECTOR_LEVELS, HIDDEN, .type = trial % 3};
        struct term terms[TERMS];
        for (int i = 0; i < TERMS; i++) {
            for (size_t at = 0; at < sizeof *values; at++)
                values[i][at] = (uint8_t)draw(256);
            terms[i] = (struct term){values[i] + 1, NULL, factor_of(trial, i), .type = trial % 5};
        }
        for (enum vector_level level = 0; level <= cpu_vector_level(); level++) {
            sum_run(&(struct sum){results + level * HIDDEN * row_type_bytes(rows.type), rows.type,
                                  HIDDEN, HIDDEN, terms, TERMS},
                    level);
            for (size_t column = 0; column < HIDDEN; column++)
                assert_int_equal(canonical(&rows, level, column), canonical(&rows, 0, column));
        }
    }
}

/* Scales of 1 change no value, but take the general way. Every value meets ties and NaNs. */
LISTED_TEST(bfloat16_rounds_as_the_general_way_does)
{
    enum { ALL = 1 << 16 };
    static uint16_t values[TERMS][ALL], results[2][ALL];
    const float one = 1, weights[] = {1, 1.5F, 1.00390625F, 0, -INFINITY, nanf("0x3fffff")};
    shmemx_rows_t rows = {results, 2, ALL, .type = SHMEMX_ROW_BFLOAT16};
    for (size_t i = 0; i < ALL; i++)
        for (size_t term = 0; term < TERMS; term++)
            values[term][i] = (uint16_t)(term ? i - draw(1200) : i);
    for (size_t trial = 0; trial < TERMS * (sizeof weights / sizeof *weights); trial++) {
        struct term terms[TERMS];
        for (int i = 0; i < TERMS; i++)
            terms[i] =
                (struct term){values[i], &one, i ? 1 : weights[trial / TERMS], rows.type, i == 1};
        struct sum sum = {results[0], rows.type, ALL, ALL, terms, 1 + trial % TERMS};
        sum_run(&sum, VECTOR_BASE);
        for (int i = 0; i < TERMS; i++)
            terms[i].scales = NULL;
        sum.dest = results[1];
        for (enum vector_level level = 0; level <= cpu_vector_level(); level++) {
            sum_run(&sum, level);
            for (size_t column = 0; column < ALL; column++)
                assert_int_equal(canonical(&rows, 1, column), canonical(&rows, 0, column));
        }
    }
}

LISTED_TEST(every_float8_has_its_value)
{
    uint8_t all[256];
    float sums[256];
    for (int i = 0; i < 256; i++)
        all[i] = (uint8_t)i;
    for (shmemx_row_type_t type = SHMEMX_ROW_FLOAT8_E4M3; type <= SHMEMX_ROW_FLOAT8_E5M2; type++) {
        sum_run(&(struct sum){sums, SHMEMX_ROW_FLOAT, 256, 256,
                              &(struct term){all, NULL, 1, .type = type}, 1},
                cpu_vector_level());
        for (uint32_t i = 0; i < 256; i++)
            assert_true(i % 128 >= (type == SHMEMX_ROW_FLOAT8_E4M3 ? 0x7f : 0x7c)
                            ? (i % 128 == 0x7c ? isinf(sums[i]) : isnan(sums[i]))
                            : sums[i] == decode(i, type));
    }
}
