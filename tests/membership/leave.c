/* PEs that leave an instance which goes on. */
#include "leave.h"

#include <sys/mman.h>

static void assert_goes_on(const char *scenario, int survivors)
{
    const char *placements[] = {"ISOMEM_NODE_SIZE=0", "ISOMEM_NODE_SIZE=2", "ISOMEM_NODE_SIZE=1"};
    struct process *jobs[3];
    for (int i = 0; i < 3; i++)
        jobs[i] =
            process_start(WORDS(OSHRUN, "-np", "4", self_path(), scenario), WORDS(placements[i]));
    for (int i = 0; i < 3; i++)
        assert_outlived(process_finish(jobs[i]), "went on", survivors);
}

/* More messages than an inbox holds. PEs 2 and 3 first talk when the hub has long been gone. */
SCENARIO(two_send_and_leave)
{
    enum { MESSAGES = 5000 };
    int me = start();
    for (int i = 0; me < 2 && i < MESSAGES; i++)
        CHECK(!shmemx_team_send(SHMEM_TEAM_WORLD, &i, sizeof i, me + 2, 0, NULL));
    if (me == 1)
        await_leaving(0);
    if (me < 2)
        leave_and_exit();
    usleep(100000);
    for (int i = 0, got; i < MESSAGES; i++)
        CHECK(!shmemx_team_recv(SHMEM_TEAM_WORLD, &got, sizeof got, me - 2, 0, NULL, NULL) &&
              got == i);
    await_leaving(0);
    await_leaving(1);
    usleep(1200000); /* by now, a broken connection would have counted as a loss */
    int other = 5 - me, got = -1;
    CHECK(!shmemx_team_send(SHMEM_TEAM_WORLD, &me, sizeof me, other, 0, NULL));
    CHECK(!shmemx_team_recv(SHMEM_TEAM_WORLD, &got, sizeof got, other, 0, NULL, NULL));
    CHECK(got == other && !shmemx_instance_lost_pes(NULL, 0));
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(the_others_go_on_without_those_that_leave) { assert_goes_on("two_send_and_leave", 2); }

SCENARIO(one_dies_after_the_hub)
{
    int me = start();
    pid_t first = getpid();
    CHECK(!shmemx_team_broadcast(SHMEM_TEAM_WORLD, &first, &first, sizeof first, 0, NULL));
    if (me == 0)
        leave_and_exit();
    await_end(first);
    if (me == 3) {
        for (int i = 0; i < 2; i++)
            CHECK(!shmemx_team_recv(SHMEM_TEAM_WORLD, NULL, 0, SHMEMX_ANY_PE, 0, NULL, NULL));
        raise(SIGKILL);
    }
    shmemx_team_send(SHMEM_TEAM_WORLD, NULL, 0, 3, 0, NULL);
    while (!shmemx_instance_status())
        usleep(1000);
    CHECK_EQUAL(shmemx_instance_status(), -ESRCH);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_death_is_noticed_after_pe_0_has_left) { assert_goes_on("one_dies_after_the_hub", 2); }

SCENARIO(waits_for_one_that_has_left)
{
    if (start() != 1)
        leave_and_exit();
    CHECK_EQUAL(shmemx_team_recv(SHMEM_TEAM_WORLD, NULL, 0, 2, 0, NULL, NULL), -ETIME);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_wait_for_a_pe_that_has_left_is_a_deadlock)
{
    const struct process *job =
        job_run(3, "waits_for_one_that_has_left", WORDS("ISOMEM_NODE_SIZE=2"));
    assert_outlived(job, "went on", 1);
    assert_contains(job->err, "PE 2: has left");
}

SCENARIO(leaves_too_soon)
{
    static char large[4 << 20];
    CHECK_EQUAL(shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_MAY_LEAVE}), -EINVAL);
    CHECK_EQUAL(shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_OUTLIVE}), -EINVAL);
    CHECK_EQUAL(shmemx_init_attr(&leaving), -EINVAL);
    int me = start();
    CHECK_EQUAL(shmemx_instance_has_left(instance, 2, NULL), -EINVAL);
    if (me) {
        shmemx_request_t request;
        CHECK(!shmemx_team_send(SHMEM_TEAM_WORLD, large, sizeof large, 0, 0, &request));
        CHECK_EQUAL(shmemx_instance_leave(instance, NOTE, 0.01), -EBUSY);
        CHECK(!shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL));
        leave_and_exit();
    }
    CHECK(!shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL));
    CHECK(!shmemx_team_recv(SHMEM_TEAM_WORLD, large, sizeof large, 1, 0, NULL, NULL));
    await_leaving(1);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_pe_leaves_only_when_its_sends_are_complete)
{
    assert_outlived(job_run(2, "leaves_too_soon", NULL), "went on", 1);
}

