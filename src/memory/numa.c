#include "memory/numa.h"

#include "base/system.h"

#include <ctype.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NODES_FOLDER "/sys/devices/system/node"
#define PREFERRED_MANY 5 /* MPOL_PREFERRED_MANY: Linux 5.15, which is newer than some headers */

/* A cpu_set_t also serves for nodes: the kernel's masks are alike. Its calls want one bit more. */
#define MASK_BITS (CPU_SETSIZE + 1)

/* Reads a file with a list such as "0-3,8". */
static cpu_set_t read_list(const char *path)
{
    char text[4096], *at = system_read_file(path, text, sizeof text);
    cpu_set_t set;
    CPU_ZERO(&set);
    while (isdigit((unsigned char)*at)) {
        size_t first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (size_t i = first; i <= last && i < CPU_SETSIZE; i++)
            CPU_SET(i, &set);
        at += *at == ',';
    }
    return set;
}

/* Those of `nodes` that have a CPU on which this thread may run. */
static cpu_set_t nodes_we_run_on(const cpu_set_t *nodes)
{
    cpu_set_t allowed, found;
    CPU_ZERO(&found);
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        return found;
    for (int node = 0; node < CPU_SETSIZE; node++) {
        if (!CPU_ISSET(node, nodes))
            continue;
        char path[64];
        snprintf(path, sizeof path, NODES_FOLDER "/node%d/cpulist", node);
        cpu_set_t cpus = read_list(path);
        CPU_AND(&cpus, &cpus, &allowed);
        if (CPU_COUNT(&cpus))
            CPU_SET(node, &found);
    }
    return found;
}

void numa_place(struct range range)
{
    int mode;
    cpu_set_t nodes, online = read_list(NODES_FOLDER "/online");
    if (CPU_COUNT(&online) < 2 || syscall(SYS_get_mempolicy, &mode, &nodes, MASK_BITS, NULL, 0))
        return;
    /* The policies that name no node mean "near whoever touches it". */
    if (!CPU_COUNT(&nodes)) {
        cpu_set_t with_cpus = read_list(NODES_FOLDER "/has_cpu");
        nodes = nodes_we_run_on(&with_cpus);
        if (!CPU_COUNT(&nodes) || CPU_EQUAL(&nodes, &with_cpus))
            return;
        mode = CPU_COUNT(&nodes) == 1 ? MPOL_PREFERRED : PREFERRED_MANY;
    }
    /* The policy of shared memory belongs to the file, so it holds in every process. A refusal, as
     * in a container that forbids the call, costs only speed. */
    syscall(SYS_mbind, range.start, range.bytes, mode, &nodes, MASK_BITS, MPOL_MF_MOVE);
}
