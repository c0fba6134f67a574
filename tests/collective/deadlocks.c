/* Sends, receives and collectives that can never complete are named, and no others. */
#include "calls.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <time.h>

/* Longer than the search takes if ISOMEM_TEST_FLIP makes it start at once. */
#define A_WHILE 300000

#define SKIP_UNDER_TSAN()                                                                          \
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer's own thread might act")

static int me, next, previous;
static char data[MIB];

static void start(void)
{
    shmem_init();
    me = shmem_my_pe();
    next = (me + 1) % shmem_n_pes();
    previous = (me + shmem_n_pes() - 1) % shmem_n_pes();
}

static int receive(int pe, int tag)
{
    return shmemx_team_recv(WORLD, NULL, 0, pe, tag, NULL, NULL);
}
static void send_to(int pe, int tag) { CHECK(!shmemx_team_send(WORLD, NULL, 0, pe, tag, NULL)); }

static struct process *search(int npes, int node_size, const char *scenario)
{
    return job_run(npes, scenario,
                   WORDS(text_of("ISOMEM_NODE_SIZE=%d", node_size), "ISOMEM_TEST_FLIP=32"));
}

static void assert_deadlock_words(const struct process *job, const char *const *words)
{
    assert_int_not_equal(job->status, 0);
    assert_contains(job->err, "deadlock: these waits can never end");
    assert_words(job->err, words);
}

/* On one machine, and with one PE on each. */
#define assert_deadlock(npes, scenario, ...)                                                       \
    (assert_deadlock_words(search(npes, npes, scenario), WORDS(__VA_ARGS__)),                      \
     assert_deadlock_words(search(npes, 1, scenario), WORDS(__VA_ARGS__)))

static void assert_goes_on(int npes, const char *scenario)
{
    assert_clean(search(npes, npes, scenario));
    assert_clean(search(npes, 1, scenario));
}

/* ---- Deadlocks ---- */

SCENARIO(wrong_tag)
{
    start();
    send_to(next, 1);
    receive(previous, 2);
}

LISTED_TEST(a_wrong_tag_is_named_with_no_setting)
{
    SKIP_UNDER_TSAN();
    assert_deadlock_words(job_run(3, "wrong_tag", WORDS("ISOMEM_NODE_SIZE=2")),
                          WORDS("PE 1: shmemx_team_recv", "PE 0 has not sent a message with tag 2",
                                "PE 2 has no receive for 0 bytes from PE 1 with tag 1"));
}

LISTED_TEST(a_long_cycle_is_cut_short_in_the_report)
{
    SKIP_IF(*SANITIZE, "so many PEs take too long under a sanitizer");
    assert_deadlock_words(job_run(64, "wrong_tag", WORDS("ISOMEM_NODE_SIZE=8")), WORDS("more PEs"));
}

SCENARIO(sender_finalizes)
{
    start();
    if (!me)
        receive(SHMEMX_ANY_PE, 0);
    shmem_finalize();
}

LISTED_TEST(a_receive_from_pes_that_finalize)
{
    SKIP_UNDER_TSAN();
    assert_deadlock(3, "sender_finalizes", "PE 1: is in its finalize", "PE 2: is in its finalize");
}

SCENARIO(all_send)
{
    start();
    shmemx_team_send(WORLD, data, sizeof data, next, 0, NULL);
}

LISTED_TEST(large_sends_before_their_receives)
{
    SKIP_UNDER_TSAN();
    assert_deadlock(1, "all_send", "PE 0 has not received a message");
    assert_deadlock(2, "all_send", "PE 0: shmemx_team_send", "PE 1: shmemx_team_send");
}

SCENARIO(lists_differ)
{
    start();
    shmem_team_t team;
    CHECK(!shmemx_team_create(WORLD, (int[]){me, !me}, 2, &team));
    shmemx_team_barrier(team, NULL);
}

SCENARIO(team_destroyed)
{
    start();
    shmem_team_t team = team_of_all();
    if (me)
        shmemx_team_barrier(team, NULL);
    shmem_team_destroy(team);
    shmem_int_wait_until((int *)data, SHMEM_CMP_NE, 0);
}

LISTED_TEST(a_team_that_a_member_does_not_have)
{
    SKIP_UNDER_TSAN();
    assert_deadlock(2, "lists_differ", "in another order");
    assert_deadlock(2, "team_destroyed", "PE 0: has destroyed that team");
}

