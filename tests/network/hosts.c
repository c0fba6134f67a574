/* Jobs on two hosts, and what a bad network does to them. */
#include "namespaces.h"

#include <signal.h>

LISTED_TEST(two_hosts_of_two_pes_exchange)
{
    hosts_make_with_ipv4();
    hosts_exchange(WORDS(IPV4));
}

LISTED_TEST(a_unique_id_names_the_place_and_carries_the_key)
{
    hosts_make_with_ipv4();
    struct process *pes[PES];
    const char *session = "SHMEM_UID_SESSION_ID=192.0.2.1:7001";
    hosts_start_job(pes, "exchange_by_id",
                    WORDS(process_run(ON(0, self_path(), "make_id"), WORDS(session))->out));
    for (int pe = 0; pe < PES; pe++)
        assert_clean(process_finish(pes[pe]));

    const char *local_id = process_run(ON(0, self_path(), "make_id"), NULL)->out;
    assert_reported(process_finish(hosts_start_pe(1, "exchange_by_id", WORDS(local_id))),
                    "SHMEM_UID_SESSION_ID");
}

LISTED_TEST(a_network_address_needs_a_key)
{
    hosts_make_with_ipv4();
    assert_reported(process_finish(hosts_start_pe(0, "exchange", WORDS(IPV4, "ISOMEM_JOB_KEY="))),
                    "not a loopback address", "ISOMEM_JOB_KEY");
}

LISTED_TEST(lost_packets_change_nothing)
{
    hosts_make_with_ipv4();
    hosts_filter("iifname cable numgen random mod 100 0 counter drop");
    hosts_do("ip link set cable gso_max_segs 1");
    hosts_exchange(WORDS(IPV4));
    assert_null(strstr(host_do(1, "nft list ruleset"), "packets 0 "));
}

static void start_waiting(struct process *pes[PES])
{
    hosts_make_with_ipv4();
    hosts_start_job(pes, "wait_for_ever", WORDS(IPV4, "ISOMEM_LINK_TIMEOUT=2"));
    for (int pe = 0; pe < PES; pe++)
        process_await_output(pes[pe], "ready");
}

LISTED_TEST(a_killed_pe_ends_the_job)
{
    struct process *pes[PES];
    start_waiting(pes);
    kill(pes[3]->pid, SIGKILL);
    for (int pe = 0; pe < 3; pe++)
        assert_reported(process_finish(pes[pe]), "PE 3 died");
    process_finish(pes[3]);
}

LISTED_TEST(a_cut_cable_ends_the_job_on_both_sides)
{
    struct process *pes[PES];
    start_waiting(pes);
    host_do(1, "ip link set cable down");
    for (int pe = 0; pe < PES; pe++)
        assert_reported(process_finish(pes[pe]), pe % 2 ? "PE 0 is lost" : " is lost",
                        "ISOMEM_LINK_TIMEOUT");
    assert_true(strstr(pes[0]->err, "PE 1 is lost") || strstr(pes[0]->err, "PE 3 is lost"));
}

/* Open MPI listens on every interface, so it runs where there is only ours. */
static const struct process *run_mpirun(const char *program, const char *scenario,
                                        const char *node_size)
{
    SKIP_IF(!*MPIRUN || !*program, "Open MPI, or the PMIx plugin, is not installed");
    hosts_make_with_ipv4();
    return process_run(ON(0, MPIRUN, "--allow-run-as-root", "--oversubscribe", "--mca",
                          "oob_tcp_if_include", "lo", "--mca", "pml", "ob1", "--mca", "btl",
                          "self,vader", "-n", "4", program, scenario),
                       WORDS(node_size, "ASAN_OPTIONS=detect_leaks=0"));
}

LISTED_TEST(mpirun_starts_a_job)
{
    const struct process *job = run_mpirun(self_path(), "twice", "ISOMEM_NODE_SIZE=2");
    assert_clean(job);
    assert_int_equal(count_text(job->out, "of 4 shares memory with 2"), 8);
    assert_clean(run_mpirun(self_path(), "exit_all", "ISOMEM_NODE_SIZE=2"));
}

LISTED_TEST(a_program_uses_mpi_too)
{
    static const char *const orders[] = {"mpi-first", "shmem-first"};
    for (int i = 0; i < 2; i++) {
        const struct process *job = run_mpirun(WITH_MPI, orders[i], "ISOMEM_NODE_SIZE=0");
        assert_clean(job);
        assert_int_equal(count_text(job->out, "both give 6\n"), 4);
    }
}
