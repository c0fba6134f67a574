#include "base/mutex.h"

THREAD_LOCAL unsigned mutexes_held;

void mutex_obey_exit(void)
{
    if (mutexes_held & ~MUTEX_MUST_OBEY) {
        mutexes_held |= MUTEX_MUST_OBEY;
        return;
    }
    mutexes_held = 0;
    exit_obey();
}