/* The last PE has no part in it, and computes. */
SCENARIO(teams_in_two_orders)
{
    start();
    shmem_team_t teams[2];
    shmemx_request_t request;
    if (me == 3)
        compute_for_ever();
    for (int i = 0; i < 2; i++)
        CHECK(!shmemx_team_create(WORLD, (int[]){0, 1, 2}, 3, &teams[i]));
    call_one(7, teams[me == 1], PART_MOST, 0, me == 2 ? &request : NULL);
    shmemx_request_wait(&request, 0);
}

LISTED_TEST(collectives_in_two_orders_while_another_pe_computes)
{
    SKIP_UNDER_TSAN();
    assert_deadlock(4, "teams_in_two_orders", "PE 1: shmemx_team_allreduce");
}

static void *receive_in_thread(void *unused)
{
    CHECK(!receive(previous, 0));
    return unused;
}

SCENARIO(threads_receive)
{
    start();
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_create(&threads[i], NULL, receive_in_thread, NULL));
    pthread_join(threads[0], NULL);
}

LISTED_TEST(threads_that_all_wait_or_join)
{
    SKIP_UNDER_TSAN();
    assert_deadlock(2, "threads_receive", "PE 0 has not sent", "PE 1 has not sent");
}

static void *tick(void *unused)
{
    while (!usleep(A_WHILE)) {}
    return unused;
}

SCENARIO(peer_is_gone_while_a_thread_ticks)
{
    pthread_t thread;
    shmemx_request_t request;
    start();
    CHECK(!pthread_create(&thread, NULL, tick, NULL));
    shmem_team_t team = team_of_all();
    if (!me && setting_is("HOW", "request"))
        CHECK(!shmemx_team_barrier(team, &request) && !shmemx_request_wait(&request, 0));
    else if (!me)
        receive(1, 0);
    shmem_finalize();
}

LISTED_TEST(a_peer_that_is_gone_is_named_whatever_other_threads_do)
{
    assert_deadlock(2, "peer_is_gone_while_a_thread_ticks", "PE 1: is in its finalize");
    assert_deadlock_words(job_run(2, "peer_is_gone_while_a_thread_ticks",
                                  WORDS("ISOMEM_TEST_FLIP=32", "HOW=request")),
                          WORDS("PE 0: shmemx_request_wait"));
}

/* PEs 0 and 1 wait for each other. PE 2 starts the first wave, which PE 3 never answers. */
SCENARIO(cycle_beside_a_wait_for_any)
{
    start();
    if (me == 3)
        shmem_int_wait_until((int *)data, SHMEM_CMP_NE, 0);
    usleep(me < 2 ? A_WHILE : 0);
    receive(me < 2 ? !me : SHMEMX_ANY_PE, 0);
}

LISTED_TEST(the_waves_of_a_pe_that_may_go_on_hide_no_cycle)
{
    SKIP_UNDER_TSAN();
    assert_deadlock_words(job_run(4, "cycle_beside_a_wait_for_any", NULL), WORDS("PE 0 has not"));
}

LISTED_TEST(the_threads_of_ucx_hide_no_cycle)
{
    SKIP_UNDER_TSAN();
    SKIP_IF(!HAS_UCX, "the UCX plugin is not built");
    assert_deadlock_words(job_run(2, "wrong_tag",
                                  WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_NETWORK=ucx",
                                        "UCX_NET_DEVICES=lo", "ISOMEM_TEST_FLIP=32")),
                          WORDS("with tag 2"));
}

SCENARIO(errors_return)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    CHECK_EQUAL(receive(!shmem_my_pe(), 0), -ETIME);
    CHECK(strstr(shmemx_instance_error_text(), "can never end"));
    CHECK(!shmemx_instance_shrink());
    shmem_finalize();
}

LISTED_TEST(where_errors_return_a_deadlock_fails_the_instance)
{
    SKIP_UNDER_TSAN();
    assert_int_equal(search(2, 2, "errors_return")->status, 0);
    assert_int_equal(search(2, 1, "errors_return")->status, 0);
}

/* ---- Programs that go on ---- */

static sem_t alarmed;

static void on_alarm(int signal)
{
    (void)signal;
    sem_post(&alarmed);
}

static void *send_late(void *by_signal)
{
    if (by_signal)
        while (sem_wait(&alarmed)) {}
    else
        usleep(A_WHILE);
    send_to(next, 0);
    return NULL;
}

