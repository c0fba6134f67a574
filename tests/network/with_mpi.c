/* Uses MPI and OpenSHMEM in one process, started in the order that the argument names. */
#include "check.h"

#include <mpi.h>
#include <shmem.h>
#include <string.h>

int main(int argc, char **argv)
{
    static int rank, by_shmem;
    int by_mpi;
    if (argc > 1 && !strcmp(argv[1], "shmem-first")) {
        shmem_init();
        MPI_Init(NULL, NULL);
    } else {
        MPI_Init(NULL, NULL);
        shmem_init();
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK_EQUAL(shmem_my_pe(), rank);
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &by_shmem, &rank, 1);
    MPI_Allreduce(&rank, &by_mpi, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(by_shmem, by_mpi);
    printf("both give %d\n", by_mpi);
    shmem_finalize();
    return MPI_Finalize();
}
