/* Reductions and atomics give the same bits whatever floating-point mode the PEs' threads have. */
#include "listed.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <shmemx.h>
#if defined(__x86_64__)
#include <fpu_control.h>
#include <xmmintrin.h>
#endif

#define WORLD SHMEM_TEAM_WORLD
#define COUNT_MOST 2500
#define ELEMENT_MOST 16

static void flush_to_zero(void)
{
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8000);
#else
    __asm__ volatile("msr fpcr, %0" ::"r"(UINT64_C(1) << 24));
#endif
}

/* On x86-64, subnormal operands count as zero, and long double has the precision of a float. On
 * aarch64, all NaNs become one. */
static void ignore_bits(void)
{
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x40);
    fpu_control_t control = _FPU_DEFAULT & ~_FPU_EXTENDED;
    _FPU_SETCW(control);
#else
    __asm__ volatile("msr fpcr, %0" ::"r"(UINT64_C(1) << 25));
#endif
}

static void round_up(void) { CHECK(!fesetround(FE_UPWARD)); }
static void truncate_results(void) { CHECK(!fesetround(FE_TOWARDZERO)); }

/* Most processors of aarch64 cannot trap, and stay in the ordinary mode. */
static void trap(void) { feenableexcept(FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW); }

static void (*const modes[])(void) = {flush_to_zero, ignore_bits, round_up, truncate_results, trap};
#define MODES (int)(sizeof modes / sizeof *modes)

