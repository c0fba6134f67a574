/* Loops in which a program waits by itself: of tests that fail, of fetches that find the same
 * value, and of waits that time out. Unless it computes in between, such a loop is a long wait like
 * any other, and a tool is told of it. */
#pragma once

#include "core/instance.h"

/* A loop is over if so long passes without a poll. */
#define POLL_GAP_LONGEST SECOND

/* For a test that failed, and is likely to be repeated: lets others get on. Repeated for long
 * enough it ends the job, as a wait does, if a PE has left. `wait` says what is missing. */
void poll_failed(struct instance *instance, const struct wait *wait);

/* For a wait with a deadline that began at `began`, and has timed out. */
void poll_timed_out(struct instance *instance, const struct wait *wait, int64_t began);

/* Comes before each sleep of such a wait. Returns true if it is not the first of its loop, and has
 * been seen to as a poll. */
bool poll_goes_on(struct instance *instance, const struct wait *wait, int64_t now);

/* For a fetch that has given `value`. If that had to wait for the network, it began at `began`,
 * which is otherwise 0. */
void poll_fetched(struct instance *instance, const void *word, int pe, uint64_t value,
                  int64_t began, const char *call);

/* For a test that succeeded. */
void poll_end(void);
