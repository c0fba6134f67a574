/* Uses MPI and OpenSHMEM in one process. Each argument names a step. */
#include "check.h"

#include <mpi.h>
#include <shmem.h>
#include <stdlib.h>
#include <string.h>

static void use_mpi(void)
{
    int rank, size, sum;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(2 * sum, size * (size - 1));
    dprintf(STDOUT_FILENO, "a rank of %d\n", size);
}

static int number;

static void use_shmem(void)
{
    number = shmem_my_pe();
    shmem_barrier_all();
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        CHECK_EQUAL(shmem_int_g(&number, pe), pe);
    shmem_barrier_all();
    dprintf(STDOUT_FILENO, "one of %d\n", shmem_n_pes());
}

/* PE 0 must fetch the address of each caller, while it waits in the next step. */
static void call_pe_0_late(void)
{
    if (shmem_my_pe() == 0)
        return;
    usleep(300000);
    CHECK_EQUAL(shmem_int_g(&number, 0), 0);
}

static void mpi_init(void) { MPI_Init(NULL, NULL); }
static void mpi_finalize(void) { MPI_Finalize(); }

static void pe_1_fails(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        exit(3);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {{"MPI_Init", mpi_init},         {"mpi", use_mpi},
                 {"MPI_Finalize", mpi_finalize}, {"shmem_init", shmem_init},
                 {"shmem", use_shmem},           {"shmem_finalize", shmem_finalize},
                 {"late", call_pe_0_late},       {"fail", pe_1_fails}};
    for (int word = 1; word < argc; word++) {
        size_t i = 0;
        while (strcmp(steps[i].name, argv[word]) != 0)
            CHECK(++i < sizeof steps / sizeof *steps);
        steps[i].run();
    }
    return 0;
}
