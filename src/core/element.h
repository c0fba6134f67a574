/* The type of element that a routine names. The core moves bytes, and only carries this for a tool.
 * Names of one C type, such as long and int64, give the same. */
#pragma once

enum element_type {
    ELEMENT_OTHER, /* no type, or one that has no atomics */
    ELEMENT_INT,
    ELEMENT_UINT,
    ELEMENT_FLOAT,
    ELEMENT_LONG,
    ELEMENT_ULONG,
    ELEMENT_LONGLONG,
    ELEMENT_ULONGLONG,
    ELEMENT_DOUBLE,
};

/* clang-format off */
#define ELEMENT_TYPE(T) \
    _Generic((__typeof__(T) *)0, int *: ELEMENT_INT, unsigned *: ELEMENT_UINT, \
             float *: ELEMENT_FLOAT, long *: ELEMENT_LONG, unsigned long *: ELEMENT_ULONG, \
             long long *: ELEMENT_LONGLONG, unsigned long long *: ELEMENT_ULONGLONG, \
             double *: ELEMENT_DOUBLE, default: ELEMENT_OTHER)
/* clang-format on */
