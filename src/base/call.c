#include "base/call.h"

THREAD_LOCAL const void *call_return_address;
