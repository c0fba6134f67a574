/* Takes what the PEs have recorded to PE 0, as messages. A thread does that while the program runs,
 * so no PE's program has to be in any call for another to hand in its summary. */
#pragma once

#include "profile/profiler.h"

int courier_start(struct profiler *profiler);

/* Sends the rest of the trace and then the summary, and waits for PE 0's receipt. */
void courier_hand_in(struct courier *courier, int64_t patience);

/* On PE 0: waits until the summaries of all PEs that are still there have been merged. */
void courier_collect(struct courier *courier, int64_t patience);

/* Those two stop the thread, and so does this. The second comes after the instance's messages are
 * closed. Both take NULL too. */
void courier_stop(struct courier *courier);
void courier_close(struct courier *courier);
