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
            terms[i] = (struct term){values[i] + 1, NULL, factor_of(trial, i), trial % 5};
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

LISTED_TEST(every_float8_has_its_value)
{
    uint8_t all[256];
    float sums[256];
    for (int i = 0; i < 256; i++)
        all[i] = (uint8_t)i;
    for (shmemx_row_type_t type = SHMEMX_ROW_FLOAT8_E4M3; type <= SHMEMX_ROW_FLOAT8_E5M2; type++) {
        sum_run(
            &(struct sum){sums, SHMEMX_ROW_FLOAT, 256, 256, &(struct term){all, NULL, 1, type}, 1},
            cpu_vector_level());
        for (uint32_t i = 0; i < 256; i++)
            assert_true(i % 128 >= (type == SHMEMX_ROW_FLOAT8_E4M3 ? 0x7f : 0x7c)
                            ? (i % 128 == 0x7c ? isinf(sums[i]) : isnan(sums[i]))
                            : sums[i] == decode(i, type));
    }
}
