#include "base/wait.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A few microseconds: longer than any exchange between running cores (peerbench: barrier, lock). */
#define SPIN_STEPS 256
/* A yield costs a fifth of a sleep and its wake-up, so even a crowded machine tries some first
 * (peerbench: barrier, with 8 PEs on 2 cores). */
#define YIELD_STEPS 16
/* A store that rings no doorbell is seen at most this fraction of the wait late. */
#define SLEEP_FRACTION 16
#define SHORTEST_SLEEP (20 * MICROSECOND)
/* Tests this close together have no work between them, so the program is waiting. */
#define POLL_GAP_MOST (5 * MICROSECOND)
/* A program that tests many words in turn gets through some hundreds between two sleeps. */
#define POLL_AWAKE_LEAST (10 * MICROSECOND)

THREAD_LOCAL int64_t wait_idled_at;

static _Atomic(const char *) sleeping_call;

const char *wait_sleeping_call(void) { return atomic_load(&sleeping_call); }

void wait_depends_on_own_pe(const void *subject, struct dependencies *dependencies)
{
    (void)subject, (void)dependencies;
}

void wait_leave_sleep(struct wait *wait)
{
    if (wait->shown)
        *wait->shown = 0;
    wait->shown = NULL;
    if (wait->call)
        atomic_store(&sleeping_call, NULL);
    if (wait->is_sleeper && !--wait->policy->sleepers && wait->policy->on_last_sleeper)
        wait->policy->on_last_sleeper(wait->policy);
    wait->is_sleeper = false;
}

void doorbell_wake(struct doorbell *doorbell)
{
    uint32_t armed = atomic_load(&doorbell->state) | 1;
    if (atomic_compare_exchange_strong(&doorbell->state, &armed, armed + 1))
        syscall(SYS_futex, &doorbell->state, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void wait_sleep(struct wait *wait, int64_t now)
{
    struct wait_policy *policy = wait->policy;
    if (wait->call)
        atomic_store(&sleeping_call, wait->call);
    if (wait->call && !wait->is_sleeper) {
        wait->is_sleeper = true;
        policy->sleepers++;
    }
    /* A ring that came before the doorbell was armed is lost, so the caller must look again. */
    if (!wait->armed || atomic_load(&policy->doorbell->state) != wait->armed) {
        wait->armed = atomic_fetch_or(&policy->doorbell->state, 1) | 1;
        wait->tested_after = now;
        return;
    }
    if (policy->before_sleep)
        policy->before_sleep(policy, wait, now);
    wait->tested_after = now;

    int64_t span = (now - wait->idle_since) / SLEEP_FRACTION + SHORTEST_SLEEP;
    struct timespec timeout = clock_timespec(
        policy->rung_surely || span > policy->longest_sleep ? policy->longest_sleep : span);
    syscall(SYS_futex, &policy->doorbell->state, FUTEX_WAIT, wait->armed, &timeout, NULL,
            policy->rung_surely ? WAIT_TAG_IDLE : 0);
}

static void wait_check_timeout(struct wait *wait)
{
    struct wait_policy *policy = wait->policy;
    if (LIKELY(!wait_timeout(wait)) || !wait->call || wait->has_deadline || wait->outlasts_failure)
        return;
    if (!wait->deadline)
        wait->deadline = clock_deadline(wait_timeout(wait));
    else if (clock_now() > wait->deadline)
        policy->timed_out(policy, wait);
}

static void wait_pass_time(struct wait *wait)
{
    struct wait_policy *policy = wait->policy;
    if (policy->help && policy->help(policy)) {
        wait->steps = 0;
        wait_check_timeout(wait);
        return;
    }
    if (wait->steps == 0) {
        wait->patience = policy->patience ? policy->patience(policy) : 0;
        wait->steps = wait->patience && !scheduler_core_is_shared ? 0 : SPIN_STEPS;
    }
    if (wait->steps < SPIN_STEPS) {
        wait->steps++;
        cpu_relax();
        return;
    }

    wait_check_timeout(wait);
    int64_t now = clock_now();
    if (wait->steps == SPIN_STEPS) {
        wait->idle_since = now;
        wait_idled_at = wait_idled_at ?: now;
        scheduler_waits++;
    }
    bool early = wait->steps < SPIN_STEPS + YIELD_STEPS;
    wait->steps += early;
    int64_t idle = now - wait->idle_since;
    bool patient = idle < wait->patience;
    if ((patient || (early && !policy->rung_surely)) &&
        scheduler_yield(now, policy->crowd ? policy->crowd(policy) : 1))
        return;
    if (patient && scheduler_may_spin(idle))
        cpu_relax();
    else
        wait_sleep(wait, now);
}

int wait_step(struct wait *wait)
{
    int status = wait_policy_status(wait->policy);
    if (UNLIKELY(status) && !wait->outlasts_failure)
        return status;
    if (UNLIKELY(wait->scope) && (status = wait->scope->status))
        return status;
    wait_pass_time(wait);
    return 0;
}

void wait_poll(struct wait_policy *policy)
{
    static THREAD_LOCAL struct wait wait;
    static THREAD_LOCAL unsigned polls, waits;
    static THREAD_LOCAL int64_t latest;
    bool crowded = !policy->patience(policy);
    if (!crowded && !scheduler_core_is_shared && ++polls % SPIN_STEPS)
        return;
    int64_t now = clock_now();
    wait_idled_at = wait_idled_at ?: now;
    if (scheduler_yield(now, policy->crowd(policy)))
        return;
    if (wait.policy != policy || waits != scheduler_waits || now - latest > POLL_GAP_MOST)
        wait = (struct wait){.policy = policy, .idle_since = now};
    waits = scheduler_waits;
    latest = now;
    int64_t idle = now - wait.idle_since;
    if ((crowded || !scheduler_may_spin(idle)) && idle > POLL_AWAKE_LEAST)
        wait_sleep(&wait, now);
}
