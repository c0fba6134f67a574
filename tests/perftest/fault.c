/* Stands between the performance test and its kernels: spoils some points, and makes up the times
 * of all, so that the tests can check the verdicts and the arithmetic. */
#include "point.h"

measure_function __real_cpu_measure, __wrap_cpu_measure;

int __wrap_cpu_measure(const struct point *point, aclrtStream stream, struct window *windows)
{
    struct point spoilt = *point;
    if (point->bytes == 64)
        spoilt.bytes -= point->width;
    if (point->bytes == 256)
        spoilt.first_signal--;
    int status = __real_cpu_measure(&spoilt, stream, windows);
    /* The blocks take turns, and each call lasts a microsecond. */
    int64_t turn = (int64_t)point->calls * 1000;
    for (int i = 0; i < point->blocks; i++)
        windows[i] = (struct window){i * turn, (i + 1) * turn};
    return status;
}
