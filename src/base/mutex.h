/* A mutex under which a thread may find that the job has ended. The thread stops only when it has
 * let go of all these, as a call in an exit handler may need them. */
#pragma once

#include "base/exit.h"

#include <pthread.h>

struct mutex {
    pthread_mutex_t plain;
};

#define MUTEX_INITIALIZER                                                                          \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER                                                                  \
    }
#define MUTEX_MUST_OBEY (1U << 31)

/* How many this thread holds, perhaps with the flag above. */
extern THREAD_LOCAL unsigned mutexes_held;

static inline void mutex_init(struct mutex *mutex) { pthread_mutex_init(&mutex->plain, NULL); }
static inline void mutex_destroy(struct mutex *mutex) { pthread_mutex_destroy(&mutex->plain); }

static inline void mutex_lock(struct mutex *mutex)
{
    pthread_mutex_lock(&mutex->plain);
    mutexes_held++;
}

/* Returns true if it has taken the mutex. */
static inline bool mutex_try(struct mutex *mutex)
{
    if (pthread_mutex_trylock(&mutex->plain))
        return false;
    mutexes_held++;
    return true;
}

/* exit_obey(), now or at the last unlock. */
void mutex_obey_exit(void) __attribute__((cold));

static inline void mutex_unlock(struct mutex *mutex)
{
    pthread_mutex_unlock(&mutex->plain);
    if (UNLIKELY(--mutexes_held == MUTEX_MUST_OBEY))
        mutex_obey_exit();
}
