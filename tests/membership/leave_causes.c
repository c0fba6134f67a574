/* Once PE 0 has left, a PE still learns why the instance has failed, and who is lost. */
#include "leave.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>

/* Returns in the last `staying` PEs, once the others have ended. */
static int start_and_keep_last(int staying)
{
    int me = start_agreed(agree_and_share_pids()), going = shmem_n_pes() - staying;
    if (me < going)
        leave_and_exit();
    for (int pe = 0; pe < going; pe++)
        await_end(processes[pe]);
    return me;
}

static int await_failure(void)
{
    while (!shmemx_instance_status())
        usleep(1000);
    return shmemx_instance_status();
}

/* The PEs from `first` to the last are to be listed, and no other. */
static void go_on_without(int first)
{
    int lost[PES_MOST], count = shmem_n_pes() - first;
    CHECK_EQUAL(shmemx_instance_lost_pes(lost, PES_MOST), count);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(lost[i], first + i);
    CHECK(!shmemx_instance_abort());
    SAY("went on\n");
}

/* ---- Deaths that no candidate sees ---- */

/* PE 17 is stopped until both have ended. */
SCENARIO(two_die_after_all_candidates)
{
    int me = start_and_keep_last(4);
    if (me == 16) {
        for (int pe = 17; pe < 20; pe++)
            await_process_state(processes[pe], 'T');
        CHECK(!kill(processes[18], SIGKILL) && !kill(processes[19], SIGKILL));
        await_end(processes[18]);
        await_end(processes[19]);
        CHECK(!kill(processes[17], SIGCONT));
    } else {
        raise(SIGSTOP);
    }
    CHECK_EQUAL(await_failure(), -ESRCH);
    go_on_without(18);
}

LISTED_TEST(every_death_is_listed_after_the_first_16_pes_have_left)
{
    assert_outlived(job_run(20, "two_die_after_all_candidates", WORDS("ISOMEM_NODE_SIZE=1")),
                    "went on", 2);
}

/* A process with much memory closes its sockets long after its neighbours have seen it die. Here a
 * child keeps them until the survivors of the other machine have ended. */
static void die_and_keep_sockets(void)
{
    char script[100], *words[] = {"sh", "-c", script, NULL};
    snprintf(script, sizeof script, "while kill -0 %d || kill -0 %d; do sleep 0.01; done 2>&-",
             processes[16], processes[17]);
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        fcntl(descriptor, F_SETFD, 0);
    CHECK(!posix_spawnp(&(pid_t){0}, *words, NULL, NULL, words, environ));
    raise(SIGKILL);
}

SCENARIO(a_neighbour_fails_first)
{
    if (start_and_keep_last(4) == 19)
        die_and_keep_sockets();
    CHECK_EQUAL(await_failure(), -ESRCH);
    CHECK(strstr(shmemx_instance_error_text(), "PE 19"));
    go_on_without(19);
}

LISTED_TEST(the_dead_pe_is_listed_and_not_the_neighbour_that_has_seen_it_die)
{
    assert_outlived(job_run(20, "a_neighbour_fails_first", WORDS("ISOMEM_NODE_SIZE=2")), "went on",
                    3);
}

/* ---- Failures without a death ---- */

/* With `FLOOD`, PE 3 fails amid much data for PE 1. With `STOP`, PE 2 is stopped amid its
 * sends to PE 3, until that has ended. */
SCENARIO(one_fails_after_the_hub)
{
    int me = start_and_keep_last(3), status = getenv("DROP") ? -ECONNABORTED : -EINTR;
    size_t bytes = getenv("FLOOD") ? 100000000 : 0;
    char *data = calloc(bytes + 1, 1);
    shmemx_request_t request, unsent;
    if (me == 1) {
        CHECK(!shmemx_team_recv(WORLD, data, bytes, 3, 0, NULL, &request));
        CHECK(!shmemx_team_recv(WORLD, NULL, 0, 3, 1, NULL, &unsent));
        shmemx_team_send(WORLD, NULL, 0, 3, 0, NULL);
        while (shmemx_request_test(&unsent) == -EINPROGRESS) {}
        await_end(processes[3]);
        CHECK(!kill(processes[2], SIGCONT));
    } else if (me == 2) {
        while (!shmemx_team_send(WORLD, NULL, 0, 3, 0, NULL)) {}
        await_end(processes[1]);
    } else {
        for (int pe = 1; pe < 3; pe++)
            CHECK(!shmemx_team_recv(WORLD, NULL, 0, pe, 0, NULL, NULL));
        CHECK(!getenv("STOP") || !kill(processes[2], SIGSTOP));
        CHECK(!shmemx_team_send(WORLD, data, bytes, 1, 0, &request));
        usleep(2000);
        CHECK(status != -EINTR || !shmemx_instance_interrupt(instance, "enough"));
    }
    if (me != 3) {
        CHECK_EQUAL(await_failure(), status);
        CHECK(strstr(shmemx_instance_error_text(), status == -EINTR ? "enough" : "dropped"));
    }
    go_on_without(4);
    free(data);
}

