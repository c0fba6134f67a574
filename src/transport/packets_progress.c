/* Keeps packets moving, whether or not the program calls us.
 *
 * A caller that waits makes progress itself, which is much quicker than waking a thread. So the
 * thread naps while callers do that, watches the wire while they do not, and sleeps for good once
 * nothing is held either. */
#include "base/cancel.h"
#include "base/error.h"
#include "base/sanitizer.h"
#include "base/system.h"
#include "transport/packets.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

/* The longest that a small operation is held, and half the longest that nobody listens. */
#define TICK MILLISECOND
/* Each tick takes the core from a caller that is making progress itself, which costs it some
 * percent (peerbench: g). So a nap grows by one tick for every 16 in a row, up to this many. */
#define NAP_TICKS_MOST 4
#define NAPS_PER_TICK 16

int packets_lock(struct packets *packets)
{
    mutex_lock(packets->lock);
    if (LIKELY(!packets_status(packets)))
        return 0;
    mutex_unlock(packets->lock);
    return packets_halt(packets);
}

void packets_unlock(struct packets *packets)
{
    if (!TAILQ_EMPTY(&packets->ready))
        packets_dispatch(packets);
    mutex_unlock(packets->lock);
    if (UNLIKELY(packets->state == THREAD_SLEEPS))
        packets_remind(packets);
}

/* The lock is held. Returns true if anything happened. */
static bool turn(struct packets *packets, bool push)
{
    if (UNLIKELY(packets_status(packets)))
        return false;
    DEFER_CANCELLATION;
    if (push)
        packets_seal_burst(packets);
    packets_dispatch(packets);
    if (!packets->operations->progress(packets->wire))
        return false;
    packets_dispatch(packets);
    doorbell_ring(packets->base.plan.policy->doorbell);
    return true;
}

static bool take_turn(struct packets *packets, bool is_waiting)
{
    atomic_store_explicit(&packets->polled, true, memory_order_relaxed);
    if (!mutex_try(packets->lock))
        return false;
    bool moved = turn(packets, is_waiting);
    if (!is_waiting && packets->burst.since)
        packets->burst.since = clock_now(); /* this time was ours, and is no pause */
    mutex_unlock(packets->lock);
    /* Whatever we left half done, the thread must get to see. */
    if (UNLIKELY(moved && packets->state == THREAD_SLEEPS))
        packets_remind(packets);
    return moved;
}

bool packets_progress(struct transport *transport)
{
    struct packets *packets = packets_of(transport);
    if (UNLIKELY(packets_status(packets)))
        packets_halt(packets);
    return take_turn(packets, true);
}

void packets_listen(struct packets *packets) { take_turn(packets, false); }

void packets_push(struct transport *transport)
{
    struct packets *packets = packets_of(transport);
    if (!atomic_load_explicit(&packets->holding, memory_order_relaxed) || packets_lock(packets))
        return;
    packets_seal_burst(packets);
    packets_unlock(packets);
}

static void check_alarm(int alarm)
{
    if (system_descriptor_check(alarm, "means of waking its network thread"))
        error_fatal("network", "%s", error_text());
}

void packets_wake(struct packets *packets)
{
    DEFER_CANCELLATION;
    check_alarm(packets->alarm);
    eventfd_write(packets->alarm, 1);
}

/* Returns true if the thread was in that state, and the caller must now see that it wakes. */
static bool rouse_from(struct packets *packets, enum thread_state state)
{
    return atomic_compare_exchange_strong(&packets->state, &state, THREAD_WATCHES);
}

/* A thread that woke now would take the core from the caller, in the middle of its operations
 * (habitbench: flag_delay). */
void packets_remind(struct packets *packets)
{
    packets->reminded = true;
    if (!rouse_from(packets, THREAD_SLEEPS))
        return;
    check_alarm(packets->timer);
    timerfd_settime(packets->timer, 0, &(struct itimerspec){.it_value = clock_timespec(TICK)},
                    NULL);
}

void packets_hand_over(struct transport *transport)
{
    struct packets *packets = packets_of(transport);
    packets->polled = false;
    if (rouse_from(packets, THREAD_NAPS) || packets_status(packets))
        packets_wake(packets);
}

/* Returns false if there is more to do at once. Otherwise gives the descriptor to watch. */
static bool attend(struct packets *packets, bool recently_busy, int *descriptor)
{
    if (packets_status(packets))
        packets_halt(packets);
    mutex_lock(packets->lock);
    sanitizer_serve_network(true);
    bool busy = turn(packets, true);
    sanitizer_serve_network(false);
    bool needs_polls = false;
    if (!busy && packets->wire)
        busy = (*descriptor = packets->operations->arm(packets->wire, &needs_polls)) < 0;
    int64_t lost = packets->wire ? packets->lost.due : 0;
    /* Set under the lock, so whoever holds something next sees that we must be woken. */
    packets->state = busy || recently_busy || lost || needs_polls || packets->backlog
                         ? THREAD_WATCHES
                         : THREAD_SLEEPS;
    mutex_unlock(packets->lock);
    if (lost && clock_now() >= lost && !packets->on_trial)
        packets_report_loss(packets);
    return !busy;
}

void *packets_run_thread(void *argument)
{
    struct packets *packets = argument;
    for (size_t naps = 0; !packets->stopping;) {
        struct pollfd sources[] = {
            {-1, POLLIN, 0}, {packets->alarm, POLLIN, 0}, {packets->timer, POLLIN, 0}};
        /* A nap is announced first, so that a hand-over either sees it or is seen. */
        packets->state = THREAD_NAPS;
        /* Only this thread reports a loss, so it must not nap while a caller polls for ever. */
        if (atomic_exchange(&packets->polled, false) && !packets->lost.due) {
            packets_push(&packets->base);
            naps++;
        } else {
            naps = 0;
            packets->state = THREAD_WATCHES;
            if (!attend(packets, atomic_exchange(&packets->reminded, false), &sources[0].fd))
                continue;
        }
        struct timespec tick =
            clock_timespec((int64_t)size_min(1 + naps / NAPS_PER_TICK, NAP_TICKS_MOST) * TICK);
        ppoll(sources, COUNT_OF(sources), packets->state == THREAD_SLEEPS ? NULL : &tick, NULL);
        for (size_t i = 1; i < COUNT_OF(sources); i++) {
            if (sources[i].revents) {
                check_alarm(sources[i].fd);
                eventfd_read(sources[i].fd, &(eventfd_t){0});
            }
        }
    }
    return NULL;
}
