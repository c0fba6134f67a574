/* Programs that use MPI too: they share the connection of MPICH's launcher, and fail under oshrun.
 */
#include "launchers.h"

#define MPI_FIRST "MPI_Init shmem_init shmem mpi shmem_finalize MPI_Finalize"
#define SHMEM_FIRST "shmem_init MPI_Init shmem mpi MPI_Finalize shmem_finalize"
#define MPI_LAST "shmem_init shmem shmem_finalize MPI_Init mpi MPI_Finalize"

static struct process *hybrid(enum launcher launcher, const char *program, const char *steps)
{
    SKIP_IF(!*program, "the headers of this MPI are not installed");
    return launch(launcher, 3, text_of("exec '%s' %s", program, steps));
}

LISTED_TEST(mpich_starts_and_ends_in_any_order)
{
    static const char *const orders[] = {
        MPI_FIRST, SHMEM_FIRST, MPI_LAST,
        "MPI_Init shmem_init mpi MPI_Finalize shmem shmem_finalize",
        "shmem_init late MPI_Init mpi shmem shmem_finalize MPI_Finalize"};
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        const struct process *job = hybrid(BY_MPICH, WITH_MPICH, orders[i]);
        assert_says(job, "a rank of 3\n", 3);
        assert_says(job, "one of 3\n", 3);
    }
}

LISTED_TEST(a_rank_that_exits_does_not_leave_the_others_waiting_in_mpich)
{
    const char *steps = "MPI_Init shmem_init shmem_finalize fail mpi MPI_Finalize";
    assert_int_not_equal(hybrid(BY_MPICH, WITH_MPICH, steps)->status, 0);
}

LISTED_TEST(a_program_after_one_that_used_mpich_is_told_why_it_cannot_start)
{
    SKIP_IF(!*WITH_MPICH, "the headers of MPICH are not installed");
    const struct process *job = launch(BY_MPICH, 2, "'" WITH_MPICH "' " MPI_FIRST "; \"$0\" count");
    assert_int_not_equal(job->status, 0);
    assert_contains(job->err, "earlier program that used MPI", "its own mpiexec");
}

static void assert_refused_under_oshrun(const char *program)
{
    static const char *const orders[] = {MPI_FIRST, SHMEM_FIRST, MPI_LAST,
                                         "MPI_Init mpi MPI_Finalize"};
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        const struct process *job = hybrid(BY_OSHRUN, program, orders[i]);
        assert_int_not_equal(job->status, 0);
        assert_contains(job->err, "start this MPI program with mpirun", "ISOMEM_MPI_ALONE");
        assert_null(strstr(job->out, "a rank of"));
    }
    assert_says(hybrid(BY_OSHRUN, program, "shmem_init shmem shmem_finalize"), "one of 3\n", 3);
    /* An oshrun inside another decides for itself. */
    const char *script = "[ $ISOMEM_PE = 1 ] || OMPI_MCA_ess_singleton_isolated=1 "
                         "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self exec '%s' %s '%s' " MPI_FIRST;
    assert_says(launch(BY_OSHRUN, 2, text_of(script, OSHRUN, "-np 1", program)), "a rank of 1\n",
                1);
    assert_says(
        launch(BY_OSHRUN, 2, text_of(script, OSHRUN, "-np 2 -x ISOMEM_MPI_ALONE=on", program)),
        "a rank of 1\n", 2);
}

LISTED_TEST(mpich_under_oshrun_is_sent_to_mpirun) { assert_refused_under_oshrun(WITH_MPICH); }
LISTED_TEST(open_mpi_under_oshrun_is_sent_to_mpirun) { assert_refused_under_oshrun(WITH_OPEN_MPI); }
