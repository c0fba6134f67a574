/* A thread's floating-point mode: how it rounds, whether it flushes subnormals to zero, and which
 * exceptions trap. Code whose bits must not depend on the thread runs in the ordinary mode:
 *
 *     struct float_mode mode;
 *     float_mode_enter(&mode, FLOAT_UNIT_OF(T));
 *     ...
 *     float_mode_leave(&mode);
 *
 * In a thread that has the ordinary mode already, that costs one read of a register. <fenv.h> would
 * take some hundred cycles and need libm. Only arithmetic whose operands are loaded, and whose
 * results are stored, between the two calls is sure to stay between them. */
#pragma once

#include "base/platform.h"

enum float_unit { FLOAT_UNIT_NONE, FLOAT_UNIT_VECTOR, FLOAT_UNIT_LONG_DOUBLE };

/* clang-format off */
#define FLOAT_UNIT_OF(T) \
    _Generic((T)0, float: FLOAT_UNIT_VECTOR, double: FLOAT_UNIT_VECTOR, \
             float _Complex: FLOAT_UNIT_VECTOR, double _Complex: FLOAT_UNIT_VECTOR, \
             long double: FLOAT_UNIT_LONG_DOUBLE, default: FLOAT_UNIT_NONE)
/* clang-format on */

#if defined(__x86_64__)

/* Both mask every exception and round to nearest. The x87's also has the full precision. */
#define MXCSR_ORDINARY 0x1f80U
#define X87_ORDINARY 0x37fU
/* The low bits of MXCSR only record which exceptions have occurred. */
#define MXCSR_FLAGS 0x3fU

struct float_mode {
    enum float_unit changed;
    uint32_t mxcsr;
    uint32_t x87[7];
};

ALWAYS_INLINE void float_mode_enter(struct float_mode *mode, enum float_unit unit)
{
    mode->changed = FLOAT_UNIT_NONE;
    if (unit == FLOAT_UNIT_VECTOR) {
        __asm__ volatile("stmxcsr %0" : "=m"(mode->mxcsr));
        if (LIKELY((mode->mxcsr & ~MXCSR_FLAGS) == MXCSR_ORDINARY))
            return;
        const uint32_t ordinary = MXCSR_ORDINARY;
        __asm__ volatile("ldmxcsr %0" ::"m"(ordinary) : "memory");
        mode->changed = unit;
    } else if (unit == FLOAT_UNIT_LONG_DOUBLE) {
        uint16_t control;
        __asm__ volatile("fnstcw %0" : "=m"(control));
        if (LIKELY(control == X87_ORDINARY))
            return;
        /* The flags are saved too, since the x87 traps on one of ours once it is unmasked again. */
        const uint16_t ordinary = X87_ORDINARY;
        __asm__ volatile("fnstenv %0; fldcw %1" : "=m"(mode->x87) : "m"(ordinary) : "memory");
        mode->changed = unit;
    }
}

ALWAYS_INLINE void float_mode_leave(const struct float_mode *mode)
{
    if (UNLIKELY(mode->changed == FLOAT_UNIT_VECTOR))
        __asm__ volatile("ldmxcsr %0" ::"m"(mode->mxcsr) : "memory");
    /* This also empties the x87's stack, so the compiler must keep no value there. */
    if (UNLIKELY(mode->changed == FLOAT_UNIT_LONG_DOUBLE))
        __asm__ volatile("fldenv %0" ::"m"(mode->x87)
                         : "memory", "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)",
                           "st(7)");
}

#else

/* FPCR is 0 in the ordinary mode. The routines that compute with long double obey it too. */
struct float_mode {
    uint64_t fpcr;
};

ALWAYS_INLINE void float_mode_enter(struct float_mode *mode, enum float_unit unit)
{
    mode->fpcr = 0;
    if (unit != FLOAT_UNIT_NONE)
        __asm__ volatile("mrs %0, fpcr" : "=r"(mode->fpcr));
    if (UNLIKELY(mode->fpcr))
        __asm__ volatile("msr fpcr, xzr" ::: "memory");
}

ALWAYS_INLINE void float_mode_leave(const struct float_mode *mode)
{
    if (UNLIKELY(mode->fpcr))
        __asm__ volatile("msr fpcr, %0" ::"r"(mode->fpcr) : "memory");
}

#endif
