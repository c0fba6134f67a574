/* Whether any thread of this process could still act without another PE. It needs /proc. */
#pragma once

#include "check/hang.h"

/* Says whether a thread whose row is this counts as unable to move. */
typedef bool threads_judge(const struct hang_facts *facts);

/* Returns 0 if a thread may move, and otherwise a hash of what all wait in: if that is the same
 * twice, none has moved in between. Lowers `tested_after` to a time after which each thread that
 * has a row has tested its condition. */
uint64_t threads_state(struct hang_pe *table, threads_judge *is_stuck, int64_t *tested_after);