/* The wait lets the library's threads meet the end of PE 0. */
static void drop_late(void)
{
    usleep(300000);
    if (setting_is("HOW", "shrink"))
        CHECK_EQUAL(shmemx_instance_shrink(), -ECANCELED);
    else
        CHECK(!shmemx_instance_abort());
    CHECK(!shmemx_instance_current());
    SAY("went on\n");
}

SCENARIO(drops_after_a_global_exit)
{
    if (start() == 0) {
        shmemx_team_recv(WORLD, NULL, 0, 1, 0, NULL, NULL);
        shmem_global_exit(0);
    }
    atexit(drop_late);
    shmemx_team_send(WORLD, NULL, 0, 0, 0, NULL);
    /* PE 0's end may fail the instance before the global exit is heard. */
    shmemx_team_barrier(WORLD, NULL);
    compute_for_ever();
}

LISTED_TEST(an_exit_handler_may_drop_the_instance_after_a_global_exit)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer reports the exit");
    for (int i = 0; i < 2; i++)
        assert_outlived(job_run(2, "drops_after_a_global_exit",
                                WORDS("ISOMEM_HANG_TIMEOUT=10", i ? "HOW=shrink" : "HOW=abort")),
                        "went on", 1);
}

/* ---- SHMEMX_INIT_OUTLIVE ---- */

static char out[4 << 20], in[sizeof out];

static void await_loss(int pe)
{
    uint64_t note = 0;
    int lost = -1;
    while (!shmemx_instance_has_left(instance, pe, &note))
        usleep(1000);
    CHECK(note == SHMEMX_NOTE_LOST && shmemx_instance_lost_pes(&lost, 1) == 1 && lost == pe);
}

/* The three PEs from `first` on pass a message round. */
static void go_on_as_a_ring(int me, int first)
{
    int next = first + (me - first + 1) % 3, previous = first + (me - first + 2) % 3;
    shmemx_request_t send;
    memset(out, me, sizeof out);
    CHECK(!shmemx_team_send(WORLD, out, sizeof out, next, 9, &send));
    CHECK(!shmemx_team_recv(WORLD, in, sizeof in, previous, 9, NULL, NULL));
    CHECK(!shmemx_request_wait(&send, 0));
    CHECK(in[0] == previous && !memcmp(in, in + 1, sizeof in - 1) && !shmemx_instance_status());
    shmem_finalize();
    SAY("went on\n");
}

/* PE 0 has the hub. It dies at a random moment of messages in both directions. */
SCENARIO(one_dies_amid_messages)
{
    int me = start_with(SHMEMX_INIT_OUTLIVE), status = 0;
    shmemx_request_t unsent, unreceived, send;
    CHECK(!me || !shmemx_team_recv(WORLD, NULL, 0, 0, 1, NULL, &unsent));
    CHECK(!me || !shmemx_team_send(WORLD, out, sizeof out, 0, 1, &unreceived));
    for (int pe = 1; !me && pe < 4; pe++)
        CHECK(!shmemx_team_recv(WORLD, NULL, 0, pe, 2, NULL, NULL));
    CHECK(!me || !shmemx_team_send(WORLD, NULL, 0, 0, 2, NULL));
    if (!me)
        ualarm(1 + (useconds_t)getpid() * 7919 % 50000, 0);
    for (int i = 0; !status; i++) {
        size_t bytes = sizeof out >> i / (me ? 1 : 3) % 10;
        int other = me ? 0 : 1 + i % 3;
        if ((status = shmemx_team_send(WORLD, out, bytes, other, 0, &send)))
            break;
        status = shmemx_team_recv(WORLD, in, bytes, other, 0, NULL, NULL);
        status = shmemx_request_wait(&send, 0) ?: status;
    }
    CHECK_EQUAL(status, -ESRCH);
    CHECK_EQUAL(shmemx_request_wait(&unreceived, 0), -ESRCH);
    CHECK_EQUAL(shmemx_request_wait(&unsent, 0), -ESRCH);
    CHECK(strstr(shmemx_error_text(), "PE 0 has not sent a message with tag 1"));
    await_loss(0);
    CHECK_EQUAL(shmemx_team_send(WORLD, NULL, 0, 0, 0, NULL), -ESRCH);
    go_on_as_a_ring(me, 1);
}

LISTED_TEST(messages_go_on_among_those_that_outlive_a_pe)
{
    assert_goes_on("one_dies_amid_messages", 3);
}

static void die_when_resident(void *page)
{
    for (unsigned char is_resident = 0; !(is_resident & 1); usleep(50))
        CHECK(!mincore(page, 1, &is_resident));
    raise(SIGKILL);
}

/* The two send each other more than their sockets hold, and PE 1 dies once a few megabytes have
 * come. */
