/* These replace the C library's for the whole process, as the C++ library calls them too. The end
 * of a thread is seen by the detector itself. */
#include "wrap.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* Gets this file linked. */
const char isomem_race_threads = 1;

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

struct start {
    void *(*run)(void *);
    void *argument;
};

static void *thread_start(void *argument)
{
    struct start start = *(struct start *)argument;
    acquire(argument);
    free(argument);
    return start.run(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg)
{
    struct start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct start){run, arg};
    release(start);
    int status = NEXT(pthread_create)(thread, attr, thread_start, start);
    if (status)
        free(start);
    return status;
}

int pthread_join(pthread_t thread, void **result)
{
    int status = NEXT(pthread_join)(thread, result);
    if (!status)
        acquire((const void *)thread);
    return status;
}

int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    /* On x86-64, dlsym() may find a version for older condition variables. */
    __typeof__(&pthread_cond_wait) next = dlvsym(RTLD_NEXT, "pthread_cond_wait", "GLIBC_2.3.2");
    release(mutex);
    int status = (next ? next : NEXT(pthread_cond_wait))(cond, mutex);
    acquire(mutex);
    return status;
}
