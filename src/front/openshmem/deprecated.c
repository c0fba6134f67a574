/* The old names, and collectives on active sets. */
#include "collective/symmetric.h"
#include "front/openshmem/define.h"
#include "runtime/runtime.h"

#include <stdlib.h>

static size_t checked_count(int nreduce, const char *call)
{
    if (nreduce < 0)
        error_fatal(call, "nreduce is %d; it must not be negative", nreduce);
    return (size_t)nreduce;
}

/* clang-format off */
#define BODY_fetch BODY_atomic_fetch
#define BODY_set BODY_atomic_set
#define BODY_swap BODY_atomic_swap
#define BODY_cswap BODY_atomic_compare_swap
#define BODY_finc BODY_atomic_fetch_inc
#define BODY_inc BODY_atomic_inc
#define BODY_fadd BODY_atomic_fetch_add
#define BODY_add BODY_atomic_add
#define BODY_wait(T) int cmp = SHMEM_CMP_NE; BODY_wait_until(T)

/* An active set has a team of its own, so the caller's work arrays are not needed. */
#define SET(call) ((void)pSync, team_of_active_set(PE_start, logPE_stride, PE_size, call))
#define BODY_set_broadcast(T) call_broadcast(SET(call), dest, source, BYTES(T), PE_root, true, call)
#define BODY_set_collect(T) EXCHANGE(T, SET(call), STEP_COLLECT, 1, 1)
#define BODY_set_fcollect(T) EXCHANGE(T, SET(call), STEP_FCOLLECT, 1, 1)
#define BODY_set_alltoall(T) EXCHANGE(T, SET(call), STEP_ALLTOALL, 1, 1)
#define BODY_set_alltoalls(T) EXCHANGE(T, SET(call), STEP_ALLTOALL, dst, sst)

#define TO_ALL(T, op) \
    (void)pWrk; \
    call_reduce(SET(call), STEP_REDUCE, dest, source, checked_count(nreduce, call), \
                REDUCE_TYPE(T), op, call)
#define BODY_and_to_all(T) TO_ALL(T, REDUCE_AND)
#define BODY_or_to_all(T) TO_ALL(T, REDUCE_OR)
#define BODY_xor_to_all(T) TO_ALL(T, REDUCE_XOR)
#define BODY_min_to_all(T) TO_ALL(T, REDUCE_MIN)
#define BODY_max_to_all(T) TO_ALL(T, REDUCE_MAX)
#define BODY_sum_to_all(T) TO_ALL(T, REDUCE_SUM)
#define BODY_prod_to_all(T) TO_ALL(T, REDUCE_PROD)
/* clang-format on */

ISOMEM_DEPRECATED_ROUTINES(DEFINE)

ROUTINE(void, shmem_barrier, (int PE_start, int logPE_stride, int PE_size, long *pSync))
{
    collective_barrier(SET(CALL), CALL);
}
ROUTINE(void, shmem_sync, (int PE_start, int logPE_stride, int PE_size, long *pSync))
{
    collective_sync(SET(CALL), CALL);
}

ROUTINE(void, start_pes, (int npes))
{
    (void)npes;
    if (instance_find())
        return;
    if (runtime_enter(CALL))
        exit(EXIT_FAILURE);
    instance_current(CALL)->finalize_at_exit = true;
}

ROUTINE(int, _my_pe, (void)) { return instance_current(CALL)->pe; }
ROUTINE(int, _num_pes, (void)) { return instance_current(CALL)->npes; }
ROUTINE(void *, shmalloc, (size_t size))
{
    return symmetric_allocate(&(struct heap_request){.bytes = size}, CALL);
}
ROUTINE(void *, shmemalign, (size_t alignment, size_t size))
{
    return call_align(alignment, size, CALL);
}
ROUTINE(void *, shrealloc, (void *ptr, size_t size)) { return symmetric_resize(ptr, size, CALL); }
ROUTINE(void, shfree, (void *ptr)) { symmetric_free(ptr, CALL); }
