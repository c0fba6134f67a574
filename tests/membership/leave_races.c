/* A PE that has left is not taken for lost, and one that has died is, whatever the timing. */
#include "leave.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/time.h>

static void go_on_without_a_loss(void)
{
    CHECK_EQUAL(shmemx_instance_status(), 0);
    CHECK_EQUAL(shmemx_instance_lost_pes(NULL, 0), 0);
    shmem_finalize();
    SAY("went on\n");
}

/* `second` may be NULL. */
static void assert_one_goes_on(int npes, const char *scenario, const char *first,
                               const char *second)
{
    assert_outlived(job_run(npes, scenario, WORDS("OUTLIVE=0", first, second)), "went on", 1);
    assert_outlived(job_run(npes, scenario, WORDS("OUTLIVE=1", first, second)), "went on", 1);
}

/* ---- A PE that is leaving too ---- */

/* The slow PEs say farewell while the quick one is stopped, and then stop until it has ended. */
static void conduct(int quick, int npes)
{
    for (int pe = 1; pe < npes; pe++)
        CHECK(!shmemx_team_recv(WORLD, NULL, 0, SHMEMX_ANY_PE, 0, NULL, NULL));
    CHECK(!kill(processes[quick], SIGSTOP));
    await_process_state(processes[quick], 'T');
    for (int pe = 2; pe < npes; pe++) {
        CHECK(!shmemx_team_send(WORLD, NULL, 0, pe, 0, NULL));
        await_process_state(processes[pe], 'T');
    }
    CHECK(!kill(processes[quick], SIGCONT));
    await_end(processes[quick]);
    for (int pe = 2; pe < npes; pe++) {
        CHECK(!kill(processes[pe], SIGCONT));
        await_end(processes[pe]);
    }
    go_on_without_a_loss();
}

SCENARIO(one_ends_while_others_leave)
{
    int me = start_agreed(agree_and_share_pids()), npes = shmem_n_pes();
    int quick = number_in("QUICK"), conductor = 1 - quick;
    if (me == conductor) {
        conduct(quick, npes);
        return;
    }
    CHECK(!shmemx_team_send(WORLD, NULL, 0, conductor, 0, NULL));
    if (me == quick) {
        for (int pe = 2; pe < npes; pe++)
            await_leaving(pe);
    } else {
        CHECK(!shmemx_team_recv(WORLD, NULL, 0, conductor, 0, NULL, NULL));
        CHECK(shmemx_instance_leave(instance, NOTE, 0.01) && !shmemx_instance_status());
        raise(SIGSTOP);
    }
    leave_and_exit();
}

LISTED_TEST(a_pe_that_leaves_takes_no_other_that_leaves_for_lost)
{
    assert_one_goes_on(10, "one_ends_while_others_leave", "ISOMEM_NODE_SIZE=1", "QUICK=0");
    assert_one_goes_on(10, "one_ends_while_others_leave", "ISOMEM_NODE_SIZE=1", "QUICK=1");
}

SCENARIO(all_but_one_leave_at_once)
{
    int me = start_agreed(agree_and_share_pids());
    if (me != 1)
        leave_and_exit();
    for (int pe = 0; pe < shmem_n_pes(); pe++) {
        if (pe == me)
            continue;
        await_leaving(pe);
        await_end(processes[pe]);
    }
    go_on_without_a_loss();
}

LISTED_TEST(many_pes_leave_at_once)
{
    assert_one_goes_on(12, "all_but_one_leave_at_once", "ISOMEM_NODE_SIZE=1", NULL);
    assert_one_goes_on(12, "all_but_one_leave_at_once", "ISOMEM_NODE_SIZE=3", NULL);
}

