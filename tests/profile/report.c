/* oshrun --profile counts exactly, and names what a program has planted. What is planted is large
 * beside anything that a busy machine adds. */
#include "profiled.h"

#include <isomem/moe.h>
#include <isomem/queue.h>
#include <pthread.h>

#define LATE_MICROSECONDS 400000

static long counter, flag, lock, words[8];
static char from[1 << 20], to[1 << 20];

/* ---- What is planted ---- */

SCENARIO(late_at_a_barrier)
{
    shmem_init();
    for (int step = 0; step < 2; step++) {
        if (shmem_my_pe() == 2)
            usleep(LATE_MICROSECONDS / 2);
        shmem_barrier_all();
    }
    shmem_finalize();
}

SCENARIO(late_at_a_request)
{
    shmem_init();
    shmemx_request_t request;
    if (shmem_my_pe() == 2)
        usleep(LATE_MICROSECONDS);
    shmemx_team_barrier(SHMEM_TEAM_WORLD, &request);
    shmemx_request_wait(&request, 0);
    shmem_finalize();
}

SCENARIO(late_with_a_message)
{
    shmem_init();
    if (shmem_my_pe() == 2) {
        usleep(LATE_MICROSECONDS);
        shmemx_team_send(SHMEM_TEAM_WORLD, from, 8, 0, 0, NULL);
    } else if (shmem_my_pe() == 0) {
        shmemx_team_recv(SHMEM_TEAM_WORLD, to, 8, SHMEMX_ANY_PE, 0, NULL, NULL);
    }
    shmem_pcontrol(0);
    shmem_finalize();
}

/* Its first waits are quick, so the long one is not among those that are timed anyway. */
SCENARIO(late_with_a_flag)
{
    shmem_init();
    for (long i = -10000; shmem_my_pe() == 0 && i <= 1; i++)
        shmem_long_wait_until(&flag, SHMEM_CMP_GE, i);
    if (shmem_my_pe() == 2) {
        usleep(LATE_MICROSECONDS);
        shmem_long_atomic_set(&flag, 1, 0);
    }
    shmem_pcontrol(0);
    shmem_finalize();
}

SCENARIO(late_for_a_poll)
{
    shmem_init();
    while (shmem_my_pe() == 0 && !shmem_long_atomic_fetch(&flag, 0))
        usleep(1000);
    if (shmem_my_pe() == 2) {
        usleep(LATE_MICROSECONDS);
        shmem_long_atomic_set(&flag, 1, 0);
    }
    shmem_pcontrol(0);
    shmem_finalize();
}

LISTED_TEST(a_late_pe_is_named)
{
    const char *report = profile_of(4, 2, "late_at_a_barrier");
    assert_contains(report, "profile of 4 PEs on 2 machines");
    assert_contains(line_with(report, "First:"), "PE 2 is late", "in shmem_barrier_all at ");
    assert_contains(line_with(profile_of(3, 0, "late_at_a_request"), "First:"), "PE 2 is late",
                    "in shmemx_request_wait at ");
}

LISTED_TEST(a_late_sender_or_writer_is_named)
{
    const char *const scenarios[] = {"late_with_a_message", "late_with_a_flag", "late_for_a_poll"};
    for (int i = 0; i < 3; i++) {
        const char *waits = strstr(profile_of(3, 2, scenarios[i]), "Who waited for whom");
        assert_non_null(waits);
        assert_contains(line_with(waits, " 0 2 "), "s\n");
        assert_null(strstr(line_with(waits, " 0 2 "), "us\n"));
    }
}

SCENARIO(late_in_turns)
{
    shmem_init();
    for (int step = 0; step < 6; step++) {
        if (step % 2 == shmem_my_pe())
            usleep(LATE_MICROSECONDS / 6);
        shmem_barrier_all();
    }
    shmem_finalize();
}

LISTED_TEST(lateness_that_moves_is_named)
{
    line_with(profile_of(2, 0, "late_in_turns"), "take turns");
}

SCENARIO(hot_target)
{
    shmem_init();
    for (int i = 0; shmem_my_pe() != 1 && i < 1000; i++)
        shmem_long_atomic_fetch_inc(&counter, i % 10 ? 1 : 0);
    shmem_finalize();
}

LISTED_TEST(a_hot_target_is_named)
{
    assert_contains(line_with(profile_of(4, 1, "hot_target"), "hot target"),
                    "PE 1 is a hot target: 3 PEs aim 93% of the job's calls");
}

enum { LOOP_LINE = __LINE__ + 5 };
SCENARIO(slow_loop)
{
    shmem_init();
    for (int i = 0; shmem_my_pe() == 1 && i < 5000; i++)
        shmem_long_atomic_fetch_add(&counter, 2, 0);
    shmem_finalize();
}

