#include "collective/reducer.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "collective/float16.h"

#include <errno.h>
#include <math.h>

/* The factor 1U keeps small unsigned types from being promoted to an int, which may overflow. */
#define APPLY_sum(a, b) ((a) + (b))
#define APPLY_prod(a, b) (1U * (a) * (b))
#define APPLY_min(a, b) ((b) < (a) ? (b) : (a))
#define APPLY_max(a, b) ((b) > (a) ? (b) : (a))
#define APPLY_and(a, b) ((a) & (b))
#define APPLY_or(a, b) ((a) | (b))
#define APPLY_xor(a, b) ((a) ^ (b))

/* Of two NaNs the processor keeps the first, and a compiler may swap the operands in a loop's tail.
 * So it is never given two different ones. */
#define APPLY_fsum(a, b) ((a) + ((a) != (a) ? (a) : (b)))
#define APPLY_fprod(a, b) ((a) * ((a) != (a) ? (a) : (b)))

/* IEEE 754's minimum and maximum: a NaN wins, and -0 is below +0. */
#define SIGN_OF(a) _Generic(a, float : copysignf, double : copysign, default : copysignl)(1, a)
#define APPLY_fmin(a, b)                                                                           \
    (((a) != (a)) | ((a) < (b)) | (((a) == (b)) & (SIGN_OF(a) < 0)) ? (a) : (b))
#define APPLY_fmax(a, b)                                                                           \
    (((a) != (a)) | ((a) > (b)) | (((a) == (b)) & (SIGN_OF(a) > 0)) ? (a) : (b))

/* An array of T that may start at any address. */
#define UNALIGNED(name, T) typedef __typeof__(T) __attribute__((aligned(1))) name

/* Any thread may carry out a reduction, and all PEs must get the same bits. So each of these loops
 * computes in the ordinary floating-point mode, which for integers takes no instruction.
 *
 * `load` converts an element of `b` to the type A. */
#define COMBINE_AT(level, name, op, A, B, load)                                                    \
    level##_TARGET static void name##_##level(void *out, const void *a, const void *b, size_t n)   \
    {                                                                                              \
        UNALIGNED(left, A);                                                                        \
        UNALIGNED(right, B);                                                                       \
        struct float_mode mode;                                                                    \
        float_mode_enter(&mode, FLOAT_UNIT_OF(A));                                                 \
        _Pragma("omp simd") for (size_t i = 0; i < n; i++)                                         \
        {                                                                                          \
            A x = ((const left *)a)[i], y = load(((const right *)b)[i]);                           \
            ((left *)out)[i] = (A)APPLY_##op(x, y);                                                \
        }                                                                                          \
        float_mode_leave(&mode);                                                                   \
    }

