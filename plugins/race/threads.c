/* These replace the C library's for the whole process, as the C++ library calls them too. The end
 * of a thread is seen by the detector itself. */
#include "wrap.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

/* Gets this file linked. */
const char isomem_race_threads = 1;

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

struct posix_thread_start {
    void *(*run)(void *);
    void *argument;
};

static void *thread_start(void *argument)
{
    struct posix_thread_start start = *(struct posix_thread_start *)argument;
    acquire(argument);
    free(argument);
    return start.run(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg)
{
    /* The library reports what orders its own threads, and most of them run none of our code. */
    if (isomem_race_is_library((uintptr_t)run))
        return NEXT(pthread_create)(thread, attr, run, arg);
    struct posix_thread_start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct posix_thread_start){run, arg};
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

/* The allocator's locks are not seen, so the detector must forget who used a freed block. These
 * two are weak, for a program that links an allocator statically. */
static void forget_block(void *block)
{
    if (block && isomem_race_keeps_history)
        isomem_race_forget(block, malloc_usable_size(block));
}

static void (*_Atomic next_free)(void *);
static void *(*_Atomic next_realloc)(void *, size_t);

__attribute__((constructor)) static void find_allocator(void)
{
    /* dlsym() may itself call free(), and that block is then leaked. */
    static _Thread_local volatile bool finding;
    if (finding)
        return;
    finding = true;
    next_realloc = NEXT(realloc);
    next_free = NEXT(free);
    finding = false;
}

__attribute__((weak)) void free(void *ptr)
{
    if (!next_free)
        find_allocator();
    forget_block(ptr);
    if (next_free)
        next_free(ptr);
}

__attribute__((weak)) void *realloc(void *ptr, size_t size)
{
    if (!next_realloc)
        find_allocator();
    forget_block(ptr);
    return next_realloc(ptr, size);
}