/* PE 0 waits for as long as the loop takes, but that is the effect. */
LISTED_TEST(a_slow_loop_is_named_with_its_line)
{
    const char *first = line_with(profile_of(2, 1, "slow_loop"), "First:");
    assert_contains(first, "shmem_long_atomic_fetch_add at ",
                    "is a blocking atomic in a loop: 5,000 calls", "on PE 1");
    assert_contains(first, HAS_LINES ? text_of("report.c:%d ", LOOP_LINE) : "lines need libdw");
}

SCENARIO(only_computes)
{
    shmem_init();
    usleep(LATE_MICROSECONDS / 2);
    shmem_finalize();
}

LISTED_TEST(a_program_that_only_computes_gets_no_advice)
{
    assert_contains(profile_of(1, 0, "only_computes"), "1 PE on 1 machine", "Nothing in the");
}

/* ---- Counts ---- */

static void *put_many(void *word)
{
    for (int i = 0; i < 10000; i++)
        shmem_long_p(word, i, 1);
    return NULL;
}

static void add_in_blocks(void *unused)
{
    (void)unused;
    for (int i = 0; i < 100; i++)
        shmem_long_atomic_add(&counter, 1, 0);
    shmem_barrier_all();
}

SCENARIO(one_sided_calls)
{
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0});
    pthread_t thread;
    if (shmem_my_pe() == 0) {
        CHECK(!pthread_create(&thread, NULL, put_many, &words[0]));
        put_many(&words[1]);
        pthread_join(thread, NULL);
        shmem_getmem(to, from, 3 << 18, 1);
    }
    shmemx_launch(NULL, 3, add_in_blocks, NULL, 0);
    shmem_set_lock(&lock);
    shmem_clear_lock(&lock);
    shmem_pcontrol(0);
    shmem_long_atomic_inc(&counter, 1);
    shmem_pcontrol(1);
    shmem_finalize();
}

LISTED_TEST(threads_blocks_and_inline_calls_are_counted)
{
    for (int node_size = 0; node_size < 2; node_size++) {
        const char *report = profile_of(2, node_size, "one_sided_calls");
        const char *lines = strstr(report, "By line");
        assert_contains(line_with(lines, "shmem_long_p"), " 20,000 ", " 156 KiB ");
        assert_contains(line_with(lines, "shmem_long_atomic_add"), " 600 ", " 4.69 KiB ");
        assert_contains(line_with(lines, "shmem_barrier_all"), "% 2 ");
        assert_contains(line_with(lines, "shmem_set_lock"), "% 2 ");
        assert_null(strstr(report, "shmem_long_atomic_inc"));
        line_with(report, " 16 B 20,600 0 0\n");
        line_with(strstr(report, "Traffic"), " 0 1 156 KiB 156 KiB 0 0\n");
        line_with(strstr(report, "Traffic"), " 1 0 770 KiB 770 KiB 0 0\n");
    }
}

SCENARIO(collectives_and_messages)
{
    shmem_init();
    shmem_team_t team;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, 2, NULL, 0, &team);
    shmemx_team_broadcast(SHMEM_TEAM_WORLD, to, from, 100, 0, NULL);
    if (team != SHMEM_TEAM_INVALID) {
        const shmemx_part_t parts[] = {{0, 10}, {10, 30}};
        shmemx_team_alltoall(team, to, from, 200, NULL, NULL, NULL);
        shmemx_team_allgather(team, to, from, 0, parts, NULL);
        shmemx_team_allreduce(team, to, from, 1, SHMEMX_TYPE_INT32, SHMEMX_OP_SUM, NULL);
    }
    if (shmem_my_pe() == 1)
        shmemx_team_send(team, from, 300, 1, 0, NULL);
    if (shmem_my_pe() == 2)
        shmemx_team_recv(team, to, sizeof to, SHMEMX_ANY_PE, 0, NULL, NULL);
    shmem_finalize();
}

LISTED_TEST(traffic_includes_collectives_and_messages)
{
    const char *report = profile_of(3, 2, "collectives_and_messages");
    const char *traffic = strstr(report, "Traffic");
    assert_contains(line_with(strstr(report, "By line"), "shmemx_team_recv"), " 300 B ");
    line_with(traffic, " 0 1 100 B 0 0 100 B\n");
    line_with(traffic, " 0 2 100 B 0 0 100 B\n");
    line_with(traffic, " 1 2 514 B 0 300 B 214 B\n");
    line_with(traffic, " 2 1 234 B 0 0 234 B\n");
}

