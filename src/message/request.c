#include "message/request.h"

#include "base/system.h"
#include "core/poll.h"
#include "core/stale.h"
#include "message/farewell.h"

#include <errno.h>
#include <stdlib.h>

/* Waking a thread costs more than a small collective. So for a while after each request it looks
 * in by itself, and takes over if the program is not making progress. Each look disturbs a core
 * that computes, so they grow rarer while none is needed (examples/python/decode.py). */
#define SHORTEST_NAP (500 * MICROSECOND)
#define LONGEST_NAP (4 * MILLISECOND)
#define NAP_GROWTH (50 * MICROSECOND)
#define IDLE_NAPS_MOST 20
#define LONGEST_SLEEP (10 * MILLISECOND)
/* How much of the work a test does, in rounds. */
#define TEST_ROUNDS 32

/* ---- Progress ---- */

static bool advance(struct requests *requests)
{
    bool moved = messages_progress(requests->instance->messages);
    if (UNLIKELY(atomic_load_explicit(&requests->instance->has_outlived, memory_order_relaxed)))
        moved = moved || farewell_mend_inbox(requests->instance->messages);
    if (LIKELY(!atomic_load_explicit(&requests->queued, memory_order_relaxed)) ||
        !mutex_try(&requests->lock))
        return moved;
    if (!instance_status(requests->instance) && requests->queues->advance(requests)) {
        requests->moves++;
        moved = true;
    }
    mutex_unlock(&requests->lock);
    return moved;
}

/* Every wait of the program calls this. */
static bool help(struct instance *instance)
{
    struct requests *requests = instance->requests;
    if (!atomic_load_explicit(&requests->polled, memory_order_relaxed))
        atomic_store_explicit(&requests->polled, true, memory_order_relaxed);
    return advance(requests);
}

/* What the thread waits with while it is in charge. */
struct thread_policy {
    struct wait_policy policy;
    struct transport *transport;
};

static bool thread_help(struct wait_policy *policy)
{
    return transport_progress(((struct thread_policy *)policy)->transport);
}

static void thread_before_sleep(struct wait_policy *policy, struct wait *wait, int64_t now)
{
    (void)wait, (void)now;
    transport_hand_over(((struct thread_policy *)policy)->transport);
}

/* A thread of the program that sleeps in a wait wakes for all that our thread would. */
static bool is_needed(const struct requests *requests)
{
    const struct instance *instance = requests->instance;
    return (requests->pending || messages_have_backlog(instance->messages)) &&
           !instance->policy.sleepers && !requests->stopping && !instance_status(instance);
}

static void on_last_sleeper(struct wait_policy *policy)
{
    struct instance *instance = CONTAINER_OF(policy, struct instance, policy);
    if (is_needed(instance->requests))
        requests_stir(instance->requests);
}

static void take_charge(struct requests *requests)
{
    struct instance *instance = requests->instance;
    struct thread_policy waiting = {
        {.doorbell = instance->policy.doorbell,
         .longest_sleep = LONGEST_SLEEP,
         .help = instance->transport ? thread_help : NULL,
         .before_sleep = instance->transport ? thread_before_sleep : NULL},
        instance->transport};
    while (is_needed(requests) && !requests->polled) {
        struct wait wait = wait_begin(&waiting.policy, NULL);
        WAIT_UNTIL(&wait, !is_needed(requests) || requests->polled || advance(requests));
    }
    if (instance->transport && !requests->polled)
        transport_hand_over(instance->transport);
}

static void *thread_run(void *argument)
{
    struct requests *requests = argument;
    struct wait_policy idle = wait_policy_sleepy(&requests->doorbell);
    int64_t span = SHORTEST_NAP;
    for (int idle_naps = 0; !requests->stopping;) {
        idle_naps =
            atomic_exchange(&requests->stirred, false) || is_needed(requests) ? 0 : idle_naps + 1;
        if (!atomic_exchange(&requests->polled, false) && is_needed(requests)) {
            take_charge(requests);
            span = SHORTEST_NAP;
        } else if (span < LONGEST_NAP) {
            span += NAP_GROWTH;
        }
        if (idle_naps < IDLE_NAPS_MOST) {
            clock_sleep(span);
        } else {
            struct wait wait = wait_begin(&idle, NULL);
            WAIT_UNTIL(&wait, requests->stirred || requests->stopping);
        }
    }
    return NULL;
}

__attribute__((noinline)) static void start_thread(struct requests *requests)
{
    pthread_mutex_lock(&requests->starting);
    bool starts = !requests->has_thread && !requests->stopping;
    int status =
        starts ? system_thread_start(&requests->thread, "isomem-requests", thread_run, requests)
               : 0;
    requests->has_thread |= starts && !status;
    pthread_mutex_unlock(&requests->starting);
    if (status)
        failure_raise(requests->instance, -status, "request", "%s", error_text());
}

