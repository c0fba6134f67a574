/* Races that collectives and messages on any memory decide. */
#include "pair.h"

#define WORLD SHMEM_TEAM_WORLD

PAIR(get_before_the_message, 2, "data race")
{
    if (me == 0) {
        AT(STORE(x, 1));
        shmemx_team_send(WORLD, NULL, 0, 1, 0, NULL);
        return;
    }
    shmemx_request_t request;
    shmemx_team_recv(WORLD, NULL, 0, SHMEMX_ANY_PE, 0, NULL, &request);
    FIX(shmemx_request_wait(&request, 0));
    AT(shmem_int_g(&x, 0));
    shmemx_request_wait(&request, 0);
}

PAIR(get_before_the_wait, 2, "data race")
{
    shmemx_request_t request;
    if (me == 0)
        AT(STORE(x, 1));
    shmemx_team_barrier(WORLD, &request);
    FIX(shmemx_request_wait(&request, 0));
    if (me == 1)
        AT(shmem_int_g(&x, 0));
    shmemx_request_wait(&request, 0);
}

PAIR(put_into_a_receive_buffer, 2, "data race")
{
    if (me == 0) {
        AT(shmem_int_p(&x, 1, 1));
        shmem_quiet();
    }
    FIX(shmem_barrier_all());
    if (me == 0)
        shmemx_team_send(WORLD, &y, sizeof y, 1, 0, NULL);
    else
        AT(shmemx_team_recv(WORLD, &x, sizeof x, 0, 0, NULL, NULL));
}
