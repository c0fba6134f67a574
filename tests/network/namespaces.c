#include "namespaces.h"

#include <sys/mount.h>

char host_pids[2][16];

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
        process_run(ON(host, "sh", "-ec", commands), WORDS(host ? "N=2" : "N=1"));
    assert_clean(shell);
    return shell->out;
}

void hosts_do(const char *commands)
{
    host_do(0, commands);
    host_do(1, commands);
}

const char *dead_end(const char *name, const char *address)
{
    return text_of("D=%s; ip link add $D type veth peer name $D-end; ip address add %s dev $D; "
                   "ip link set $D up; ip link set $D-end up",
                   name, address);
}

void hosts_make(void)
{
    SKIP_IF(
        process_run(WORDS("unshare", "--net", "--mount", "ip", "link", "add", "type", "veth"), NULL)
            ->status,
        "this needs iproute2, and the right to make network namespaces");
    for (int i = 0; i < 2; i++) {
        struct process *holder =
            process_start(WORDS("unshare", "--net", "--mount", self_path(), "hold"), NULL);
        process_await_output(holder, "holding");
        snprintf(host_pids[i], sizeof host_pids[i], "%d", holder->pid);
    }
    host_do(0, text_of("ip link add cable type veth peer name cable netns %s", host_pids[1]));
    hosts_do("ip link set cable addrgenmode none || true; ip link set cable up; ip link set lo up");
    /* UCX ignores a device until the kernel has seen its carrier. */
    hosts_do("until ip link show cable | grep -q 'state UP'; do sleep 0.01; done");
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

void hosts_filter(const char *rules)
{
    const char *table =
        text_of("table inet test { chain in { type filter hook input priority 0; %s; }; }", rules);
    for (int i = 0; i < 2; i++)
        SKIP_IF(process_run(ON(i, "nft", table), NULL)->status,
                "nft is missing, or this kernel cannot filter");
}

struct process *hosts_start_pe(int pe, const char *scenario, const char *const *settings)
{
    const char *all[16] = {text_of("ISOMEM_PE=%d", pe), "ISOMEM_NPES=4", "ISOMEM_JOB_KEY=sesame"};
    for (int i = 0; settings[i]; i++)
        all[3 + i] = settings[i];
    return process_start(ON(pe % 2, self_path(), scenario), all);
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
