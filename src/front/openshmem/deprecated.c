/* The old names, and collectives on active sets. */
#include "front/openshmem/define.h"
#include "runtime/runtime.h"
#include "team/symmetric.h"

#include <stdlib.h>

/* An active set has a team of its own, so the caller's work arrays are not needed. */
struct active_set {
    int start, log_stride, size;
    const void *sync, *work;
};

/* NULL if the instance has failed. */
static struct team *set_team(struct active_set set, const char *call)
{
    return team_of_active_set(set.start, set.log_stride, set.size, call);
}

static void set_exchange(struct routine routine, struct active_set set, enum step step, void *dest,
                         const void *source, ptrdiff_t dest_stride, ptrdiff_t source_stride,
                         size_t count)
{
    struct team *team = set_team(set, routine_enter(routine));
    if (team)
        call_exchange(team, step, dest, source, count, routine.size, routine.type, dest_stride,
                      source_stride, routine.name);
}

static void set_broadcast(struct routine routine, struct active_set set, void *dest,
                          const void *source, size_t count, int root)
{
    struct team *team = set_team(set, routine_enter(routine));
    if (team)
        call_broadcast(team, dest, source, size_multiply(count, routine.size), routine.type, root,
                       true, routine.name);
}

static void set_reduce(struct routine routine, struct active_set set, int op, int type, void *dest,
                       const void *source, int nreduce)
{
    struct team *team = set_team(set, routine_enter(routine));
    if (nreduce < 0)
        error_fatal(routine.name, "nreduce is %d; it must not be negative", nreduce);
    if (team)
        call_reduce(team, STEP_ALLREDUCE, dest, source, (size_t)nreduce, type, op, routine.name);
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
#define BODY_wait(T) routine_one(self, AS_WAIT(T), ivar, SHMEM_CMP_NE, &cmp_value)

#define SET(work) (struct active_set){PE_start, logPE_stride, PE_size, pSync, work}
#define BODY_set_broadcast(T) set_broadcast(self, SET(NULL), dest, source, nelems, PE_root)
#define BODY_set_collect(T) set_exchange(self, SET(NULL), STEP_COLLECT, dest, source, 1, 1, nelems)
#define BODY_set_fcollect(T) \
    set_exchange(self, SET(NULL), STEP_FCOLLECT, dest, source, 1, 1, nelems)
#define BODY_set_alltoall(T) \
    set_exchange(self, SET(NULL), STEP_ALLTOALL, dest, source, 1, 1, nelems)
#define BODY_set_alltoalls(T) \
    set_exchange(self, SET(NULL), STEP_ALLTOALL, dest, source, dst, sst, nelems)
#define BODY_and_to_all(T) \
    set_reduce(self, SET(pWrk), REDUCE_AND, REDUCE_TYPE(T), dest, source, nreduce)
#define BODY_or_to_all(T) \
    set_reduce(self, SET(pWrk), REDUCE_OR, REDUCE_TYPE(T), dest, source, nreduce)
#define BODY_xor_to_all(T) \
    set_reduce(self, SET(pWrk), REDUCE_XOR, REDUCE_TYPE(T), dest, source, nreduce)
#define BODY_min_to_all(T) \
    set_reduce(self, SET(pWrk), REDUCE_MIN, REDUCE_TYPE(T), dest, source, nreduce)
#define BODY_max_to_all(T) \
    set_reduce(self, SET(pWrk), REDUCE_MAX, REDUCE_TYPE(T), dest, source, nreduce)
#define BODY_sum_to_all(T) \
    set_reduce(self, SET(pWrk), REDUCE_SUM, REDUCE_TYPE(T), dest, source, nreduce)
#define BODY_prod_to_all(T) \
    set_reduce(self, SET(pWrk), REDUCE_PROD, REDUCE_TYPE(T), dest, source, nreduce)
/* clang-format on */

ISOMEM_DEPRECATED_ROUTINES(DEFINE)

ROUTINE(void, shmem_barrier, (int PE_start, int logPE_stride, int PE_size, long *pSync))
{
    struct team *team = set_team(SET(NULL), CALL);
    if (team)
        collective_barrier(team, CALL);
}
ROUTINE(void, shmem_sync, (int PE_start, int logPE_stride, int PE_size, long *pSync))
{
    struct team *team = set_team(SET(NULL), CALL);
    if (team)
        collective_sync(team, CALL);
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
