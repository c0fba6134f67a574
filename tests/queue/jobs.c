/* A queue's memory, its lone items, its failures, and what it says of mistakes. */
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
    if (me == 3)
        usleep(100);
    else
        CHECK(!shmemx_queue_push(queue, items, count * sizeof(long), me + 1));
    int open = 0;
    for (int level = 0; level < LEVELS; level++)
        open += __atomic_load_n(&inside->backlogs[level], __ATOMIC_RELAXED);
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
    CHECK(most_open <= 16);
    shmemx_queue_destroy(queue);
    shmem_finalize();
}

LISTED_TEST(a_slow_end_holds_a_chain_back) { assert_clean(job_run(4, "pipeline", NULL)); }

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

static void finish_inside(shmemx_queue_t queue, const void *items, size_t count, void *arg)
{
    (void)items, (void)count, (void)arg;
    shmemx_queue_finish(queue, NULL);
}

SCENARIO(mistake)
{
    shmem_init();
    long item = shmem_my_pe();
    shmemx_queue_t queue;
    shmemx_queue_attr_t attr = {sizeof item, count_items, .batch_bytes = 64};
    attr.item_bytes += setting_is("MISTAKE", "sizes") && item;
    attr.item_bytes *= !setting_is("MISTAKE", "empty");
    attr.handler = setting_is("MISTAKE", "handlers") && item ? NULL
                   : setting_is("MISTAKE", "nested")         ? finish_inside
                                                             : count_items;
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
    assert_reported(mistake("destroy"), "shmemx_queue_destroy", "shmemx_queue_finish first");
    assert_contains(mistake("unfinished")->err, "finalize", "may not have been handled");
}

LISTED_TEST(a_target_that_waits_for_the_pusher_is_a_deadlock)
{
    struct process *job = mistake("deadlock");
    assert_int_not_equal(job->status, 0);
    assert_contains(job->err, "deadlock", "shmemx_queue_push");
}
