/* No call of ours is a cancellation point, since a thread that ended inside one would leave locks
 * held and requests on its stack. A pthread_cancel() takes effect after the call has returned. */
#pragma once

#include <pthread.h>

static inline int cancel_disable(void)
{
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    return before;
}

static inline void cancel_restore(const int *before) { pthread_setcancelstate(*before, NULL); }

/* Stands at the top of a block that may reach a cancellation point of the C library. */
#define DEFER_CANCELLATION                                                                         \
    __attribute__((cleanup(cancel_restore), unused)) const int cancel_state_ = cancel_disable()