/* A program may have any name, and its threads inherit that. */
SCENARIO(another_thread_sends)
{
    static const int signals[] = {0, SIGALRM, SIGTERM, SIGINT};
    prctl(PR_SET_NAME, "isomem-demo");
    start();
    sem_init(&alarmed, 0, 0);
    for (const int *number = signals; number < signals + sizeof signals / sizeof(int); number++) {
        pthread_t thread;
        timer_t timer;
        if (*number) {
            struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = *number};
            signal(*number, on_alarm);
            CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
            timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = A_WHILE * 1000L},
                          NULL);
        }
        CHECK(!pthread_create(&thread, NULL, send_late, *number ? &thread : NULL));
        CHECK(!receive(previous, 0));
        pthread_join(thread, NULL);
        if (*number)
            signal(*number, SIG_DFL);
    }
    shmem_finalize();
}

LISTED_TEST(a_thread_that_sleeps_or_awaits_a_signal_may_still_send)
{
    assert_goes_on(2, "another_thread_sends");
}

/* PEs 0 and 1 wait for each other, but PE 2 can set PE 0 going. */
SCENARIO(a_third_pe_acts)
{
    static int flag;
    start();
    for (int by_put = 0; by_put < 2; by_put++) {
        if (me == 2) {
            usleep(A_WHILE);
            by_put ? shmem_int_atomic_set(&flag, 1, 0) : send_to(0, 0);
        } else if (me == 1) {
            CHECK(!receive(0, 0));
        } else {
            by_put ? shmem_int_wait_until(&flag, SHMEM_CMP_EQ, 1) : (void)receive(SHMEMX_ANY_PE, 0);
            send_to(1, 0);
        }
    }
    shmem_finalize();
}

LISTED_TEST(a_wait_that_a_busy_pe_can_end) { assert_goes_on(3, "a_third_pe_acts"); }

/* PE 1 needs PE 0's second collective, which is queued behind one that waits for PE 2. */
SCENARIO(queued_behind_a_late_pe)
{
    start();
    shmem_team_t team = team_of_all();
    shmemx_request_t requests[2];
    usleep(me == 2 ? A_WHILE : 0);
    for (int i = 0; i < 2; i++)
        CHECK(!shmemx_team_barrier(team, &requests[i]));
    if (me == 0)
        CHECK(!receive(1, 0));
    for (int i = 0; i < 2; i++)
        CHECK(!shmemx_request_wait(&requests[i], 0));
    if (me == 1)
        send_to(0, 0);
    shmem_finalize();
}

LISTED_TEST(queued_collectives_that_a_late_pe_completes)
{
    assert_goes_on(3, "queued_behind_a_late_pe");
}

SCENARIO(finalizes_with_an_open_request)
{
    shmemx_request_t request;
    start();
    if (!me)
        CHECK(!shmemx_team_recv(WORLD, NULL, 0, 1, 0, NULL, &request));
    usleep(me == 3 ? A_WHILE : 0);
    shmem_finalize();
}

LISTED_TEST(a_finalize_with_an_open_request_waits_for_a_late_pe)
{
    assert_clean(search(4, 2, "finalizes_with_an_open_request"));
}

/* PEs 0 and 1 seem to wait for each other, but PE 0 also polls for what PE 2 does. */
SCENARIO(polls_for_two_things)
{
    static int flag;
    start();
    for (int by_put = 0; by_put < 2; by_put++) {
        shmemx_request_t first, second;
        if (me == 0) {
            CHECK(!shmemx_team_recv(WORLD, NULL, 0, 1, 0, NULL, &first));
            CHECK(by_put || !shmemx_team_recv(WORLD, NULL, 0, 2, 0, NULL, &second));
            while (shmemx_request_test(&first) && (by_put ? !shmem_int_test(&flag, SHMEM_CMP_EQ, 1)
                                                          : shmemx_request_test(&second)))
                usleep(1000);
            send_to(1, 0);
            CHECK(!shmemx_request_wait(&first, 0));
        } else if (me == 1) {
            CHECK(!receive(0, 0));
            send_to(0, 0);
        } else {
            usleep(A_WHILE);
            by_put ? shmem_int_atomic_set(&flag, 1, 0) : send_to(0, 0);
        }
    }
    shmem_finalize();
}

