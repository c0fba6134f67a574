/* A second mishap, while the PEs are recovering from the first or are finalizing, and PEs that stop
 * without dying. */
#include "../job/jobs.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static _Atomic int connects_left = -1;

/* Takes the place of the C library's, so that a PE can die at a chosen step of a shrink. */
__attribute__((visibility("default"))) int connect(int socket, __CONST_SOCKADDR_ARG address,
                                                   socklen_t size)
{
    int status = (int)syscall(SYS_connect, socket, *(void **)&address, size);
    if (connects_left > 0 && !--connects_left)
        raise(SIGKILL);
    return status;
}

static void init_returning(double wait_timeout)
{
    CHECK(!shmemx_init_attr(
        &(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS, .wait_timeout = wait_timeout}));
}

/* A PE's first connection in a shrink is to the new hub, which PE 0 runs itself. PE 1's second is
 * to a neighbour, for memory, and its third is its first link in the new instance. */
SCENARIO(dies_in_a_shrink)
{
    init_returning(0);
    shmem_init();
    if (shmem_my_pe() == 3)
        raise(SIGKILL);
    shmem_barrier_all();
    int victim = setting_is("VICTIM", "0") ? 0 : 1;
    if (shmem_my_pe() == victim)
        connects_left = victim ? 3 : 1;
    CHECK(!shmemx_instance_shrink());
    CHECK_EQUAL(shmem_n_pes(), 2);
    shmem_finalize();
    ring_check();
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_shrink_outlives_a_pe_that_dies_in_it)
{
    for (int i = 0; i < 2; i++) {
        struct process *job = job_run(4, "dies_in_a_shrink", WORDS(i ? "VICTIM=1" : "VICTIM=0"));
        if (job->status || count_text(job->out, "went on") != 2 || strstr(job->err, "isomem:"))
            fail_msg("victim %d gave status %d:\n%s%s", i, job->status, job->out, job->err);
    }
}

SCENARIO(starts_again_by_the_launcher)
{
    init_returning(0);
    long process = getpid();
    static long victim;
    if (shmem_my_pe() == 1)
        shmem_long_p(&victim, process, 0);
    shmem_barrier_all();
    if (shmem_my_pe() == 1)
        raise(SIGKILL);
    while (!kill((pid_t)victim, 0))
        usleep(1000);
    CHECK(!shmemx_instance_abort());
    CHECK(shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
}

LISTED_TEST(the_launcher_names_the_ways_to_start_without_a_lost_pe)
{
    assert_contains(job_run(2, "starts_again_by_the_launcher", NULL)->err, "PE 1 is gone",
                    "shmemx_instance_shrink");
}

static void stop_process(pid_t process)
{
    CHECK(!kill(process, SIGSTOP));
    usleep(100000);
}

/* Without its server, a PE can neither fetch an address nor learn that the others have left. */
SCENARIO(server_stops)
{
    static long word;
    init_returning(1);
    if (shmem_my_pe() == 0)
        stop_process(getppid());
    if (shmem_my_pe() == 0 && setting_is("ISOMEM_NODE_SIZE", "1")) {
        for (int pe = 1; pe < shmem_n_pes(); pe++)
            shmem_long_g(&word, pe);
        CHECK(shmemx_instance_status());
        SAY("%s\n", shmemx_instance_error_text());
    }
    int me = shmem_my_pe();
    shmem_finalize();
    if (me == 0)
        CHECK(!kill(getppid(), SIGCONT));
}

LISTED_TEST(wait_timeout_ends_a_finalize_that_is_not_answered)
{
    assert_clean(job_run(2, "server_stops", NULL));
}

LISTED_TEST(wait_timeout_ends_the_fetch_of_an_address)
{
    struct process *job = job_run(4, "server_stops", WORDS("ISOMEM_NODE_SIZE=1"));
    assert_clean(job);
    assert_contains(job->out, "wait_timeout of 1 s");
}
