/* However a job ends, all its PEs do, and nothing stays behind. */
#include "folders.h"
#include "jobs.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

static long flag, lock;

static void meet_fate(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    if (setting_is("FATE", "crash"))
        raise(SIGSEGV);
    if (setting_is("FATE", "abort"))
        abort();
    if (setting_is("FATE", "fork") && !fork())
        pause();
    if (setting_is("FATE", "kill") || setting_is("FATE", "fork"))
        raise(SIGKILL);
    if (setting_is("FATE", "_exit"))
        _exit(0);
    exit(setting_is("FATE", "fail") ? 3 : 0);
}

SCENARIO(one_leaves)
{
    shmem_init();
    int victim = setting_is("VICTIM", "0") ? 0 : 1;
    if (shmem_my_pe() == victim)
        shmem_set_lock(&lock);
    shmem_barrier_all();
    static int pids[3];
    shmem_int_atomic_set(&pids[shmem_my_pe()], getpid(), victim);
    /* A message can name the others' call only once they are in it. */
    for (int pe = 0; shmem_my_pe() == victim && pe < shmem_n_pes(); pe++) {
        shmem_int_wait_until(&pids[pe], SHMEM_CMP_NE, 0);
        if (pe != victim)
            await_process_state(pids[pe], 'S');
    }
    if (shmem_my_pe() == victim)
        meet_fate();
    if (setting_is("OTHERS", "compute"))
        compute_for_ever();
    if (setting_is("OTHERS", "wait"))
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    if (setting_is("OTHERS", "lock"))
        shmem_set_lock(&lock);
    while (setting_is("OTHERS", "poll") && !shmem_long_test(&flag, SHMEM_CMP_EQ, 1))
        usleep(100);
    shmem_barrier_all();
    shmem_finalize();
}

static const struct ending {
    const char *settings[4], *call, *cause;
    int status;
} endings[] = {
    {{"FATE=crash"}, "shmem_barrier_all", "PE 1 was killed by signal 11", 128 + SIGSEGV},
    {{"FATE=abort", "OTHERS=wait"}, "shmem_long_wait_until", "PE 1 was killed", 128 + SIGABRT},
    {{"FATE=kill", "OTHERS=compute"}, "", "PE 1 was killed by signal 9", 128 + SIGKILL},
    {{"FATE=kill", "VICTIM=0"}, "shmem_barrier_all", "PE 0 was killed", 128 + SIGKILL},
    {{"FATE=_exit", "OTHERS=lock"}, "shmem_set_lock", "PE 1 exited with status 0", 1},
    {{"FATE=exit"}, "shmem_barrier_all", "PE 1 exited with status 0", 1},
    {{"FATE=exit", "VICTIM=0", "OTHERS=lock"}, "shmem_set_lock", "PE 0 exited with status 0", 1},
    {{"FATE=exit", "OTHERS=poll"}, "shmem_long_test", "PE 1 exited with status 0", 1},
    {{"FATE=fail", "OTHERS=compute"}, "", "PE 1 exited with status 3", 3},
};
#define ENDINGS (sizeof endings / sizeof *endings)

/* These mostly sleep, so they run side by side. */
LISTED_TEST(a_lost_pe_ends_a_launched_job)
{
    struct process *jobs[ENDINGS];
    for (size_t i = 0; i < ENDINGS; i++)
        jobs[i] = job_start(3, "one_leaves", endings[i].settings);
    for (size_t i = 0; i < ENDINGS; i++) {
        assert_reported(process_finish(jobs[i]), endings[i].call, endings[i].cause);
        assert_int_equal(jobs[i]->status, endings[i].status);
    }
}

LISTED_TEST(a_lost_pe_ends_a_job_started_by_hand)
{
    struct process *pes[ENDINGS][3];
    for (size_t i = 0; i < ENDINGS; i++)
        by_hand_start(pes[i], 3, "one_leaves", endings[i].settings);
    for (size_t i = 0; i < ENDINGS; i++) {
        int victim = strstr(endings[i].cause, "PE 0") ? 0 : 1;
        for (int pe = 0; pe < 3; pe++) {
            process_finish(pes[i][pe]);
            if (pe != victim)
                assert_reported(pes[i][pe], endings[i].call, text_of("PE %d ", victim));
        }
    }
}

