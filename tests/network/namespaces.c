#include "namespaces.h"

#include <sys/mount.h>

char host_pids[HOSTS_MOST + 1][16];
static int host_count;

SCENARIO(hold)
{
    /* UCX lists network devices from /sys, which shows those of whoever mounted it. */
    CHECK(!mount("sysfs", "/sys", "sysfs", 0, NULL));
    puts("holding");
    fflush(stdout);
    pause();
}

const char *host_do(int host, const char *commands)
{
    const struct process *shell =
        process_run(ON(host, "sh", "-ec", commands), WORDS(text_of("N=%d", host + 1)));
    assert_clean(shell);
    return shell->out;
}

void hosts_do(const char *commands)
{
    for (int host = 0; host < host_count; host++)
        host_do(host, commands);
}

const char *dead_end(const char *name, const char *address)
{
    return text_of("D=%s; ip link add $D type veth peer name $D-end; ip address add %s dev $D; "
                   "ip link set $D up; ip link set $D-end up",
                   name, address);
}

static void make_namespaces(int count)
{
    SKIP_IF(
        process_run(WORDS("unshare", "--net", "--mount", "ip", "link", "add", "type", "veth"), NULL)
            ->status,
        "this needs iproute2, and the right to make network namespaces");
    for (int i = 0; i < count; i++) {
        struct process *holder =
            process_start(WORDS("unshare", "--net", "--mount", self_path(), "hold"), NULL);
        process_await_output(holder, "holding");
        snprintf(host_pids[i], sizeof host_pids[i], "%d", holder->pid);
    }
}

static void plug_in(int count)
{
    host_count = count;
    hosts_do("ip link set cable addrgenmode none || true; ip link set cable up; ip link set lo up");
    /* UCX ignores a device until the kernel has seen its carrier. */
    hosts_do("until ip link show cable | grep -q 'state UP'; do sleep 0.01; done");
}

void hosts_make(void)
{
    make_namespaces(2);
    host_do(0, text_of("ip link add cable type veth peer name cable netns %s", host_pids[1]));
    plug_in(2);
}

/* The switch has a namespace of its own, after those of the hosts. */
void hosts_make_switched(int count)
{
    make_namespaces(count + 1);
    SKIP_IF(
        process_run(ON(count, "ip", "link", "add", "switch", "up", "type", "bridge"), NULL)->status,
        "this kernel has no bridges");
    for (int host = 0; host < count; host++)
        host_do(count,
                text_of("ip link add port%d up master switch type veth peer name cable netns %s",
                        host, host_pids[host]));
    plug_in(count);
    hosts_do("ip address add 192.0.2.$N/24 dev cable");
}

void hosts_make_with_ipv4(void)
{
    hosts_make();
    hosts_do("ip address add 192.0.2.$N/24 dev cable");
}

void hosts_need_ipv6(void)
{
    SKIP_IF(access("/proc/net/if_inet6", F_OK), "this kernel has no IPv6");
}

void host_filter(int host, const char *rules)
{
    const char *table =
        text_of("flush ruleset; table inet test { chain in { type filter hook input "
                "priority 0; %s; }; }",
                rules);
    SKIP_IF(process_run(ON(host, "nft", table), NULL)->status,
            "nft is missing, or this kernel cannot filter");
}

void hosts_filter(const char *rules)
{
    for (int host = 0; host < host_count; host++)
        host_filter(host, rules);
}

static struct process *start_pe(int pe, int npes, const char *scenario, const char *const *settings)
{
    const char *all[16] = {text_of("ISOMEM_PE=%d", pe), text_of("ISOMEM_NPES=%d", npes),
                           "ISOMEM_JOB_KEY=sesame"};
    for (int i = 0; settings[i]; i++)
        all[3 + i] = settings[i];
    return process_start(ON(pe % host_count, self_path(), scenario), all);
}

struct process *hosts_start_pe(int pe, const char *scenario, const char *const *settings)
{
    return start_pe(pe, PES, scenario, settings);
}

struct process *hosts_start_dealt(int pe, int npes, const char *scenario,
                                  const char *const *settings)
{
    const char *all[12] = {IPV4};
    for (int i = 0; settings[i]; i++)
        all[1 + i] = settings[i];
    return start_pe(pe, npes, scenario, all);
}

void hosts_start_job(struct process *pes[PES], const char *scenario, const char *const *settings)
{
    for (int pe = PES; pe--;)
        pes[pe] = hosts_start_pe(pe, scenario, settings);
}

void hosts_exchange(const char *const *settings)
{
    struct process *pes[PES];
    hosts_start_job(pes, "exchange", settings);
    for (int pe = 0; pe < PES; pe++) {
        assert_clean(process_finish(pes[pe]));
        assert_contains(pes[pe]->out, "of 4 shares memory with 2");
    }
}
