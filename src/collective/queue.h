/* Collectives that do not block. Those of one team run one after the other, in the order in which
 * they were started; those of different teams do not wait for each other. */
#pragma once

#include "collective/prepare.h"

int queue_start_direct(struct team *team, const struct collective *what, struct request **request);

/* Moves the first collective of each team on, and returns true if any moved. The lock is held. */
bool queues_advance(struct progress *progress);
