/* Passes the PEs' output on in whole lines. It never waits for a reader while the job runs: when
 * one falls behind, the PEs' pipes fill, and it is they who wait. */
#pragma once

#include "base/platform.h"

#include <stdint.h>

/* Call before any other descriptor is opened: it fills the place of a closed standard stream.
 * This and the next return 0, or -errno with an error text. */
int relay_open(void);

/* Takes over the reading end of a PE's pipe, whose lines go to our `stream`. */
int relay_add(int pe, int source, int stream);

/* Ends oshrun, and so the PEs, if a call that waits for events has failed. It could only spin. */
void relay_require(bool succeeded);

/* Readable when relay_serve() has work. */
int relay_descriptor(void);

/* Returns when it wants to be called again even without input. */
int64_t relay_serve(void);

/* Says that the PEs are to end, so that a stalled reader must not keep them from flushing. */
void relay_expect_end(void);

/* Queues all that the PEs have left. */
void relay_drain(void);

/* Queues a line of our own for standard error. */
void relay_say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Waits until all is written, or `interrupt` is readable, and then returns false. In a `hurry` it
 * gives up on a reader that has stalled. */
bool relay_flush(int interrupt, bool hurry);

/* 0, or the exit status for output that was lost. */
int relay_status(void);
