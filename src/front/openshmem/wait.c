/* Waits, tests and locks. */
#include "core/lock.h"
#include "front/openshmem/define.h"

ISOMEM_WAIT_ROUTINES(DEFINE)
DEFINE(void, _wait_until, _wait_until, long, (long *ivar, int cmp, long cmp_value), ())

ROUTINE(uint64_t, shmem_signal_fetch, (const uint64_t *sig_addr))
{
    return call_signal_fetch(sig_addr, CALL);
}

ROUTINE(uint64_t, shmem_signal_wait_until, (uint64_t * sig_addr, int cmp, uint64_t cmp_value))
{
    return call_signal_wait(sig_addr, cmp, cmp_value, CALL);
}

ROUTINE(void, shmem_set_lock, (long *lock)) { lock_set(lock, CALL); }
ROUTINE(int, shmem_test_lock, (long *lock)) { return call_result(lock_test(lock, CALL)); }
ROUTINE(void, shmem_clear_lock, (long *lock)) { lock_clear(lock, CALL); }
