/* <shmemx.h>: reductions whose type and operator are values. */
#include "front/common/calls.h"

#include <shmemx.h>

_Static_assert((int)SHMEMX_TYPE_BFLOAT16 == REDUCE_BFLOAT16 && (int)SHMEMX_OP_AVG == REDUCE_AVG,
               "the core takes the public values as they are");

int shmemx_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                  shmemx_type_t type, shmemx_op_t op)
{
    return call_result(call_reduce(team_from(team, CALL), STEP_ALLREDUCE, dest, source, nelems,
                                   (int)type, (int)op, CALL));
}

int shmemx_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                          shmemx_type_t type, shmemx_op_t op)
{
    return call_result(call_reduce(team_from(team, CALL), STEP_REDUCE_SCATTER, dest, source, nelems,
                                   (int)type, (int)op, CALL));
}
