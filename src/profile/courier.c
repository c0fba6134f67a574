#include "profile/courier.h"

#include "base/system.h"
#include "message/message.h"
#include "profile/job.h"
#include "profile/summary.h"
#include "profile/trace.h"

#include <stdlib.h>

/* So often the trace is written. While messages are under way, the thread naps instead. */
#define PERIOD (25 * MILLISECOND)
#define NAP (200 * MICROSECOND)
/* A team's key is a hash, so none will have this one. */
#define KEY UINT64_C(0x70726f66696c6521)

struct courier {
    struct profiler *profiler;
    struct instance *instance;
    pthread_t thread;
    _Atomic bool has_thread, stopping;
    struct doorbell doorbell;
    struct message receive; /* PE 0's of anything, and the others' of their receipt */
    bool is_receiving;
    struct message send;
    char *sent;               /* the data of `send`; NULL if there is none under way */
    struct message *receipts; /* PE 0's, by PE */
    int64_t flushed_at, moved_at;
};

static bool has_failed(const struct courier *courier) { return courier->instance->policy.status; }

static bool lock(const struct courier *courier)
{
    return !has_failed(courier) && !messages_lock(courier->instance->messages);
}

static bool post(struct courier *courier, bool is_send, struct message *message, int pe, char *data,
                 size_t bytes)
{
    if ((is_send && instance_pe_has_left(courier->instance, pe, NULL)) || !lock(courier))
        return false;
    message_of(message, pe, KEY, 0, buffer_private(data), bytes);
    message->never_lends = is_send;
    (is_send ? message_send : message_receive)(courier->instance->messages, message);
    messages_unlock(courier->instance->messages);
    return true;
}

static void send_to_first(struct courier *courier, char *data, size_t bytes)
{
    if (post(courier, true, &courier->send, 0, data, bytes))
        courier->sent = data;
    else
        free(data);
}

static void take(struct courier *courier, struct message *message)
{
    struct profiler *profiler = courier->profiler;
    if (message->is_cut)
        return;
    if (message->data[message->total - 1] == SUMMARY_MARK) {
        job_add(profiler->job, message->pe, message->data);
        post(courier, true, &courier->receipts[message->pe], message->pe, NULL, 0);
    } else {
        trace_append(profiler->trace, message->data, message->total);
    }
    if (lock(courier)) {
        message_give_back(courier->instance->messages, message);
        messages_unlock(courier->instance->messages);
    }
}

/* PE 0 takes all that has come. */
static void receive_all(struct courier *courier)
{
    while (!has_failed(courier)) {
        if (!courier->is_receiving)
            courier->is_receiving =
                post(courier, false, &courier->receive, MESSAGE_ANY_PE, NULL, SIZE_MAX);
        if (!courier->is_receiving || !message_is_done(&courier->receive))
            return;
        courier->is_receiving = false;
        take(courier, &courier->receive);
        courier->moved_at = clock_now();
    }
}

static void flush_trace(struct courier *courier)
{
    size_t bytes;
    char *events = trace_flush(courier->profiler->trace, &bytes);
    if (events)
        send_to_first(courier, events, bytes);
    courier->flushed_at = clock_now();
}

/* The transport has a thread of its own, but a neighbour's messages move only when asked to. */
static void step(struct courier *courier)
{
    struct instance *instance = courier->instance;
    if (!has_failed(courier) && (!instance->pe || courier->sent || courier->is_receiving))
        messages_progress(instance->messages);
    if (!instance->pe)
        receive_all(courier);
    if (courier->sent && message_is_done(&courier->send)) {
        free(courier->sent);
        courier->sent = NULL;
        courier->moved_at = clock_now();
    }
}

static void *thread_run(void *argument)
{
    struct courier *courier = argument;
    struct wait_policy policy = wait_policy_sleepy(&courier->doorbell);
    struct wait wait = wait_begin(&policy, NULL);
    while (!courier->stopping) {
        step(courier);
        int64_t now = clock_now();
        if (!courier->sent && now - courier->flushed_at >= PERIOD)
            flush_trace(courier);
        bool is_busy =
            courier->instance->pe ? courier->sent != NULL : now - courier->moved_at < 10 * NAP;
        policy.longest_sleep = is_busy && !has_failed(courier) ? NAP : PERIOD;
        wait_step(&wait);
    }
    wait_end(&wait);
    return NULL;
}

int courier_start(struct profiler *profiler)
{
    struct instance *instance = profiler->instance;
    struct courier *courier = profiler->courier = error_calloc(1, sizeof *courier, "init");
    courier->profiler = profiler;
    courier->instance = instance;
    if (!instance->pe)
        courier->receipts = error_calloc((size_t)instance->npes, sizeof(struct message), "init");
    if (instance->pe && !profiler->trace)
        return 0;
    int status = system_thread_start(&courier->thread, "isomem-profile", thread_run, courier);
    courier->has_thread = !status;
    return status;
}

void courier_stop(struct courier *courier)
{
    if (!courier || !atomic_exchange(&courier->has_thread, false))
        return;
    courier->stopping = true;
    doorbell_ring_surely(&courier->doorbell);
    pthread_join(courier->thread, NULL);
}

/* Returns false if the instance fails first, or if nothing moves for too long. */
static bool await(struct courier *courier, bool (*is_over)(struct courier *), int64_t patience)
{
    struct instance *instance = courier->instance;
    struct wait_policy policy = {.doorbell = instance->policy.doorbell, .longest_sleep = 10 * NAP};
    struct wait wait = wait_begin(&policy, NULL);
    if (instance->transport && !has_failed(courier))
        transport_hand_over(instance->transport);
    courier->moved_at = clock_now();
    WAIT_UNTIL(&wait, (step(courier), is_over(courier)) || has_failed(courier) ||
                          instance_pe_has_left(instance, 0, NULL) ||
                          clock_now() - courier->moved_at >= patience);
    return is_over(courier);
}

static bool has_sent(struct courier *courier) { return !courier->sent; }

static bool has_receipt(struct courier *courier) { return message_is_done(&courier->receive); }

void courier_hand_in(struct courier *courier, int64_t patience)
{
    courier_stop(courier);
    if (!await(courier, has_sent, patience))
        return;
    flush_trace(courier);
    if (!await(courier, has_sent, patience))
        return;
    size_t bytes;
    char *summary = summary_make(courier->profiler, &bytes);
    courier->is_receiving = post(courier, false, &courier->receive, 0, NULL, 0);
    send_to_first(courier, summary, bytes);
    await(courier, has_receipt, patience);
}

/* A receipt may still wait for room in a neighbour's inbox. */
static bool has_all(struct courier *courier)
{
    const struct instance *instance = courier->instance;
    for (int pe = 1; pe < instance->npes; pe++)
        if (!(courier->profiler->job->pes[pe].has_come &&
              message_is_done(&courier->receipts[pe])) &&
            !instance_pe_has_left(instance, pe, NULL))
            return false;
    return !messages_have_backlog(instance->messages);
}

void courier_collect(struct courier *courier, int64_t patience)
{
    courier_stop(courier);
    await(courier, has_all, patience);
}

void courier_close(struct courier *courier)
{
    if (!courier)
        return;
    free(courier->sent);
    free(courier->receipts);
    free(courier);
}
