/* Jobs under the real srun, sbatch and mpirun, on the hosts alpha and beta of ./cluster. The tests
 * named short_* are those that CI runs. */
#include "listed.h"

#include <shmem.h>
#include <signal.h>

/* Runs a script in which $0 is oshrun and $1 is this program. */
static struct process *script_run(const char *script)
{
    if (!getenv("CLUSTER"))
        fail_msg("these tests change the hosts that they run on; use make test-slurm");
    struct process *job = process_run(WORDS("bash", "-c", script, (BIN_DIR "/oshrun"), self_path()),
                                      WORDS("ASAN_OPTIONS=detect_leaks=0"));
    /* srun says so if it has to wait for the end of the job before. */
    for (char *line, *end; (line = strstr(job->err, "srun: job ")) && (end = strchr(line, '\n'));)
        memmove(line, end + 1, strlen(end + 1) + 1);
    return job;
}

#define SRUN "srun --mpi=pmix -N2 -n4 --ntasks-per-node=2 "
#define SRUN_PMI2 "srun --mpi=pmi2 -N2 -n4 --ntasks-per-node=2 "
#define HYDRA "mpiexec.hydra -hosts alpha:2,beta:2 -n 4 "
#define MPIRUN "mpirun.openmpi --allow-run-as-root -H alpha:2,beta:2 "
#define ON_HOSTS "\"$0\" --allow-run-as-root "
#define IN_ALLOCATION "salloc -Q -N2 -n8 \"$0\" "

/* PE 0 prints the first letter of each PE's host. */
SCENARIO(where)
{
    static char hosts[64];
    char name[64];
    shmem_init();
    CHECK(!gethostname(name, sizeof name));
    shmem_char_p(&hosts[shmem_my_pe()], *name, 0);
    shmem_barrier_all();
    CHECK(shmem_char_g(&hosts[shmem_my_pe()], 0) == *name);
    if (shmem_my_pe() == 0)
        puts(hosts);
    shmem_finalize();
}

static void assert_prints(const char *script, const char *text)
{
    struct process *job = script_run(script);
    assert_clean(job);
    assert_string_equal(job->out, text);
}

/* Runs `body` as a batch script, with the same $0 and $1, and prints its output. */
static const char *batch(const char *flags, const char *body)
{
    return text_of(
        "cd \"$CLUSTER\"; printf '#!/bin/sh\\nexec bash -c \"$@\"' >batch; rm -f out done;"
        "sbatch -Q -o out %s batch '%s; touch done' \"$0\" \"$1\" || exit;"
        "until [ -e done ]; do sleep 0.05; done; cat out",
        flags, body);
}

LISTED_TEST(short_srun_with_pmix_starts_one_job) { assert_prints(SRUN "\"$1\" where", "aabb\n"); }

LISTED_TEST(short_srun_with_pmi2_starts_one_job)
{
    assert_prints(SRUN_PMI2 "\"$1\" where", "aabb\n");
    assert_prints(SRUN_PMI2 "-m cyclic \"$1\" where", "abab\n");
    assert_prints("SLURM_MPI_TYPE=pmi2 " IN_ALLOCATION "-np 4 \"$1\" where", "aabb\n");
}

LISTED_TEST(short_plain_srun_is_refused_with_the_remedy)
{
    struct process *job = script_run("srun -N2 -n4 \"$1\" where");
    assert_int_not_equal(job->status, 0);
    assert_string_equal(job->out, "");
    assert_contains(job->err, "srun --mpi=pmix", "--mpi=pmi2", "ISOMEM_RUN_ALONE");
    assert_prints("ISOMEM_RUN_ALONE=on srun -N2 -n2 \"$1\" where | sort", "a\nb\n");
    assert_prints("srun -n1 -w beta \"$1\" where", "b\n");
}

LISTED_TEST(short_oshrun_in_a_batch_script_uses_both_nodes)
{
    assert_prints(batch("-N2 --ntasks-per-node=2", "\"$0\" -np 4 \"$1\" where; \"$1\" where"),
                  "aabb\na\n");
}

LISTED_TEST(short_oshrun_starts_a_job_on_the_hosts_named)
{
    assert_prints(ON_HOSTS "-np 4 -H alpha,beta \"$1\" where", "aabb\n");
}

LISTED_TEST(oshrun_places_pes_in_an_allocation)
{
    assert_prints(IN_ALLOCATION "\"$1\" where", "aaaabbbb\n");
    assert_prints(IN_ALLOCATION "-np 1 \"$1\" where", "a\n");
    assert_prints(IN_ALLOCATION "-np 4 -N 3 \"$1\" where", "aaab\n");
    assert_prints(IN_ALLOCATION "-np 4 --map-by node \"$1\" where", "abab\n");
    assert_prints(IN_ALLOCATION "-H beta,localhost:2 \"$1\" where", "baa\n");
    assert_prints("salloc -Q -w beta \"$0\" -np 2 \"$1\" where", "bb\n");
    assert_prints("salloc -Q -N2 --ntasks-per-node=1 \"$0\" -np 4 \"$1\" where", "aabb\n");
}

