/* The inline forms, which exist only in optimised code. */
#include "adapters.h"

LIST(inlined_rma, ISOMEM_INLINE_ROUTINES, BY_NAME, ROW)
