/* A queue's memory, its lone items, its failures, and what it says of mistakes. */
#include "message/protocol.h"
#include "queue/queue.h"

#include "../job/jobs.h"

#include <signal.h>

static long handled;

static void count_items(shmemx_queue_t queue, const void *items, size_t count, void *arg)
{
    (void)queue, (void)items, (void)arg;
    handled += (long)count;
}

static shmemx_queue_t queue_of(shmemx_queue_handler_t *handler, void *arg)
{
    shmemx_queue_t queue;
    shmemx_queue_attr_t attr = {sizeof(long), handler, arg, .batch_bytes = 64};
    CHECK(!shmemx_queue_create(SHMEM_TEAM_WORLD, &attr, &queue));
    return queue;
}

static int push(shmemx_queue_t queue, long item, int pe)
{
    return shmemx_queue_push(queue, &item, sizeof item, pe);
}

/* The sender and the relay make no call of the queue until the item has arrived. */
SCENARIO(lone_item)
{
    static long has_arrived;
    shmem_init();
    shmemx_queue_t queue = queue_of(NULL, NULL);
    long item = 0;
    if (shmem_my_pe() == 0)
        CHECK(!push(queue, 42, 3));
    while (shmem_my_pe() == 3 && !shmemx_queue_pop(queue, &item, 1)) {}
    for (int pe = 0; item == 42 && pe < 4; pe++)
        shmem_long_atomic_set(&has_arrived, 1, pe);
    shmem_long_wait_until(&has_arrived, SHMEM_CMP_EQ, 1);
    CHECK(!shmemx_queue_finish(queue, NULL));
    shmem_finalize();
}

LISTED_TEST(a_lone_item_leaves_by_itself)
{
    assert_clean(job_run(4, "lone_item", NULL));
    assert_clean(job_run(4, "lone_item", WORDS("ISOMEM_NODE_SIZE=2", "ISOMEM_TEST_FLIP=1")));
}

/* Each PE passes the items on to the next, and the last is slow. */
static void pass_on(shmemx_queue_t queue, const void *items, size_t count, void *arg)
{
    const struct queue *inside = (struct queue *)queue;
    int *most_open = arg, me = shmem_my_pe();
    handled += (long)count;
    if (me == shmem_n_pes() - 1)
        usleep(100);
    else
        CHECK(!shmemx_queue_push(queue, items, count * sizeof(long), me + 1));
    int open = 0;
    pthread_mutex_lock(&inside->messages->lock.plain);
    for (int level = 0; level < LEVELS; level++)
        open += inside->backlogs[level];
    pthread_mutex_unlock(&inside->messages->lock.plain);
    *most_open = open > *most_open ? open : *most_open;
}

SCENARIO(pipeline)
{
    enum { ITEMS = 4000 };
    int most_open = 0;
    shmem_init();
    shmemx_queue_t queue = queue_of(pass_on, &most_open);
    for (long i = 0; !shmem_my_pe() && i < ITEMS; i++)
        CHECK(!push(queue, i, 0));
    CHECK(!shmemx_queue_finish(queue, NULL));
    CHECK_EQUAL(handled, ITEMS);
    CHECK(most_open <= (shmem_n_pes() <= GENERATIONS ? 4 : ITEMS / 8 / 2));
    shmemx_queue_destroy(queue);
    shmem_finalize();
}

LISTED_TEST(a_slow_end_holds_a_chain_back)
{
    assert_clean(job_run(GENERATIONS, "pipeline", NULL));
    assert_clean(job_run(6, "pipeline", NULL));
    assert_clean(job_run(6, "pipeline", WORDS("ISOMEM_NODE_SIZE=2", "ISOMEM_TEST_FLIP=1")));
}

/* One phase with no items takes one wave of votes, and nothing that needs the team's collectives:
 * one of those is open all the while. */
SCENARIO(waves)
{
    shmem_init();
    shmemx_queue_t queue = queue_of(count_items, NULL);
    shmemx_request_t request;
    if (shmem_my_pe())
        CHECK(!shmemx_team_barrier(SHMEM_TEAM_WORLD, &request));
    CHECK(!shmemx_queue_finish(queue, NULL));
    CHECK_EQUAL(((struct queue *)queue)->votes.wave, 1);
    if (!shmem_my_pe())
        CHECK(!shmemx_team_barrier(SHMEM_TEAM_WORLD, &request));
    CHECK(!shmemx_request_wait(&request, 0));
    shmem_finalize();
}

LISTED_TEST(a_finish_needs_only_its_votes) { assert_clean(job_run(2, "waves", NULL)); }