LISTED_TEST(oshrun_works_inside_a_step)
{
    assert_prints("salloc -Q -N2 -n8 srun -N1 -n1 \"$0\" -np 4 \"$1\" where", "aabb\n");
    assert_prints("srun -N2 -n2 \"$0\" -np 2 \"$1\" where | sort", "aa\nbb\n");
    assert_prints(batch("-N1 -n2", "\"$0\" \"$1\" where"), "aa\n");
}

LISTED_TEST(oshrun_places_pes_by_a_host_file)
{
    assert_prints(ON_HOSTS
                  "--hostfile <(printf 'alpha slots=1\\r\\nbeta slots=2\\r\\n') \"$1\" where",
                  "abb\n");
    assert_prints(ON_HOSTS "-H alpha,beta -ppn 2 --map-by node --bind-to core \"$1\" where",
                  "abab\n");
    assert_prints(ON_HOSTS "-np 2 -H beta \"$1\" where", "bb\n");
}

LISTED_TEST(arguments_settings_and_input_reach_other_hosts)
{
    static const char *const ways[] = {IN_ALLOCATION, ON_HOSTS "-H alpha,beta "};
    for (int i = 0; i < 2; i++)
        assert_prints(
            text_of("echo typed | SHMEM_SYMMETRIC_SIZE=9M %s -np 2 -x 'A=a b;' --seed 3 sh -c "
                    "'echo \"$(hostname) $A $SHMEM_SYMMETRIC_SIZE $ISOMEM_CHECK_SEED $0 "
                    "<$(timeout 1 cat)>\"' '$x *' | sort",
                    ways[i]),
            "alpha a b; 9M 3 $x * <typed>\nbeta a b; 9M 3 $x * <>\n");
}

LISTED_TEST(mpichs_mpiexec_starts_one_job)
{
    assert_prints(HYDRA "\"$1\" where", "aabb\n");
    struct process *job = script_run(HYDRA "-pmi-port \"$1\" where");
    assert_int_not_equal(job->status, 0);
    assert_contains(job->err, "one of several", "-pmi-port");
}

/* In an allocation it starts its helpers with srun, whose variables the PEs then have too. */
LISTED_TEST(mpichs_mpiexec_starts_one_job_in_an_allocation)
{
    assert_prints(
        "SLURM_MPI_TYPE=pmix salloc -Q -N2 --ntasks-per-node=2 mpiexec.hydra \"$1\" where",
        "aabb\n");
}

LISTED_TEST(short_a_script_runs_programs_in_turn)
{
    static const char *const ways[] = {SRUN, SRUN_PMI2, HYDRA};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        assert_prints(text_of("%s sh -c '\"$0\" where; [ $(hostname) = beta ] || sleep 0.2; "
                              "\"$0\" where; true' \"$1\"",
                              ways[i]),
                      "aabb\naabb\n");
}

/* Slurm never answers a second init of PMI-1. */
LISTED_TEST(short_mpich_shares_the_connection_of_srun)
{
    static const char *const orders[] = {"MPI_Init shmem_init mpi MPI_Finalize shmem",
                                         "shmem_init late MPI_Init mpi shmem MPI_Finalize"};
    const char *hybrid = "\"${1%/*}/hybrid_mpich\"";
    for (int i = 0; i < 2; i++) {
        struct process *job =
            script_run(text_of(SRUN_PMI2 "%s %s shmem_finalize", hybrid, orders[i]));
        assert_clean(job);
        assert_int_equal(count_text(job->out, " of 4\n"), 8);
    }
    /* An MPI program that comes second fails, or may work if Slurm overlooks its abort. That
     * happens while Slurm's daemon is stopped. */
    const char *const pauses[] = {"", "kill -STOP $PPID; (sleep 1; kill -CONT $PPID) &"};
    const char *then_mpi = "srun --mpi=pmi2 -N2 -n2 sh -c '\"$0\" where; %s \"$1\" MPI_Init mpi "
                           "MPI_Finalize' \"$1\" %s";
    for (int i = 0; i < 2; i++) {
        struct process *job = script_run(text_of(then_mpi, pauses[i], hybrid));
        assert_true(job->status || count_text(job->out, "a rank of 2\n") == 2);
    }
}