/* Orphans become our children, so this returns only when every process of the job is gone. */
static void assert_all_gone(void)
{
    for (int waited = 0; waitpid(-1, NULL, WNOHANG) >= 0; usleep(1000))
        if (++waited == 60000)
            fail_msg("a process of the job stayed behind");
    assert_int_equal(errno, ECHILD);
}

LISTED_TEST(the_child_of_a_killed_pe_neither_hides_its_death_nor_stays)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    assert_reported(job_run(2, "one_leaves", WORDS("FATE=fork")), "PE 1 was killed");
    assert_all_gone();
}

SCENARIO(runs_for_ever)
{
    shmem_init();
    CHECK(shmem_malloc(MIB));
    if (shmem_my_pe() == 0) {
        SAY("running\n");
        compute_for_ever();
    }
    shmem_barrier_all();
}

LISTED_TEST(killing_the_launcher_leaves_no_process)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* Behind the script, a PE is not the launcher's child. */
    const char *const *commands[] = {
        WORDS(OSHRUN, "-np", "3", self_path(), "runs_for_ever"),
        WORDS(OSHRUN, "-np", "3", "sh", "-c", "\"$0\" runs_for_ever; exit", self_path())};
    for (int i = 0; i < 2; i++) {
        struct process *job = process_start(commands[i], NULL);
        process_await_output(job, "running");
        kill(job->pid, SIGKILL);
        process_finish(job);
        assert_all_gone();
    }
}

LISTED_TEST(the_address_of_a_killed_job_is_free_at_once)
{
    const char *address = free_address();
    struct process *first = hand_start(0, 2, address, "runs_for_ever", NULL);
    struct process *second = hand_start(1, 2, address, "runs_for_ever", NULL);
    process_await_output(first, "running");
    kill(first->pid, SIGKILL);
    process_finish(first);
    assert_int_not_equal(process_finish(second)->status, 0);
    first = hand_start(0, 2, address, "ring", NULL);
    assert_clean(process_finish(hand_start(1, 2, address, "ring", NULL)));
    assert_clean(process_finish(first));
}

/* What has no name in a file system goes with the last process that holds it. */
static int count_shared_mappings(void)
{
    char line[4096];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        if (strstr(line, " rw-s ")) {
            CHECK(strstr(line, " /memfd:"));
            count++;
        }
    }
    fclose(maps);
    return count;
}

SCENARIO(holds_nothing_afterwards)
{
    int mappings = count_shared_mappings(), descriptors = count_entries("/proc/self/fd");
    for (int round = 0; round < 20; round++) {
        shmem_init();
        ring_check();
        CHECK(shmem_malloc(MIB) && count_shared_mappings() > mappings);
        shmem_finalize();
        CHECK_EQUAL(count_shared_mappings(), mappings);
        CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);
    }
}

LISTED_TEST(no_segment_has_a_name_and_finalize_releases_all)
{
    assert_works(1, "holds_nothing_afterwards", NULL);
    assert_works(4, "holds_nothing_afterwards", NULL);
}

SCENARIO(global_exit)
{
    shmem_init();
    int me = shmem_my_pe();
    if (me == 0)
        shmem_set_lock(&lock);
    printf("[unfinished line of PE %d]", me);
    shmem_barrier_all();
    if (me == 0 || setting_is("CALLERS", "all"))
        shmem_global_exit(setting_is("STATUS", "7") ? 7 : 0);
    if (me == 1)
        shmem_barrier_all();
    if (me == 2)
        shmem_set_lock(&lock);
    compute_for_ever();
}

