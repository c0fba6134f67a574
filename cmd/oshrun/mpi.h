/* oshrun offers MPI no ranks, and MPI would then run each PE as rank 0 of 1 without a word. These
 * make its start fail instead, with a message that names mpirun. A program that only links MPI, and
 * never starts it, notices nothing. */
#pragma once

#include <stdbool.h>

#define MPI_REMEDY "start this MPI program with mpirun; under oshrun every PE would be rank 0 of 1"
#define MPI_ALONE_HINT "(ISOMEM_MPI_ALONE=on allows that)"

/* Takes what an outer oshrun has set out of the environment. */
void mpi_allow(void);

/* Sets up the environment for PEs that are yet to start. Returns a descriptor that is readable once
 * one of them has started MPICH or a relative, or -errno with an error text. Open MPI fails by
 * itself. */
int mpi_forbid(void);

/* Sets up the environment for a launcher that takes over, and offers either PMIx or PMI-2. An MPI
 * that speaks what it offers is not affected. */
void mpi_forbid_unsuited(bool has_pmix);