LISTED_TEST(short_mpi_gets_its_ranks_or_fails_after_a_hand_over)
{
    const char *mpich = "\"${1%/*}/hybrid_mpich\" MPI_Init mpi MPI_Finalize";
    static const char *const ways[] = {IN_ALLOCATION, ON_HOSTS "-H beta:2 "};
    for (int i = 0; i < 2; i++) {
        struct process *job = script_run(text_of("%s -np 2 %s", ways[i], mpich));
        assert_int_not_equal(job->status, 0);
        assert_string_equal(job->out, "");
        assert_contains(job->err, "its own mpiexec", "SLURM_MPI_TYPE=pmi2");
    }
    assert_prints(text_of("ISOMEM_MPI_ALONE=on " IN_ALLOCATION "-np 2 %s", mpich),
                  "a rank of 1\na rank of 1\n");
    assert_prints(text_of("SLURM_MPI_TYPE=pmi2 " IN_ALLOCATION "-np 2 %s", mpich),
                  "a rank of 2\na rank of 2\n");
    /* This stops Open MPI 5, which Debian 12 lacks. */
    const char *show = "SLURM_MPI_TYPE=pmi2 " IN_ALLOCATION "-np 2 printenv OMPI_MCA_accelerator";
    assert_contains(script_run(show)->out, "with mpirun");
}

static const char *const starts[] = {SRUN, MPIRUN, IN_ALLOCATION "-np 4 ",
                                     ON_HOSTS "-np 4 -H alpha,beta ", SRUN_PMI2};
#define STARTS (int)(sizeof starts / sizeof *starts)

LISTED_TEST(short_a_host_name_may_mean_another_address_on_the_host_itself)
{
    static const char *const addresses[] = {"127.0.1.1", "198.51.100.1"};
    assert_prints("ip address add 198.51.100.1/32 dev lo", "");
    for (int i = 0; i < 4; i++)
        assert_prints(text_of("hosts=$(</etc/hosts); trap 'echo \"$hosts\" >/etc/hosts' EXIT;"
                              "echo \"${hosts/192.0.2.1/%s}\" >/etc/hosts;"
                              "%s /usr/bin/env ISOMEM_INIT_TIMEOUT=10 \"$1\" where",
                              addresses[i / 2], starts[i % 2]),
                      "aabb\n");
}

static bool is_victim(void)
{
    const char *pe = getenv("PMIX_RANK") ?: getenv("PMI_RANK");
    return pe && getenv("VICTIM") && !strcmp(pe, getenv("VICTIM"));
}

SCENARIO(one_never_joins)
{
    if (!is_victim())
        scenario_where();
}

LISTED_TEST(short_a_pe_that_exits_before_init_ends_the_others)
{
    for (int way = 0; way < 4; way++) {
        struct process *job =
            script_run(text_of("VICTIM=%d ISOMEM_INIT_TIMEOUT=1 %s \"$1\" one_never_joins",
                               way % 2 * 3, way < 2 ? SRUN : SRUN_PMI2));
        assert_int_not_equal(job->status, 0);
        assert_contains(job->err, "isomem: ", "ISOMEM_INIT_TIMEOUT");
    }
    assert_int_not_equal(
        script_run(MPIRUN "/usr/bin/env VICTIM=3 ISOMEM_INIT_TIMEOUT=1 \"$1\" one_never_joins")
            ->status,
        0);
}

static void end_one(void (*end)(int), int argument)
{
    shmem_init();
    shmem_barrier_all();
    if (is_victim())
        end(argument);
    shmem_barrier_all();
    shmem_finalize();
}

static void die(int signal) { raise(signal); }

SCENARIO(one_is_killed) { end_one(die, SIGKILL); }
SCENARIO(one_exits) { end_one(exit, 0); }
SCENARIO(one_ends_all) { end_one(shmem_global_exit, 7); }
SCENARIO(one_ends_all_well) { end_one(shmem_global_exit, 0); }

/* mpirun may kill the others before they can speak, and then names the process itself. */
static void assert_named(const char *start, const char *scenario, int victim)
{
    struct process *job =
        script_run(text_of("%s /usr/bin/env VICTIM=%d \"$1\" %s 2>&1", start, victim, scenario));
    assert_int_not_equal(job->status, 0);
    if (!strstr(job->out, text_of("PE %d died", victim)) &&
        !strstr(job->out, text_of("PE %d exited", victim)) &&
        !strstr(job->out, text_of("process rank %d with", victim)))
        fail_msg("%s%s does not name PE %d:\n%s", start, scenario, victim, job->out);
}

LISTED_TEST(a_lost_pe_is_named)
{
    for (int i = 0; i < STARTS; i++) {
        assert_named(starts[i], "one_is_killed", 0);
        assert_named(starts[i], "one_is_killed", 3);
        assert_named(starts[i], "one_exits", 2);
    }
}

LISTED_TEST(a_global_exit_gives_its_status)
{
    for (int i = 0; i < STARTS; i++) {
        assert_int_equal(
            script_run(text_of("%s /usr/bin/env VICTIM=3 \"$1\" one_ends_all", starts[i]))->status,
            7);
        assert_prints(text_of("%s /usr/bin/env VICTIM=3 \"$1\" one_ends_all_well", starts[i]), "");
    }
}
