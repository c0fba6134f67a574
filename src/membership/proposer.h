/* A candidate's part in a shrink: it waits for the PEs that may still come, and proposes a group if
 * they are a majority. */
#pragma once

#include "membership/roll.h"

/* Starts zeroed. */
struct proposer {
    uint64_t proposal;   /* ours that is under way, or 0 */
    int64_t complete_at; /* since when a majority has been ready with nobody to wait for, or 0 */
};

/* Follows each roll_serve(). Returns when it wants to be called again even if nothing arrives. */
int64_t proposer_act(struct proposer *proposer, struct roll *roll);
