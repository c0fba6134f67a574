/* How a team lies over the machines. Machines are numbered in the order in which the team meets
 * them, and the first member on each is its leader. */
#pragma once

#include "base/platform.h"

struct machines {
    int count;
    int fewest, most; /* members on one machine */
    int *first;       /* by machine, and one more: where its members start in `members` */
    int *members;     /* team numbers, by machine and then in order */
    int *machine;     /* by team number */
    int *position;    /* by team number: in `members` */
};

/* `machine_of` gives each of the job's PEs the first PE of its machine. Release it with free(). */
struct machines *machines_create(const int *pes, int size, const int *machine_of, const char *call);

static inline int machines_size(const struct machines *machines, int machine)
{
    return machines->first[machine + 1] - machines->first[machine];
}

static inline const int *machines_members(const struct machines *machines, int machine)
{
    return &machines->members[machines->first[machine]];
}

/* A member's number among those of its machine. */
static inline int machines_local(const struct machines *machines, int member)
{
    return machines->position[member] - machines->first[machines->machine[member]];
}
