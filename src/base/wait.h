/* The one way to wait: spin, then yield, then sleep on a doorbell. A thread whose core is wanted
 * does not spin, and one whose yields are slow does not yield (scheduler.h).
 *
 *     struct wait wait = wait_begin(policy, call);
 *     int status = WAIT_UNTIL(&wait, condition);
 *
 * Every sleep has a timeout, because a plain store rings no doorbell. That also lets a ring skip
 * the fence that would make it exact. */
#pragma once

#include "base/mutex.h"
#include "base/scheduler.h"

#include <errno.h>

/* Odd while someone sleeps on it; a ring moves it on to the next even number, so one sleeper
 * arming it again cannot hide the ring from another. It may lie in shared memory. */
struct doorbell {
    _Atomic uint32_t state;
};

struct wait;

/* Writes what a wait is missing, and returns the object that this is said of, or NULL. */
typedef const void *wait_describer(const void *subject, char *text, size_t room);

/* In place of a PE: the wait may end by itself. */
#define DEPENDS_ON_NOBODY (-1)

/* Collects PEs, of which at least one must act before a wait can end. */
struct dependencies {
    void (*add)(struct dependencies *dependencies, int pe);
    const struct team *team; /* on which the next PEs must act; NULL if that is not known */
};

typedef void wait_dependencies(const void *subject, struct dependencies *dependencies);

/* For a wait that only this PE's other threads or queued collectives can end. It adds no PE, since
 * whoever asks takes theirs as well. */
wait_dependencies wait_depends_on_own_pe;

/* An idle thread passes this in an argument that its sleep ignores, where /proc shows it. */
#define WAIT_TAG_IDLE 0x1d1e5eedU

/* Says how a waiting thread passes the time. Functions may be NULL. */
struct wait_policy {
    struct doorbell *doorbell;
    /* 0, or the negative errno with which every wait gives up from now on. */
    _Atomic int status;
    int64_t longest_sleep;
    bool rung_surely; /* every change that a waiter looks for uses doorbell_ring_surely() */
    /* How long to stay awake; 0 if the core is needed by others. NULL means 0. */
    int64_t (*patience)(struct wait_policy *policy);
    /* How many of the job's threads there are for each core, rounded up. NULL means 1. */
    int (*crowd)(struct wait_policy *policy);
    /* Does one short piece of someone else's work, if there is any. */
    bool (*help)(struct wait_policy *policy);
    /* Runs before each sleep, and ends the job if the wait is hopeless. */
    void (*before_sleep)(struct wait_policy *policy, struct wait *wait, int64_t now);
    /* Unless the timeout is 0, this runs when a call's wait has taken that long, busy or not. */
    void (*timed_out)(struct wait_policy *policy, const struct wait *wait);
    int64_t timeout;
    /* Calls whose waits have begun to sleep, and what runs when the last of them ends. */
    _Atomic int sleepers;
    void (*on_last_sleeper)(struct wait_policy *policy);
};

/* The status of a policy whose job has ended. It is given only to the thread that ends the process,
 * and under a mutex. */
#define WAIT_JOB_ENDED (-ESHUTDOWN)

static inline int wait_policy_status(const struct wait_policy *policy)
{
    int status = atomic_load_explicit(&policy->status, memory_order_relaxed);
    if (UNLIKELY(status == WAIT_JOB_ENDED))
        mutex_obey_exit();
    return status;
}

/* For a thread that has nothing to do until it is rung, and should leave its core at once. */
static inline struct wait_policy wait_policy_sleepy(struct doorbell *doorbell)
{
    return (struct wait_policy){
        .doorbell = doorbell, .longest_sleep = 60 * SECOND, .rung_surely = true};
}

/* Something that can fail apart from the rest of its instance, as an isolated team can. */
struct wait_scope {
    _Atomic int status; /* as a policy's, for the waits in this scope */
    int64_t timeout;    /* unless 0, it takes the place of the policy's */
    /* Returns the status, which is that of the first failure. */
    int (*fail)(struct wait_scope *scope, int code, const char *call, const char *text);
};

struct wait {
    struct wait_policy *policy;
    const char *call; /* NULL for a thread of ours that is merely idle */
    unsigned steps;   /* since the last useful work */
    uint32_t armed;   /* the doorbell's state as we armed it; 0 before the first sleep */
    int64_t patience;
    int64_t idle_since; /* set when spinning ends */
    int64_t deadline;   /* from the policy's timeout; 0 until the clock is first read */

    /* For the table of long waits, and the search for deadlocks. Either may be NULL. */
    wait_describer *describe;
    wait_dependencies *depends;
    const void *subject;
    struct wait_scope *scope; /* may be NULL */
    bool has_deadline, is_sleeper;
    bool polls;           /* it stands for a loop of the program's own */
    int64_t tested_after; /* the condition has been tested since this time */
    /* The wait is for a thread of this process, so it goes on after the instance has failed. */
    bool outlasts_failure;
    _Atomic int64_t *shown; /* cleared when the wait ends */
};

static inline struct wait wait_begin(struct wait_policy *policy, const char *call)
{
    return (struct wait){.policy = policy, .call = call};
}

static inline void wait_describe(struct wait *wait, wait_describer *describe, const void *subject)
{
    wait->describe = describe;
    wait->subject = subject;
}

static inline int64_t wait_timeout(const struct wait *wait)
{
    return UNLIKELY(wait->scope) && wait->scope->timeout ? wait->scope->timeout
                                                         : wait->policy->timeout;
}

/* When this thread first gave up spinning, since whoever times a call has cleared this. */
extern THREAD_LOCAL int64_t wait_idled_at __attribute__((visibility("hidden")));

/* Passes a little time. Returns 0, and the caller tests its condition again; or the status of the
 * policy or the scope, and the caller gives up. */
int wait_step(struct wait *wait);

/* For a test that failed and may be repeated: lets other threads on this core run, if any want to.
 * It sleeps only between tests that follow each other at once, and then briefly. */
void wait_poll(struct wait_policy *policy);

/* For a test that succeeded: the next one that fails begins a new wait. */
static inline void wait_poll_end(void) { scheduler_waits++; }

void wait_leave_sleep(struct wait *wait);

static inline void wait_end(struct wait *wait)
{
    if (UNLIKELY(wait->armed))
        wait_leave_sleep(wait);
    wait->deadline = 0;
}

/* Gives 0 once the condition holds, or the status with which the wait gave up. */
#define WAIT_UNTIL(wait, condition)                                                                \
    ({                                                                                             \
        int status_ = 0;                                                                           \
        while (!(condition) && LIKELY(!(status_ = wait_step(wait)))) {}                            \
        wait_end(wait);                                                                            \
        status_;                                                                                   \
    })

/* A call that some thread of this process is asleep in, or NULL. */
const char *wait_sleeping_call(void);

void doorbell_wake(struct doorbell *doorbell);

static inline void doorbell_ring(struct doorbell *doorbell)
{
    if (UNLIKELY(atomic_load_explicit(&doorbell->state, memory_order_relaxed) & 1))
        doorbell_wake(doorbell);
}

/* Cannot miss a sleeper, so its policy may sleep for long. */
static inline void doorbell_ring_surely(struct doorbell *doorbell)
{
    /* Pairs with the update that arms it: we see it armed, or the sleeper sees our stores. */
    if (atomic_fetch_add(&doorbell->state, 0) & 1)
        doorbell_wake(doorbell);
}
