/* Hosts with several interfaces, names and firewalls: data goes where the PEs met, and the job
 * listens nowhere else. */
#include "namespaces.h"

#include <shmemx.h>
#include <signal.h>

static long word;

static bool has_loaded_ucx(void)
{
    char line[1024];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "libucp") != NULL;
    fclose(maps);
    return found;
}

/* Connects every pair, and waits to be looked at. */
SCENARIO(all_pairs)
{
    if (shmemx_init_attr(
            &(shmemx_init_attr_t){.flags = getenv("SURVIVES") ? SHMEMX_INIT_RETURN_ERRORS : 0}))
        exit(EXIT_FAILURE);
    for (int pe = 0; pe < PES; pe++)
        shmem_atomic_inc(&word, pe);
    shmem_barrier_all();
    CHECK_EQUAL(word, PES);
    printf("ready, %s UCX\n", has_loaded_ucx() ? "with" : "without");
    fflush(stdout);
    pause();
}

static void start_all_pairs(struct process *pes[PES], const char *const *settings, const char *ucx)
{
    hosts_start_job(pes, "all_pairs", settings);
    for (int pe = 0; pe < PES; pe++)
        process_await_output(pes[pe], text_of("ready, %s UCX", ucx));
}

static void kill_all(struct process *pes[PES])
{
    for (int pe = 0; pe < PES; pe++)
        kill(pes[pe]->pid, SIGKILL);
    for (int pe = 0; pe < PES; pe++)
        process_finish(pes[pe]);
}

/* The host listens at `count` ports, all at an address that starts with `prefix`, and at no other.
 */
static void assert_listens(int host, int count, const char *prefix)
{
    const char *list = host_do(host, "ss -Hltun | awk '{ print \"at \" $5 }'");
    if (count_text(list, "at ") != count || count_text(list, text_of("at %s", prefix)) != count)
        fail_msg("wanted %d sockets at %s, and host %d listens\n%s", count, prefix, host, list);
}

/* With no UCX, each PE has one port for data, and PE 0 also has the job's address if `hub` is 1. */
static void assert_job_stays_at(const char *first, const char *second, int hub,
                                const char *const *settings)
{
    struct process *pes[PES];
    start_all_pairs(pes, settings, "without");
    assert_listens(0, 2 + hub, first);
    assert_listens(1, 2, second);
    kill_all(pes);
}

static void assert_job_stays_on_ipv4(const char *const *settings)
{
    assert_job_stays_at("192.0.2.1:", "192.0.2.2:", 1, settings);
}

/* The cable's address comes after the others, and one of those is the same on both hosts. */
static void make_crowded_hosts(void)
{
    hosts_make();
    hosts_do(dead_end("vpn0", "198.51.100.$N/24"));
    hosts_do(dead_end("nat0", "10.0.2.15/24"));
    hosts_do("ip link add br0 type bridge; ip link set cable master br0; ip link set br0 up; "
             "ip address add 192.0.2.$N/24 dev br0; ip route add default dev vpn0");
}

LISTED_TEST(a_vpn_and_a_bridge_need_no_setting)
{
    make_crowded_hosts();
    assert_job_stays_on_ipv4(WORDS(IPV4));
    hosts_exchange(WORDS(IPV4));
}

LISTED_TEST(a_second_address_and_settings_of_ucx_change_nothing)
{
    hosts_make();
    hosts_do("ip address add 10.$N.0.1/24 dev cable; "
             "ip address add 192.0.2.$N/24 dev cable label cable:1");
    assert_job_stays_on_ipv4(WORDS(IPV4, "UCX_TLS=all", "UCX_NET_DEVICES=all"));
}

LISTED_TEST(ipv6_alone_is_enough)
{
    hosts_need_ipv6();
    hosts_make();
    hosts_do("ip address add 2001:db8::$N/64 dev cable nodad");
    assert_job_stays_at("[2001:db8::1]:", "[2001:db8::2]:", 1, WORDS(IPV6));
    hosts_do(dead_end("vpn0", "198.51.100.$N/24"));
    hosts_exchange(WORDS(IPV6));
}

/* The cable has another number on each host. */
LISTED_TEST(a_link_local_address_is_enough)
{
    hosts_need_ipv6();
    hosts_make();
    host_do(0, "ip link delete cable");
    host_do(1, dead_end("vpn0", "198.51.100.2/24"));
    host_do(0, text_of("ip link add wire type veth peer name wire netns %s", host_pids[1]));
    hosts_do("ip link set wire up; ip address add fe80::$N/64 dev wire nodad");
    hosts_exchange(WORDS("ISOMEM_ADDRESS=tcp://[fe80::1%wire]:7000"));
}

static void set_names(int host, const char *lines)
{
    host_do(host,
            text_of("F=$(mktemp); printf '%s' >$F; mount --bind $F /etc/hosts; rm $F", lines));
}

/* PE 0 then listens on every interface, but only until the PEs have met. */
LISTED_TEST(a_name_that_its_own_host_ties_to_loopback_is_found)
{
    make_crowded_hosts();
    set_names(0, "127.0.1.1 node0.example.org node0\\n");
    set_names(1, "192.0.2.1 node0.example.org node0\\n");
    assert_job_stays_at("192.0.2.1:", "192.0.2.2:", 0,
                        WORDS("ISOMEM_ADDRESS=node0.example.org:7000"));
    assert_job_stays_at("192.0.2.1:", "192.0.2.2:", 0, WORDS("ISOMEM_ADDRESS=node0:7000"));
}