SCENARIO(one_dies_amid_a_long_send)
{
    enum { BYTES = 256 << 20 };
    int me = start_with(SHMEMX_INIT_OUTLIVE), flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *dest = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    char *source = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    shmemx_request_t send, receive;
    CHECK(me || !shmemx_team_recv(WORLD, dest, BYTES, 1, 0, NULL, &receive));
    int status = shmemx_team_send(WORLD, source, BYTES, 1 - me, 0, &send);
    CHECK(!me || !shmemx_team_recv(WORLD, dest, BYTES, 0, 0, NULL, &receive));
    if (me == 1)
        die_when_resident(dest + (4 << 20));
    CHECK_EQUAL(status ?: shmemx_request_wait(&send, 0), -ESRCH);
    shmemx_request_wait(&receive, 0);
    await_loss(1);
    shmem_finalize();
    SAY("went on\n");
}

static void assert_long_sends_fail(const char *network)
{
    for (int i = 0; i < 10; i++)
        assert_outlived(
            job_run(2, "one_dies_amid_a_long_send", WORDS("ISOMEM_NODE_SIZE=1", network)),
            "went on", 1);
}

LISTED_TEST(a_send_that_a_death_cuts_short_fails) { assert_long_sends_fail("ISOMEM_NETWORK=tcp"); }

LISTED_TEST(a_send_that_a_death_cuts_short_fails_over_ucx)
{
    SKIP_IF(!WITH_UCX, "built without UCX");
    assert_long_sends_fail("ISOMEM_NETWORK=ucx");
}

static void die(int signal)
{
    (void)signal;
    kill(getpid(), SIGKILL);
}

/* The fault comes after PE 3 has reserved a cell of PE 0's inbox, and before it has filled it. */
SCENARIO(one_dies_in_an_inbox)
{
    int me = start_with(SHMEMX_INIT_OUTLIVE), got = 0;
    if (me == 3) {
        size_t page = (size_t)getpagesize();
        char *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(!mprotect(pages + page, page, PROT_NONE));
        CHECK(!shmemx_team_send(WORLD, &me, sizeof me, 0, 0, NULL));
        signal(SIGSEGV, die);
        shmemx_team_send(WORLD, pages, 3 * page, 0, 0, NULL);
    }
    if (me == 0) {
        CHECK(!shmemx_team_recv(WORLD, &got, sizeof got, 3, 0, NULL, NULL) && got == 3);
        CHECK_EQUAL(shmemx_team_recv(WORLD, in, sizeof in, 3, 0, NULL, NULL), -ESRCH);
    }
    await_loss(3);
    go_on_as_a_ring(me, 0);
}

LISTED_TEST(a_pe_that_dies_in_the_middle_of_a_cell_blocks_no_inbox)
{
    assert_outlived(job_run(4, "one_dies_in_an_inbox", NULL), "went on", 3);
}

SCENARIO(one_dies_amid_collectives)
{
    int me = start_with(SHMEMX_INIT_OUTLIVE), status = 0;
    shmem_team_t team;
    CHECK(!shmemx_team_create(WORLD, (int[]){0, 1, 2, 3}, 4, &team));
    CHECK(!shmemx_team_isolate(team, 0));
    if (me == 3)
        ualarm(1 + (useconds_t)getpid() * 7919 % 50000, 0);
    while (!status) {
        shmemx_request_t request = NULL;
        status = shmemx_team_alltoall(team, in, out, sizeof out / 4, NULL, NULL, &request);
        while (request && (status = shmemx_request_wait(&request, 0.01)) == -ETIME)
            if (shmemx_instance_has_left(instance, 3, NULL))
                shmemx_team_interrupt(team, NULL);
    }
    CHECK_EQUAL(shmemx_team_status(team), -EINTR);
    go_on_as_a_ring(me, 0);
}

LISTED_TEST(messages_go_on_after_a_collective_that_a_death_has_cut_short)
{
    assert_goes_on("one_dies_amid_collectives", 3);
}

SCENARIO(one_gives_up_leaving)
{
    int me = start_with(SHMEMX_INIT_OUTLIVE);
    if (me == 0) {
        shmemx_request_t request;
        CHECK(!shmemx_team_send(WORLD, out, sizeof out, 1, 0, &request));
        CHECK_EQUAL(shmemx_instance_leave(instance, NOTE, 0.01), -EBUSY);
        CHECK(!shmemx_instance_abort());
        CHECK_EQUAL(shmemx_request_wait(&request, 0), -ESTALE);
        return;
    }
    await_loss(0);
    CHECK_EQUAL(shmemx_team_recv(WORLD, in, sizeof in, 0, 0, NULL, NULL), -ESRCH);
    go_on_as_a_ring(me, 1);
}

LISTED_TEST(a_pe_that_gives_up_leaving_fails_no_other)
{
    assert_goes_on("one_gives_up_leaving", 3);
}
