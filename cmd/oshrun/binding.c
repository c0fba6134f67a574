#include "binding.h"

#ifdef HAVE_HWLOC
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <stdlib.h>

static bool share_out(hwloc_topology_t topology, cpu_set_t *sets, int npes)
{
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    int cores = (int)hwloc_get_nbobjs_by_depth(topology, depth);
    if (cores < npes)
        return false;
    /* hwloc numbers cores so that those which share a cache or a memory node are adjacent. */
    for (int core = 0; core < cores; core++) {
        cpu_set_t cpus, *set = &sets[core * npes / cores];
        hwloc_cpuset_to_glibc_sched_affinity(
            topology, hwloc_get_obj_by_depth(topology, depth, (unsigned)core)->cpuset, &cpus,
            sizeof cpus);
        CPU_OR(set, set, &cpus);
    }
    return true;
}

bool binding_plan(cpu_set_t *sets, int npes)
{
    cpu_set_t ours;
    if (npes == 1 || sched_getaffinity(0, sizeof ours, &ours) || CPU_COUNT(&ours) < npes)
        return false;
    /* Its plugins look for GPUs and network cards, which takes longer than a whole small job. */
    bool quieted = !getenv("HWLOC_PLUGINS_PATH") && !setenv("HWLOC_PLUGINS_PATH", "", 0);
    hwloc_topology_t topology;
    bool planned = false;
    if (!hwloc_topology_init(&topology)) {
        hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                               HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
        planned = !hwloc_topology_load(topology) && share_out(topology, sets, npes);
        hwloc_topology_destroy(topology);
    }
    if (quieted)
        unsetenv("HWLOC_PLUGINS_PATH");
    return planned;
}
#else
bool binding_plan(cpu_set_t *sets, int npes)
{
    (void)sets, (void)npes;
    return false;
}
#endif
