#include "kernel/notify.h"

#include "core/poll.h"

#include <errno.h>

struct notify_wait {
    struct notify *notify;
    struct stream *stream;
    int64_t timeout;
    const char *call;
};

void notify_record_direct(struct notify *notify, struct context *context, const char *call)
{
    struct instance *instance = context->instance;
    struct work_request work = {.word = (void *)&notify->recorded,
                                .op = {ATOMIC_ADD, sizeof notify->recorded, 1, 0},
                                .doorbell = instance->policy.doorbell};
    if (instance_status(instance))
        return;
    notify->instance = instance;
    notify->context = context;
    if (instance->transport)
        transport_push(instance->transport);
    if (ring_is_idle(&context->ring)) {
        atomic_apply(work.word, &work.op);
        doorbell_ring(work.doorbell);
    } else {
        context_queue(context, &work, true, call);
    }
}

static bool notify_take(struct notify *notify)
{
    uint64_t recorded = notify->recorded;
    return recorded && atomic_compare_exchange_strong(&notify->recorded, &recorded, recorded - 1);
}

static const void *notify_describe(const void *subject, char *text, size_t room)
{
    (void)subject;
    snprintf(text, room, "the notify has not been recorded");
    return NULL;
}

/* The recorder must not block, so the waiter completes what went over the network. A context that
 * has been destroyed since is complete already. */
static int notify_flush(const struct notify *notify, const char *call)
{
    struct instance *instance = notify->instance;
    struct context *context = notify->context, *live;
    if (!instance->live || !instance->transport)
        return 0;
    if (context == &instance->context)
        return transport_flush(context->network, TRANSPORT_ALL_PES, call);
    mutex_lock(&instance->lock);
    LIST_FOREACH (live, &instance->contexts, entry)
        if (live == context)
            break;
    int status = live ? transport_flush(live->network, TRANSPORT_ALL_PES, call) : 0;
    mutex_unlock(&instance->lock);
    return status;
}

static int notify_await(const struct notify_wait *what)
{
    struct instance *instance = instance_current(what->call);
    int64_t deadline = clock_deadline(what->timeout);
    struct wait wait = instance_wait(instance, what->call);
    wait.has_deadline = what->timeout;
    wait_describe(&wait, notify_describe, NULL);
    bool taken = false;
    int status = instance_status(instance)
                     ?: WAIT_UNTIL(&wait, (taken = notify_take(what->notify)) ||
                                              (what->timeout && clock_now() >= deadline));
    if (status)
        return status;
    if (!taken) {
        poll_timed_out(instance, &wait, deadline - what->timeout);
        return error_report(what->call, error_set(ETIME,
                                                  "the notify was not recorded within %g s; "
                                                  "check that a kernel records this one",
                                                  (double)what->timeout / SECOND));
    }
    poll_end();
    OPS_EVENT(instance->ops, acquire, what->notify);
    return notify_flush(what->notify, what->call);
}

static void notify_await_on_stream(void *arguments)
{
    const struct notify_wait *what = arguments;
    int status = notify_await(what);
    if (status)
        stream_fail(what->stream, status);
}

int notify_wait(struct notify *notify, struct stream *stream, int64_t timeout, const char *call)
{
    struct notify_wait what = {notify, stream, timeout, call};
    if (!stream)
        return notify_await(&what);
    stream_launch(stream, 1, notify_await_on_stream, &what, sizeof what, call);
    return instance_status(instance_current(call));
}