void requests_stir(struct requests *requests)
{
    if (UNLIKELY(!requests->has_thread))
        start_thread(requests);
    if (!atomic_load_explicit(&requests->stirred, memory_order_relaxed) &&
        !atomic_exchange(&requests->stirred, true))
        doorbell_ring_surely(&requests->doorbell);
}

void requests_open(struct instance *instance)
{
    struct requests *requests = instance->requests = error_calloc(1, sizeof *requests, "init");
    requests->instance = instance;
    mutex_init(&requests->lock);
    pthread_mutex_init(&requests->starting, NULL);
    instance->help = help;
    instance->policy.on_last_sleeper = on_last_sleeper;
}

void requests_stop(struct instance *instance)
{
    struct requests *requests = instance->requests;
    if (!requests)
        return;
    pthread_mutex_lock(&requests->starting);
    bool joins = requests->has_thread && !requests->stopping;
    requests->stopping = true;
    pthread_mutex_unlock(&requests->starting);
    if (!joins)
        return;
    doorbell_ring_surely(&requests->doorbell);
    doorbell_ring_surely(instance->policy.doorbell);
    pthread_join(requests->thread, NULL);
}

static void release(struct request *request)
{
    free(request->tool);
    if (request->ops->release)
        request->ops->release(request);
}

void requests_close(struct instance *instance)
{
    struct requests *requests = instance->requests;
    if (!requests)
        return;
    instance->help = NULL;
    instance->policy.on_last_sleeper = NULL;
    for (struct request *request = LIST_FIRST(&requests->handles), *next; request; request = next) {
        next = LIST_NEXT(request, entry);
        release(request);
        stale_bury(instance, request);
    }
    pool_clear(&requests->pool);
    free(requests);
}

uint64_t requests_activity(struct requests *requests, struct dependencies *dependencies)
{
    mutex_lock(&requests->lock);
    bool has_queues = requests->queued && !requests->instance->policy.status;
    uint64_t moves = requests->moves += has_queues && requests->queues->advance(requests);
    if (has_queues && dependencies && !requests->instance->policy.status)
        requests->queues->depends(requests, dependencies);
    mutex_unlock(&requests->lock);
    return moves;
}

/* ---- Handles and their buffers ---- */

void *request_make(struct requests *requests, const struct request_ops *ops, size_t bytes,
                   size_t claims, const char *call)
{
    size_t record_bytes = bytes + claims * sizeof(struct claim_node);
    struct request *request = pool_take(&requests->pool, record_bytes);
    *request = (struct request){ops, requests->instance, call, .record_bytes = record_bytes,
                                .claims = (struct claim_node *)((char *)request + bytes)};
    LIST_INSERT_HEAD(&requests->handles, request, entry);
    requests->pending++;
    requests_stir(requests);
    return request;
}

int request_claim(struct requests *requests, struct request *request, const void *dest,
                  size_t bytes, const void *queue, const char *call)
{
    uintptr_t start = (uintptr_t)dest;
    if (!bytes)
        return 0;
    const struct claim_node *other = claims_find(requests->claims, start, start + bytes, queue);
    if (other)
        return failure_raise(
            requests->instance, EINVAL, call,
            "dest %p (%zu bytes) overlaps the dest %p (%zu bytes) of an open request of %s, so "
            "one would spoil the other; wait for that request first, or give each its own buffer",
            dest, bytes, (void *)other->start, other->end - other->start, other->request->call);
    if (request) {
        struct claim_node *claim = &request->claims[request->claim_count++];
        *claim = (struct claim_node){start, start + bytes, request, .queue = queue};
        requests->claims = claims_add(requests->claims, claim);
    }
    return 0;
}

int requests_check_free(struct requests *requests, const void *block, size_t bytes,
                        const char *call)
{
    mutex_lock(&requests->lock);
    const struct claim_node *claim =
        claims_find(requests->claims, (uintptr_t)block, (uintptr_t)block + bytes, NULL);
    const struct request *user = claim ? claim->request : NULL, *request;
    LIST_FOREACH (request, &requests->handles, entry)
        if (!user && !request->done &&
            buffers_overlap(block, bytes, (void *)request->source.start, request->source.bytes))
            user = request;
    const char *user_call = user ? user->call : NULL;
    mutex_unlock(&requests->lock);
    return !user_call ? 0
                      : failure_raise(requests->instance, EINVAL, call,
                                      "the block %p holds the %s of an open request of %s; wait "
                                      "for that request first",
                                      block, claim ? "dest" : "source", user_call);
}

static void unlist(struct requests *requests, struct request *request)
{
    while (request->claim_count)
        requests->claims =
            claims_remove(requests->claims, &request->claims[--request->claim_count]);
    LIST_REMOVE(request, entry);
}

void request_discard(struct request *request)
{
    struct requests *requests = request->instance->requests;
    requests->pending--;
    unlist(requests, request);
    pool_give(&requests->pool, request, request->record_bytes);
}

