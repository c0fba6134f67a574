/* What `oshrun --check` finds in collectives and messages on any memory. */
#include "pair.h"

#define WORLD SHMEM_TEAM_WORLD

PAIR(source_changed_under_a_request, 2, "source was changed while the request was under way")
{
    int value = 1, sum;
    shmemx_request_t request;
    AT(shmemx_team_allreduce(WORLD, &sum, &value, 1, SHMEMX_TYPE_INT32, SHMEMX_OP_SUM, &request));
    FIX(shmemx_request_wait(&request, 0));
    STORE(value, 2);
    shmemx_request_wait(&request, 0);
}

PAIR(request_never_finished, 2, "still open at finalize")
{
    shmemx_request_t request = NULL;
    if (me == 0)
        AT(shmemx_team_send(WORLD, &x, sizeof x, 1, 0, &request));
    else
        shmemx_team_recv(WORLD, &x, sizeof x, 0, 0, NULL, NULL);
    FIX(shmemx_request_wait(&request, 0));
}

PAIR(request_finished_twice, 2, "the request was destroyed by shmemx_request_wait at")
{
    shmemx_request_t request;
    shmemx_team_barrier(WORLD, &request);
    shmemx_request_t copy = request;
    AT(shmemx_request_wait(&request, 0));
    AT(shmemx_request_wait(fixed ? &request : &copy, 0));
}

PAIR(gather_past_the_end, 2, "bytes 0 to 47 of a heap object of 40 bytes (allocated at")
{
    int *block = AT(shmem_malloc(40));
    AT(shmemx_team_allgather(WORLD, block, data, fixed ? 20 : 24, NULL, NULL));
}
