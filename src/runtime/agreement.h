/* What the PEs of a new instance must settle before any memory is shared: that their settings
 * agree, how large the heap is, and who shares a machine. No PE fetches more than a few others'. */
#pragma once

#include "runtime/runtime.h"

struct agreement {
    size_t heap_bytes, team_slots;
    uint64_t profile_number;
    bool with_globals;
};

/* Collective. Fills in the instance's `machines` and `local_ranks`, and `neighbours` but for its
 * listener. */
int agreement_place_pes(struct instance *instance, struct neighbours *neighbours);

/* Collective, and a fence. `token` names this PE's listener for its neighbours. */
int agreement_reach(struct instance *instance, const struct runtime_plan *plan, uint64_t token,
                    struct neighbours *neighbours, struct agreement *agreement);