static uint64_t present_mode(void)
{
    uint64_t mode;
#if defined(__x86_64__)
    fpu_control_t control;
    _FPU_GETCW(control);
    mode = (_mm_getcsr() & ~0x3fU) << 16 | control;
#else
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static const struct type {
    shmemx_type_t type;
    size_t bytes, real_bytes;
} types[] = {{SHMEMX_TYPE_FLOAT, 4, 4},         {SHMEMX_TYPE_DOUBLE, 8, 8},
             {SHMEMX_TYPE_LONG_DOUBLE, 16, 16}, {SHMEMX_TYPE_COMPLEX_FLOAT, 8, 4},
             {SHMEMX_TYPE_HALF, 2, 2},          {SHMEMX_TYPE_COMPLEX_DOUBLE, 16, 8},
             {SHMEMX_TYPE_BFLOAT16, 2, 2}};

static _Alignas(ELEMENT_MOST) unsigned char source[COUNT_MOST * ELEMENT_MOST], dest[sizeof source],
    expected[sizeof source];

/* Random bits, of which a third become subnormal numbers and a third very large ones or NaNs. */
static void fill(const struct type *type, size_t count)
{
    bool is_x87 = type->real_bytes == 16 && LDBL_MANT_DIG == 64;
    size_t top = is_x87 ? 9 : type->real_bytes - 1;
    for (size_t at = 0; at < count * type->bytes; at += type->real_bytes) {
        unsigned char *real = source + at;
        for (size_t i = 0; i < type->real_bytes; i++)
            real[i] = (unsigned char)(i > top ? 0 : draw(256) * (2 * (size_t)shmem_my_pe() + 1));
        uint64_t size = draw(3);
        if (size < 2)
            real[top] = size ? real[top] | 0x7f : real[top] & 0x80;
        if (size == 0 && top > 1)
            real[top - 1] &= type->real_bytes == 16 ? 0 : 0x0f;
        /* The x87 stores the leading bit, which must agree with the exponent. */
        if (is_x87)
            real[7] = (real[9] & 0x7f) || real[8] ? real[7] | 0x80 : real[7] & 0x7f;
    }
}

static void check_equal_bits(const struct type *type, size_t count)
{
    size_t used = type->real_bytes == 16 && LDBL_MANT_DIG == 64 ? 10 : type->real_bytes;
    for (size_t at = 0; at < count * type->bytes; at += type->real_bytes)
        CHECK(!memcmp(dest + at, expected + at, used));
}

enum way { SYMMETRIC, WITH_REQUEST, SCAN };

static void reduce(enum way way, void *out, const struct type *type, shmemx_op_t op, size_t count)
{
    shmemx_request_t request = NULL;
    if (way == SYMMETRIC)
        CHECK(!shmemx_reduce(WORLD, out, source, count, type->type, op));
    else if (way == WITH_REQUEST)
        shmemx_team_allreduce(WORLD, out, source, count, type->type, op, &request);
    else
        CHECK(!shmem_float_sum_inscan(WORLD, out, (float *)source, count));
    CHECK(!shmemx_request_wait(&request, 0));
}

/* Each PE has another mode, and the library's threads have a further one. */
static void check_modes(enum way way, const struct type *type, shmemx_op_t op, size_t count)
{
    fill(type, count);
    reduce(way, expected, type, op, count);
    for (int round = 0; round < MODES; round++) {
        modes[(round + shmem_my_pe()) % MODES]();
        uint64_t before = present_mode();
        reduce(way, dest, type, op, count);
        CHECK(present_mode() == before);
        /* The x87 would trap here on an exception that the reduction has left pending. */
        static volatile long double one = 1;
        one = one * one;
        CHECK(!fesetenv(FE_DFL_ENV));
        check_equal_bits(type, count);
    }
}

SCENARIO(reductions)
{
    static const shmemx_op_t ops[] = {SHMEMX_OP_SUM, SHMEMX_OP_PROD, SHMEMX_OP_AVG, SHMEMX_OP_MIN,
                                      SHMEMX_OP_MAX};
    round_up();
    shmem_init();
    reduce(WITH_REQUEST, dest, types, SHMEMX_OP_SUM, 1);
    CHECK(!fesetenv(FE_DFL_ENV));
    for (size_t count = 2; count <= COUNT_MOST; count = count * 35) {
        for (const struct type *type = types; type < types + sizeof types / sizeof *types; type++)
            for (size_t op = 0; op < (type->bytes == type->real_bytes ? 5 : 3); op++)
                for (enum way way = 0; way < SCAN; way++)
                    check_modes(way, type, ops[op], count);
        check_modes(SCAN, types, SHMEMX_OP_SUM, count);
    }
    shmem_finalize();
}

LISTED_TEST(no_mode_changes_a_result_and_no_reduction_the_mode)
{
    assert_clean(job_run(2, "reductions", NULL));
    assert_clean(job_run(3, "reductions", NULL));
    assert_clean(job_run(3, "reductions", WORDS("ISOMEM_NODE_SIZE=1")));
}

/* Each pair of an old value and an operand would round otherwise, flush or trap in some mode. */
static const double wide_pairs[][2] = {{1, 0x1p-60},           {1, 0x1.8p-53},
                                       {0, DBL_TRUE_MIN},      {2 * DBL_TRUE_MIN, -DBL_TRUE_MIN},
                                       {DBL_MAX, DBL_MAX},     {INFINITY, -INFINITY},
                                       {1, __builtin_nans("")}};
static const float narrow_pairs[][2] = {{1, 0x1p-30F},           {1, 0x1.8p-24F},
                                        {0, FLT_TRUE_MIN},       {2 * FLT_TRUE_MIN, -FLT_TRUE_MIN},
                                        {FLT_MAX, FLT_MAX},      {INFINITY, -INFINITY},
                                        {1, __builtin_nansf("")}};
#define PAIRS (sizeof wide_pairs / sizeof *wide_pairs)

static struct words {
    double wide[PAIRS][3];
    float narrow[PAIRS][3];
} words;

static void combine_pairs(void)
{
    int pe = (shmem_my_pe() + 1) % shmem_n_pes();
    for (size_t i = 0; i < PAIRS; i++)
        for (int op = 0; op < 3; op++)
            words.wide[i][op] = wide_pairs[i][0], words.narrow[i][op] = narrow_pairs[i][0];
    shmem_barrier_all();
    for (size_t i = 0; i < PAIRS; i++) {
        shmemx_atomic_add(&words.wide[i][0], wide_pairs[i][1], pe);
        shmemx_atomic_min(&words.wide[i][1], wide_pairs[i][1], pe);
        shmemx_atomic_max(&words.wide[i][2], wide_pairs[i][1], pe);
        shmemx_atomic_fetch_add(&words.narrow[i][0], narrow_pairs[i][1], pe);
        shmemx_atomic_fetch_min(&words.narrow[i][1], narrow_pairs[i][1], pe);
        shmemx_atomic_fetch_max(&words.narrow[i][2], narrow_pairs[i][1], pe);
    }
    shmem_barrier_all();
}

SCENARIO(atomics)
{
    round_up();
    shmem_init();
    CHECK(!fesetenv(FE_DFL_ENV));
    combine_pairs();
    CHECK(words.wide[0][0] == 1 && words.wide[1][0] == 1 + DBL_EPSILON);
    CHECK(words.narrow[0][0] == 1 && words.narrow[2][0] == FLT_TRUE_MIN);
    memcpy(expected, &words, sizeof words);
    for (int round = 0; round < MODES; round++) {
        modes[(round + shmem_my_pe()) % MODES]();
        uint64_t before = present_mode();
        combine_pairs();
        CHECK(present_mode() == before);
        CHECK(!fesetenv(FE_DFL_ENV));
        CHECK(!memcmp(expected, (unsigned char *)&words, sizeof words));
    }
    shmem_finalize();
}

LISTED_TEST(no_mode_changes_an_atomic_and_no_atomic_the_mode)
{
    assert_clean(job_run(2, "atomics", NULL));
    assert_clean(job_run(2, "atomics", WORDS("ISOMEM_NODE_SIZE=1")));
}
