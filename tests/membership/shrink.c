/* Who goes on after a shrink on one host, and who holds it up. */
#include "common.h"

#include <sys/resource.h>

static void await_lost(int count)
{
    while (shmemx_instance_lost_pes(NULL, 0) < count)
        usleep(1000);
}

/* The second loss takes the hub with it. Waiting for the dead would outlast the test's limit. */
SCENARIO(loses_two_at_once)
{
    init_returning(600);
    int npes = shmem_n_pes(), lost[3];
    lose_pes(shmem_my_pe() == npes - 1);
    CHECK(!shmemx_instance_shrink());
    int other = npes - 3;
    lose_pes(shmem_my_pe() == 0 || shmem_my_pe() == other);
    await_lost(2);
    CHECK(shmemx_instance_lost_pes(lost, 3) == 2 && lost[0] == 0 && lost[1] == other);
    CHECK(!shmemx_instance_shrink());
    CHECK_EQUAL(shmem_n_pes(), npes - 3);
    ring_check();
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(all_lost_pes_are_reported_and_none_is_waited_for)
{
    assert_outlived(job_run(6, "loses_two_at_once", NULL), "went on", 3);
}

LISTED_TEST(pes_that_are_no_candidates_hear_of_losses_too)
{
    assert_outlived(job_run(20, "loses_two_at_once", WORDS("SHMEM_SYMMETRIC_SIZE=1M")), "went on",
                    17);
}

SCENARIO(one_is_late)
{
    static pid_t late;
    init_returning(1);
    int me = shmem_my_pe(), npes = shmem_n_pes(), victim = number_in("LATE");
    late = getpid();
    shmem_barrier_all();
    pid_t process = shmem_int_g(&late, victim);
    lose_pes(me == 2);
    if (me == victim) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, SIGCONT);
        if (setting_is("HOW", "stopped"))
            raise(SIGSTOP);
        else
            sigwait(&set, &(int){0});
        CHECK_EQUAL(shmemx_instance_shrink(), -ETIME);
        CHECK(!shmemx_instance_current());
        SAY("too late\n");
        return;
    }
    CHECK(!shmemx_instance_shrink());
    CHECK_EQUAL(shmem_n_pes(), npes - 2);
    ring_check();
    CHECK(shmem_my_pe() || !kill(process, SIGCONT));
    shmem_finalize();
    SAY("went on\n");
}

static void run_with_late_pe(int npes, const char *which, const char *how)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCONT);
    sigprocmask(SIG_BLOCK, &set, NULL);
    struct process *job =
        job_run(npes, "one_is_late", WORDS(which, how, "SHMEM_SYMMETRIC_SIZE=1M"));
    assert_outlived(job, "went on", npes - 2);
    assert_contains(job->out, "too late");
    assert_contains(job->err, "shmemx_instance_shrink: the other survivors have started without");
}

LISTED_TEST(a_busy_first_pe_is_left_out) { run_with_late_pe(4, "LATE=0", "HOW=busy"); }
LISTED_TEST(a_stopped_first_pe_is_left_out) { run_with_late_pe(4, "LATE=0", "HOW=stopped"); }

SCENARIO(one_stays_stopped)
{
    init_returning(1);
    if (shmem_my_pe() == 2)
        raise(SIGSTOP);
    CHECK(!shmemx_instance_shrink() && shmem_n_pes() == 2);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_job_ends_without_the_stopped_pe_that_it_left_out)
{
    struct process *job = job_run(3, "one_stays_stopped", NULL);
    assert_outlived(job, "went on", 2);
    assert_contains(job->err, "oshrun: PE 2 is stopped, and the job has finished without it");
}

/* PE 0 is too slow for the others, and they are too few without it. */
SCENARIO(too_few_come)
{
    static long word;
    init_returning(0.5);
    shmem_barrier_all();
    if (shmem_my_pe() == 1) {
        CHECK_EQUAL(shmemx_instance_shrink(), -ENOLINK);
        SAY("refused\n");
        exit(0);
    }
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
    sleep(3);
    CHECK(!shmemx_instance_shrink());
    CHECK_EQUAL(shmem_n_pes(), 1);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_minority_is_refused_and_no_longer_counts)
{
    struct process *job = job_run(2, "too_few_come", NULL);
    assert_outlived(job, "went on", 1);
    assert_contains(job->err, "PE 1: shmemx_instance_shrink: this PE is in a minority: 1 of the 2");
}

/* PE 1 leaves with PE 2 and is then killed. PE 0 must not take that for an end in the old instance,
 * which would leave it the winner of a tie. */
SCENARIO(sleeps_through_two_shrinks)
{
    static pid_t first;
    init_returning(1);
    first = getpid();
    shmem_barrier_all();
    pid_t sleeper = shmem_int_g(&first, 0);
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        raise(SIGSTOP);
        CHECK(shmemx_instance_shrink());
        exit(0);
    }
    CHECK(!shmemx_instance_shrink());
    lose_pes(shmem_my_pe() == 0);
    CHECK(!shmemx_instance_shrink() && !kill(sleeper, SIGCONT));
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_pe_that_ends_after_it_has_moved_on_still_counts)
{
    assert_outlived(job_run(3, "sleeps_through_two_shrinks", NULL), "went on", 1);
}

SCENARIO(runs_out_of_descriptors)
{
    static long word;
    init_returning(0);
    if (shmem_my_pe() == 3) {
        CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}));
        while (dup(STDOUT_FILENO) >= 0) {}
        CHECK(shmem_long_g(&word, 0) < 0);
    }
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
    CHECK_EQUAL(shmemx_instance_status(), -ESRCH);
    CHECK(!shmemx_instance_shrink());
    CHECK_EQUAL(shmem_n_pes(), 3);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_pe_without_descriptors_ends_alone)
{
    struct process *job = job_run(4, "runs_out_of_descriptors", WORDS("ISOMEM_NODE_SIZE=1"));
    assert_outlived(job, "went on", 3);
    assert_contains(job->err, "PE 3: network: ", "Too many open files");
}
