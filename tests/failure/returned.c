/* With SHMEMX_INIT_RETURN_ERRORS, a failure is a result on every survivor, however the job was
 * started. */
#include "../job/jobs.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

static long flag;

static void *interrupt_soon(void *instance)
{
    usleep(20000);
    CHECK(!shmemx_instance_interrupt(instance, NULL));
    return NULL;
}

/* Makes the instance fail as CAUSE says, and returns the status that all should then have. */
static int cause_failure(int victim)
{
    pthread_t thread;
    bool is_victim = shmem_my_pe() == victim;
    bool interrupts = is_victim && setting_is("CAUSE", "interrupt");
    if (setting_is("CAUSE", "mismatch")) {
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &flag, &flag, !is_victim);
        return -EPROTO;
    }
    if (is_victim && setting_is("CAUSE", "kill"))
        raise(SIGKILL);
    if (is_victim && setting_is("CAUSE", "exit"))
        exit(0);
    if (is_victim && setting_is("CAUSE", "abort"))
        exit(shmemx_instance_abort());
    if (interrupts)
        CHECK(!pthread_create(&thread, NULL, interrupt_soon, shmemx_instance_current()));
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    if (interrupts)
        pthread_join(thread, NULL);
    return setting_is("CAUSE", "interrupt")  ? -EINTR
           : setting_is("CAUSE", "deadline") ? -ETIME
           : setting_is("CAUSE", "abort")    ? -ECONNABORTED
                                             : -ESRCH;
}

SCENARIO(fails_and_goes_on)
{
    double limit = setting_is("CAUSE", "deadline") ? 1 : 0;
    CHECK(!shmemx_init_attr(
        &(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS, .wait_timeout = limit}));
    int me = shmem_my_pe(), npes = shmem_n_pes(), victim = setting_is("VICTIM", "0") ? 0 : 1;

    int expected = cause_failure(victim), lost = -1;
    CHECK_EQUAL(shmemx_instance_status(), expected);
    CHECK_EQUAL(shmemx_instance_lost_pes(&lost, 1), expected == -ESRCH);
    CHECK_EQUAL(lost, expected == -ESRCH ? victim : -1);
    SAY("reason: %s\n", shmemx_instance_error_text());
    CHECK_EQUAL(shmem_team_sync(SHMEM_TEAM_WORLD), expected);
    shmem_barrier_all();
    CHECK(!shmem_malloc(8));

    bool is_gone = expected == -ESRCH || expected == -ECONNABORTED;
    CHECK(!shmemx_instance_shrink());
    CHECK_EQUAL(shmem_n_pes(), npes - is_gone);
    CHECK_EQUAL(shmem_my_pe(), me - (is_gone && me > victim));
    ring_check();
    CHECK(!shmemx_instance_status());
    shmem_finalize();
    SAY("went on\n");
}

static const struct trial {
    const char *cause, *victim, *reason;
    int survivors;
} trials[] = {
    {"CAUSE=kill", "VICTIM=1", "PE 1 ", 2},
    {"CAUSE=kill", "VICTIM=0", "PE 0 ", 2},
    {"CAUSE=exit", "VICTIM=1", "PE 1 ", 2},
    {"CAUSE=abort", "VICTIM=0", "PE 0: shmemx_instance_abort", 2},
    {"CAUSE=mismatch", "VICTIM=1", "shmem_long_sum_reduce", 3},
    {"CAUSE=interrupt", "VICTIM=1", "PE 1: shmemx_instance_interrupt", 3},
    {"CAUSE=deadline", "VICTIM=1", "wait_timeout of 1 s", 3},
};
#define TRIALS (sizeof trials / sizeof *trials)

static void run_launched(const char *const *command, const char *placement)
{
    struct process *jobs[TRIALS];
    for (size_t i = 0; i < TRIALS; i++)
        jobs[i] = process_start(command, WORDS(trials[i].cause, trials[i].victim, placement));
    for (size_t i = 0; i < TRIALS; i++) {
        const struct process *job = process_finish(jobs[i]);
        if (job->status || count_text(job->out, "went on") != trials[i].survivors)
            fail_msg("%s gave status %d:\n%s%s", trials[i].cause, job->status, job->out, job->err);
        assert_contains(job->out, trials[i].reason);
    }
}

LISTED_TEST(each_failure_returns_under_oshrun)
{
    run_launched(WORDS(OSHRUN, "-np", "3", self_path(), "fails_and_goes_on"), "ISOMEM_NODE_SIZE=0");
}

LISTED_TEST(each_failure_returns_across_machines)
{
    run_launched(WORDS(OSHRUN, "-np", "3", self_path(), "fails_and_goes_on"), "ISOMEM_NODE_SIZE=2");
}

