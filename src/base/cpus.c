#include "base/cpus.h"

#include <sched.h>
#include <unistd.h>

int cpus_allowed(struct cpus *set)
{
    if (sched_getaffinity(0, sizeof *set, (cpu_set_t *)set))
        *set = (struct cpus){0};
    long count = cpus_count(set) ?: sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 1;
}

bool cpus_bind(const struct cpus *set)
{
    return !sched_setaffinity(0, sizeof *set, (const cpu_set_t *)set);
}

int cpus_count(const struct cpus *set) { return CPU_COUNT_S(sizeof *set, (const cpu_set_t *)set); }

size_t cpus_next(const struct cpus *set, size_t cpu)
{
    for (; cpu < CPUS_MOST; cpu = size_round_down(cpu, 64) + 64) {
        uint64_t rest = set->words[cpu / 64] >> cpu % 64;
        if (rest)
            return cpu + (size_t)__builtin_ctzll(rest);
    }
    return CPUS_MOST;
}
