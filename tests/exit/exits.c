/* Every way in which a program can end works, and loses no output. */
#include "exits.h"

static long counter;

LISTED_TEST(a_static_destructor_may_finalize)
{
    struct process *jobs[2];
    for (int i = 0; i < 2; i++)
        jobs[i] = process_start(WORDS(OSHRUN, "-np", "3", CXX_PROGRAM), WORDS(PLACEMENT(i)));
    for (int i = 0; i < 2; i++) {
        assert_clean(process_finish(jobs[i]));
        assert_string_equal(jobs[i]->out, "ok\n");
    }
}

SCENARIO(ends_in_a_signal_handler)
{
    shmem_init();
    printf("[PE %d]", shmem_my_pe());
    shmem_long_atomic_fetch_add(&counter, 1, 1 - shmem_my_pe());
    shmem_barrier_all();
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    for (;;)
        shmem_long_atomic_fetch_add(&counter, 1, 1 - shmem_my_pe());
}

LISTED_TEST(a_signal_handler_may_end_a_pe_that_communicates)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    const char *const ways[] = {"HOW=exit", "HOW=global_exit", "HOW=finalize"};
    for (int round = 0; round < 6 * PLACEMENTS; round++) {
        struct process *job = job_run(2, "ends_in_a_signal_handler",
                                      WORDS(ways[round % 3], PLACEMENT(round / 3 % PLACEMENTS)));
        assert_clean(job);
        assert_contains(job->out, "[PE 0]", "[PE 1]");
    }
}

/* PE 0's handler is nearly sure to interrupt the library, where it cannot meet the others. */
SCENARIO(one_pe_finalizes_in_a_signal_handler)
{
    shmem_init();
    int me = shmem_my_pe();
    if (me == 0) {
        signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
        shmem_long_wait_until(&counter, SHMEM_CMP_EQ, -1);
    }
    /* These are more than an inbox holds, so PE 1's finalize has to send the rest. */
    long message = 0;
    for (int i = 0; me == 1 && i < 2000 + setting_is("OTHERS", "send more"); i++)
        CHECK(!shmemx_team_send(SHMEM_TEAM_WORLD, &message, sizeof message, 2, 0, NULL));
    if (me == 2) {
        usleep(500000);
        shmem_long_atomic_fetch_add(&counter, 1, 1);
        for (int i = 0; i < 2000; i++)
            CHECK(!shmemx_team_recv(SHMEM_TEAM_WORLD, &message, sizeof message, 1, 0, NULL, NULL));
    }
    if (setting_is("OTHERS", "wait"))
        shmem_barrier_all();
    shmem_finalize();
    printf("[PE %d has %ld]", me, counter);
}

LISTED_TEST(a_finalize_in_a_signal_handler_counts_for_the_other_pes)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    const char *scenario = "one_pe_finalizes_in_a_signal_handler";
    for (int i = 0; i < PLACEMENTS; i++) {
        struct process *job = job_run(3, scenario, WORDS("HOW=finalize", PLACEMENT(i)));
        assert_clean(job);
        assert_contains(job->out, "[PE 1 has 1]", "[PE 2 has 0]");
    }
    assert_clean(job_run(3, scenario, WORDS("HOW=finalize", "ISOMEM_CHECK=1")));
    assert_reported(job_run(3, scenario, WORDS("HOW=finalize", "OTHERS=send more", PLACEMENT(1))),
                    "1 message was sent to this PE and never received");
    assert_reported(job_run(3, scenario, WORDS("HOW=finalize", "OTHERS=wait", PLACEMENT(1))),
                    "PE 0 finalized in a signal handler");
}

static void *finish_alone(void *unused)
{
    usleep(50000);
    ring_check();
    printf("[PE %d]", shmem_my_pe());
    if (setting_is("HOW", "exit"))
        exit(0);
    if (setting_is("HOW", "global_exit"))
        shmem_barrier_all(), shmem_global_exit(0);
    if (setting_is("HOW", "finalize"))
        shmem_finalize();
    return unused;
}

SCENARIO(ends_in_another_thread)
{
    int provided;
    pthread_t thread;
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided));
    CHECK(!pthread_create(&thread, NULL, finish_alone, NULL));
    if (setting_is("HOW", "exit") || setting_is("HOW", "global_exit"))
        compute_for_ever();
    pthread_exit(NULL);
}

LISTED_TEST(any_thread_may_end_a_pe_and_ours_do_not_keep_it)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer's own thread would keep the PE");
    const char *const ways[] = {"HOW=exit", "HOW=global_exit", "HOW=finalize", "HOW=return"};
    for (int round = 0; round < 4 * PLACEMENTS; round++) {
        const char *const *settings =
            WORDS(ways[round % 4], PLACEMENT(round / 4), "ISOMEM_ENGINE_THREAD=on");
        struct process *pes[2], *job = job_start(2, "ends_in_another_thread", settings);
        by_hand_run(pes, 2, "ends_in_another_thread", settings);
        assert_clean(process_finish(job));
        assert_contains(job->out, "[PE 0]", "[PE 1]");
        assert_clean(pes[0]);
        assert_clean(pes[1]);
    }
}

/* PE 0 holds the lock of a stream for good. */
SCENARIO(reads_while_the_job_ends)
{
    int pipe_ends[2];
    char line[8];
    CHECK(!pipe(pipe_ends));
    FILE *input = fdopen(pipe_ends[0], "r");
    shmem_init();
    printf("[PE %d]", shmem_my_pe());
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        CHECK(fgets(line, sizeof line, input));
    usleep(50000);
    if (setting_is("HOW", "global_exit"))
        shmem_global_exit(3);
    raise(SIGKILL);
}

LISTED_TEST(a_pe_that_is_reading_ends_with_the_job)
{
    struct process *pes[2];
    by_hand_run(pes, 2, "reads_while_the_job_ends", WORDS("HOW=kill"));
    assert_reported(pes[0], "PE 1");
    assert_contains(pes[0]->out, "[PE 0]");
    by_hand_run(pes, 2, "reads_while_the_job_ends", WORDS("HOW=global_exit"));
    assert_int_equal(pes[0]->status, 3);
    assert_contains(pes[0]->out, "[PE 0]");
}

SCENARIO(closes_all_descriptors)
{
    shmem_init();
    for (int descriptor = STDERR_FILENO + 1; descriptor < 1024; descriptor++)
        close(descriptor);
    if (setting_is("HOW", "finalize"))
        shmem_finalize();
}

LISTED_TEST(a_pe_that_closed_its_connection_says_so)
{
    for (int i = 0; i < 2; i++) {
        struct process *job =
            job_run(1, "closes_all_descriptors", WORDS(i ? "HOW=finalize" : NULL));
        assert_contains(job->err, "the program closed descriptor");
        assert_int_not_equal(job->status, 0);
    }
}

SCENARIO(finalizes_twice)
{
    atexit(shmem_finalize);
    shmem_init();
    shmem_finalize();
    shmem_finalize();
}

LISTED_TEST(a_second_finalize_is_harmless_and_the_checker_reports_it)
{
    assert_works(2, "finalizes_twice", NULL);
    struct process *job = job_run(2, "finalizes_twice", WORDS("ISOMEM_CHECK=1"));
    assert_contains(job->err, "PE 1: shmem_finalize", "called again");
    assert_int_not_equal(job->status, 0);
}
