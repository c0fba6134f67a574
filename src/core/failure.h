/* What happens when an instance cannot go on: a PE is lost, PEs disagree in a collective, or a
 * deadline passes. The job ends, unless the program asked at init that errors be returned. Then the
 * instance's status is set for good, every wait gives up with it, and its callers pass it up. */
#pragma once

#include "base/error.h"
#include "base/wait.h"

#include <pthread.h>

struct instance;

/* How much the program has had of its instance's failure. What it has not looked at is reported
 * when it ends. */
enum failure_notice {
    FAILURE_UNNOTICED,
    FAILURE_MET,      /* one of its calls has given up */
    FAILURE_RETURNED, /* a call has returned the status, which programs often ignore */
    FAILURE_SEEN,     /* it has asked, or called something whose only result is a status */
};

struct failure {
    bool returns;              /* the program asked that errors be returned */
    int64_t wait_timeout;      /* 0: a wait may take any time */
    struct mutex lock;         /* also keeps the instance's bootstrap from being closed */
    char text[ERROR_TEXT_MAX]; /* the first reason; it holds still once the status is set */
    _Atomic enum failure_notice notice;
    _Atomic bool awaits_halt; /* the network may still use buffers while it tells of a failure */
};

/* Fails the scope with -code, on every PE. With no scope it fails the instance, or ends the job as
 * error_fatal() does. Returns the status, which is that of the first failure. */
int failure_raise_in(struct instance *instance, struct wait_scope *scope, int code,
                     const char *call, const char *format, ...) PRINTF_LIKE(5, 6)
    __attribute__((cold));

#define failure_raise(instance, ...) failure_raise_in(instance, NULL, __VA_ARGS__)

/* Fails an instance whose errors are returned, for a reason that the other PEs know already. */
void failure_record(struct instance *instance, int code, const char *text);

/* Where PEs may leave, the hub may be gone, and only the network can tell of a failure. This wakes
 * it, if the instance is live and has failed. */
void failure_spread(struct instance *instance);

/* Once the hub is gone, fails the instance with the cause that a neighbour has told, if any. */
void failure_heed_neighbours(struct instance *instance);

/* Adds a PE to those that are reported as lost, and returns true, unless it has left or may have.
 * `has_ended` says that its process is known to be gone, and not merely out of reach. */
bool failure_note_lost(struct instance *instance, int pe, bool has_ended);

/* These two raise the notice, and never lower it. The second acts on each instance that has failed
 * with `status`, since a stream or a request that never started belongs to none. From
 * FAILURE_RETURNED on they wait for the network to halt, as the program may then free any buffer.
 */
void failure_notice(struct instance *instance, enum failure_notice notice);
void failure_notice_status(int status, enum failure_notice notice) __attribute__((cold));

/* The slow way of instance_status(). */
int failure_meet(const struct instance *instance) __attribute__((cold));

/* Raises the failure of a wait that has taken longer than `wait_timeout`. */
void failure_time_out(struct wait_policy *policy, const struct wait *wait);
