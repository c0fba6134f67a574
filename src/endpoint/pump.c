#include "endpoint/pump.h"

#include "base/error.h"
#include "base/system.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#define NAP MILLISECOND
/* How often the thread looks at what cannot wake it. */
#define UNWATCHED_PAUSE (50 * MICROSECOND)
/* Idle turns before the first yield: longer than a small request takes (endpointbench: write_4k).
 */
#define SPIN_TURNS 64
/* How long a thread stays awake after the last work. Waking it costs a tenth of this. */
#define PATIENCE (300 * MICROSECOND)

void pump_lock(struct pump *pump)
{
    if (LIKELY(mutex_try(&pump->lock)))
        return;
    pump->contenders++;
    mutex_lock(&pump->lock);
    pump->contenders--;
}

bool pump_try_turn(struct pump *pump)
{
    if (pump->contenders || !mutex_try(&pump->lock))
        return false;
    bool moved = pump->turn(pump);
    pump_unlock(pump);
    return moved;
}

/* A stretch of turns in which nothing has happened. */
struct lull {
    unsigned turns;
    int64_t since;
};

/* Passes a little time. Returns false if the thread should sleep instead. */
static bool lull_goes_on(struct lull *lull)
{
    if (++lull->turns < SPIN_TURNS && !scheduler_core_is_shared) {
        cpu_relax();
        return true;
    }
    int64_t now = clock_now();
    if (!lull->since) {
        lull->since = now;
        scheduler_waits++;
    }
    int64_t idle = now - lull->since;
    return idle < PATIENCE && (scheduler_yield(now, 1) || scheduler_may_spin(idle));
}

/* ---- The thread ---- */

static void check_alarm(const struct pump *pump)
{
    if (system_descriptor_check(pump->alarm, "means of waking an endpoint's thread"))
        error_fatal("endpoint", "%s", error_text());
}

static void sound_alarm(const struct pump *pump)
{
    check_alarm(pump);
    eventfd_write(pump->alarm, 1);
}

/* A span of 0 means no limit. */
static void rest(struct pump *pump, int descriptor, int64_t span)
{
    struct pollfd sources[] = {{pump->alarm, POLLIN, 0}, {descriptor, POLLIN, 0}};
    struct timespec timeout = clock_timespec(span);
    ppoll(sources, COUNT_OF(sources), span ? &timeout : NULL, NULL);
    pump->state = PUMP_RUNS;
    if (sources[0].revents) {
        check_alarm(pump);
        eventfd_read(pump->alarm, &(eventfd_t){0});
    }
}

/* Returns true if there was work after all. */
static bool watch_wire(struct pump *pump)
{
    bool needs_polls = false;
    pump_lock(pump);
    int descriptor = pump->turn(pump) ? -1 : wire_links_arm(pump->wire, &needs_polls);
    int64_t span = pump->unwatched ? UNWATCHED_PAUSE : needs_polls ? 10 * NAP : 0;
    /* Set under the lock, so whoever leaves work next sees that we must be woken. */
    if (descriptor >= 0)
        pump->state = PUMP_SLEEPS;
    pump_unlock(pump);
    if (descriptor >= 0)
        rest(pump, descriptor, span);
    return descriptor < 0;
}

static bool callers_take_turns(struct pump *pump)
{
    if (!pump->waiters && !pump->was_waited_on)
        return false;
    /* A nap is announced first, so that a caller who stops either sees it or is seen. */
    pump->state = PUMP_NAPS;
    if (atomic_exchange(&pump->was_waited_on, false) || pump->waiters)
        return true;
    pump->state = PUMP_RUNS;
    return false;
}

static void *run_thread(void *argument)
{
    struct pump *pump = argument;
    for (struct lull lull = {0}; !pump->is_stopping;) {
        if (callers_take_turns(pump))
            rest(pump, -1, NAP);
        else if (pump_try_turn(pump) || (!lull_goes_on(&lull) && watch_wire(pump)))
            lull = (struct lull){0};
    }
    return NULL;
}

void pump_remind(struct pump *pump, bool at_once)
{
    if (at_once)
        pump->was_waited_on = false;
    enum pump_state state = pump->state;
    if ((state == PUMP_SLEEPS || (at_once && state == PUMP_NAPS)) &&
        atomic_compare_exchange_strong(&pump->state, &state, PUMP_RUNS))
        sound_alarm(pump);
}

/* ---- Callers that wait ---- */

void pump_sleep_while(struct pump *pump, const _Atomic int *word, int value, int64_t deadline)
{
    struct wait_policy policy = wait_policy_sleepy(&pump->doorbell);
    struct wait wait = wait_begin(&policy, NULL);
    for (int64_t now; *word == value && (now = clock_now()) < deadline;) {
        policy.longest_sleep = clock_earlier(deadline - now, 60 * SECOND);
        wait_step(&wait);
    }
    wait_end(&wait);
}

void pump_drive_while(struct pump *pump, const _Atomic int *word, int value, int64_t deadline)
{
    bool is_tired = false;
    pump->waiters++;
    atomic_store_explicit(&pump->was_waited_on, true, memory_order_relaxed);
    for (struct lull lull = {0}; *word == value && !is_tired;) {
        if (pump_try_turn(pump))
            lull = (struct lull){0};
        else
            is_tired = !lull_goes_on(&lull);
        if (deadline != NEVER && clock_now() >= deadline)
            break;
    }
    pump->waiters--;
    /* Our turns may have taken links out of what a sleeping thread watches. */
    pump_remind(pump, is_tired);
    if (is_tired)
        pump_sleep_while(pump, word, value, deadline);
}

/* ---- Opening and closing ---- */

int pump_open(struct pump *pump, const struct link_plan *plan, bool (*turn)(struct pump *pump),
              const char *name, struct link_address *address)
{
    mutex_init(&pump->lock);
    pump->turn = turn;
    if ((pump->alarm = system_descriptor_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) < 0)
        return error_set_errno("cannot create an endpoint");
    int status = wire_links_open(plan, &pump->wire, address)
                     ?: system_thread_start(&pump->thread, name, run_thread, pump);
    pump->has_thread = !status;
    return status;
}

void pump_stop(struct pump *pump)
{
    if (!pump->has_thread)
        return;
    pump->is_stopping = true;
    sound_alarm(pump);
    pthread_join(pump->thread, NULL);
}

void pump_close(struct pump *pump)
{
    if (!pump->turn)
        return;
    helper_stop(&pump->helper);
    if (pump->wire)
        wire_links_close(pump->wire);
    system_descriptor_close(pump->alarm);
    pool_clear(&pump->pool);
    mutex_destroy(&pump->lock);
}
