#include "binding.h"

#include "refuse.h"

#include <stdlib.h>

static const char *const bind_names[] = {
    [BIND_NONE] = "none",       [BIND_HWTHREAD] = "hwthread", [BIND_CORE] = "core",
    [BIND_L1CACHE] = "l1cache", [BIND_L2CACHE] = "l2cache",   [BIND_L3CACHE] = "l3cache",
    [BIND_NUMA] = "numa",       [BIND_SOCKET] = "socket"};

const char *bind_name(enum bind bind) { return bind_names[bind]; }

#ifdef HAVE_HWLOC
#include <hwloc.h>

static void set_add(struct cpus *set, hwloc_obj_t object)
{
    for (int cpu = -1; (cpu = hwloc_bitmap_next(object->cpuset, cpu)) >= 0 && cpu < CPUS_MOST;)
        cpus_add(set, (size_t)cpu);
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

static bool share_out(hwloc_topology_t topology, struct cpus *sets, int npes,
                      struct binding binding)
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
    hwloc_obj_t first_unit = hwloc_get_obj_by_depth(topology, depth, 0);
    if (object_around(topology, first_unit, binding.to) == hwloc_get_root_obj(topology))
        note_unused("--bind-to %s has no effect, as this host shows none", bind_name(binding.to));
    /* hwloc numbers cores so that those which share a cache or a memory node are adjacent. */
    for (int pe = 0; pe < npes; pe++) {
        int first = pe * units / npes, end = each ? first + each : (pe + 1) * units / npes;
        for (int unit = first; unit < end && unit < first + units; unit++) {
            hwloc_obj_t object = hwloc_get_obj_by_depth(topology, depth, (unsigned)(unit % units));
            set_add(&sets[pe], object_around(topology, object, binding.to));
        }
    }
    return true;
}

bool binding_plan(struct cpus *sets, int npes, struct binding binding)
{
    struct cpus ours;
    bool asked = binding_is_asked(binding);
    cpus_allowed(&ours);
    if (binding.to == BIND_NONE || (!asked && (npes == 1 || cpus_count(&ours) < npes)))
        return false;
    /* Its plugins look for GPUs and network cards, which takes longer than a whole small job. */
    bool quieted = !getenv("HWLOC_PLUGINS_PATH") && !setenv("HWLOC_PLUGINS_PATH", "", 0);
    /* It would complain of a sandbox that hides the cores, where a job runs well without binding.
     */
    bool hushed = !asked && !getenv("HWLOC_HIDE_ERRORS") && !setenv("HWLOC_HIDE_ERRORS", "2", 0);
    hwloc_topology_t topology;
    bool planned = false;
    if (cpus_count(&ours) && !hwloc_topology_init(&topology)) {
        planned =
            !hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                                    HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING) &&
            !hwloc_topology_load(topology) && share_out(topology, sets, npes, binding);
        hwloc_topology_destroy(topology);
    }
    if (quieted)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (hushed)
        unsetenv("HWLOC_HIDE_ERRORS");
    if (asked && !planned)
        refuse("cannot bind the PEs, as this host does not show its cores; give --bind-to none");
    return planned;
}
#else
bool binding_plan(struct cpus *sets, int npes, struct binding binding)
{
    (void)sets, (void)npes;
    if (binding_is_asked(binding))
        note_unused("the PEs are not bound, as this oshrun was built without hwloc");
    return false;
}
#endif
