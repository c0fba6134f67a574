#include "memory/numa.h"

#include "base/cpus.h"
#include "base/system.h"

#include <ctype.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NODES_FOLDER "/sys/devices/system/node"
#define PREFERRED_MANY 5 /* MPOL_PREFERRED_MANY: Linux 5.15, which is newer than some headers */

/* A set of CPUs also serves for nodes. The kernel's calls want one bit more than it has. */
#define MASK_BITS (CPUS_MOST + 1)

/* Reads a file with a list such as "0-3,8". */
static struct cpus read_list(const char *path)
{
    char text[4096], *at = system_read_file(path, text, sizeof text);
    struct cpus set = {0};
    while (isdigit((unsigned char)*at)) {
        size_t first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (size_t i = first; i <= last && i < CPUS_MOST; i++)
            cpus_add(&set, i);
        at += *at == ',';
    }
    return set;
}

/* Those of `nodes` that have a CPU on which this thread may run. */
static struct cpus nodes_we_run_on(const struct cpus *nodes)
{
    struct cpus allowed, found = {0};
    cpus_allowed(&allowed);
    CPUS_FOREACH (node, nodes) {
        char path[64];
        snprintf(path, sizeof path, NODES_FOLDER "/node%zu/cpulist", node);
        struct cpus cpus = read_list(path);
        CPUS_FOREACH (cpu, &cpus)
            if (cpus_has(&allowed, cpu))
                cpus_add(&found, node);
    }
    return found;
}

void numa_place(struct range range)
{
    int mode;
    struct cpus nodes, online = read_list(NODES_FOLDER "/online");
    if (cpus_count(&online) < 2 || syscall(SYS_get_mempolicy, &mode, &nodes, MASK_BITS, NULL, 0))
        return;
    /* The policies that name no node mean "near whoever touches it". */
    if (!cpus_count(&nodes)) {
        struct cpus with_cpus = read_list(NODES_FOLDER "/has_cpu");
        nodes = nodes_we_run_on(&with_cpus);
        if (!cpus_count(&nodes) || !memcmp(&nodes, &with_cpus, sizeof nodes))
            return;
        mode = cpus_count(&nodes) == 1 ? MPOL_PREFERRED : PREFERRED_MANY;
    }
    /* The policy of shared memory belongs to the file, so it holds in every process. A refusal, as
     * in a container that forbids the call, costs only speed. */
    syscall(SYS_mbind, range.start, range.bytes, mode, &nodes, MASK_BITS, MPOL_MF_MOVE);
}
