#include "launchers.h"

void count_pes(void)
{
    static int number;
    number = shmem_my_pe();
    shmem_barrier_all();
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        CHECK_EQUAL(shmem_int_g(&number, pe), pe);
    shmem_barrier_all();
    SAY("one of %d\n", shmem_n_pes());
}

SCENARIO(count)
{
    shmem_init();
    count_pes();
    shmem_finalize();
}

SCENARIO(count_twice)
{
    for (int round = 0; round < 2; round++) {
        shmem_init();
        count_pes();
        shmem_finalize();
    }
}

SCENARIO(count_and_exec)
{
    shmem_init();
    count_pes();
    shmem_finalize();
    execl(self_path(), "launchers", "count", NULL);
    abort();
}

SCENARIO(counts_neighbours)
{
    shmem_init();
    count_pes();
    SAY("PE %d among %d\n", shmem_my_pe(), shmem_team_n_pes(SHMEM_TEAM_SHARED));
    shmem_finalize();
}

static const char *start_of(enum launcher launcher, int npes)
{
    SKIP_IF(launcher == BY_MPICH && !*HYDRA, "MPICH is not installed");
    SKIP_IF(launcher == BY_OPEN_MPI && !*MPIRUN, "Open MPI, or the PMIx plugin, is not installed");
    switch (launcher) {
    case BY_OSHRUN: return text_of("exec '%s' -np %d \"$@\"", OSHRUN, npes);
    case BY_HAND:
        return text_of("export ISOMEM_ADDRESS=%s ISOMEM_NPES=%d; for pe in $(seq 0 %d); do "
                       "ISOMEM_PE=$pe \"$@\" & all=\"$all $!\"; done; "
                       "for one in $all; do wait $one || status=$?; done; exit $status",
                       free_address(), npes, npes - 1);
    case BY_MPICH: return text_of("exec '%s' -hosts 127.0.0.1 -n %d \"$@\"", HYDRA, npes);
    default:
        return text_of("exec '%s' --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo "
                       "-n %d \"$@\"",
                       MPIRUN, npes);
    }
}

struct process *launch(enum launcher launcher, int npes, const char *script)
{
    const char *start = start_of(launcher, npes);
    /* Both MPIs listen on every interface, so they run where there is only loopback. */
    SKIP_IF(process_run(WORDS("unshare", "--net", "true"), NULL)->status,
            "this needs the right to make a network namespace");
    return process_run(
        WORDS("unshare", "--net", "sh", "-c",
              text_of("ip link set lo up || exit; ulimit -c 0; %s", start), "sh", "sh", "-c",
              script, self_path()),
        WORDS("ISOMEM_NODE_SIZE=1", "ASAN_OPTIONS=detect_leaks=0", "UCX_TLS=sm,self"));
}

void assert_says(const struct process *job, const char *line, int times)
{
    assert_clean(job);
    if (count_text(job->out, line) != times)
        fail_msg("'%s' should stand %d times in:\n%s", line, times, job->out);
}
