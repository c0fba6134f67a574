/* A failure that the program never looked at is reported when it ends. */
#include "../job/jobs.h"

#include <errno.h>
#include <signal.h>

#define WORLD SHMEM_TEAM_WORLD

static long word, sum;
static int own_pid;

static void end_as_told(void)
{
    if (setting_is("END", "finalize"))
        shmem_finalize();
    if (setting_is("END", "global_exit"))
        shmem_global_exit(0);
    if (setting_is("END", "quick_exit"))
        quick_exit(0);
    exit(setting_is("END", "failure") ? 7 : 0);
}

/* Makes no call of the library. A moment later, it has heard of the loss. */
static void await_death(int pid)
{
    while (!kill(pid, 0))
        usleep(1000);
    usleep(300000);
}

SCENARIO(loses_a_pe)
{
    own_pid = getpid();
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    if (shmem_my_pe() == 1)
        compute_for_ever();
    int peer = shmem_int_g(&own_pid, 1);
    shmemx_request_t request = NULL;
    if (setting_is("DO", "start") || setting_is("DO", "wait"))
        CHECK(!shmemx_team_barrier(WORLD, &request));
    CHECK(!kill(peer, SIGKILL));
    if (setting_is("DO", "start") || setting_is("DO", "nothing"))
        await_death(peer);
    else
        shmem_barrier_all();

    if (setting_is("DO", "reduce"))
        shmem_long_sum_reduce(WORLD, &sum, &word, 1);
    if (setting_is("DO", "wait"))
        CHECK_EQUAL(shmemx_request_wait(&request, 0), -ESRCH);
    if (setting_is("DO", "ask"))
        CHECK_EQUAL(shmemx_instance_status(), -ESRCH);
    if (setting_is("DO", "read"))
        CHECK(*shmemx_instance_error_text());
    if (setting_is("DO", "shrink"))
        CHECK(!shmemx_instance_shrink());
    end_as_told();
}

LISTED_TEST(a_failure_that_the_program_has_not_looked_at_is_reported)
{
    static const struct {
        const char *does, *ends;
        int status;
        const char *report;
    } cases[] = {
        {"barrier", "finalize", 1, "PE 0: shmem_finalize: the instance has failed"},
        {"barrier", "exit", 1, "never saw that"},
        {"barrier", "quick_exit", 1, "never saw that"},
        {"barrier", "global_exit", 1, "never saw that"},
        {"start", "finalize", 1, "never saw that"},
        {"start", "exit", 1, "never saw that"},
        {"nothing", "finalize", 1, "never saw that"},
        {"reduce", "finalize", 0, "never asked why"},
        {"reduce", "exit", 0, "never asked why"},
        {"nothing", "exit", 0, NULL},
        {"barrier", "failure", 7, NULL},
        {"wait", "finalize", 0, NULL},
        {"ask", "finalize", 0, NULL},
        {"read", "exit", 0, NULL},
        {"shrink", "finalize", 0, NULL},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct process *job =
            job_run(2, "loses_a_pe",
                    WORDS(text_of("DO=%s", cases[i].does), text_of("END=%s", cases[i].ends)));
        if (job->status != cases[i].status || count_text(job->err, "isomem: ") != !!cases[i].report)
            fail_msg("%s and %s gave status %d:\n%s", cases[i].does, cases[i].ends, job->status,
                     job->err);
        if (cases[i].report)
            assert_contains(job->err, cases[i].report, "(PE 1 ", "shmemx_instance_status");
    }
}

/* Without oshrun, nothing else would say a word. */
SCENARIO(mismatch_in_calls_without_a_result)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    if (shmem_my_pe())
        shmem_malloc(8);
    shmem_barrier_all();
    shmem_finalize();
}

LISTED_TEST(each_pe_reports_a_mismatch_that_it_has_not_seen)
{
    struct process *pes[2];
    by_hand_run(pes, 2, "mismatch_in_calls_without_a_result", NULL);
    for (int pe = 0; pe < 2; pe++)
        assert_reported(pes[pe], text_of("PE %d: shmem_finalize", pe), "shmem_malloc");
}
