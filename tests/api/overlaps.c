/* Buffers of a collective that overlap so as to spoil the result are an error. */
#include "listed.h"

#include <shmemx.h>

#define WORLD SHMEM_TEAM_WORLD

static long a[1000];

#define OVERLAP(name, ...)                                                                         \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        shmem_init();                                                                              \
        __VA_ARGS__;                                                                               \
        shmem_finalize();                                                                          \
    }                                                                                              \
    LISTED_TEST(name) { assert_refused(#name); }

static void assert_refused(const char *scenario)
{
    assert_reported(job_run(2, scenario, NULL), "overlap", "two buffers");
    assert_reported(job_run(2, scenario, WORDS("ISOMEM_NODE_SIZE=1")), "overlap");
}

OVERLAP(reduce, shmem_long_sum_reduce(WORLD, a + 1, a, 100))
OVERLAP(short_reduce, shmem_long_max_reduce(WORLD, a, a + 1, 2))
OVERLAP(scan, shmem_long_sum_inscan(WORLD, a, a + 99, 100))
OVERLAP(reduce_scatter,
        shmemx_reduce_scatter(WORLD, a + 100, a, 100, SHMEMX_TYPE_INT64, SHMEMX_OP_SUM))
OVERLAP(broadcast, shmem_long_broadcast(WORLD, a + 50, a, 100, 1))
OVERLAP(fcollect, shmem_long_fcollect(WORLD, a, a, 100))
OVERLAP(collect, shmem_long_collect(WORLD, a, a + 150, 100))
OVERLAP(alltoall, shmem_long_alltoall(WORLD, a + 199, a, 100))
OVERLAP(alltoalls, shmem_long_alltoalls(WORLD, a + 1, a, 3, 2, 100))
