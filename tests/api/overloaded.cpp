/* The overloads of C++. */
#include "adapters.h"

LIST(overloaded_rma, GENERIC_RMA, BY_TYPE, ROW)
LIST(overloaded_context, GENERIC_CONTEXT, BY_TYPE_IN_CONTEXT, CONTEXT_ROW)
LIST(overloaded_waits, GENERIC_WAITS, BY_TYPE, ROW)
LIST(overloaded_collectives, GENERIC_COLLECTIVES, BY_TYPE, ROW)
