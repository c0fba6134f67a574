/* Where shared pages lie on a machine with several NUMA nodes. */
#pragma once

#include "memory/range.h"

/* Has the pages of a shared mapping lie near this PE, whichever process touches them first: as the
 * calling thread's memory policy says, or else on the nodes that it is bound to. A full node spills
 * over to others. With no policy and no binding it does nothing, and the first touch decides. */
void numa_place(struct range range);
