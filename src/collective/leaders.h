/* How a team lies over the machines. Machines are numbered in the order in which the team meets
 * them, and the first member on each is its leader. */
#pragma once

#include "base/platform.h"

struct leaders {
    int size, machines;
    bool contiguous; /* each machine's members follow each other in the team */
    int *first;      /* by machine, and one more: where its members start in `members` */
    int *members;    /* team numbers, by machine and then in order */
    int *machine;    /* by team number */
};

/* `machine_of` gives each of the job's `npes` PEs a number below `npes`. Release it with free(). */
struct leaders *leaders_create(const int *pes, int size, const int *machine_of, int npes,
                               const char *call);

static inline int leaders_count(const struct leaders *leaders, int machine)
{
    return leaders->first[machine + 1] - leaders->first[machine];
}

/* A machine's members. The first is its leader. */
static inline const int *leaders_members(const struct leaders *leaders, int machine)
{
    return &leaders->members[leaders->first[machine]];
}
