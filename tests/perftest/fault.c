/* Stands between the performance test and its kernels: spoils some points, and makes up the times
 * of all, so that the tests can check the verdicts and the arithmetic. */
#include "point.h"

/* From this size, one put stands for all the calls, which would take long. */
#define HUGE_BYTES ((size_t)1 << 29)

measure_function __real_cpu_measure, __wrap_cpu_measure;

int __wrap_cpu_measure(const struct point *point, aclrtStream stream, struct timed_window *windows)
{
    struct point spoilt = *point;
    if (point->bytes == 64)
        spoilt.bytes -= point->width;
    if (point->bytes == 256)
        spoilt.first_signal--;
    int status = 0;
    if (point->bytes < HUGE_BYTES)
        status = __real_cpu_measure(&spoilt, stream, windows);
    else
        aclshmem_putmem(point->dest, point->source, point->bytes, point->peer);
    /* The blocks take turns, and each call lasts a microsecond. */
    int64_t turn = (int64_t)point->calls * 1000;
    for (int i = 0; i < point->blocks; i++)
        windows[i] = (struct timed_window){i * turn, (i + 1) * turn};
    return status;
}
