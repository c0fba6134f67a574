/* Starts a workload on MPI. */
#pragma once

#include "../../examples/workload/workload.h"

#include <mpi.h>

static inline double mpi_largest(double mine)
{
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return mine;
}

static inline void mpi_finalize(void) { MPI_Finalize(); }

static inline struct workload mpi_start(void)
{
    struct workload work = {.largest = mpi_largest, .finalize = mpi_finalize};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &work.pe);
    MPI_Comm_size(MPI_COMM_WORLD, &work.npes);
    return work;
}