static void circulate(shmemx_queue_t queue, const void *items, size_t count, void *stops)
{
    if (!*(bool *)stops)
        CHECK(!shmemx_queue_push(queue, items, count * sizeof(long), shmem_my_pe()));
}

SCENARIO(endless_chain)
{
    bool stops = false;
    shmem_init();
    shmemx_queue_t queue;
    shmemx_queue_attr_t attr = {sizeof(long), circulate, &stops, .finish_timeout = 1e-3};
    CHECK(!shmemx_queue_create(SHMEM_TEAM_WORLD, &attr, &queue) && !push(queue, 0, 0));
    CHECK_EQUAL(shmemx_queue_finish(queue, NULL), -EINPROGRESS);
    stops = true;
    for (int status; (status = shmemx_queue_finish(queue, NULL));)
        CHECK_EQUAL(status, -EINPROGRESS);
    shmem_finalize();
}

LISTED_TEST(a_busy_finish_keeps_its_timeout) { assert_clean(job_run(1, "endless_chain", NULL)); }

static void add_items(shmemx_queue_t queue, const void *items, size_t count, void *sum)
{
    (void)queue;
    for (size_t i = 0; i < count; i++)
        *(long *)sum += ((const long *)items)[i];
}

/* A thread remembers its lanes in fewer queues than these. */
SCENARIO(many_queues)
{
    enum { QUEUES = ISOMEM_QUEUE_SLOTS + 2, ITEMS = 100 };
    shmem_init();
    shmemx_queue_t queues[QUEUES];
    long sums[QUEUES] = {0};
    for (int i = 0; i < QUEUES; i++)
        queues[i] = queue_of(add_items, &sums[i]);
    for (int used = 1; used <= QUEUES; used++)
        for (int i = 0; i < used * ITEMS; i++)
            CHECK(!push(queues[i % used], i % used, !shmem_my_pe()));
    for (int i = 0; i < QUEUES; i++) {
        CHECK(!shmemx_queue_finish(queues[i], NULL));
        CHECK_EQUAL(sums[i], (long)i * (QUEUES - i) * ITEMS);
    }
    shmem_finalize();
}

LISTED_TEST(a_thread_uses_many_queues_in_turn) { assert_clean(job_run(2, "many_queues", NULL)); }

SCENARIO(lanes)
{
    shmem_init();
    shmemx_queue_t queue = queue_of(count_items, NULL);
    CHECK_EQUAL(((struct queue *)queue)->lane_count, 3 + 2);
    shmem_finalize();
}

LISTED_TEST(lanes_lead_to_neighbours_and_machines)
{
    assert_clean(job_run(9, "lanes", WORDS("ISOMEM_NODE_SIZE=3", "ISOMEM_TEST_FLIP=1")));
}

static void answer(shmemx_queue_t queue, const void *items, size_t count, void *answers)
{
    (void)queue;
    for (size_t i = 0; i < count; i++)
        CHECK(!push(answers, 0, (int)((const long *)items)[i]));
}

/* Each PE fills another of the queues first. A quick PE asks again while a slow one still finishes
 * the answers, and those to its questions then belong to the next phase. */
SCENARIO(two_queues)
{
    enum { ITEMS = 200, PHASES = 10 };
    shmem_init();
    int me = shmem_my_pe(), npes = shmem_n_pes();
    shmemx_queue_t answers = queue_of(count_items, NULL), questions = queue_of(answer, answers);
    for (long phase = 1; phase <= PHASES; phase++) {
        for (int i = 0; i < 2 * ITEMS; i++)
            CHECK(!push(i / ITEMS == me % 2 ? questions : answers, me, (me + i) % npes));
        CHECK(!shmemx_queue_finish(questions, NULL) && !shmemx_queue_finish(answers, NULL));
        CHECK_EQUAL(handled, 2 * phase * ITEMS);
    }
    shmemx_queue_destroy(questions);
    shmemx_queue_destroy(answers);
    shmem_finalize();
}

LISTED_TEST(queues_serve_each_other)
{
    assert_clean(job_run(4, "two_queues", WORDS("ISOMEM_NODE_SIZE=2")));
}

/* ---- Failures ---- */

