/* Which CPUs each PE gets. */
#pragma once

#include "base/cpus.h"

enum bind {
    BIND_DEFAULT, /* an even share of the cores, if there are enough */
    BIND_NONE,
    BIND_HWTHREAD,
    BIND_CORE,
    BIND_L1CACHE,
    BIND_L2CACHE,
    BIND_L3CACHE,
    BIND_NUMA,
    BIND_SOCKET,
};

/* All zero is the default. */
struct binding {
    enum bind to;
    int cores_per_pe;   /* 0 if not given */
    bool oversubscribe; /* PEs may share the cores that they asked for */
};

static inline bool binding_is_asked(struct binding binding)
{
    return binding.to > BIND_NONE || binding.cores_per_pe;
}

/* As --bind-to spells it. */
const char *bind_name(enum bind bind);

/* By default, shares out the cores that we may use, whole and evenly, so that a PE's own threads
 * have room. Returns false if the PEs are not to be bound: by default, when there are fewer cores
 * than PEs, and always in a build without hwloc. */
bool binding_plan(struct cpus *sets, int npes, struct binding binding);
