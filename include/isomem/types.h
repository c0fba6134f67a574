/* Not for programs: the standard's tables of types.
 *
 * A table calls X(A, _name, type) for each row, and passes A through. Those that end in _DISTINCT
 * leave out the typedefs of other rows, as generic selection and overloading require. */
#ifndef ISOMEM_TYPES_H
#define ISOMEM_TYPES_H

/* clang-format off */
#define ISOMEM_INTS(X, A) X(A, _int, int) X(A, _long, long) X(A, _longlong, long long)
#define ISOMEM_UINTS(X, A) \
    X(A, _uint, unsigned int) X(A, _ulong, unsigned long) X(A, _ulonglong, unsigned long long)
#define ISOMEM_SMALL_INTS(X, A) X(A, _char, char) X(A, _schar, signed char) X(A, _short, short)
#define ISOMEM_SMALL_UINTS(X, A) X(A, _uchar, unsigned char) X(A, _ushort, unsigned short)
#define ISOMEM_EXACT_INTS(X, A) X(A, _int32, int32_t) X(A, _int64, int64_t)
#define ISOMEM_EXACT_UINTS(X, A) X(A, _uint32, uint32_t) X(A, _uint64, uint64_t)
#define ISOMEM_EXACT_SMALL_INTS(X, A) X(A, _int8, int8_t) X(A, _int16, int16_t)
#define ISOMEM_EXACT_SMALL_UINTS(X, A) X(A, _uint8, uint8_t) X(A, _uint16, uint16_t)
#define ISOMEM_FLOATS(X, A) X(A, _float, float) X(A, _double, double)
#define ISOMEM_COMPLEXES(X, A) X(A, _complexf, isomem_complexf) X(A, _complexd, isomem_complexd)

#define ISOMEM_AMO_DISTINCT(X, A) ISOMEM_INTS(X, A) ISOMEM_UINTS(X, A)
#define ISOMEM_AMO_TYPEDEFS(X, A) \
    ISOMEM_EXACT_INTS(X, A) ISOMEM_EXACT_UINTS(X, A) X(A, _size, size_t) X(A, _ptrdiff, ptrdiff_t)
#define ISOMEM_AMO_TYPES(X, A) ISOMEM_AMO_DISTINCT(X, A) ISOMEM_AMO_TYPEDEFS(X, A)

#define ISOMEM_EXTENDED_AMO_DISTINCT(X, A) ISOMEM_FLOATS(X, A) ISOMEM_AMO_DISTINCT(X, A)
#define ISOMEM_EXTENDED_AMO_TYPES(X, A) ISOMEM_FLOATS(X, A) ISOMEM_AMO_TYPES(X, A)

/* The standard lacks int, long and long long here. Open MPI has them, and libraries call them. */
#define ISOMEM_BITWISE_AMO_DISTINCT(X, A) \
    ISOMEM_UINTS(X, A) ISOMEM_EXACT_INTS(X, A) X(A, _longlong, long long)
#define ISOMEM_BITWISE_AMO_TYPES(X, A) \
    ISOMEM_AMO_DISTINCT(X, A) ISOMEM_EXACT_INTS(X, A) ISOMEM_EXACT_UINTS(X, A)

#define ISOMEM_WAIT_DISTINCT(X, A) \
    X(A, _short, short) X(A, _ushort, unsigned short) ISOMEM_AMO_DISTINCT(X, A)
#define ISOMEM_WAIT_TYPES(X, A) ISOMEM_WAIT_DISTINCT(X, A) ISOMEM_AMO_TYPEDEFS(X, A)

/* The RMA types are also those of min and max. */
#define ISOMEM_RMA_DISTINCT(X, A) \
    ISOMEM_EXTENDED_AMO_DISTINCT(X, A) X(A, _longdouble, long double) \
    ISOMEM_SMALL_INTS(X, A) ISOMEM_SMALL_UINTS(X, A)
#define ISOMEM_RMA_TYPES(X, A) \
    ISOMEM_RMA_DISTINCT(X, A) ISOMEM_AMO_TYPEDEFS(X, A) \
    ISOMEM_EXACT_SMALL_INTS(X, A) ISOMEM_EXACT_SMALL_UINTS(X, A)

#define ISOMEM_SUM_DISTINCT(X, A) ISOMEM_RMA_DISTINCT(X, A) ISOMEM_COMPLEXES(X, A)
#define ISOMEM_SUM_TYPES(X, A) ISOMEM_RMA_TYPES(X, A) ISOMEM_COMPLEXES(X, A)

#define ISOMEM_BITWISE_DISTINCT(X, A) \
    ISOMEM_UINTS(X, A) ISOMEM_EXACT_INTS(X, A) ISOMEM_SMALL_UINTS(X, A) \
    ISOMEM_EXACT_SMALL_INTS(X, A)
#define ISOMEM_BITWISE_TYPES(X, A) \
    ISOMEM_BITWISE_DISTINCT(X, A) ISOMEM_EXACT_UINTS(X, A) ISOMEM_EXACT_SMALL_UINTS(X, A) \
    X(A, _size, size_t)

/* Those of the deprecated routines. */
#define ISOMEM_OLD_EXTENDED_AMO_TYPES(X, A) ISOMEM_FLOATS(X, A) ISOMEM_INTS(X, A)
#define ISOMEM_OLD_BITWISE_TYPES(X, A) X(A, _short, short) ISOMEM_INTS(X, A)
#define ISOMEM_OLD_ORDERED_TYPES(X, A) \
    ISOMEM_OLD_BITWISE_TYPES(X, A) ISOMEM_FLOATS(X, A) X(A, _longdouble, long double)
#define ISOMEM_OLD_SUM_TYPES(X, A) ISOMEM_OLD_ORDERED_TYPES(X, A) ISOMEM_COMPLEXES(X, A)

/* Here X gets the size in bits. */
#define ISOMEM_SIZES(X, A) X(A, 8) X(A, 16) X(A, 32) X(A, 64) X(A, 128)
/* clang-format on */

/* <complex.h> would take the name I away from the program. */
__extension__ typedef float _Complex isomem_complexf;
__extension__ typedef double _Complex isomem_complexd;

#endif
