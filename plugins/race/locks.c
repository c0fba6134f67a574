/* The program's own use of POSIX and C11 synchronisation. */
#include "wrap.h"

#include <pthread.h>
#include <stdlib.h>
#include <threads.h>

/* Each returns 0 on success. Those with fewer arguments ignore the spare registers. */
#define WRAP_TAKE(name)                                                                            \
    WRAP(name, int, (void *object, void *second, void *third))                                     \
    {                                                                                              \
        int status = REAL(name)(object, second, third);                                            \
        if (!status)                                                                               \
            acquire(object);                                                                       \
        return status;                                                                             \
    }

#define WRAP_GIVE(name)                                                                            \
    WRAP(name, int, (void *object))                                                                \
    {                                                                                              \
        release(object);                                                                           \
        return REAL(name)(object);                                                                 \
    }

#define WRAP_PAUSE(name)                                                                           \
    WRAP(name, int, (void *condition, void *mutex, void *third, void *fourth))                     \
    {                                                                                              \
        release(mutex);                                                                            \
        int status = REAL(name)(condition, mutex, third, fourth);                                  \
        acquire(mutex);                                                                            \
        return status;                                                                             \
    }

WRAP_TAKE(pthread_mutex_lock)
WRAP_TAKE(pthread_mutex_trylock)
WRAP_TAKE(pthread_mutex_timedlock)
WRAP_TAKE(pthread_mutex_clocklock)
WRAP_GIVE(pthread_mutex_unlock)
WRAP_TAKE(pthread_rwlock_rdlock)
WRAP_TAKE(pthread_rwlock_wrlock)
WRAP_TAKE(pthread_rwlock_tryrdlock)
WRAP_TAKE(pthread_rwlock_trywrlock)
WRAP_TAKE(pthread_rwlock_timedrdlock)
WRAP_TAKE(pthread_rwlock_timedwrlock)
WRAP_GIVE(pthread_rwlock_unlock)
WRAP_TAKE(pthread_spin_lock)
WRAP_TAKE(pthread_spin_trylock)
WRAP_GIVE(pthread_spin_unlock)
WRAP_PAUSE(pthread_cond_timedwait)
WRAP_PAUSE(pthread_cond_clockwait)
WRAP_TAKE(sem_wait)
WRAP_TAKE(sem_trywait)
WRAP_TAKE(sem_timedwait)
WRAP_GIVE(sem_post)
WRAP_TAKE(mtx_lock)
WRAP_TAKE(mtx_trylock)
WRAP_TAKE(mtx_timedlock)
WRAP_GIVE(mtx_unlock)
WRAP_PAUSE(cnd_wait)
WRAP_PAUSE(cnd_timedwait)

WRAP(pthread_barrier_wait, int, (pthread_barrier_t * barrier))
{
    unsigned round = isomem_race_arrive(barrier);
    int status = REAL(pthread_barrier_wait)(barrier);
    isomem_race_leave(barrier, round);
    return status;
}

static _Thread_local struct once {
    pthread_once_t *control;
    void (*run)(void);
} current_once;

static void once_run(void)
{
    struct once once = current_once;
    once.run();
    release(once.control);
}

WRAP(pthread_once, int, (pthread_once_t * control, void (*run)(void)))
{
    current_once = (struct once){control, run};
    int status = REAL(pthread_once)(control, once_run);
    acquire(control);
    return status;
}

struct c11_thread_start {
    thrd_start_t run;
    void *argument;
};

static int thread_start(void *argument)
{
    struct c11_thread_start start = *(struct c11_thread_start *)argument;
    acquire(argument);
    free(argument);
    return start.run(start.argument);
}

WRAP(thrd_create, int, (thrd_t * thread, thrd_start_t run, void *argument))
{
    struct c11_thread_start *start = malloc(sizeof *start);
    if (!start)
        return thrd_nomem;
    *start = (struct c11_thread_start){run, argument};
    release(start);
    int status = REAL(thrd_create)(thread, thread_start, start);
    if (status != thrd_success)
        free(start);
    return status;
}

WRAP(thrd_join, int, (thrd_t thread, int *result))
{
    int status = REAL(thrd_join)(thread, result);
    acquire((const void *)thread);
    return status;
}