/* ---- Finishing ---- */

void request_complete(struct request *request, int status)
{
    struct instance *instance = request->instance;
    if (request->record_bytes)
        instance->requests->pending--;
    request->status = status;
    atomic_store_explicit(&request->done, true, memory_order_release);
    doorbell_ring(instance->policy.doorbell);
}

int request_result(const struct request *request)
{
    if (LIKELY(request->status != -ESRCH) || instance_status(request->instance))
        return request->status;
    char missing[ERROR_TEXT_MAX / 2] = "";
    request->ops->describe(request, missing, sizeof missing);
    return error_set(ESRCH, "%s needs a PE that has left or is lost: %s", request->call, missing);
}

static bool is_over(struct request *request)
{
    if (UNLIKELY(request->instance->outlives) && !request->done && request->ops->cut)
        request->ops->cut(request);
    return request->done;
}

static int give_up(struct request *request)
{
    struct requests *requests = request->instance->requests;
    mutex_lock(&requests->lock);
    int status = messages_halt(request->instance->messages);
    if (!request->done)
        request_complete(request, status);
    mutex_unlock(&requests->lock);
    return request->status;
}

static void request_depends(const void *subject, struct dependencies *dependencies)
{
    const struct request *request = subject;
    struct requests *requests = request->instance->requests;
    mutex_lock(&requests->lock);
    if (!request->done && !request->instance->policy.status)
        request->ops->depends(request, dependencies);
    mutex_unlock(&requests->lock);
}

/* A loop that polls one request may poll any of the others too. */
static void poll_depends(const void *subject, struct dependencies *dependencies)
{
    const struct request *request = subject;
    struct requests *requests = request->instance->requests;
    mutex_lock(&requests->lock);
    LIST_FOREACH (request, &requests->handles, entry)
        if (!request->done && !request->instance->policy.status)
            request->ops->depends(request, dependencies);
    mutex_unlock(&requests->lock);
}

static struct wait wait_for(struct request *request, int64_t timeout, const char *call)
{
    struct wait wait = instance_wait(request->instance, call);
    wait_describe(&wait, request->ops->describe, request);
    wait.depends = timeout ? poll_depends : request_depends;
    wait.has_deadline = timeout > 0;
    wait.scope = isolation_scope(request->isolation);
    return wait;
}

static bool try_to_abandon(struct request *request)
{
    if (!request->done && request->ops->abandon)
        request->ops->abandon(request);
    return request->done;
}

/* The instance or the request's team has failed. */
static int drain(struct request *request, const char *call)
{
    struct wait wait = instance_wait(request->instance, call);
    wait.has_deadline = true;
    return instance_status(request->instance) || WAIT_UNTIL(&wait, try_to_abandon(request))
               ? give_up(request)
               : request->status;
}

static int request_test(struct request *request, const char *call)
{
    struct instance *instance = request->instance;
    int rounds = 0;
    while (rounds < TEST_ROUNDS && !is_over(request) && help(instance))
        rounds++;
    if (isolation_status(request->isolation) && !instance_status(instance))
        try_to_abandon(request);
    if (!rounds && !request->done) {
        struct wait wait = wait_for(request, -1, call);
        poll_failed(instance, &wait);
    } else if (request->done) {
        poll_end();
    }
    return request->done               ? request->status
           : instance_status(instance) ? give_up(request)
                                       : -EINPROGRESS;
}

int request_wait(struct request *request, int64_t timeout, const char *call)
{
    if (timeout < 0)
        return request_test(request, call);
    int64_t deadline = timeout ? clock_now() + timeout : 0;
    struct wait wait = wait_for(request, timeout, call);
    if (WAIT_UNTIL(&wait, is_over(request) || (timeout && clock_now() > deadline)))
        return drain(request, call);
    if (request->done) {
        if (timeout)
            poll_end();
        return request->status;
    }
    poll_timed_out(request->instance, &wait, deadline - timeout);
    char missing[ERROR_TEXT_MAX / 2] = "";
    request->ops->describe(request, missing, sizeof missing);
    return error_set(ETIME, "%s is not complete: %s", request->call, missing);
}

int request_finish_direct(struct request **handle, int64_t timeout, const char *call)
{
    struct request *request = *handle;
    int status = request_wait(request, timeout, call);
    if (!request->done)
        return status;
    status = request_result(request);
    if (UNLIKELY(status) && isolation_status(request->isolation))
        request->isolation->was_seen = true;
    *handle = NULL;
    struct instance *instance = request->instance;
    release(request);
    mutex_lock(&instance->requests->lock);
    unlist(instance->requests, request);
    /* A tool may keep the address from being used again. */
    if (!instance->ops->retire_handle)
        pool_give(&instance->requests->pool, request, request->record_bytes);
    mutex_unlock(&instance->requests->lock);
    OPS_EVENT(instance->ops, retire_handle, instance, request, "request", call);
    return status;
}