/* PE 2 is stopped, so PE 1 has said farewell and still waits when PE `DEAD` is killed. */
SCENARIO(one_dies_while_another_leaves)
{
    int me = start_agreed(agree_and_share_pids()), dead = number_in("DEAD"), lost = -1;
    if (me != 1) {
        /* The death may come before this returns. */
        shmemx_team_send(WORLD, NULL, 0, 1, 0, NULL);
        await_end(processes[1]);
        CHECK(!shmemx_instance_abort());
        return;
    }
    for (int pe = 1; pe < shmem_n_pes(); pe++)
        CHECK(!shmemx_team_recv(WORLD, NULL, 0, SHMEMX_ANY_PE, 0, NULL, NULL));
    CHECK(!kill(processes[2], SIGSTOP));
    await_process_state(processes[2], 'T');
    CHECK_EQUAL(shmemx_instance_leave(instance, NOTE, 0.01), -ETIME);
    CHECK(!kill(processes[dead], SIGKILL));
    CHECK_EQUAL(shmemx_instance_leave(instance, NOTE, 0), -ESRCH);
    CHECK(!kill(processes[2], SIGCONT));
    /* Another PE's failure may come before the hub's news. */
    while (!shmemx_instance_lost_pes(&lost, 1))
        usleep(1000);
    CHECK_EQUAL(lost, dead);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_pe_that_leaves_hears_of_a_death_from_the_hub)
{
    for (int dead = 0; dead < 4; dead += 3)
        assert_outlived(job_run(4, "one_dies_while_another_leaves",
                                WORDS("OUTLIVE=0", "ISOMEM_NODE_SIZE=1", text_of("DEAD=%d", dead))),
                        "went on", 1);
}

/* PE 3 is stopped, so PE 2's leave cannot end, though PE 1 has heard its farewell. */
SCENARIO(one_dies_halfway_out)
{
    int me = start_agreed(agree_and_share_pids()), lost = -1;
    if (me == 3)
        raise(SIGSTOP);
    if (me == 2) {
        await_process_state(processes[3], 'T');
        CHECK_EQUAL(shmemx_instance_leave(instance, NOTE, 0.01), -ETIME);
        compute_for_ever();
    }
    if (me != 1) {
        await_end(processes[1]);
        CHECK(!shmemx_instance_abort());
        return;
    }
    await_leaving(2);
    CHECK(!kill(processes[2], SIGKILL));
    while (!shmemx_instance_lost_pes(&lost, 1))
        usleep(1000);
    CHECK(lost == 2 && !kill(processes[3], SIGCONT));
    CHECK(!shmemx_instance_abort());
    SAY("went on\n");
}

LISTED_TEST(a_pe_that_dies_after_its_farewell_is_listed_as_lost)
{
    assert_outlived(job_run(4, "one_dies_halfway_out", WORDS("OUTLIVE=0", "ISOMEM_NODE_SIZE=1")),
                    "went on", 1);
}

/* ---- Without a hub ---- */

SCENARIO(one_drops_the_instance_as_the_hub_dies)
{
    int me = start_agreed(agree_and_share_pids());
    if (me == 0)
        raise(SIGSTOP);
    if (me == 2) {
        await_process_state(processes[0], 'T');
        CHECK(!shmemx_instance_abort());
        return;
    }
    await_end(processes[2]);
    CHECK(!kill(processes[0], SIGKILL));
    CHECK_EQUAL(shmemx_team_recv(WORLD, NULL, 0, 2, 0, NULL, NULL), -ESRCH);
    CHECK(!shmemx_instance_leave(instance, NOTE, 0));
    CHECK_EQUAL(shmemx_instance_lost_pes(NULL, 0), 2);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_neighbour_whose_failure_dies_with_the_hub_is_outlived)
{
    assert_outlived(job_run(3, "one_drops_the_instance_as_the_hub_dies", WORDS("OUTLIVE=1")),
                    "went on", 1);
}

static void fail_and_stay(int signal)
{
    (void)signal;
    shmemx_instance_interrupt(instance, NULL);
    compute_for_ever();
}

