/* Sets of CPUs. A cpu_set_t holds only 1,024, and a kernel that has more refuses it. */
#pragma once

#include "base/platform.h"

/* The most that Linux can be built for. */
#define CPUS_MOST 8192
#define CPUS_WORDS (CPUS_MOST / 64)

/* All zero is the empty set. The layout is that of the kernel's masks, for CPUs and for nodes. */
struct cpus {
    uint64_t words[CPUS_WORDS];
};

/* Finds the CPUs on which this thread may run, and returns their number, which is never 0. If the
 * kernel does not tell, as in a sandbox or beyond CPUS_MOST, the set is empty and the number is
 * that of the machine's CPUs. */
int cpus_allowed(struct cpus *set);

/* Lets this thread run only on `set`. If that is empty or refused, returns false with errno set. */
bool cpus_bind(const struct cpus *set);

int cpus_count(const struct cpus *set);

/* The first member from `cpu` on, or CPUS_MOST. */
size_t cpus_next(const struct cpus *set, size_t cpu);

#define CPUS_FOREACH(cpu, set)                                                                     \
    for (size_t cpu = cpus_next(set, 0); (cpu) < CPUS_MOST; (cpu) = cpus_next(set, (cpu) + 1))

static inline bool cpus_has(const struct cpus *set, size_t cpu)
{
    return cpu < CPUS_MOST && set->words[cpu / 64] >> cpu % 64 & 1;
}

static inline void cpus_add(struct cpus *set, size_t cpu)
{
    if (cpu < CPUS_MOST)
        set->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}
