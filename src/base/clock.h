/* Monotonic time in nanoseconds, and deadlines. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* For the clocks of CPU time, which take a system call. They stand at 0 if that is refused. */
static inline int64_t clock_read(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) ? 0 : time.tv_sec * SECOND + time.tv_nsec;
}

static inline struct timespec clock_timespec(int64_t span)
{
    return (struct timespec){span / SECOND, span % SECOND};
}

static inline void clock_sleep(int64_t span)
{
    struct timespec time = clock_timespec(span);
    nanosleep(&time, NULL);
}

/* A span of 0 means no limit. */
static inline int64_t clock_deadline(int64_t span) { return span ? clock_now() + span : NEVER; }

/* The timeout argument of poll() that ends at `deadline`. */
static inline int clock_poll_timeout(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    int64_t left = (deadline - clock_now() + MILLISECOND - 1) / MILLISECOND;
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

static inline int64_t clock_earlier(int64_t a, int64_t b) { return a < b ? a : b; }

/* A condition variable whose timed waits take a time of clock_now(). */
static inline void clock_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}