/* Two arrays of 16-bit floats in one pass, with no partial results in memory. */
#define PAIR_half_AT(level, name, op)                                                              \
    level##_TARGET static void name##_##level(void *out, const void *a, const void *b, size_t n)   \
    {                                                                                              \
        UNALIGNED(element, uint16_t);                                                              \
        struct float_mode mode;                                                                    \
        float_mode_enter(&mode, FLOAT_UNIT_OF(float));                                             \
        _Pragma("omp simd") for (size_t i = 0; i < n; i++)                                         \
        {                                                                                          \
            float x = half_widen(((const element *)a)[i]),                                         \
                  y = half_widen(((const element *)b)[i]);                                         \
            ((element *)out)[i] = half_narrow(APPLY_##op(x, y));                                   \
        }                                                                                          \
        float_mode_leave(&mode);                                                                   \
    }

/* A word's two elements stay in its lane, which saves all shuffles (torchbench:
 * all_reduce_25m_bf16). */
#define PAIR_bfloat16_AT(level, name, op)                                                          \
    level##_TARGET static void name##_##level(void *out, const void *a, const void *b, size_t n)   \
    {                                                                                              \
        UNALIGNED(word, uint32_t);                                                                 \
        UNALIGNED(element, uint16_t);                                                              \
        struct float_mode mode;                                                                    \
        float_mode_enter(&mode, FLOAT_UNIT_OF(float));                                             \
        _Pragma("omp simd") for (size_t i = 0; i < n / 2; i++)                                     \
        {                                                                                          \
            uint32_t x = ((const word *)a)[i], y = ((const word *)b)[i];                           \
            ((word *)out)[i] = upper_##op(x, y) | upper_##op(x << 16, y << 16) >> 16;              \
        }                                                                                          \
        if (n % 2) {                                                                               \
            uint32_t x = ((const element *)a)[n - 1], y = ((const element *)b)[n - 1];             \
            ((element *)out)[n - 1] = (uint16_t)(upper_##op(x << 16, y << 16) >> 16);              \
        }                                                                                          \
        float_mode_leave(&mode);                                                                   \
    }

/* Combines the bfloat16s in the upper halves of two words. */
#define UPPER(op)                                                                                  \
    ALWAYS_INLINE uint32_t upper_##op(uint32_t a, uint32_t b)                                      \
    {                                                                                              \
        float x = float_from_bits(a & 0xffff0000), y = float_from_bits(b & 0xffff0000);            \
        return bfloat16_round(float_to_bits(APPLY_##op(x, y))) & 0xffff0000;                       \
    }

#define CONVERT_AT(level, name, function, Out, In)                                                 \
    level##_TARGET static void name##_##level(void *out, const void *in, size_t n)                 \
    {                                                                                              \
        UNALIGNED(to, Out);                                                                        \
        UNALIGNED(from, In);                                                                       \
        struct float_mode mode;                                                                    \
        float_mode_enter(&mode, FLOAT_UNIT_OF(float));                                             \
        _Pragma("omp simd") for (size_t i = 0; i < n; i++)((to *)out)[i] =                         \
            function(((const from *)in)[i]);                                                       \
        float_mode_leave(&mode);                                                                   \
    }

#define DIVIDE_AT(level, name, T, parts)                                                           \
    level##_TARGET static void name##_##level(void *values, size_t n, int divisor)                 \
    {                                                                                              \
        UNALIGNED(element, T);                                                                     \
        struct float_mode mode;                                                                    \
        float_mode_enter(&mode, FLOAT_UNIT_OF(T));                                                 \
        _Pragma("omp simd") for (size_t i = 0; i < (parts)*n; i++)((element *)values)[i] /=        \
            (T)divisor;                                                                            \
        float_mode_leave(&mode);                                                                   \
    }

#define AT_ALL_LEVELS(AT, ...)                                                                     \
    AT(VECTOR_BASE, __VA_ARGS__) AT(VECTOR_256, __VA_ARGS__) AT(VECTOR_512, __VA_ARGS__)
#define COMBINE(op, type, T) AT_ALL_LEVELS(COMBINE_AT, op##_##type, op, T, T, (T))
#define LEVELS(name)                                                                               \
    {                                                                                              \
        name##_VECTOR_BASE, name##_VECTOR_256, name##_VECTOR_512                                   \
    }

/* Signed integers share the unsigned ones' operators, but for the order. */
/* clang-format off */
#define INTEGER(bits) \
    COMBINE(sum, u##bits, uint##bits##_t) COMBINE(prod, u##bits, uint##bits##_t) \
    COMBINE(min, u##bits, uint##bits##_t) COMBINE(max, u##bits, uint##bits##_t) \
    COMBINE(min, i##bits, int##bits##_t) COMBINE(max, i##bits, int##bits##_t) \
    COMBINE(and, u##bits, uint##bits##_t) COMBINE(or, u##bits, uint##bits##_t) \
    COMBINE(xor, u##bits, uint##bits##_t)
/* clang-format on */
#define REAL(type, T)                                                                              \
    COMBINE(fsum, type, T) COMBINE(fprod, type, T) COMBINE(fmin, type, T) COMBINE(fmax, type, T)

#define COMPLEX_SUM_AT(level, type, real)                                                          \
    static void sum_##type##_##level(void *out, const void *a, const void *b, size_t n)            \
    {                                                                                              \
        fsum_##real##_##level(out, a, b, 2 * n);                                                   \
    }

/* The product has one scalar loop for all processors: vector code would fuse its multiplications
 * and additions for some elements only. */
#define COMPLEX(type, real, T)                                                                     \
    AT_ALL_LEVELS(COMPLEX_SUM_AT, type, real)                                                      \
    static void prod_##type(void *out, const void *a, const void *b, size_t n)                     \
    {                                                                                              \
        UNALIGNED(element, T);                                                                     \
        struct float_mode mode;                                                                    \
        float_mode_enter(&mode, FLOAT_UNIT_OF(T));                                                 \
        for (size_t i = 0; i < n; i++)                                                             \
            ((element *)out)[i] = ((const element *)a)[i] * ((const element *)b)[i];               \
        float_mode_leave(&mode);                                                                   \
    }

#define COMBINE16(op, type)                                                                        \
    AT_ALL_LEVELS(COMBINE_AT, op##_##type, op, float, uint16_t, type##_widen)                      \
    AT_ALL_LEVELS(PAIR_##type##_AT, pair_##op##_##type, op)
/* clang-format off */
#define FLOAT16(type) \
    COMBINE16(fsum, type) COMBINE16(fprod, type) COMBINE16(fmin, type) COMBINE16(fmax, type) \
    AT_ALL_LEVELS(CONVERT_AT, widen_##type, type##_widen, float, uint16_t) \
    AT_ALL_LEVELS(CONVERT_AT, narrow_##type, type##_narrow, uint16_t, float)
/* clang-format on */

INTEGER(8)
INTEGER(16)
INTEGER(32)
INTEGER(64)
REAL(f32, float)
REAL(f64, double)
REAL(f80, long double)
COMPLEX(c32, f32, float _Complex)
COMPLEX(c64, f64, double _Complex)
AT_ALL_LEVELS(DIVIDE_AT, divide_f32, float, 1)
AT_ALL_LEVELS(DIVIDE_AT, divide_f64, double, 1)
AT_ALL_LEVELS(DIVIDE_AT, divide_f80, long double, 1)
AT_ALL_LEVELS(DIVIDE_AT, divide_c32, float, 2)
AT_ALL_LEVELS(DIVIDE_AT, divide_c64, double, 2)
UPPER(fsum)
UPPER(fprod)
UPPER(fmin)
UPPER(fmax)
FLOAT16(half)
FLOAT16(bfloat16)

#define INTEGER_ROW(sign, bits)                                                                    \
    (bits) / 8,                                                                                    \
    {                                                                                              \
        LEVELS(sum_u##bits), LEVELS(prod_u##bits), LEVELS(min_##sign##bits),                       \
            LEVELS(max_##sign##bits), LEVELS(and_u##bits), LEVELS(or_u##bits), LEVELS(xor_u##bits) \
    }
#define REAL_ROW(type, T)                                                                          \
    sizeof(T),                                                                                     \
    {                                                                                              \
        LEVELS(fsum_##type), LEVELS(fprod_##type), LEVELS(fmin_##type), LEVELS(fmax_##type)        \
    }
#define COMPLEX_ROW(type, T)                                                                       \
    sizeof(T),                                                                                     \
    {                                                                                              \
        LEVELS(sum_##type), { prod_##type, prod_##type, prod_##type }                              \
    }
#define FLOAT16_ROW(type)                                                                          \
    REAL_ROW(type, uint16_t), LEVELS(widen_##type), LEVELS(narrow_##type), LEVELS(divide_f32),     \
    {                                                                                              \
        LEVELS(pair_fsum_##type), LEVELS(pair_fprod_##type), LEVELS(pair_fmin_##type),             \
            LEVELS(pair_fmax_##type)                                                               \
    }

static const struct {
    size_t bytes;
    combine_function *combine[REDUCE_AVG][VECTOR_LEVELS];
    convert_function *widen[VECTOR_LEVELS], *narrow[VECTOR_LEVELS];
    divide_function *divide[VECTOR_LEVELS];            /* of partial results */
    combine_function *pair[REDUCE_AVG][VECTOR_LEVELS]; /* NULL if that is `combine` */
} types[REDUCE_TYPES] = {
    {.bytes = INTEGER_ROW(i, 8)},
    {.bytes = INTEGER_ROW(i, 16)},
    {.bytes = INTEGER_ROW(i, 32)},
    {.bytes = INTEGER_ROW(i, 64)},
    {.bytes = INTEGER_ROW(u, 8)},
    {.bytes = INTEGER_ROW(u, 16)},
    {.bytes = INTEGER_ROW(u, 32)},
    {.bytes = INTEGER_ROW(u, 64)},
    {.bytes = REAL_ROW(f32, float), .divide = LEVELS(divide_f32)},
    {.bytes = REAL_ROW(f64, double), .divide = LEVELS(divide_f64)},
    {.bytes = REAL_ROW(f80, long double), .divide = LEVELS(divide_f80)},
    {.bytes = COMPLEX_ROW(c32, float _Complex), .divide = LEVELS(divide_c32)},
    {.bytes = COMPLEX_ROW(c64, double _Complex), .divide = LEVELS(divide_c64)},
    {.bytes = FLOAT16_ROW(half)},
    {.bytes = FLOAT16_ROW(bfloat16)},
};

bool reducer_find_at(struct reducer *reducer, enum vector_level level, int type, int op)
{
    int base = op == REDUCE_AVG ? REDUCE_SUM : op;
    if ((unsigned)type >= REDUCE_TYPES || (unsigned)op >= REDUCE_OPS ||
        !types[type].combine[base][level] || (op == REDUCE_AVG && !types[type].divide[level])) {
        error_set(EINVAL, "there is no operator %d (%s) for type %d (%s); see <shmemx.h>", op,
                  reduce_op_name((size_t)op), type, reduce_type_name((size_t)type));
        return false;
    }
    *reducer =
        (struct reducer){types[type].bytes,
                         types[type].pair[base][level] ?: types[type].combine[base][level],
                         types[type].combine[base][level],
                         types[types[type].widen[level] ? REDUCE_FLOAT : type].combine[base][level],
                         types[type].widen[level],
                         types[type].narrow[level],
                         op == REDUCE_AVG ? types[type].divide[level] : NULL,
                         1};
    return true;
}