SCENARIO(lost_pe)
{
    uint64_t flags = SHMEMX_INIT_RETURN_ERRORS;
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = flags}));
    shmemx_queue_t queue = queue_of(count_items, NULL);
    int me = shmem_my_pe(), status = 0;
    static long ready;
    shmem_long_atomic_inc(&ready, 2);
    if (me == 2) {
        shmem_long_wait_until(&ready, SHMEM_CMP_EQ, 3);
        raise(SIGKILL);
    }
    while (me == 0 && !(status = push(queue, 0, 2))) {}
    CHECK_EQUAL(status ?: shmemx_queue_finish(queue, NULL), -ESRCH);
    CHECK_EQUAL(shmemx_instance_status(), -ESRCH);
    CHECK(!shmemx_instance_abort());
    CHECK_EQUAL(push(queue, 0, 0), -ESTALE);
    shmemx_queue_destroy(queue);
    SAY("survived\n");
}

LISTED_TEST(a_lost_pe_gives_an_error)
{
    for (int size = 1; size <= 3; size += 2) {
        struct process *pes[3];
        by_hand_run(pes, 3, "lost_pe", WORDS(text_of("ISOMEM_NODE_SIZE=%d", size)));
        for (int pe = 0; pe < 2; pe++) {
            assert_contains(pes[pe]->out, "survived");
            assert_int_equal(pes[pe]->status, 0);
        }
    }
}

/* The instance goes on without the PE, but the queue's team cannot. */
SCENARIO(outlived_pe)
{
    uint64_t flags = SHMEMX_INIT_RETURN_ERRORS | SHMEMX_INIT_MAY_LEAVE | SHMEMX_INIT_OUTLIVE;
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = flags}));
    shmemx_queue_t queue = queue_of(count_items, NULL);
    long word = 0;
    int status;
    if (shmem_my_pe() == 1) {
        CHECK(!shmemx_team_recv(SHMEM_TEAM_WORLD, &word, sizeof word, 0, 0, NULL, NULL));
        raise(SIGKILL);
    }
    CHECK(!shmemx_team_send(SHMEM_TEAM_WORLD, &word, sizeof word, 1, 0, NULL));
    if (setting_is("CALL", "push"))
        while (!(status = push(queue, 0, 1))) {}
    else
        status = shmemx_queue_finish(queue, NULL);
    CHECK_EQUAL(status, -ESRCH);
    CHECK(strstr(shmemx_instance_error_text(), "PE 1 of the queue's team"));
    shmemx_queue_destroy(queue);
    CHECK(!shmemx_instance_abort());
    SAY("survived\n");
}

LISTED_TEST(an_outlived_pe_gives_an_error)
{
    for (int i = 0; i < 4; i++) {
        struct process *pes[2];
        by_hand_run(
            pes, 2, "outlived_pe",
            WORDS(text_of("ISOMEM_NODE_SIZE=%d", 1 + i % 2), i / 2 ? "CALL=push" : "CALL=finish"));
        assert_contains(pes[0]->out, "survived");
    }
}

/* Each PE leaves as soon as it can, and in the second case the last one does not finish. */
SCENARIO(leaving_pe)
{
    uint64_t flags = SHMEMX_INIT_RETURN_ERRORS | SHMEMX_INIT_MAY_LEAVE;
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = flags}));
    shmemx_queue_t queue = queue_of(count_items, NULL);
    bool is_early = setting_is("EARLY", "1");
    int status = is_early && shmem_my_pe() == 1 ? 0 : shmemx_queue_finish(queue, NULL);
    if (!status)
        CHECK(!shmemx_instance_leave(shmemx_instance_current(), 0, 0));
    SAY("finish gives %s: %s\n", status ? "an error" : "0", shmemx_instance_error_text());
    CHECK(!shmemx_instance_abort());
}

LISTED_TEST(a_pe_may_leave_only_after_its_finish)
{
    for (int i = 0; i < 4; i++) {
        struct process *pes[2];
        by_hand_run(pes, 2, "leaving_pe",
                    WORDS(text_of("ISOMEM_NODE_SIZE=%d", 1 + i % 2), text_of("EARLY=%d", i / 2)));
        assert_contains(pes[0]->out, i / 2 ? "PE 1 of the queue's team has left" : "gives 0");
    }
}

/* The team fails during a push and a finish, with batches under way. Another queue goes on. */
SCENARIO(isolated_team)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    shmem_team_t team;
    CHECK(!shmemx_team_create(SHMEM_TEAM_WORLD, (int[]){0, 1, 2}, 3, &team));
    CHECK(!shmemx_team_isolate(team, 0));
    shmemx_queue_t other = queue_of(count_items, NULL), queue;
    shmemx_queue_attr_t attr = {sizeof(long), .batch_bytes = 64};
    CHECK(!shmemx_queue_create(team, &attr, &queue));
    shmem_barrier_all();
    int me = shmem_my_pe(), status = 0;
    while (me == 0 && (!(status = push(queue, 0, 1)) || status == -EAGAIN)) {}
    if (me == 1)
        status = shmemx_team_interrupt(team, "enough") ?: push(queue, 0, 0);
    if (me == 2)
        status = shmemx_queue_finish(queue, NULL);
    CHECK_EQUAL(status, -EINTR);
    CHECK_EQUAL(shmemx_team_status(team), -EINTR);
    shmemx_queue_destroy(queue);
    shmem_team_destroy(team);
    for (int i = 0; i < 300; i++)
        CHECK(!push(other, 0, i % 3));
    CHECK(!shmemx_queue_finish(other, NULL));
    CHECK_EQUAL(handled, 300);
    shmem_finalize();
}

