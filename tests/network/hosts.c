/* Two hosts, as network namespaces that only this test can reach, joined by one cable. */
#include "harness.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#define PES 4
#define KEY "ISOMEM_JOB_KEY=sesame"

static struct host {
    pid_t holder;
    char pid[16];
} hosts[2];

SCENARIO(hold)
{
    /* UCX lists network devices from /sys, which shows those of whoever mounted it. */
    CHECK(!mount("sysfs", "/sys", "sysfs", 0, NULL));
    puts("holding");
    fflush(stdout);
    pause();
}

#define ON(host, ...) WORDS("nsenter", "--net", "--mount", "--target", hosts[host].pid, __VA_ARGS__)
#define DO(host, ...) assert_clean(process_run(ON(host, __VA_ARGS__), NULL))

static int connect_hosts(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        struct process *holder =
            process_start(WORDS("unshare", "--net", "--mount", self_path(), "hold"), NULL);
        process_await_output(holder, "holding");
        hosts[i].holder = holder->pid;
        snprintf(hosts[i].pid, sizeof hosts[i].pid, "%d", holder->pid);
    }
    DO(0, "ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns",
       hosts[1].pid);
    for (int i = 0; i < 2; i++) {
        DO(i, "ip", "address", "add", i ? "192.0.2.2/24" : "192.0.2.1/24", "dev", "cable");
        DO(i, "ip", "link", "set", "cable", "up");
        DO(i, "ip", "link", "set", "lo", "up");
    }
    /* UCX ignores a device until the kernel has seen its carrier. */
    for (int i = 0, tries = 0; i < 2 && tries < 500; tries++, usleep(10000))
        i += !!strstr(process_run(ON(i, "ip", "link", "show", "cable"), NULL)->out, "state UP");
    return 0;
}

static int remove_hosts(void **state)
{
    (void)state;
    return kill(hosts[0].holder, SIGKILL) | kill(hosts[1].holder, SIGKILL);
}

/* PEs are dealt out in turn, so a machine's numbers are not adjacent. */
static struct process *start_pe(int pe, const char *address, const char *scenario,
                                const char *setting)
{
    char number[32];
    snprintf(number, sizeof number, "ISOMEM_PE=%d", pe);
    return process_start(ON(pe % 2, self_path(), scenario),
                         WORDS(number, "ISOMEM_NPES=4", address, KEY, setting));
}

static void start_job(struct process *pes[PES], const char *address, const char *scenario,
                      const char *setting)
{
    for (int pe = PES; pe--;)
        pes[pe] = start_pe(pe, address, scenario, setting);
}

#define IPV4 "ISOMEM_ADDRESS=tcp://192.0.2.1:7000"

static void exchange_with(const char *address, const char *setting)
{
    struct process *pes[PES];
    start_job(pes, address, "exchange", setting);
    for (int pe = 0; pe < PES; pe++) {
        assert_clean(process_finish(pes[pe]));
        assert_contains(pes[pe]->out, "of 4 shares memory with 2");
    }
}

static void exchange_at(const char *address) { exchange_with(address, NULL); }

TEST(two_hosts_of_two_pes_exchange) { exchange_at(IPV4); }

/* One host gets a second interface, which leads nowhere. */
TEST(a_named_interface_is_used)
{
    DO(1, "ip", "link", "add", "stub", "type", "veth", "peer", "name", "end");
    DO(1, "ip", "address", "add", "198.51.100.1/24", "dev", "end");
    DO(1, "ip", "link", "set", "stub", "up");
    DO(1, "ip", "link", "set", "end", "up");
    exchange_with(IPV4, "ISOMEM_NETWORK=tcp:cable");
    if (WITH_UCX)
        exchange_with(IPV4, "UCX_NET_DEVICES=cable");
}

TEST(they_meet_over_ipv6)
{
    if (process_run(ON(0, "ip", "address", "add", "2001:db8::1/64", "dev", "cable", "nodad"), NULL)
            ->status) {
        print_message("this kernel has no IPv6\n");
        skip();
    }
    DO(1, "ip", "address", "add", "2001:db8::2/64", "dev", "cable", "nodad");
    exchange_at("ISOMEM_ADDRESS=tcp://[2001:db8::1]:7000");
}

TEST(a_unique_id_names_the_place_and_carries_the_key)
{
    struct process *pes[PES];
    const char *session = "SHMEM_UID_SESSION_ID=192.0.2.1:7001";
    start_job(pes, "ISOMEM_ADDRESS=", "exchange_by_id",
              process_run(ON(0, self_path(), "make_id"), WORDS(session))->out);
    for (int pe = 0; pe < PES; pe++)
        assert_clean(process_finish(pes[pe]));

    const char *local_id = process_run(ON(0, self_path(), "make_id"), NULL)->out;
    assert_reported(process_finish(start_pe(1, "ISOMEM_ADDRESS=", "exchange_by_id", local_id)),
                    "SHMEM_UID_SESSION_ID");
}

