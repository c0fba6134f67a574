/* <shmemx.h>: waits with a deadline. */
#include "front/common/calls.h"

#include <errno.h>
#include <shmemx.h>

static int wait_timed(const void *word, size_t bytes, bool is_signed, int comparison,
                      const void *value, double timeout, void *seen, const char *call)
{
    int64_t span = timeout_from(timeout, call);
    uint64_t last = 0;
    ptrdiff_t found = wait_until(
        &(struct wait_until){call, UNTIL_ONE, true, word, 1, bytes, is_signed, comparison, value,
                             .deadline = span ? clock_now() + span : 0, .seen = &last});
    if (seen)
        memcpy(seen, &last, bytes);
    return found > 0 ? 0 : found ? call_answer((int)found) : -ETIME;
}

int shmemx_int_wait_until_timed(int *ivar, int cmp, int cmp_value, double timeout, int *seen)
{
    return wait_timed(ivar, sizeof *ivar, true, cmp, &cmp_value, timeout, seen, CALL);
}

int shmemx_long_wait_until_timed(long *ivar, int cmp, long cmp_value, double timeout, long *seen)
{
    return wait_timed(ivar, sizeof *ivar, true, cmp, &cmp_value, timeout, seen, CALL);
}

int shmemx_signal_wait_until_timed(uint64_t *sig_addr, int cmp, uint64_t cmp_value, double timeout,
                                   uint64_t *seen)
{
    return wait_timed(sig_addr, sizeof *sig_addr, false, cmp, &cmp_value, timeout, seen, CALL);
}
