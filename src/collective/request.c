#include "collective/request.h"

#include "base/system.h"
#include "collective/message.h"
#include "collective/queue.h"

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
#define TEST_ROUNDS 4

__attribute__((noinline)) static bool advance(struct progress *progress)
{
    if ((!atomic_load_explicit(&progress->queued, memory_order_relaxed) &&
         !messages_have_work(progress->messages)) ||
        pthread_mutex_trylock(&progress->lock))
        return false;
    bool moved = !instance_status(progress->instance) && queues_advance(progress);
    moved |= !instance_status(progress->instance) && messages_advance(progress->messages);
    pthread_mutex_unlock(&progress->lock);
    return moved;
}

/* Every wait of the program calls this. */
static bool help(struct instance *instance)
{
    struct progress *progress = &instance->teams->progress;
    if (atomic_load_explicit(&progress->pending, memory_order_relaxed))
        atomic_store_explicit(&progress->polled, true, memory_order_relaxed);
    else if (LIKELY(!messages_have_work(progress->messages)))
        return false;
    return advance(progress);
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

static bool is_needed(const struct progress *progress)
{
    return progress->pending && !progress->stopping && !instance_status(progress->instance);
}

static void take_charge(struct progress *progress)
{
    struct instance *instance = progress->instance;
    struct thread_policy waiting = {
        {.doorbell = instance->policy.doorbell,
         .longest_sleep = LONGEST_SLEEP,
         .help = instance->transport ? thread_help : NULL,
         .before_sleep = instance->transport ? thread_before_sleep : NULL},
        instance->transport};
    while (is_needed(progress) && !progress->polled) {
        struct wait wait = wait_begin(&waiting.policy, NULL);
        WAIT_UNTIL(&wait, !is_needed(progress) || progress->polled || advance(progress));
    }
    if (instance->transport && !progress->polled)
        transport_hand_over(instance->transport);
}

static void *thread_run(void *argument)
{
    struct progress *progress = argument;
    struct wait_policy idle = wait_policy_sleepy(&progress->doorbell);
    int64_t span = SHORTEST_NAP;
    for (int idle_naps = 0; !progress->stopping;) {
        idle_naps =
            atomic_exchange(&progress->stirred, false) || is_needed(progress) ? 0 : idle_naps + 1;
        if (!atomic_exchange(&progress->polled, false) && is_needed(progress)) {
            take_charge(progress);
            span = SHORTEST_NAP;
        } else if (span < LONGEST_NAP) {
            span += NAP_GROWTH;
        }
        if (idle_naps < IDLE_NAPS_MOST) {
            struct timespec nap = clock_timespec(span);
            nanosleep(&nap, NULL);
        } else {
            struct wait wait = wait_begin(&idle, NULL);
            WAIT_UNTIL(&wait, progress->stirred || progress->stopping);
        }
    }
    return NULL;
}

void progress_open(struct progress *progress, struct instance *instance)
{
    progress->instance = instance;
    pthread_mutex_init(&progress->lock, NULL);
    progress->messages = messages_open(progress);
    instance->help = help;
}

void progress_stop(struct progress *progress)
{
    pthread_mutex_lock(&progress->lock);
    bool joins = progress->has_thread && !progress->stopping;
    progress->stopping = true;
    pthread_mutex_unlock(&progress->lock);
    if (!joins)
        return;
    doorbell_ring_surely(&progress->doorbell);
    doorbell_ring_surely(progress->instance->policy.doorbell);
    pthread_join(progress->thread, NULL);
}

void progress_close(struct progress *progress)
{
    progress->instance->help = NULL;
    for (struct request *request = LIST_FIRST(&progress->handles), *next; request; request = next) {
        next = LIST_NEXT(request, entry);
        free(request->tool);
        free(request);
    }
    messages_close(progress->messages);
}

int request_publish(struct request *request)
{
    struct progress *progress = &request->instance->teams->progress;
    if (!progress->has_thread && !progress->stopping) {
        int status =
            system_thread_start(&progress->thread, "isomem-requests", thread_run, progress);
        if (status)
            return failure_raise(request->instance, -status, request->call, "%s", error_text());
        progress->has_thread = true;
    }
    request->is_handle = true;
    LIST_INSERT_HEAD(&progress->handles, request, entry);
    progress->pending++;
    progress->stirred = true;
    doorbell_ring_surely(&progress->doorbell);
    return 0;
}

void request_complete(struct request *request, int status)
{
    struct instance *instance = request->instance;
    if (request->is_handle)
        instance->teams->progress.pending--;
    request->status = status;
    /* Pairs with the load in is_done(). */
    atomic_store_explicit(&request->done, true, memory_order_release);
    doorbell_ring(instance->policy.doorbell);
}

static bool is_done(struct request *request)
{
    if (request->ops->poll && !request->done)
        request->ops->poll(request);
    return request->done;
}

static int give_up(struct request *request, int status)
{
    struct progress *progress = &request->instance->teams->progress;
    pthread_mutex_lock(&progress->lock);
    if (!request->done) {
        request->ops->abandon(request);
        request_complete(request, status);
    }
    pthread_mutex_unlock(&progress->lock);
    return request->status;
}

static int request_test(struct request *request, const char *call)
{
    struct instance *instance = request->instance;
    int rounds = 0;
    while (rounds < TEST_ROUNDS && !is_done(request) && advance(&instance->teams->progress))
        rounds++;
    if (!rounds && !request->done)
        instance_poll(instance, call);
    if (is_done(request))
        return request->status;
    int status = instance_status(instance);
    return status ? give_up(request, status) : -EINPROGRESS;
}

static const void *describe(const void *subject, char *text, size_t room)
{
    const struct request *request = subject;
    struct progress *progress = &request->instance->teams->progress;
    pthread_mutex_lock(&progress->lock);
    const void *object = request->done ? NULL : request->ops->describe(request, text, room);
    pthread_mutex_unlock(&progress->lock);
    return object;
}

int request_wait(struct request *request, int64_t timeout, const char *call)
{
    if (timeout < 0)
        return request_test(request, call);
    int64_t deadline = timeout ? clock_now() + timeout : 0;
    struct wait wait = instance_wait(request->instance, call);
    wait_describe(&wait, describe, request);
    wait.has_deadline = timeout;
    int status = WAIT_UNTIL(&wait, is_done(request) || (timeout && clock_now() > deadline));
    if (status)
        return give_up(request, status);
    if (request->done)
        return request->status;
    char missing[ERROR_TEXT_MAX / 2] = "";
    describe(request, missing, sizeof missing);
    return error_set(ETIME, "%s is not complete: %s", request->call, missing);
}

int request_finish_direct(struct request **handle, int64_t timeout, const char *call)
{
    struct request *request = *handle;
    int status = request_wait(request, timeout, call);
    if (!request->done)
        return status;
    status = request->status;
    *handle = NULL;
    struct progress *progress = &request->instance->teams->progress;
    pthread_mutex_lock(&progress->lock);
    LIST_REMOVE(request, entry);
    pthread_mutex_unlock(&progress->lock);
    free(request->tool);
    request->instance->ops->free_handle(request->instance, request, "request", call);
    return status;
}
