/* A script may run several programs as one rank. A PMIx server fails a fence if one of its ranks
 * disconnects meanwhile, as one does that is still in the earlier program. So the PEs of a later
 * program wait, outside PMIx, until all of their machine have connected anew. */
#pragma once

#include <stdint.h>

/* Says that this rank has connected, for as long as the returned socket is open, and waits for the
 * ranks of a list such as "0,1,4,5". Returns -1, with errno set, if not all come by the deadline.
 */
int rejoin(const char *job, uint32_t rank, const char *peers, int64_t deadline);
