/* PEs that leave an instance which goes on. */
#include "common.h"

#include <sys/syscall.h>
#include <unistd.h>

#define NOTE 77

static const shmemx_init_attr_t leaving = {.flags =
                                               SHMEMX_INIT_RETURN_ERRORS | SHMEMX_INIT_MAY_LEAVE};
static shmemx_instance_t instance;

/* The launcher's instance only carries the id. */
static int start(void)
{
    shmemx_uniqueid_t id;
    init_returning(0);
    shmemx_init_attr_t attr = leaving;
    attr.my_pe = shmem_my_pe();
    attr.n_pes = shmem_n_pes();
    attr.id = &id;
    CHECK(!shmemx_get_uniqueid(&id));
    CHECK(!shmemx_team_broadcast(SHMEM_TEAM_WORLD, &id, &id, sizeof id, 0, NULL));
    shmem_finalize();
    CHECK(!shmemx_init_attr(&attr));
    instance = shmemx_instance_current();
    return attr.my_pe;
}

static void leave_and_exit(void)
{
    CHECK(!shmemx_instance_leave(instance, NOTE, 0));
    CHECK_EQUAL(shmemx_instance_status(), -ECONNABORTED);
    /* ThreadSanitizer would take _exit() for a leak of the instance's threads. */
    syscall(SYS_exit_group, 0);
}

static void await_leaving(int pe)
{
    uint64_t note = 0;
    while (!shmemx_instance_has_left(instance, pe, &note))
        usleep(1000);
    CHECK_EQUAL(note, NOTE);
}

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
    while (!kill(first, 0))
        usleep(1000);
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