LISTED_TEST(a_loop_that_also_polls_for_a_busy_pe) { assert_goes_on(3, "polls_for_two_things"); }

SCENARIO(one_gives_up)
{
    start();
    shmemx_request_t request;
    CHECK(!shmemx_team_recv(WORLD, NULL, 0, previous, 0, NULL, &request));
    if (setting_is("HOW", "once") && !me)
        CHECK_EQUAL(shmemx_request_wait(&request, A_WHILE / 1e6), -ETIME);
    for (int i = 0; !setting_is("HOW", "once") && !me && i < 50; i++)
        if (setting_is("HOW", "timed"))
            CHECK_EQUAL(shmemx_request_wait(&request, 0.1), -ETIME);
        else
            for (int j = 0; j < 100; j++, usleep(1000))
                CHECK_EQUAL(shmemx_request_test(&request), -EINPROGRESS);
    if (me)
        CHECK(!shmemx_request_wait(&request, 0));
    send_to(next, 0);
    CHECK(!shmemx_request_wait(&request, 0));
    shmem_finalize();
}

LISTED_TEST(a_cycle_with_a_loop_of_polls_is_reported_and_goes_on)
{
    SKIP_UNDER_TSAN();
    assert_clean(job_run(2, "one_gives_up", WORDS("ISOMEM_TEST_FLIP=32", "HOW=once")));
    struct process *jobs[4];
    for (int i = 0; i < 4; i++)
        jobs[i] = job_start(
            2, "one_gives_up",
            WORDS(i % 2 ? "HOW=timed" : "HOW=test", text_of("ISOMEM_NODE_SIZE=%d", 1 + i / 2)));
    for (int i = 0; i < 4; i++) {
        assert_int_equal(process_finish(jobs[i])->status, 0);
        assert_contains(jobs[i]->err, "the job goes on", "PE 0: a loop of shmemx_request_");
        assert_in_range(count_text(jobs[i]->err, "isomem: "), 1, 2);
    }
}

/* ---- Loops in the table of long waits ---- */

SCENARIO(polls)
{
    static uint64_t credit;
    start();
    if (setting_is("HOW", "shmem_uint64_test"))
        while (!shmem_uint64_test(&credit, SHMEM_CMP_GT, 0)) {}
    if (setting_is("HOW", "shmem_signal_fetch"))
        while (!shmem_signal_fetch(&credit))
            usleep(1000);
    if (setting_is("HOW", "shmem_uint64_atomic_fetch"))
        while (!shmem_uint64_atomic_fetch(&credit, next)) {}
    while (shmemx_signal_wait_until_timed(&credit, SHMEM_CMP_GT, 0, 0.05, NULL)) {}
}

LISTED_TEST(loops_of_tests_fetches_and_timed_waits_are_long_waits)
{
    SKIP_IF(*SANITIZE, "a sanitizer makes the loops so slow that they seem to compute");
    static const char *const calls[] = {"shmem_uint64_test", "shmem_signal_fetch",
                                        "shmem_uint64_atomic_fetch",
                                        "shmemx_signal_wait_until_timed"};
    for (size_t i = 0; i < 2 * sizeof calls / sizeof *calls; i++) {
        struct process *job = job_run(2, "polls",
                                      WORDS("ISOMEM_HANG_TIMEOUT=0.3", "ISOMEM_HANG_ABORT=on",
                                            text_of("HOW=%s", calls[i / 2]),
                                            text_of("ISOMEM_NODE_SIZE=%zu", 1 + i % 2)));
        assert_contains(job->err, text_of("a loop of %s at", calls[i / 2]));
    }
}

SCENARIO(tests_while_computing)
{
    static int stop;
    start();
    for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) {
        for (long i = number_in("TESTS"); i > 0; i--)
            CHECK(!shmem_int_test(&stop, SHMEM_CMP_NE, 0));
        for (clock_t piece = clock() + number_in("WORK") * CLOCKS_PER_SEC / 1000000;
             clock() < piece;) {}
    }
    shmem_finalize();
}

LISTED_TEST(tests_between_pieces_of_work_are_no_wait)
{
    /* The work between two rounds of tests is in microseconds. */
    const char *const rounds[][2] = {
        {"TESTS=1", "WORK=100"}, {"TESTS=2", "WORK=20000"}, {"TESTS=4", "WORK=2000"}};
    for (size_t i = 0; i < sizeof rounds / sizeof *rounds; i++)
        assert_clean(job_run(
            1, "tests_while_computing",
            WORDS("ISOMEM_HANG_TIMEOUT=0.3", "ISOMEM_HANG_ABORT=on", rounds[i][0], rounds[i][1])));
}

