/* Which CPUs each PE gets. */
#pragma once

#include <sched.h>
#include <stdbool.h>

/* Shares out the cores that we may use, whole and evenly, so that a PE's own threads have room.
 * Returns false if there are fewer than PEs, or if this build has no hwloc. */
bool binding_plan(cpu_set_t *sets, int npes);
