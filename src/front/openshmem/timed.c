/* <shmemx.h>: waits with a deadline. */
#include "front/common/calls.h"

#include <errno.h>
#include <shmemx.h>

static int wait_timed(const void *word, size_t bytes, bool is_signed, int comparison,
                      const void *value, double timeout, void *seen, const char *call)
{
    uint64_t last;
    bool met = wait_until_deadline(
        &(struct wait_until){word, 1, NULL, bytes, is_signed, comparison, value, 0, true, call},
        clock_deadline(timeout_from(timeout, call)), &last);
    if (seen)
        memcpy(seen, &last, bytes);
    return met ? 0 : -ETIME;
}

int shmemx_int_wait_until_timed(int *ivar, int cmp, int cmp_value, double timeout, int *seen)
{
    return wait_timed(ivar, sizeof *ivar, true, cmp, &cmp_value, timeout, seen, __func__);
}

int shmemx_long_wait_until_timed(long *ivar, int cmp, long cmp_value, double timeout, long *seen)
{
    return wait_timed(ivar, sizeof *ivar, true, cmp, &cmp_value, timeout, seen, __func__);
}

int shmemx_signal_wait_until_timed(uint64_t *sig_addr, int cmp, uint64_t cmp_value, double timeout,
                                   uint64_t *seen)
{
    return wait_timed(sig_addr, sizeof *sig_addr, false, cmp, &cmp_value, timeout, seen, __func__);
}
