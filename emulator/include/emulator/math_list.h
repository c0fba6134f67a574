/* Not for programs: the functions of <math.h> that kernels have, each also with the suffix f. The
 * emulator calls the host's. */
#ifndef ISOMEM_EMULATOR_MATH_LIST_H
#define ISOMEM_EMULATOR_MATH_LIST_H

/* clang-format off */
#define ISOMEM_EMULATOR_MATH_1(X) \
    X(acos) X(asin) X(atan) X(cbrt) X(ceil) X(cos) X(cosh) X(erf) X(erfc) X(exp) X(exp2) X(expm1) \
    X(fabs) X(floor) X(log) X(log10) X(log1p) X(log2) X(nearbyint) X(rint) X(round) X(sin) \
    X(sinh) X(sqrt) X(tan) X(tanh) X(trunc)
#define ISOMEM_EMULATOR_MATH_2(X) X(atan2) X(copysign) X(fmax) X(fmin) X(fmod) X(hypot) X(pow)
/* clang-format on */

#endif
