/* What reductions give, to the bit. */
#include "cases.h"
#include "elements.h"

#include <math.h>

#define LONGEST 4200 /* elements; above every size at which the algorithm changes for doubles */
#define KINDS 7      /* of values; element i is of kind i % KINDS */

/* Inexact numbers of many sizes, zeros of both signs, and NaNs that differ by PE. */
static double value_of(size_t kind, size_t half)
{
    uint64_t bits = mix(((uint64_t)me * KINDS + kind) * 2 + half);
    uint64_t nan_bits = UINT64_C(0x7ff8) << 48 | (bits & 0x807ff) << 40 | (bits & 1) << 63;
    double nan;
    memcpy(&nan, &nan_bits, sizeof nan);
    if (kind < 2)
        return kind ? nan : bits % 2 ? 0.0 : -0.0;
    return ldexp(1 + (double)(bits >> 11) * 0x1p-53, (int)(bits % 5) - 2) * (bits & 32 ? 1 : -1);
}

static const struct format {
    shmemx_type_t type;
    int parts;          /* 2 if complex */
    size_t bytes, used; /* of a part; long double has padding */
} formats[] = {{SHMEMX_TYPE_FLOAT, 1, 4, 4},
               {SHMEMX_TYPE_DOUBLE, 1, 8, 8},
               {SHMEMX_TYPE_LONG_DOUBLE, 1, 16, 10},
               {SHMEMX_TYPE_COMPLEX_FLOAT, 2, 4, 4},
               {SHMEMX_TYPE_COMPLEX_DOUBLE, 2, 8, 8},
               {SHMEMX_TYPE_BFLOAT16, 1, 2, 2},
               {SHMEMX_TYPE_HALF, 1, 2, 2}};

static void part_store(const struct format *format, char *part, double value)
{
    float single = (float)value;
    long double extended = value;
    /* The upper half of a float is a bfloat16, and as a half it is another number or a NaN. */
    memcpy(part,
           format->bytes == 2   ? (char *)&single + 2
           : format->bytes == 4 ? (char *)&single
           : format->bytes == 8 ? (char *)&value
                                : (char *)&extended,
           format->bytes);
}

typedef int reduction(shmem_team_t, void *, const void *, size_t, shmemx_type_t, shmemx_op_t);

static int scan(shmem_team_t team, void *dest, const void *source, size_t nelems,
                shmemx_type_t type, shmemx_op_t op)
{
    (void)op;
    return type == SHMEMX_TYPE_FLOAT ? shmem_float_sum_inscan(team, dest, source, nelems)
                                     : shmem_double_sum_exscan(team, dest, source, nelems);
}

static void check_counts(reduction *reduce, const struct format *format, shmemx_op_t op, char *dest,
                         char *source)
{
    static const size_t counts[] = {LONGEST, 71, 9, 2, 1};
    size_t size = format->bytes * (size_t)format->parts;
    size_t copies = reduce == shmemx_reduce_scatter ? (size_t)npes : 1;
    char kinds[KINDS][16], first[KINDS][16];
    for (size_t kind = 0; kind < KINDS; kind++)
        for (size_t part = 0; part < (size_t)format->parts; part++)
            part_store(format, kinds[kind] + part * format->bytes,
                       value_of(KINDS - 1 - kind, part));
    for (const size_t *count = counts; count < counts + COUNT_OF(counts); count++) {
        for (size_t i = 0; i < *count * copies; i++)
            memcpy(source + i * size, kinds[i % *count % KINDS], size);
        CHECK(!reduce(SHMEM_TEAM_WORLD, dest, source, *count, format->type, op));
        for (size_t i = 0; i < *count; i++) {
            if (count == counts && i < KINDS)
                memcpy(first[i], dest + i * size, size);
            CHECK(!memcmp(dest + i * size, first[i % KINDS], format->used * (size_t)format->parts));
        }
    }
}

CASE(the_bits_of_a_result_do_not_depend_on_the_count)
{
    char *source = shmem_malloc((size_t)npes * LONGEST * 16),
         *dest = shmem_malloc((size_t)LONGEST * 16);
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
        for (shmemx_op_t op = 0; op <= (format->parts == 2 ? SHMEMX_OP_PROD : SHMEMX_OP_MAX); op++)
            check_counts(shmemx_reduce, format, op, dest, source);
    for (size_t i = 0; i < 2; i++) {
        check_counts(shmemx_reduce_scatter, &formats[i], SHMEMX_OP_SUM, dest, source);
        check_counts(scan, &formats[i], SHMEMX_OP_SUM, dest, source);
    }
    shmem_free(dest);
    shmem_free(source);
}

CASE(a_nan_wins_in_min_and_max)
{
    static double source[2 * PES_MOST], most[2 * PES_MOST], least[2 * PES_MOST];
    for (int pe = 0; pe < npes; pe++) {
        source[pe] = pe == me ? NAN : 1.0 + me;
        source[npes + pe] = pe == me ? 0.0 : -0.0;
    }
    for (size_t count = 2 * (size_t)npes; count; count = count > 2 ? 2 : 0) {
        shmem_double_max_reduce(SHMEM_TEAM_WORLD, most, source, count);
        shmem_double_min_reduce(SHMEM_TEAM_WORLD, least, source, count);
        for (size_t i = 0; i < count; i++)
            CHECK(i < (size_t)npes ? isnan(most[i]) && isnan(least[i])
                                   : !signbit(most[i]) && (npes == 1 || signbit(least[i])));
    }
}

CASE(buffers_may_overlap_where_that_spoils_nothing)
{
    static long words[2 * PES_MOST];
    for (int pe = 0; pe < npes; pe++)
        words[2 * (size_t)pe] = me * 100 + pe;
    shmem_barrier_all();
    shmem_long_alltoalls(SHMEM_TEAM_WORLD, words + 1, words, 2, 2, 1);
    for (int pe = 0; pe < npes; pe++)
        CHECK_EQUAL(words[2 * (size_t)pe + 1], pe * 100 + me);
    for (long round = 0; round < 2; round++) {
        shmem_barrier_all();
        long *own = round ? words : &words[me];
        *own = me + round;
        shmem_barrier_all();
        (round ? shmem_long_fcollect : shmem_long_collect)(SHMEM_TEAM_WORLD, words, own, 1);
        for (int pe = 0; pe < npes; pe++)
            CHECK(words[pe] == pe + round);
    }
}