LISTED_TEST(each_failure_returns_over_ucx)
{
    SKIP_IF(!WITH_UCX, "built without UCX");
    /* A PE that exits without finalize leaves UCX open, which the leak checker would report. */
    run_launched(WORDS(OSHRUN, "-np", "3", "-x", "ISOMEM_NETWORK=ucx", "-x",
                       "ASAN_OPTIONS=detect_leaks=0", self_path(), "fails_and_goes_on"),
                 "ISOMEM_NODE_SIZE=1");
}

LISTED_TEST(each_failure_returns_in_a_job_started_by_hand)
{
    struct process *pes[TRIALS][3];
    for (size_t i = 0; i < TRIALS; i++)
        by_hand_start(pes[i], 3, "fails_and_goes_on", WORDS(trials[i].cause, trials[i].victim));
    for (size_t i = 0; i < TRIALS; i++) {
        int survivors = 0;
        for (int pe = 0; pe < 3; pe++) {
            assert_string_equal(process_finish(pes[i][pe])->err, "");
            survivors += count_text(pes[i][pe]->out, "went on");
        }
        assert_int_equal(survivors, trials[i].survivors);
    }
}

/* Each new instance is interrupted while its first packets are under way. */
SCENARIO(is_interrupted_at_once)
{
    static char from[1 << 20], to[sizeof from];
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    int me = shmem_my_pe(), npes = shmem_n_pes();
    for (int round = 0; round < 20; round++) {
        shmemx_request_t request;
        shmemx_team_alltoall(SHMEM_TEAM_WORLD, to, from, sizeof to / (size_t)npes, NULL, NULL,
                             &request);
        if (round % npes == me) {
            usleep((useconds_t)round * 97);
            CHECK(!shmemx_instance_interrupt(shmemx_instance_current(), NULL));
        }
        shmemx_request_wait(&request, 0);
        while (!shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL)) {}
        CHECK(!shmemx_instance_shrink() && shmem_n_pes() == npes);
    }
    shmem_finalize();
}

LISTED_TEST(ucx_outlives_connections_that_break_early)
{
    SKIP_IF(!WITH_UCX, "built without UCX");
    const struct process *job =
        job_run(4, "is_interrupted_at_once",
                WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_NETWORK=ucx", "ASAN_OPTIONS=detect_leaks=0"));
    assert_int_equal(job->status, 0);
    assert_null(strstr(job->err, "was killed"));
}

SCENARIO(loses_one_after_another)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    for (int npes = shmem_n_pes(); npes > 1; npes--) {
        if (shmem_my_pe() == 0)
            raise(SIGKILL);
        shmem_barrier_all();
        CHECK_EQUAL(shmemx_instance_status(), -ESRCH);
        CHECK(!shmemx_instance_shrink());
        CHECK_EQUAL(shmem_n_pes(), npes - 1);
    }
    ring_check();
    shmem_finalize();
    SAY("alone\n");
}

LISTED_TEST(a_job_outlives_one_pe_after_another)
{
    struct process *job = job_run(4, "loses_one_after_another", NULL);
    assert_int_equal(job->status, 0);
    assert_string_equal(job->out, "alone\n");
    assert_int_equal(count_text(job->err, "the others go on"), 3);
}

SCENARIO(waits_amid_traffic)
{
    CHECK(!shmemx_init_attr(
        &(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS, .wait_timeout = 1}));
    static long counter;
    if (shmem_my_pe() == 0)
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    while (!shmemx_instance_status())
        shmem_long_atomic_fetch_inc(&counter, 0);
    CHECK_EQUAL(shmemx_instance_status(), -ETIME);
    shmem_finalize();
}

LISTED_TEST(a_wait_that_serves_others_still_times_out)
{
    assert_clean(job_run(2, "waits_amid_traffic", WORDS("ISOMEM_NODE_SIZE=1")));
}

SCENARIO(did_not_ask)
{
    CHECK_EQUAL(shmemx_init_attr(&(shmemx_init_attr_t){.flags = 64}), -EINVAL);
    shmem_init();
    CHECK(!shmemx_instance_status() && !*shmemx_instance_error_text());
    CHECK_EQUAL(shmemx_instance_shrink(), -EINVAL);
    CHECK_EQUAL(shmemx_instance_abort(), -EINVAL);
    CHECK_EQUAL(shmemx_instance_interrupt(shmemx_instance_current(), NULL), -EINVAL);
    ring_check();
    shmem_finalize();
}

LISTED_TEST(the_calls_need_the_flag)
{
    struct process *job = job_run(1, "did_not_ask", NULL);
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "flags 0x40", "shmemx_instance_shrink", "SHMEMX_INIT_RETURN_ERRORS");
}

SCENARIO(only_one_asks)
{
    uint64_t flags = setting_is("ISOMEM_PE", "0") ? SHMEMX_INIT_RETURN_ERRORS : 0;
    exit(shmemx_init_attr(&(shmemx_init_attr_t){.flags = flags}) ? 4 : 0);
}

LISTED_TEST(all_pes_must_ask_alike)
{
    assert_reported(job_run(2, "only_one_asks", NULL), "SHMEMX_INIT_RETURN_ERRORS");
}
