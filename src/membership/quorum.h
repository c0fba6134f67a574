/* Which PEs may go on as the job. */
#pragma once

#include "boot/bootstrap.h"

enum vote_state {
    VOTE_ABSENT,
    VOTE_PRESENT,
    VOTE_ENDED, /* it is known to have ended, and does not count */
};

/* Two PEs that cannot reach each other. */
struct rift {
    int pe, other;
};

/* Makes whole machines absent until no rift is left between PEs that are present. The machine that
 * is cut off from the most others goes first; among equals the smaller, and then the later one.
 * `machines` gives each PE the first PE of its machine. */
void quorum_close_rifts(enum vote_state *votes, int npes, const int *machines,
                        const struct rift *rifts, size_t count);

/* True if more than half of the PEs that have not ended are present, or exactly half with the
 * lowest of them. It also gives the two counts. */
bool quorum_holds(const enum vote_state *votes, int npes, int *present, int *voters);
