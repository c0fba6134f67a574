#include "base/call.h"

THREAD_LOCAL const void *call_return_address;
THREAD_LOCAL struct call_site call_site;