LISTED_TEST(a_global_exit_stops_all_and_flushes_their_output)
{
    const char *const *settings[] = {WORDS("STATUS=0"), WORDS("STATUS=7"),
                                     WORDS("STATUS=7", "CALLERS=all")};
    for (int i = 0; i < 3; i++) {
        struct process *pes[4], *job = job_run(4, "global_exit", settings[i]);
        assert_int_equal(job->status, i ? 7 : 0);
        assert_string_equal(job->err, "");
        assert_int_equal(count_text(job->out, "[unfinished line of PE"), 4);
        by_hand_run(pes, 4, "global_exit", settings[i]);
        for (int pe = 0; pe < 4; pe++) {
            assert_int_equal(pes[pe]->status, i ? 7 : 0);
            assert_string_equal(pes[pe]->err, "");
            assert_contains(pes[pe]->out, "[unfinished line of PE");
        }
    }
    assert_int_equal(process_run(WORDS(self_path(), "global_exit"), settings[1])->status, 7);
}

SCENARIO(start_pes)
{
    start_pes(0);
    ring_check();
}

SCENARIO(no_finalize)
{
    shmem_init();
    ring_check();
    /* The memory of a PE that has left is still there. */
    usleep(shmem_my_pe() ? 20000 : 0);
    CHECK_EQUAL(shmem_long_atomic_fetch(&flag, 0), 0);
}

static void check_and_finalize(void)
{
    ring_check();
    shmem_finalize();
}

SCENARIO(finalize_at_exit)
{
    atexit(check_and_finalize);
    shmem_init();
}

SCENARIO(quick_exit)
{
    if (setting_is("HOW", "finalize"))
        at_quick_exit(check_and_finalize);
    shmem_init();
    ring_check();
    usleep(shmem_my_pe() ? 20000 : 0);
    CHECK_EQUAL(shmem_long_atomic_fetch(&flag, 0), 0);
    quick_exit(setting_is("HOW", "fail") && shmem_my_pe() ? 3 : 0);
}

LISTED_TEST(quick_exit_leaves_the_job_as_exit_does)
{
    assert_works(2, "quick_exit", NULL);
    assert_works(2, "quick_exit", WORDS("ISOMEM_NODE_SIZE=1"));
    assert_works(2, "quick_exit", WORDS("HOW=finalize"));
    assert_int_equal(job_run(2, "quick_exit", WORDS("HOW=fail"))->status, 3);
}

static void *exit_late(void *unused)
{
    (void)unused;
    usleep(100000);
    exit(0);
}

/* PE 0's main thread is waiting for PE 1 when its other thread exits too. */
SCENARIO(two_threads_exit)
{
    shmem_init();
    ring_check();
    if (shmem_my_pe() == 0)
        CHECK(!pthread_create(&(pthread_t){0}, NULL, exit_late, NULL));
    else
        usleep(200000);
}

LISTED_TEST(a_second_thread_may_exit_while_the_first_waits_for_other_pes)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer reports our thread as leaked");
    assert_clean(job_run(2, "two_threads_exit", NULL));
}

LISTED_TEST(programs_may_leave_finalize_to_their_exit)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer reports our thread as leaked");
    for (int npes = 1; npes <= 4; npes += 3) {
        assert_works(npes, "start_pes", NULL);
        assert_works(npes, "no_finalize", NULL);
        assert_works(npes, "finalize_at_exit", NULL);
    }
}

SCENARIO(slow_to_leave)
{
    int provided;
    CHECK(shmem_init_thread(SHMEM_THREAD_SINGLE, &provided));
    if (setting_is("ISOMEM_PE", "0"))
        compute_for_ever();
    exit(4);
}

LISTED_TEST(a_refused_start_is_the_only_message_even_if_a_pe_lingers)
{
    struct process *job = job_run(2, "slow_to_leave", WORDS("SHMEM_SYMMETRIC_SIZE=much"));
    assert_reported(job, "'much'");
    assert_int_equal(job->status, 4);
}

SCENARIO(one_never_joins)
{
    if (!setting_is("ISOMEM_PE", "1"))
        shmem_init();
}

LISTED_TEST(a_pe_that_never_calls_init_is_named)
{
    assert_reported(job_run(3, "one_never_joins", NULL), "shmem_init", "PE 1", "without joining");
}
