/* Certain deadlock: every thread of every PE is in a wait that only another of them could end. */
#pragma once

#include "check/checker.h"

/* Starts zeroed. */
struct deadlock_scan {
    int64_t next;
    uint64_t state;
};

/* Call it often. It raises a failure once the deadlock is certain. `undelivered` says that
 * operations of this PE are still on their way. */
void deadlock_scan(struct checker *checker, struct deadlock_scan *scan, bool undelivered);
