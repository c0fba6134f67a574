/* First-come, first-served locks in one symmetric word. */
#pragma once

#include <stdbool.h>

void lock_set(long *lock, const char *call);

/* Returns true if it took the lock. */
bool lock_try(long *lock, const char *call);

void lock_clear(long *lock, const char *call);