LISTED_TEST(a_pe_whose_instance_fails_is_not_taken_for_lost)
{
    const char *cases[] = {NULL, "DROP=1", "STOP=1", "FLOOD=1"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_outlived(
            job_run(4, "one_fails_after_the_hub", WORDS("ISOMEM_NODE_SIZE=1", cases[i])), "went on",
            3);
}

/* No timer wakes the network's thread. PE 2 is stopped, so PE 3's put is still under way when it
 * has the error and takes the buffer away. */
SCENARIO(one_fails_and_idles)
{
    enum { BYTES = 7000000 }; /* more than the sockets hold, and less than makes a put wait */
    static char target[BYTES];
    int me = start_and_keep_last(3);
    if (me == 2)
        raise(SIGSTOP);
    if (me == 3) {
        char *source = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        await_process_state(processes[2], 'T');
        shmem_putmem_nbi(target, source, BYTES, 2);
        usleep(50000);
        CHECK(!shmemx_instance_interrupt(instance, NULL));
        CHECK_EQUAL(shmemx_instance_status(), -EINTR);
        CHECK(!mprotect(source, BYTES, PROT_NONE) && !kill(processes[2], SIGCONT));
        await_end(processes[1]);
    }
    CHECK_EQUAL(await_failure(), -EINTR);
    go_on_without(4);
}

LISTED_TEST(a_failed_pe_that_makes_no_call_tells_the_others_and_keeps_no_buffer)
{
    assert_outlived(
        job_run(4, "one_fails_and_idles", WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_LINK_TIMEOUT=0")),
        "went on", 3);
}

static void *flood_pe_1(void *unused)
{
    static char source[1 << 20], target[sizeof source];
    while (!shmemx_instance_status())
        shmem_putmem_nbi(target, source, sizeof source, 1);
    return unused;
}

/* The cause is stuck behind the puts, and no third PE can pass it on. */
SCENARIO(one_fails_behind_data)
{
    if (start_and_keep_last(2) == 1) {
        raise(SIGSTOP);
        CHECK_EQUAL(await_failure(), -EINTR);
        CHECK(strstr(shmemx_instance_error_text(), "enough"));
        go_on_without(3);
        return;
    }
    await_process_state(processes[1], 'T');
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, flood_pe_1, NULL));
    usleep(200000);
    CHECK(!shmemx_instance_interrupt(instance, "enough") && !pthread_join(thread, NULL));
    go_on_without(3);
    CHECK(!kill(processes[1], SIGCONT));
}

LISTED_TEST(a_cause_gets_past_data_that_blocks_its_connection)
{
    assert_outlived(job_run(3, "one_fails_behind_data", WORDS("ISOMEM_NODE_SIZE=1")), "went on", 2);
}

/* The PEs that stay share a machine. The one that fails makes no further call, or drops the
 * instance. */
SCENARIO(a_neighbour_fails_after_the_hub)
{
    int me = start_and_keep_last(2), last = shmem_n_pes() - 1;
    if (me == last) {
        CHECK(getenv("DROP") || !shmemx_instance_interrupt(instance, "enough"));
        if (!getenv("DROP"))
            await_end(processes[last - 1]);
        CHECK(!shmemx_instance_abort());
        SAY("went on\n");
        return;
    }
    int status =
        getenv("RECEIVE") ? shmemx_team_recv(WORLD, NULL, 0, last, 0, NULL, NULL) : await_failure();
    CHECK_EQUAL(status, getenv("DROP") ? -ECONNABORTED : -EINTR);
    CHECK(strstr(shmemx_instance_error_text(), getenv("DROP") ? "dropped" : "enough"));
    CHECK(!shmemx_instance_has_left(instance, last, NULL));
    go_on_without(last + 1);
}

LISTED_TEST(a_neighbours_failure_is_heard_without_the_hub)
{
    const char *cases[] = {NULL, "DROP=1", "RECEIVE=1"};
    for (int i = 0; i < 6; i++)
        assert_outlived(
            job_run(4, "a_neighbour_fails_after_the_hub",
                    WORDS(i < 3 ? "ISOMEM_NODE_SIZE=2" : "ISOMEM_NODE_SIZE=0", cases[i % 3])),
            "went on", 2);
}

/* ---- A PE that has left ---- */

/* The last PE fails as PE 1's farewell comes, mostly before it has read that. */
SCENARIO(one_leaves_a_failed_pe)
{
    int me = start_agreed(agree_and_share_pids()), last = shmem_n_pes() - 1;
    if (me != 1 && me != last)
        leave_and_exit();
    for (int pe = 0; pe < last; pe++)
        if (pe != 1)
            await_end(processes[pe]);
    if (me == 1) {
        await_process_state(processes[last], 'T');
        shmemx_instance_leave(instance, NOTE, 0.01);
        CHECK(!kill(processes[last], SIGCONT));
        leave_and_exit();
    }
    raise(SIGSTOP);
    CHECK(!shmemx_instance_interrupt(instance, NULL));
    await_end(processes[1]);
    usleep(100000);
    go_on_without(last + 1);
}

LISTED_TEST(a_pe_whose_instance_has_failed_takes_none_that_leaves_for_lost)
{
    /* In the larger job, the last PE is no candidate. */
    for (int npes = 3; npes <= 17; npes += 14)
        assert_outlived(job_run(npes, "one_leaves_a_failed_pe", WORDS("ISOMEM_NODE_SIZE=1")),
                        "went on", 1);
}

SCENARIO(one_shrinks_after_leaving)
{
    if (start() == 1) {
        CHECK(!shmemx_instance_leave(instance, NOTE, 0));
        CHECK_EQUAL(shmemx_instance_shrink(), -EINVAL);
        CHECK(strstr(shmemx_error_text(), "has left"));
        return;
    }
    await_leaving(1);
    go_on_without(2);
}

LISTED_TEST(a_pe_that_has_left_cannot_shrink)
{
    assert_outlived(job_run(2, "one_shrinks_after_leaving", NULL), "went on", 1);
}