TEST(a_network_address_needs_a_key)
{
    assert_reported(process_finish(start_pe(0, IPV4, "exchange", "ISOMEM_JOB_KEY=")),
                    "not a loopback address", "ISOMEM_JOB_KEY");
}

TEST(lost_packets_change_nothing)
{
    static const char rules[] = "table inet lossy { chain in { type filter hook input priority 0; "
                                "iifname cable numgen random mod 100 0 counter drop; }; }";
    if (process_run(ON(0, "nft", rules), NULL)->status) {
        print_message("nft is missing, or this kernel cannot filter\n");
        skip();
    }
    DO(1, "nft", rules);
    for (int i = 0; i < 2; i++)
        DO(i, "ip", "link", "set", "cable", "gso_max_segs", "1");
    exchange_at(IPV4);
    assert_null(strstr(process_run(ON(1, "nft", "list", "ruleset"), NULL)->out, "packets 0 "));
}

static void start_waiting(struct process *pes[PES])
{
    start_job(pes, IPV4, "wait_for_ever", "ISOMEM_LINK_TIMEOUT=2");
    for (int pe = 0; pe < PES; pe++)
        process_await_output(pes[pe], "ready");
}

TEST(a_killed_pe_ends_the_job)
{
    struct process *pes[PES];
    start_waiting(pes);
    kill(pes[3]->pid, SIGKILL);
    for (int pe = 0; pe < 3; pe++)
        assert_reported(process_finish(pes[pe]), "PE 3 died");
    process_finish(pes[3]);
}

TEST(a_cut_cable_ends_the_job_on_both_sides)
{
    struct process *pes[PES];
    start_waiting(pes);
    DO(1, "ip", "link", "set", "cable", "down");
    for (int pe = 0; pe < PES; pe++)
        assert_reported(process_finish(pes[pe]), pe % 2 ? "PE 0 is lost" : " is lost",
                        "ISOMEM_LINK_TIMEOUT");
    assert_true(strstr(pes[0]->err, "PE 1 is lost") || strstr(pes[0]->err, "PE 3 is lost"));
}

/* Open MPI listens on every interface, so it runs where there is only ours. */
static const struct process *run_mpirun(const char *program, const char *scenario,
                                        const char *node_size)
{
    if (!*MPIRUN || !*program) {
        print_message("Open MPI, or the PMIx plugin, is not installed\n");
        skip();
    }
    return process_run(ON(0, MPIRUN, "--allow-run-as-root", "--oversubscribe", "--mca",
                          "oob_tcp_if_include", "lo", "--mca", "pml", "ob1", "--mca", "btl",
                          "self,vader", "-n", "4", program, scenario),
                       WORDS(node_size, "ASAN_OPTIONS=detect_leaks=0"));
}

TEST(mpirun_starts_a_job)
{
    const struct process *job = run_mpirun(self_path(), "twice", "ISOMEM_NODE_SIZE=2");
    assert_clean(job);
    assert_int_equal(count_text(job->out, "of 4 shares memory with 2"), 8);
    assert_clean(run_mpirun(self_path(), "exit_all", "ISOMEM_NODE_SIZE=2"));
}

TEST(a_program_uses_mpi_too)
{
    static const char *const orders[] = {"mpi-first", "shmem-first"};
    for (int i = 0; i < 2; i++) {
        const struct process *job = run_mpirun(WITH_MPI, orders[i], "ISOMEM_NODE_SIZE=0");
        assert_clean(job);
        assert_int_equal(count_text(job->out, "both give 6\n"), 4);
    }
}

#define ON_HOSTS(test) cmocka_unit_test_setup_teardown(test, connect_hosts, remove_hosts)

int main(int argc, char **argv)
{
    scenario_dispatch(argc, argv);
    if (process_run(WORDS("unshare", "--net", "--mount", "ip", "link", "add", "type", "veth"), NULL)
            ->status) {
        puts("skipped: this needs iproute2, and the right to make network namespaces");
        return 77;
    }
    const struct CMUnitTest tests[] = {
        ON_HOSTS(two_hosts_of_two_pes_exchange),
        ON_HOSTS(a_named_interface_is_used),
        ON_HOSTS(they_meet_over_ipv6),
        ON_HOSTS(a_unique_id_names_the_place_and_carries_the_key),
        ON_HOSTS(a_network_address_needs_a_key),
        ON_HOSTS(lost_packets_change_nothing),
        ON_HOSTS(a_killed_pe_ends_the_job),
        ON_HOSTS(a_cut_cable_ends_the_job_on_both_sides),
        ON_HOSTS(mpirun_starts_a_job),
        ON_HOSTS(a_program_uses_mpi_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
