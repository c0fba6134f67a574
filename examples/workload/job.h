/* Starts a workload on OpenSHMEM. */
#pragma once

#include "workload.h"

#include <shmem.h>

static inline double job_largest(double mine)
{
    static double source, largest;
    source = mine;
    shmem_double_max_reduce(SHMEM_TEAM_WORLD, &largest, &source, 1);
    return largest;
}

static inline struct workload job_start(void)
{
    shmem_init();
    return (struct workload){.pe = shmem_my_pe(),
                             .npes = shmem_n_pes(),
                             .largest = job_largest,
                             .finalize = shmem_finalize};
}

/* A symmetric allocation fails on all PEs alike, and the library has said why. */
static inline void *job_need(const struct workload *work, void *allocated)
{
    if (!allocated)
        workload_refuse(work, "these sizes do not fit the symmetric heap");
    return allocated;
}
