/* Jobs that MPICH's mpiexec starts, by PMI-1. */
#include "../network/namespaces.h"
#include "launchers.h"

#include <signal.h>
#include <sys/stat.h>

LISTED_TEST(mpich_starts_the_ring)
{
    assert_clean(launch(BY_MPICH, 1, "exec \"$0\" ring"));
    assert_clean(launch(BY_MPICH, 7, "exec env -u ISOMEM_NODE_SIZE \"$0\" ring"));
    assert_says(launch(BY_MPICH, 2, "ISOMEM_RUN_ALONE=on exec \"$0\" count"), "one of 1\n", 2);
}

/* Runs a script as the PEs of `hosts`. The host 192.0.2.3 is made when it is called, and plugged
 * into the first host's bridge. */
static const struct process *launch_across(const char *hosts, const char *npes, const char *script)
{
    char ssh[] = "/tmp/isomem-ssh-XXXXXX";
    int file = mkstemp(ssh);
    dprintf(file,
            "#!/bin/sh\nwhile [ \"${1#-}\" != \"$1\" ]; do shift; done\n"
            "first=%s host=$1\nshift\n"
            "[ $host = 192.0.2.3 ] && exec unshare --net sh -ec \"ip link set lo up\n"
            "  ip link add cable type veth peer name third netns $first\n"
            "  nsenter --net --target $first ip link set third master bridge0 up\n"
            "  ip address add $host/24 dev cable; ip link set cable up; $*\"\n"
            "[ $host = 192.0.2.1 ] && host=$first || host=%s\n"
            "exec nsenter --net --mount --target $host sh -c \"$*\"\n",
            host_pids[0], host_pids[1]);
    assert_false(fchmod(file, 0700) | close(file));
    const struct process *job =
        process_run(ON(0, HYDRA, "-launcher", "ssh", "-launcher-exec", ssh, "-localhost",
                       "192.0.2.1", "-hosts", hosts, "-n", npes, "sh", "-c", script, self_path()),
                    NULL);
    unlink(ssh);
    return job;
}

LISTED_TEST(pes_meet_on_the_network_that_all_hosts_share)
{
    SKIP_IF(!*HYDRA, "MPICH is not installed");
    hosts_make();
    host_do(0, text_of("ip link add vpn0 type veth peer name vpn0 netns %s", host_pids[1]));
    /* The bridge is made after the VPN, and so is listed after it. Unless its MAC address is
     * fixed, that changes as the third host comes and goes, and the second's packets are lost. */
    hosts_do("ip address add 198.51.100.$N/24 dev vpn0; ip link set vpn0 up;"
             "ip link add bridge0 address 02:00:00:00:00:0$N type bridge;"
             "ip link set cable master bridge0;"
             "ip address add 192.0.2.$N/24 dev bridge0; ip link set bridge0 up");
    assert_says(launch_across("192.0.2.1,192.0.2.2,192.0.2.3", "3", "exec \"$0\" count"),
                "one of 3\n", 3);
}

LISTED_TEST(mpich_starts_a_job_across_hosts)
{
    SKIP_IF(!*HYDRA, "MPICH is not installed");
    hosts_make_with_ipv4();
    /* The pattern of three slots repeats, so PEs 2 and 5 are on the second host. */
    const struct process *job = launch_across("192.0.2.1:2,192.0.2.2:1", "7",
                                              "\"$0\" counts_neighbours && \"$0\" count && true");
    assert_says(job, "one of 7\n", 14);
    assert_says(job, "among 5\n", 5);
    assert_contains(job->out, "PE 2 among 2\n", "PE 5 among 2\n");
}

static void end_one(void (*end)(int), int argument)
{
    shmem_init();
    shmem_barrier_all();
    if (shmem_my_pe() == 1)
        end(argument);
    shmem_barrier_all();
    shmem_finalize();
}

static void die(int signal) { raise(signal); }

SCENARIO(one_is_killed) { end_one(die, SIGKILL); }
SCENARIO(one_exits) { end_one(exit, 3); }
SCENARIO(one_ends_all) { end_one(shmem_global_exit, 7); }
SCENARIO(one_ends_all_well) { end_one(shmem_global_exit, 0); }

LISTED_TEST(a_job_under_mpich_ends_as_one)
{
    assert_int_not_equal(launch(BY_MPICH, 3, "exec \"$0\" one_is_killed")->status, 0);
    assert_reported(launch(BY_MPICH, 3, "exec \"$0\" one_exits"), "PE 1 exited with status 3");
    assert_int_equal(launch(BY_MPICH, 3, "exec \"$0\" one_ends_all")->status, 7);
    assert_clean(launch(BY_MPICH, 3, "exec \"$0\" one_ends_all_well"));
    assert_reported(launch(BY_MPICH, 3, "ISOMEM_NODE_SIZE=$PMI_RANK exec \"$0\" count"),
                    "ISOMEM_NODE_SIZE is 0 on PE 0");
}

LISTED_TEST(a_pe_that_exits_before_init_under_mpich_ends_the_other)
{
    const char *script = "[ $PMI_RANK = 1 ] || ISOMEM_INIT_TIMEOUT=1 exec \"$0\" count";
    assert_reported(launch(BY_MPICH, 2, script), "ISOMEM_INIT_TIMEOUT");
}

LISTED_TEST(a_script_under_mpich_may_end_long_before_the_others)
{
    assert_says(launch(BY_MPICH, 2, "\"$0\" count && sleep 0.$((PMI_RANK * 4)) && echo done"),
                "done\n", 2);
}

LISTED_TEST(a_closed_socket_is_named)
{
    /* The outer shell keeps the socket, or the launcher might end the job before the message. */
    const char *script = "bash -c 'exec {PMI_FD}>&-; exec \"$0\" count' \"$0\"; exit $?";
    const struct process *job = launch(BY_MPICH, 2, script);
    assert_int_not_equal(job->status, 0);
    assert_contains(job->err, "PMI_FD=", "is closed", "close_fds");
}
