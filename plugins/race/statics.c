/* A C++ function's static variable is initialized by the first thread that comes. Later threads
 * test its guard with an atomic load, which atomics.c sees. */
#include "wrap.h"

WRAP(__cxa_guard_acquire, int, (void *guard))
{
    int is_first = REAL(__cxa_guard_acquire)(guard);
    acquire(guard);
    return is_first;
}

WRAP(__cxa_guard_release, void, (void *guard))
{
    release(guard);
    REAL(__cxa_guard_release)(guard);
}
