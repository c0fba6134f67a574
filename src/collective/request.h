/* Operations that go on after their call has returned, and what moves them on: any thread of the
 * program that waits in the library, and otherwise one thread of the instance. That thread starts
 * with the first request. */
#pragma once

#include "core/instance.h"

struct request;

struct request_ops {
    /* May be NULL. Completes the request if something outside has finished it. */
    void (*poll)(struct request *request);
    /* After the instance has failed: lets go of the program's buffers. */
    void (*abandon)(struct request *request);
    const void *(*describe)(const struct request *request, char *text, size_t room);
};

/* The start of a larger record. All its operations but `poll` run with the lock held. */
struct request {
    const struct request_ops *ops;
    struct instance *instance;
    const char *call;
    bool is_handle; /* the program holds it, so it is on the heap */
    _Atomic bool done;
    int status;
    void *tool; /* belongs to a tool; free() releases it */
    LIST_ENTRY(request) entry;
};

struct progress {
    struct instance *instance;
    /* Guards requests, the teams' queues and messages. Once the instance has failed none of those
     * lists is read again, so a request may then go without leaving them. */
    pthread_mutex_t lock;
    LIST_HEAD(, request) handles;
    _Atomic int pending;  /* handles that are not done */
    _Atomic int queued;   /* collectives among them */
    _Atomic bool polled;  /* a thread of the program has been making progress itself */
    _Atomic bool stirred; /* a request has been made lately */
    LIST_HEAD(, team) busy_teams;
    struct messages *messages;

    pthread_t thread;
    bool has_thread;
    _Atomic bool stopping;
    struct doorbell doorbell; /* on which the thread sleeps while it has nothing to do */
};

void progress_open(struct progress *progress, struct instance *instance);

/* Ends the thread. Requests then move only while the program waits. */
void progress_stop(struct progress *progress);

/* Frees the requests that the program still holds. */
void progress_close(struct progress *progress);

/* Makes a handle of a record from malloc(). The lock is held. */
int request_publish(struct request *request);

/* The lock is held. The owner may free the request at once. */
void request_complete(struct request *request, int status);

/* Gives the request's status once it is done. Otherwise it gives -ETIME and an error text, or with
 * a negative timeout -EINPROGRESS at once. A timeout of 0 nanoseconds is none. */
int request_wait(struct request *request, int64_t timeout, const char *call);

/* The same for a handle. One that is done is freed, and set to NULL. */
static inline int request_finish(struct request **handle, int64_t timeout, const char *call)
{
    return (*handle)->instance->ops->request_finish(handle, timeout, call);
}

__typeof__(request_finish) request_finish_direct;
