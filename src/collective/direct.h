/* Collectives on symmetric buffers, for a team on one machine. Members read and write each other's
 * buffers between two syncs, so nothing is copied twice. */
#pragma once

#include "collective/prepare.h"

/* Up to here it is quicker to stage the data, which saves a sync (collbench: the rows of 4k). */
#define DIRECT_ABOVE (8 * KIB)

static inline bool direct_is_better(const struct prepared *prepared)
{
    size_t parts = prepared->exchange.distinct ? (size_t)prepared->team->size - 1 : 1;
    return prepared->bytes * parts >
               size_min(DIRECT_ABOVE, prepared->team->node_team.staging_bytes) ||
           prepared->is_strided || prepared->what->step == STEP_COLLECT;
}

/* Gives COLLECTIVE_DECLINED, on all members, if they find that staging is quicker after all. */
int direct_run(struct prepared *prepared);
