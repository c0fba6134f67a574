/* Operations that go on after their call has returned, and what moves them on: any thread of the
 * program that waits in the library, and otherwise one thread of the instance. That thread starts
 * with the first request. */
#pragma once

#include "base/mutex.h"
#include "base/pool.h"
#include "message/claims.h"
#include "message/isolation.h"
#include "message/message.h"

struct request;

struct request_ops {
    /* For the waits on it, with the request as the subject. */
    wait_describer *describe;
    wait_dependencies *depends; /* runs with the lock of requests, if the request is not done */
    /* Tries to complete a request whose isolation has failed. NULL if progress does that. */
    void (*abandon)(struct request *request);
    /* Completes it with -ESRCH if it needs a PE that has been outlived. May be NULL. */
    void (*cut)(struct request *request);
    /* May be NULL. It runs before the record of a handle that has started is freed. */
    void (*release)(struct request *request);
};

/* What the profiler knows of a request that the program holds. */
struct profiled_request {
    struct rounds *rounds; /* of a collective's team; may be NULL */
    uint64_t round;
    int64_t started;
    size_t bytes;
    int pe;
    bool is_message;
};

/* The start of a larger record. */
struct request {
    const struct request_ops *ops;
    struct instance *instance;
    const char *call;
    struct isolation *isolation; /* of its team; may be NULL */
    _Atomic bool done;
    int status;
    void *tool; /* belongs to a tool; free() releases it */

    /* The rest is for a request that the program holds. */
    size_t record_bytes; /* 0 for any other */
    struct range source; /* which it reads */
    struct claim_node *claims;
    size_t claim_count;
    struct profiled_request profiled;
    LIST_ENTRY(request) entry;
};

struct requests;

/* The collectives that are queued on teams. The lock is held for each of these. */
struct request_queues {
    bool (*advance)(struct requests *requests); /* returns true if any moved */
    wait_describer *describe;                   /* the first of a team */
    wait_dependencies *depends;                 /* all of an instance's `requests` */
};

struct requests {
    struct instance *instance;
    /* Guards the handles and the teams' queues, and is taken before the lock of messages. Once the
     * instance has failed no queue is read again, so a request may then go without leaving it. */
    struct mutex lock;
    LIST_HEAD(, request) handles;
    struct claim_node *_Atomic claims;
    struct pool pool;
    _Atomic int pending; /* handles that are not done */
    _Atomic int queued;  /* collectives among them */
    const struct request_queues *queues;
    LIST_HEAD(, team) busy_teams;
    uint64_t moves;

    _Atomic bool polled;  /* a thread of the program has been making progress itself */
    _Atomic bool stirred; /* there has been new work lately */
    pthread_mutex_t starting;
    pthread_t thread;
    _Atomic bool has_thread, stopping;
    struct doorbell doorbell; /* on which the thread sleeps while it has nothing to do */
};

void requests_open(struct instance *instance);

/* Ends the thread. Requests then move only while the program waits. */
void requests_stop(struct instance *instance);

/* Frees the requests that the program still holds. */
void requests_close(struct instance *instance);

/* Says that there is work which must go on even if the program leaves the library. */
void requests_stir(struct requests *requests);

/* Moves the queued collectives on, and gives a count that grows whenever they move. Adds the PEs
 * that they wait for to `dependencies`, unless that is NULL. */
uint64_t requests_activity(struct requests *requests, struct dependencies *dependencies);

/* Fails the instance if a request reads or writes a block that is about to be freed. */
int requests_check_free(struct requests *requests, const void *block, size_t bytes,
                        const char *call);

/* ---- These need the lock. ---- */

/* A record for a handle, of which only the request is filled in. It has room for so many claims. */
void *request_make(struct requests *requests, const struct request_ops *ops, size_t bytes,
                   size_t claims, const char *call);

/* Fails the instance if another request writes any of the range. Otherwise `request`, unless it is
 * NULL, claims the range until the program has finished it. `queue` is as in a claim. */
int request_claim(struct requests *requests, struct request *request, const void *dest,
                  size_t bytes, const void *queue, const char *call);

/* Frees a handle that could not start. */
void request_discard(struct request *request);

/* ---- These do not. ---- */

/* The owner may free the request at once. */
void request_complete(struct request *request, int status);

/* Gives the status of a request that is done, with an error text if it was cut. */
int request_result(const struct request *request);

/* Gives the request's status once it is done. Otherwise it gives -ETIME and an error text, or with
 * a negative timeout -EINPROGRESS at once. A timeout of 0 nanoseconds is none. */
int request_wait(struct request *request, int64_t timeout, const char *call);

/* The same for a handle. One that is done is freed, and set to NULL. */
static inline int request_finish(struct request **handle, int64_t timeout, const char *call)
{
    return (*handle)->instance->ops->request_finish(handle, timeout, call);
}

__typeof__(request_finish) request_finish_direct;