static void take_slowly(shmemx_queue_t queue, const void *items, size_t count, void *unused)
{
    (void)queue, (void)items, (void)unused;
    usleep((unsigned)(LATE_MICROSECONDS * count / 100));
    shmem_long_p(&flag, 1, shmem_my_pe());
}

SCENARIO(queue_and_experts)
{
    shmem_init();
    shmemx_queue_t queue;
    CHECK(!shmemx_queue_create(SHMEM_TEAM_WORLD, &(shmemx_queue_attr_t){8, .handler = take_slowly},
                               &queue));
    for (long item = 0; shmem_my_pe() == 0 && item < 100; item++)
        shmemx_queue_push(queue, &item, sizeof item, 1);
    CHECK(!shmemx_queue_finish(queue, NULL));
    shmemx_queue_destroy(queue);

    shmemx_moe_t moe;
    shmemx_routing_t routing;
    shmemx_rows_t tokens = {from, 3, .hidden = 10}, rows = {to, 6, .hidden = 10};
    CHECK(!shmemx_moe_create(SHMEM_TEAM_WORLD, &(shmemx_moe_attr_t){.experts = 2}, &moe));
    CHECK(!shmemx_moe_route(moe, (int64_t[]){1, 1, 1}, (float[]){1, 1, 1}, 3, 1, &routing, NULL));
    CHECK(!shmemx_moe_dispatch(routing, &rows, &tokens, NULL));
    tokens.hidden = rows.hidden = 5;
    CHECK(!shmemx_moe_combine(routing, &tokens, &rows, NULL, NULL, NULL));
    shmemx_routing_destroy(routing);
    shmemx_moe_destroy(moe);
    shmem_finalize();
}

/* A handler's time is the program's, and its calls count. */
LISTED_TEST(queues_and_experts_are_covered)
{
    const char *report = profile_of(2, 1, "queue_and_experts");
    assert_contains(line_with(report, "First:"), "PE 1 is late", "in shmemx_queue_finish at ");
    assert_contains(report, "shmemx_moe_route", "shmemx_moe_dispatch", "shmem_long_p");
    assert_contains(line_with(report, "a queue's batch"), " 800 B ");
    line_with(strstr(report, "Traffic"), " 0 1 920 B 0 800 B 120 B\n");
    line_with(strstr(report, "Traffic"), " 1 0 60 B 0 0 60 B\n");
}

LISTED_TEST(a_checked_job_is_profiled_too)
{
    struct process *job = run_with(WORDS("--check", "--profile"), 3, 2, "collectives_and_messages");
    assert_int_equal(job->status, 0);
    line_with(strstr(job->err, "Traffic"), " 1 2 514 B 0 300 B 214 B\n");
}

/* ---- The page ---- */

SCENARIO(odd_names)
{
    shmem_init();
    shmemx_set_wait_site("<script>alert(1)</script>", "\"it's\"&\\\033[2J\xff\xc3\xa9.py", 7, 0);
    shmem_long_p(&flag, 1, (shmem_my_pe() + 1) % shmem_n_pes());
    shmemx_set_wait_site(NULL, NULL, 0, 0);
    shmem_finalize();
}

LISTED_TEST(names_stay_text_in_the_report_the_page_and_the_trace)
{
    const char *page = text_of("page.%d.html", getpid()), *trace = text_of("names.%d", getpid());
    struct process *job =
        run_with(WORDS("--profile-html", page, "--trace", trace), 2, 1, "odd_names");
    assert_contains(job->err, "\"it's\"&\\?[2J?\xc3\xa9.py:7", text_of("wrote %s", page));
    assert_contains(take_file(trace), "\"\\\"it's\\\"&\\\\?[2J?\xc3\xa9.py:7\"");
    const char *text = take_file(page);
    assert_contains(text, "&#60;script&#62;alert(1)", "&#34;it&#39;s&#34;&#38;",
                    "<title>0 to PE 1: 8 B</title>", "</html>");
    assert_int_equal(
        count_text(text, "<script") + count_text(text, "http:") + count_text(text, "https:"), 0);
}

LISTED_TEST(a_page_that_cannot_be_written_is_named)
{
    assert_reported(run_with(WORDS("--profile-html", "/no/such/p.html"), 2, 0, "odd_names"),
                    "/no/such/p.html", "No such file");
    assert_contains(run_with(WORDS("--profile-html", "/dev/full"), 2, 0, "odd_names")->err,
                    "By line", "cannot write the profile to /dev/full: No space");
}

LISTED_TEST(the_report_of_a_large_job_is_short)
{
    const char *report = profile_of(66, 0, "odd_names");
    assert_contains(report, "66 PEs", "and 58 more");
    line_with(strstr(report, "Traffic"), " 0-1 2-3 8 B ");
    assert_true(count_text(report, "\n") < 70);
}
