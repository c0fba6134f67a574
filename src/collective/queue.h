/* Collectives that do not block. Those of one team run one after the other, in the order in which
 * they were started; those of different teams do not wait for each other. */
#pragma once

#include "collective/prepare.h"

int queue_start_direct(struct team *team, const struct collective *what, struct request **request);

/* For a call that blocks: fails the instance if an open request of another team writes its dest. */
int queue_check_dest(const struct prepared *prepared);

/* An operation that brings its own algorithm, and the memory that it uses. */
struct custom_operation {
    struct operation operation;
    size_t state_bytes; /* of `operation.state`, which a request copies */
    struct range dests[2], source;
    /* Runs once, when the library is done with the state, whether or not all went well. */
    void (*release)(void *state);
};

/* Runs it after the team's earlier collectives, or with a `request` only starts it. */
int queue_run_custom(const struct custom_operation *custom, struct request **request);
