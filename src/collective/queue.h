/* Collectives that do not block. Those of one team run one after the other, in the order in which
 * they were started; those of different teams do not wait for each other. */
#pragma once

#include "collective/prepare.h"

int queue_start_direct(struct team *team, const struct collective *what, struct request **request);

/* For a call that blocks: fails the instance if an open request of another team writes its dest. */
int queue_check_dest(const struct prepared *prepared);
