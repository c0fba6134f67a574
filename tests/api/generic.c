/* The type-generic macros of C11. */
#include "adapters.h"

LIST(generic_rma, GENERIC_RMA, BY_TYPE, ROW)
LIST(generic_context, GENERIC_CONTEXT, BY_TYPE_IN_CONTEXT, CONTEXT_ROW)
LIST(generic_waits, GENERIC_WAITS, BY_TYPE, ROW)
LIST(generic_collectives, GENERIC_COLLECTIVES, BY_TYPE, ROW)
