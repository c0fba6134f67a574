/* One call of each kind on any memory, for tests that do not look at the data. */
#pragma once

#include "../job/jobs.h"

#define WORLD SHMEM_TEAM_WORLD
#define PES_MOST 8
#define PART_MOST (256 * KIB)

static const char *const call_names[] = {"barrier",        "broadcast", "gather", "allgather",
                                         "scatter",        "alltoall",  "reduce", "allreduce",
                                         "reduce_scatter", "send",      "recv"};
enum { COLLECTIVES = 9, CALLS = 11 };

/* Messages go to, and come from, the root. */
static inline int call_one(int kind, shmem_team_t team, size_t bytes, int root,
                           shmemx_request_t *request)
{
    static char dests[CALLS][PES_MOST * PART_MOST], source[PES_MOST * PART_MOST];
    char *dest = dests[kind];
    const shmemx_type_t type = SHMEMX_TYPE_UINT8;
    switch (kind) {
    case 0: return shmemx_team_barrier(team, request);
    case 1: return shmemx_team_broadcast(team, dest, source, bytes, root, request);
    case 2: return shmemx_team_gather(team, dest, source, bytes, NULL, root, request);
    case 3: return shmemx_team_allgather(team, dest, source, bytes, NULL, request);
    case 4: return shmemx_team_scatter(team, dest, source, bytes, NULL, root, request);
    case 5: return shmemx_team_alltoall(team, dest, source, bytes, NULL, NULL, request);
    case 6:
        return shmemx_team_reduce(team, dest, source, bytes, type, SHMEMX_OP_SUM, root, request);
    case 7: return shmemx_team_allreduce(team, dest, source, bytes, type, SHMEMX_OP_SUM, request);
    case 8:
        return shmemx_team_reduce_scatter(team, dest, source, bytes, NULL, type, SHMEMX_OP_SUM,
                                          request);
    case 9: return shmemx_team_send(team, source, sizeof source, root, 0, request);
    default: return shmemx_team_recv(team, dest, bytes, root, 1, NULL, request);
    }
}

/* A new team of all PEs. */
static inline shmem_team_t team_of_all(void)
{
    static const int pes[PES_MOST] = {0, 1, 2, 3, 4, 5, 6, 7};
    shmem_team_t team;
    CHECK(!shmemx_team_create(WORLD, pes, shmem_n_pes(), &team));
    return team;
}

/* On one machine, and with two PEs on each. */
static inline void assert_clean_both_ways(int npes, const char *scenario)
{
    assert_clean(job_run(npes, scenario, NULL));
    assert_clean(
        job_run(npes, scenario, WORDS(npes > 2 ? "ISOMEM_NODE_SIZE=2" : "ISOMEM_NODE_SIZE=1")));
}
