/* An exchange among the members of one machine, on any memory. In each round the senders copy a
 * piece into their staging buffers, all sync, and the receivers copy or combine it from there. The
 * buffers alternate, so data that fits takes one sync, and that also compares the signatures. */
#pragma once

#include "collective/exchange.h"
#include "collective/node_team.h"

/* Until its inputs together are this large, each receiver reduces them all by itself. */
#define STAGED_WHOLE_MOST (8 * KIB)

struct staged {
    struct node_team *team;
    const struct exchange *what;
    struct call_state *state;

    size_t done, longest; /* bytes of each part */
    size_t piece;         /* of each part, in one round */
    size_t stride;        /* between the pieces for different receivers */
    size_t in_line;       /* bytes that travel in the sync line; 0 if the buffers are used */
    bool unequal;         /* pieces start with their part's length, which nobody else knows */
    bool sliced; /* each member reduces one slice, and a second round spreads the results */
    bool spreading, arrived;
};

void staged_begin(struct staged *staged, struct node_team *team, const struct exchange *what,
                  struct call_state *state);

/* Does at most one round. See advance.h. */
int staged_advance(struct staged *staged);

/* All rounds, waiting as it must. */
int staged_run(struct node_team *team, const struct exchange *what, struct call_state *state);
