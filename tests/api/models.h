/* Calls routines, and compares what they did with what the standard says they do. */
#pragma once

#include "cases.h"
#include "routine.h"

static inline bool op_has(const struct routine *routine, const char *part)
{
    return strstr(routine->op, part) != NULL;
}

/* Ends the job, naming the routine, unless `holds`. */
void routine_expect(const struct routine *routine, bool holds, const char *what);

const struct routine *routine_find(const struct routine *list, const char *name);

/* Each PE aims every routine at the next PE, whose number in the context is `target`. */
void check_rma(const struct routine *list, shmem_ctx_t ctx, int target, bool on_globals);

void check_waits(const struct routine *list);

/* A team or an active set, described independently of the library, and a collective's buffers. */
struct party {
    shmem_team_t team;
    int start, stride, size;
    char *dest, *source;
};

/* The most elements that a buffer needs for each of `nelems`, and a margin that must not change. */
#define PARTY_ELEMENTS(nelems, pes) (3 * ((nelems) + 2) * (size_t)(pes))

/* Only the party's members call it. */
void check_collective(const struct routine *routine, const struct party *party, size_t nelems,
                      bool in_place);