LISTED_TEST(an_isolated_team_fails_only_its_own_queue)
{
    struct process *job = job_run(3, "isolated_team", WORDS("ISOMEM_NODE_SIZE=2"));
    assert_int_equal(job->status, 0);
    assert_int_equal(count_text(job->err, "finalize"), 0);
}

static void end_inside(shmemx_queue_t queue, const void *items, size_t count, void *arg)
{
    (void)items, (void)count, (void)arg;
    if (setting_is("MISTAKE", "nested"))
        shmemx_queue_finish(queue, NULL);
    else if (setting_is("MISTAKE", "pulled"))
        shmemx_queue_destroy(queue);
}

SCENARIO(mistake)
{
    shmem_init();
    long item = shmem_my_pe();
    shmemx_queue_t queue;
    shmemx_queue_attr_t attr = {sizeof item, count_items, .batch_bytes = 64};
    attr.item_bytes += setting_is("MISTAKE", "sizes") && item;
    attr.item_bytes *= !setting_is("MISTAKE", "empty");
    attr.handler = setting_is("MISTAKE", "handlers") && item ? NULL : end_inside;
    shmemx_queue_create(SHMEM_TEAM_WORLD, &attr, &queue);
    if (item && setting_is("MISTAKE", "deadlock"))
        shmemx_team_recv(SHMEM_TEAM_WORLD, &item, sizeof item, 0, 0, NULL, NULL);
    if (!item) {
        shmemx_queue_push(queue, &item, sizeof item - setting_is("MISTAKE", "bytes"),
                          setting_is("MISTAKE", "pe") ? 2 : 0);
        while (setting_is("MISTAKE", "deadlock"))
            push(queue, 0, 1);
        if (setting_is("MISTAKE", "pop"))
            shmemx_queue_pop(queue, &item, 1);
        if (setting_is("MISTAKE", "destroy"))
            shmemx_queue_destroy(queue);
    }
    if (item && setting_is("MISTAKE", "barrier"))
        shmem_barrier_all();
    if (!setting_is("MISTAKE", "unfinished"))
        shmemx_queue_finish(queue, NULL);
    shmem_finalize();
}

static struct process *mistake(const char *name)
{
    return job_run(2, "mistake", WORDS(text_of("MISTAKE=%s", name)));
}

LISTED_TEST(mistakes_are_named)
{
    assert_reported(mistake("sizes"), "shmemx_queue_create", "item_bytes is 8 on one PE and 9");
    assert_reported(mistake("empty"), "shmemx_queue_create", "item_bytes is 0");
    assert_reported(mistake("handlers"), "shmemx_queue_create", "only some PEs have a handler");
    assert_reported(mistake("bytes"), "shmemx_queue_push", "bytes is 7");
    assert_reported(mistake("pe"), "shmemx_queue_push", "PE 2 is out of range");
    assert_reported(mistake("pop"), "shmemx_queue_pop", "has a handler");
    assert_reported(mistake("nested"), "shmemx_queue_finish", "a handler has called this");
    assert_reported(mistake("pulled"), "shmemx_queue_destroy", "a handler has called this");
    assert_reported(mistake("destroy"), "shmemx_queue_destroy", "shmemx_queue_finish first");
    assert_contains(mistake("unfinished")->err, "finalize", "may not have been handled");
}

LISTED_TEST(a_target_that_waits_for_the_pusher_is_a_deadlock)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer's own thread might act");
    struct process *job = mistake("deadlock");
    assert_int_not_equal(job->status, 0);
    assert_contains(job->err, "deadlock", "shmemx_queue_push");
}

LISTED_TEST(a_barrier_in_place_of_a_finish_is_a_deadlock)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer's own thread might act");
    struct process *job = mistake("barrier");
    assert_int_not_equal(job->status, 0);
    assert_contains(job->err, "deadlock", "shmemx_queue_finish", "PE 1 has not called this");
}