LISTED_TEST(of_a_names_addresses_the_one_that_answers_is_used)
{
    hosts_need_ipv6();
    hosts_make();
    hosts_do("ip address add 2001:db8::$N/64 dev cable nodad");
    host_do(0, dead_end("nat0", "10.0.2.15/24"));
    for (int host = 0; host < 2; host++)
        set_names(host, "10.0.2.15 node0\\n2001:db8::1 node0\\n");
    hosts_exchange(WORDS("ISOMEM_ADDRESS=node0:7000"));
}

LISTED_TEST(machines_that_share_no_family_are_told_at_init)
{
    hosts_need_ipv6();
    hosts_make_switched(3);
    hosts_do("ip address add 2001:db8::$N/64 dev cable nodad");
    host_do(2, "ip address delete 192.0.2.3/24 dev cable");
    struct process *pes[PES];
    for (int host = 0; host < 3; host++)
        set_names(host, "192.0.2.1 node0\\n2001:db8::1 node0\\n");
    for (int pe = 0; pe < PES; pe++) {
        pes[pe] = hosts_start_pe(pe, "exchange", WORDS("ISOMEM_ADDRESS=node0:7000"));
        /* A PE that calls before PE 0 listens may get through by IPv6, and then the job works. */
        if (!pe)
            host_do(0, "until ss -ltn | grep -q 192.0.2.1:7000; do sleep 0.01; done");
    }
    for (int pe = 0; pe < PES; pe++)
        assert_reported(process_finish(pes[pe]), "shmem_init", "has joined over IPv", "lacks");
}

LISTED_TEST(a_named_interface_carries_the_data)
{
    hosts_make_with_ipv4();
    host_do(0, text_of("ip link add fast type veth peer name fast netns %s", host_pids[1]));
    hosts_do("ip link set fast up; ip address add 203.0.113.$N/24 dev fast");
    struct process *pes[PES];
    start_all_pairs(pes, WORDS(IPV4, "ISOMEM_NETWORK=tcp:fast"), "without");
    assert_listens(1, 2, "203.0.113.2:");
    kill_all(pes);
}

LISTED_TEST(survivors_and_ucx_listen_only_at_the_jobs_address)
{
    make_crowded_hosts();
    struct process *pes[PES];
    start_all_pairs(pes, WORDS(IPV4, "SURVIVES=1"), "without");
    assert_listens(0, 5, "192.0.2.1:");
    assert_listens(1, 4, "192.0.2.2:");
    kill_all(pes);
    SKIP_IF(!WITH_UCX, "built without UCX");
    hosts_make_with_ipv4();
    hosts_do(dead_end("vpn0", "198.51.100.$N/24"));
    start_all_pairs(pes, WORDS(IPV4, "ISOMEM_NETWORK=ucx", "ISOMEM_PORTS=7100-7199"), "with");
    assert_listens(1, 2, "192.0.2.2:71");
    kill_all(pes);
}

/* ---- Firewalls ---- */

static void make_guarded_hosts(void)
{
    hosts_make_with_ipv4();
    hosts_filter("tcp dport 7000-7004 accept; tcp flags & (syn|ack) == syn drop");
}

LISTED_TEST(a_range_of_ports_gets_through_a_firewall)
{
    make_guarded_hosts();
    struct process *pes[PES];
    start_all_pairs(pes, WORDS(IPV4, "ISOMEM_PORTS=7000-7004", "SURVIVES=1"), "without");
    kill_all(pes);
    hosts_start_job(pes, "all_pairs", WORDS(IPV4, "ISOMEM_PORTS=7001"));
    for (int pe = 0; pe < PES; pe++)
        assert_reported(process_finish(pes[pe]), "all ports from 7001 to 7001", "ISOMEM_PORTS");
}

/* The kernel alone would try for over two minutes, which the harness does not wait for. */
LISTED_TEST(a_connection_that_cannot_be_made_names_its_address_and_port)
{
    make_guarded_hosts();
    struct process *pes[PES];
    hosts_start_job(pes, "all_pairs",
                    WORDS(IPV4, "ISOMEM_PORTS=7100-7109", "ISOMEM_LINK_TIMEOUT=2"));
    for (int pe = 0; pe < PES; pe++)
        assert_reported(process_finish(pes[pe]), "cannot connect to it at 192.0.2.", ":710",
                        "timed out", "ISOMEM_PORTS");
}

/* UCX's TCP stands in for a device, and the firewall for a fabric that is not wired. */
LISTED_TEST(a_device_that_leads_nowhere_gives_way_to_sockets)
{
    SKIP_IF(!WITH_UCX, "built without UCX");
    hosts_make_with_ipv4();
    hosts_filter("tcp dport 7200-7299 reject with tcp reset");
    struct process *pes[PES];
    hosts_start_job(pes, "exchange",
                    WORDS(IPV4, "ISOMEM_TEST_EMULATE_RDMA=on", "UCX_TCP_PORT_RANGE=7200-7299"));
    for (int pe = 0; pe < PES; pe++)
        assert_int_equal(process_finish(pes[pe])->status, 0);
    assert_contains(pes[0]->err, "using TCP, because RDMA does not reach PE 1");
}
