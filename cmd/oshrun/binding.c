#include "binding.h"

#include "refuse.h"

#ifdef HAVE_HWLOC
#include <hwloc.h>
#include <hwloc/glibc-sched.h>

static void set_add(cpu_set_t *set, hwloc_topology_t topology, hwloc_obj_t object)
{
    cpu_set_t cpus;
    hwloc_cpuset_to_glibc_sched_affinity(topology, object->cpuset, &cpus, sizeof cpus);
    CPU_OR(set, set, &cpus);
}

/* The object of the kind asked for that holds `unit`, or else the whole machine. */
static hwloc_obj_t object_around(hwloc_topology_t topology, hwloc_obj_t unit, enum bind bind)
{
    static const hwloc_obj_type_t types[] = {[BIND_L1CACHE] = HWLOC_OBJ_L1CACHE,
                                             [BIND_L2CACHE] = HWLOC_OBJ_L2CACHE,
                                             [BIND_L3CACHE] = HWLOC_OBJ_L3CACHE,
                                             [BIND_NUMA] = HWLOC_OBJ_NUMANODE,
                                             [BIND_SOCKET] = HWLOC_OBJ_PACKAGE};
    if (bind <= BIND_CORE)
        return unit;
    hwloc_obj_t object =
        hwloc_get_next_obj_covering_cpuset_by_type(topology, unit->cpuset, types[bind], NULL);
    return object ? object : hwloc_get_root_obj(topology);
}

static bool share_out(hwloc_topology_t topology, cpu_set_t *sets, int npes, struct binding binding)
{
    int depth = hwloc_get_type_or_below_depth(
        topology, binding.to == BIND_HWTHREAD ? HWLOC_OBJ_PU : HWLOC_OBJ_CORE);
    int units = (int)hwloc_get_nbobjs_by_depth(topology, depth);
    int each = binding.cores_per_pe;
    if (each > units / npes && !binding.oversubscribe)
        refuse("%d PEs of %d cores each do not fit into %d cores; ask for fewer, or give "
               "--oversubscribe",
               npes, each, units);
    if (!each && binding.to != BIND_DEFAULT)
        each = 1;
    if (!each && units < npes)
        return false;
    /* hwloc numbers cores so that those which share a cache or a memory node are adjacent. */
    for (int pe = 0; pe < npes; pe++) {
        int first = pe * units / npes, end = each ? first + each : (pe + 1) * units / npes;
        for (int unit = first; unit < end && unit < first + units; unit++) {
            hwloc_obj_t object = hwloc_get_obj_by_depth(topology, depth, (unsigned)(unit % units));
            set_add(&sets[pe], topology, object_around(topology, object, binding.to));
        }
    }
    return true;
}

bool binding_plan(cpu_set_t *sets, int npes, struct binding binding)
{
    cpu_set_t ours;
    bool asked = binding.to != BIND_DEFAULT || binding.cores_per_pe;
    if (binding.to == BIND_NONE || sched_getaffinity(0, sizeof ours, &ours) ||
        (!asked && (npes == 1 || CPU_COUNT(&ours) < npes)))
        return false;
    /* Its plugins look for GPUs and network cards, which takes longer than a whole small job. */
    bool quieted = !getenv("HWLOC_PLUGINS_PATH") && !setenv("HWLOC_PLUGINS_PATH", "", 0);
    hwloc_topology_t topology;
    bool planned = false;
    if (!hwloc_topology_init(&topology)) {
        hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                               HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
        planned = !hwloc_topology_load(topology) && share_out(topology, sets, npes, binding);
        hwloc_topology_destroy(topology);
    }
    if (quieted)
        unsetenv("HWLOC_PLUGINS_PATH");
    return planned;
}
#else
bool binding_plan(cpu_set_t *sets, int npes, struct binding binding)
{
    (void)sets, (void)npes;
    if (binding.to > BIND_NONE || (binding.cores_per_pe && binding.to != BIND_NONE))
        fputs("oshrun: the PEs are not bound, as this oshrun was built without hwloc\n", stderr);
    return false;
}
#endif
