/* A candidate's part in a shrink: it waits for the PEs that may still come, and proposes a group if
 * they are a majority. */
#pragma once

#include "membership/roll.h"
#include "membership/spares.h"

/* Starts zeroed, but for a socket of -1 in the grant. */
struct proposer {
    uint64_t proposal;   /* ours that is under way, or 0 */
    int64_t complete_at; /* since when a majority has been ready with nobody to wait for, or 0 */
    struct grant grant;  /* the spares of that proposal */
};

/* Follows each roll_serve(). Returns when it wants to be called again even if nothing arrives. */
int64_t proposer_act(struct proposer *proposer, struct roll *roll);