SCENARIO(naps_and_computes)
{
    static int stop;
    struct timespec began, ended;
    start();
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (int i = 0; i < 10; i++) {
        for (int naps = 0; naps < 5; naps++)
            CHECK((!naps || !usleep(100)) && !shmem_int_test(&stop, SHMEM_CMP_NE, 0));
        for (clock_t piece = clock() + CLOCKS_PER_SEC / 20; clock() < piece;) {}
    }
    clock_gettime(CLOCK_MONOTONIC, &ended);
    if ((ended.tv_sec - began.tv_sec) * 1000 + (ended.tv_nsec - began.tv_nsec) / 1000000 > 650)
        puts("held up");
    shmem_finalize();
}

LISTED_TEST(naps_between_tests_do_not_hide_the_work)
{
    struct process *job = job_run(1, "naps_and_computes", WORDS("ISOMEM_HANG_TIMEOUT=0.3"));
    SKIP_IF(strstr(job->out, "held up"), "the machine is too busy for the work to fill the time");
    assert_clean(job);
}

/* Each piece of work takes longer than the timeout, as a short one may on a busy machine. */
LISTED_TEST(a_loop_is_no_wait_until_it_has_been_seen_to_idle)
{
    assert_clean(job_run(
        1, "tests_while_computing",
        WORDS("ISOMEM_HANG_TIMEOUT=0.03", "ISOMEM_HANG_ABORT=on", "TESTS=1", "WORK=50000")));
}

/* ---- Mistakes that do not hang ---- */

SCENARIO(spoils_a_request)
{
    start();
    shmemx_request_t request, second;
    char *block = shmem_malloc(MIB);
    if (setting_is("HOW", "source"))
        shmemx_team_send(WORLD, block, MIB, me, 0, &request);
    else
        shmemx_team_recv(WORLD, block + 8, 8, me, 0, NULL, &request);
    if (setting_is("HOW", "receive"))
        shmemx_team_recv(WORLD, block, 9, me, 1, NULL, &second);
    if (setting_is("HOW", "collective"))
        shmemx_team_broadcast(WORLD, block + 15, data, 8, 0, NULL);
    shmem_free(block);
}

LISTED_TEST(a_buffer_that_a_request_has_is_not_freed_or_given_again)
{
    assert_reported(job_run(1, "spoils_a_request", WORDS("HOW=dest")), "shmem_free",
                    "the dest of an open request of shmemx_team_recv");
    assert_reported(job_run(1, "spoils_a_request", WORDS("HOW=source")), "shmem_free",
                    "the source of an open request of shmemx_team_send");
    assert_reported(job_run(1, "spoils_a_request", WORDS("HOW=receive")), "overlaps the dest");
    assert_reported(job_run(1, "spoils_a_request", WORDS("HOW=collective")),
                    "shmemx_team_broadcast", "overlaps the dest");
}

SCENARIO(never_received)
{
    start();
    if (me)
        send_to(0, 7);
    shmem_finalize();
}

LISTED_TEST(a_message_that_is_never_received_is_named)
{
    assert_reported(job_run(2, "never_received", NULL), "PE 0", "from PE 1 with tag 7");
    assert_reported(job_run(2, "never_received", WORDS("ISOMEM_NODE_SIZE=1")), "tag 7");
}

SCENARIO(waits_as_an_interpreter)
{
    static uint64_t credit;
    start();
    shmemx_set_wait_site("await_credit", "/some/folder/script.py", 42, true);
    while (shmemx_signal_wait_until_timed(&credit, SHMEM_CMP_GT, 0, 0.05, NULL)) {}
}

LISTED_TEST(an_interpreter_gives_its_own_line_for_a_long_wait)
{
    SKIP_IF(*SANITIZE, "a sanitizer makes the loops so slow that they seem to compute");
    struct process *job = job_run(2, "waits_as_an_interpreter",
                                  WORDS("ISOMEM_HANG_TIMEOUT=0.3", "ISOMEM_HANG_ABORT=on"));
    assert_contains(job->err, ": await_credit at script.py:42");
}