/* The fault comes after PE 3 has reserved a cell of PE 1's inbox, and before it has filled it. */
SCENARIO(one_fails_in_an_inbox_and_dies_later)
{
    int me = start_agreed(agree_and_share_pids());
    if (me == 0)
        leave_and_exit();
    await_end(processes[0]);
    if (me == 3) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = fail_and_stay}, NULL);
        shmemx_team_send(WORLD, mmap(NULL, 200, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 200,
                         1, 0, NULL);
    }
    while (!shmemx_instance_lost_pes(NULL, 0))
        usleep(1000);
    if (me == 2)
        CHECK(!kill(processes[3], SIGKILL) && !shmemx_team_send(WORLD, NULL, 0, 1, 0, NULL));
    else
        CHECK(!shmemx_team_recv(WORLD, NULL, 0, 2, 0, NULL, NULL));
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_neighbour_that_fails_before_it_dies_blocks_no_inbox)
{
    SKIP_IF(*SANITIZE, "a sanitizer reports the fault, or the calls in its handler");
    assert_outlived(job_run(4, "one_fails_in_an_inbox_and_dies_later", WORDS("OUTLIVE=1")),
                    "went on", 2);
}

SCENARIO(one_dies_after_all_candidates)
{
    int me = start_agreed(agree_and_share_pids()), last = shmem_n_pes() - 1, lost = -1;
    if (me < last - 2)
        leave_and_exit();
    for (int pe = 0; pe < last - 2; pe++)
        await_end(processes[pe]);
    if (me == last)
        raise(SIGKILL);
    /* The survivor that notices first must not seem to have left. */
    while (!number_in("OUTLIVE") && !shmemx_instance_status())
        CHECK(!shmemx_instance_has_left(instance, me == last - 1 ? me - 1 : me + 1, NULL));
    CHECK_EQUAL(shmemx_team_recv(WORLD, NULL, 0, last, 0, NULL, NULL), -ESRCH);
    CHECK(shmemx_instance_lost_pes(&lost, 1) == 1 && lost == last);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_neighbours_death_is_noticed_after_the_first_16_pes_have_left)
{
    for (int outlives = 0; outlives < 2; outlives++)
        assert_outlived(
            job_run(19, "one_dies_after_all_candidates", WORDS(text_of("OUTLIVE=%d", outlives))),
            "went on", 2);
}

/* ---- A PE that is still in init ---- */

static void interrupt_in(long microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, microseconds}}, NULL);
}

/* The count keeps a start short under a sanitizer or on a busy machine. */
static void dawdle(int signal)
{
    static int naps;
    (void)signal;
    int saved = errno;
    poll(NULL, 0, 10);
    if (++naps < 300)
        interrupt_in(50);
    errno = saved;
}

/* PE 1 returns long after the others, though the library's threads in it are as quick as ever. */
static int start_slowly(void)
{
    shmemx_init_attr_t attr = agree_and_share_pids();
    if (attr.my_pe == 1) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = dawdle, .sa_flags = SA_RESTART}, NULL);
        interrupt_in(50);
    }
    int me = start_agreed(attr);
    signal(SIGALRM, SIG_IGN);
    return me;
}

SCENARIO(one_leaves_during_a_slow_start)
{
    if (start_slowly() == 0)
        leave_and_exit();
    await_leaving(0);
    go_on_without_a_loss();
}

LISTED_TEST(a_pe_that_is_still_in_init_takes_none_that_leaves_for_lost)
{
    assert_one_goes_on(2, "one_leaves_during_a_slow_start", "ISOMEM_NODE_SIZE=0", NULL);
}

SCENARIO(one_dies_during_a_slow_start)
{
    int me = start_slowly(), lost = -1;
    if (me == 0)
        leave_and_exit();
    await_end(processes[0]);
    if (me == 2)
        raise(SIGKILL);
    while (!shmemx_instance_status())
        usleep(1000);
    CHECK_EQUAL(shmemx_instance_status(), -ESRCH);
    CHECK(shmemx_instance_lost_pes(&lost, 1) == 1 && lost == 2);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_pe_that_is_still_in_init_notices_a_death_after_pe_0_has_left)
{
    assert_outlived(job_run(3, "one_dies_during_a_slow_start", WORDS("OUTLIVE=0")), "went on", 1);
}
