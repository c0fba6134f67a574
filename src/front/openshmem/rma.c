/* Transfers, atomics and signals on the default context. */
#include "front/openshmem/define.h"

ISOMEM_CONTEXT_ROUTINES(DEFINE)
