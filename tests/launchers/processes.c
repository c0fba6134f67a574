/* Which process is the PE, of all that inherit a launcher's variables. */
#include "launchers.h"

#include <spawn.h>
#include <sys/wait.h>

static int status_of(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int run(const char *const *command)
{
    pid_t child;
    CHECK(!posix_spawnp(&child, *command, NULL, NULL, (char *const *)command, environ));
    return status_of(child);
}

SCENARIO(alone_twice)
{
    for (int round = 0; round < 2; round++) {
        shmem_init();
        CHECK_EQUAL(shmem_n_pes(), 1);
        shmem_finalize();
    }
}

SCENARIO(mistake_before_init) { shmem_barrier_all(); }

static void have_children(void)
{
    const char *self = self_path();
    CHECK(!run(WORDS(self, "alone_twice")));
    CHECK(!run(WORDS("sh", "-c", "\"$0\" alone_twice && \"$0\" alone_twice", self)));
    CHECK(run(WORDS("sh", "-c", "exec \"$0\" mistake_before_init 2>/dev/null", self)));
    pid_t child = fork();
    if (!child) {
        scenario_alone_twice();
        _exit(0);
    }
    CHECK(!status_of(child));
}

SCENARIO(parent)
{
    shmem_init();
    int me = shmem_my_pe();
    if (me == 0)
        have_children();
    count_pes();
    shmem_finalize();
    if (me == 1)
        have_children();
}

UNDER_EVERY_LAUNCHER(a_child_is_a_job_of_one)
{
    assert_says(launch(launcher, 2, "exec \"$0\" parent"), "one of 2\n", 2);
}

SCENARIO(starts_a_job)
{
    const char *start = getenv("INNER");
    CHECK(start);
    shmem_init();
    if (shmem_my_pe() == 0)
        CHECK(!run(WORDS("sh", "-c", start, self_path())));
    count_pes();
    shmem_finalize();
}

UNDER_EVERY_LAUNCHER(a_pe_can_start_a_job_of_its_own)
{
    const char *script = "INNER='\"%s\" %s \"$0\" count' exec \"$0\" starts_a_job";
    const struct process *job = launch(launcher, 2, text_of(script, OSHRUN, "-np 3"));
    assert_says(job, "one of 3\n", 3);
    assert_says(job, "one of 2\n", 2);
    SKIP_IF(!*HYDRA, "MPICH is not installed");
    job = launch(launcher, 2, text_of(script, HYDRA, "-hosts 127.0.0.1 -n 2"));
    assert_says(job, "one of 2\n", 4);
}

/* PE 0 is still in this program when the others have begun the next. */
SCENARIO(count_and_linger)
{
    shmem_init();
    int me = shmem_my_pe();
    count_pes();
    shmem_finalize();
    if (me == 0)
        usleep(200000);
}

UNDER_EVERY_LAUNCHER(a_script_runs_programs_in_turn)
{
    const char *script = "\"$0\" count_and_linger && ISOMEM_INIT_TIMEOUT=10 \"$0\" count && true";
    assert_says(launch(launcher, 3, script), "one of 3\n", 6);
}

/* On a busy machine, the PMIx server sometimes takes an orderly exit for this one. */
SCENARIO(count_and_vanish)
{
    shmem_init();
    int me = shmem_my_pe();
    count_pes();
    shmem_finalize();
    if (me == 1)
        _exit(0);
}

LISTED_TEST(a_later_program_starts_though_open_mpi_has_lost_count)
{
    const char *script = "\"$0\" count_and_vanish && ISOMEM_INIT_TIMEOUT=10 \"$0\" count_twice";
    assert_says(launch(BY_OPEN_MPI, 3, script), "one of 3\n", 9);
}

UNDER_EVERY_LAUNCHER(a_pe_stays_one_through_exec)
{
    assert_says(launch(launcher, 2, "exec \"$0\" count_and_exec"), "one of 2\n", 4);
}

UNDER_EVERY_LAUNCHER(a_wrapped_pe_starts_twice)
{
    assert_says(launch(launcher, 3, "timeout 50 env \"$0\" count_twice && true"), "one of 3\n", 6);
}

/* Nothing may be written to the file that takes the closed numbers. */
SCENARIO(closes_descriptors)
{
    scenario_count_and_linger();
    for (int descriptor = STDERR_FILENO + 1; descriptor < 100; descriptor++)
        CHECK(dup2(STDOUT_FILENO, descriptor) == descriptor);
    if (getenv("AGAIN"))
        shmem_init();
}

LISTED_TEST(closing_the_descriptors_of_pmix_is_named)
{
    static const char *const calls[] = {"exit", "shmem_init"};
    for (int again = 0; again < 2; again++) {
        const struct process *job = launch(
            BY_OPEN_MPI, 2, text_of("%s exec \"$0\" closes_descriptors", again ? "AGAIN=1" : ""));
        assert_contains(job->err, text_of("%s: the program closed the descriptors", calls[again]));
        assert_string_equal(job->out, "one of 2\none of 2\n");
    }
}

#define GDB                                                                                        \
    "gdb -nx -q -batch -iex 'set debuginfod enabled off' -iex 'set auto-solib-add off' -ex run "   \
    "--args"

UNDER_EVERY_LAUNCHER(a_pe_runs_in_gdb)
{
    SKIP_IF(!strstr(process_run(WORDS("sh", "-c", GDB " true"), NULL)->out, "exited normally"),
            "gdb is missing, or may not trace");
    assert_says(launch(launcher, 2, "exec " GDB " \"$0\" count 2>&1"), "one of 2\n", 2);
}

SCENARIO(parent_by_address)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.n_pes = 1, .address = free_address()}));
    CHECK(!run(WORDS(self_path(), "alone_twice")));
    shmem_finalize();
}

LISTED_TEST(the_child_of_a_pe_that_torchrun_started_is_not_refused)
{
    assert_clean(process_run(WORDS(self_path(), "parent_by_address"),
                             WORDS("WORLD_SIZE=2", "RANK=1", "LOCAL_RANK=1")));
}

SCENARIO(parent_after_finalize)
{
    shmem_init();
    int me = shmem_my_pe();
    count_pes();
    shmem_finalize();
    CHECK(me || !run(WORDS(self_path(), "alone_twice")));
}

LISTED_TEST(a_child_leaves_the_trace_of_the_job_alone)
{
    const char *script = "file=$(mktemp); \"$0\" -np 2 --trace $file \"$1\" parent_after_finalize "
                         ">/dev/null 2>&1; grep -c 'PE 1' $file; rm $file";
    const struct process *job = process_run(WORDS("sh", "-c", script, OSHRUN, self_path()), NULL);
    assert_true(strtol(job->out, NULL, 10) > 0);
}
