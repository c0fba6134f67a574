#include "core/failure.h"

#include "base/system.h"
#include "core/block.h"
#include "core/fast.h"
#include "core/instance.h"

#include <stdarg.h>

/* In case the network's thread has stopped for good, at the end of the job. */
#define HALT_TIME_MOST (2 * SECOND)

void failure_spread(struct instance *instance)
{
    if (instance->may_leave && instance->live && instance->policy.status && !instance->has_left &&
        instance->transport)
        transport_hand_over(instance->transport);
}

static void tell_neighbours(struct instance *instance, int code, const char *text)
{
    if (instance->outlives) {
        node_fail(&instance->node, instance->space.local_rank);
        return;
    }
    struct cause cause;
    cause_describe(&cause, instance->bootstrap, code, text);
    node_tell_cause(&instance->node, instance->space.local_rank, &cause);
}

/* The lock is held. An instance without a bootstrap is being closed, and may have no doorbell. */
static bool failure_set(struct instance *instance, int code, const char *text)
{
    if (!instance->bootstrap || instance->policy.status)
        return false;
    snprintf(instance->failure.text, sizeof instance->failure.text, "%s", text);
    /* This comes first, since the program may exit as soon as it sees the status. */
    if (instance->may_leave)
        tell_neighbours(instance, code, text);
    /* The second time is for an instance that was just being started. */
    fast_disown(instance);
    /* The end of the job takes no lock, and must stand. */
    atomic_compare_exchange_strong(&instance->policy.status, &(int){0}, -code);
    fast_disown(instance);
    doorbell_ring_surely(instance->policy.doorbell);
    failure_spread(instance);
    return true;
}

void failure_record(struct instance *instance, int code, const char *text)
{
    mutex_lock(&instance->failure.lock);
    failure_set(instance, code, text);
    mutex_unlock(&instance->failure.lock);
}

bool failure_note_lost(struct instance *instance, int pe, bool has_ended)
{
    mutex_lock(&instance->failure.lock);
    struct bootstrap *bootstrap = instance->bootstrap;
    uint64_t note = 0;
    /* One that only counts as lost may still die, and leave a cell of an inbox half written. */
    bool is_lost =
        bootstrap &&
        (!instance_pe_has_left(instance, pe, &note) || (instance->outlives && note == NOTE_LOST)) &&
        !(has_ended && instance->local_ranks[pe] < 0 && bootstrap_excuse_end(bootstrap, pe));
    if (is_lost)
        bootstrap_note_lost(bootstrap, pe);
    mutex_unlock(&instance->failure.lock);
    return is_lost;
}

/* The failure's lock is held. */
static void adopt_cause_of_neighbour(struct instance *instance)
{
    if (!instance->bootstrap || !instance->live || instance->policy.status || instance->has_left ||
        !bootstrap_hub_has_left(instance->bootstrap))
        return;
    const struct cause *cause = node_cause(&instance->node);
    if (!cause)
        return;
    for (size_t i = 0; i < cause->lost_count; i++)
        if (!instance_pe_has_left(instance, (int)cause->lost[i], NULL))
            bootstrap_note_lost(instance->bootstrap, (int)cause->lost[i]);
    failure_set(instance, cause->code, cause->text);
}

void failure_heed_neighbours(struct instance *instance)
{
    mutex_lock(&instance->failure.lock);
    adopt_cause_of_neighbour(instance);
    mutex_unlock(&instance->failure.lock);
}

static int raise_text(struct instance *instance, int code, const char *call, const char *text)
{
    struct failure *failure = &instance->failure;
    if (!failure->returns)
        error_fatal(call, "%s", text);

    char line[ERROR_TEXT_MAX];
    snprintf(line, sizeof line, "PE %d: %s: %.900s", instance->pe, call, text);
    mutex_lock(&failure->lock);
    bool is_first = failure_set(instance, code, line);
    if (is_first && instance->outlives && instance->is_quitting) {
        /* Other machines learn of it when the connections close. */
        bootstrap_fail_alone(instance->bootstrap);
        node_leave(&instance->node, instance->space.local_rank, NOTE_LOST);
    } else if (is_first) {
        bootstrap_fail(instance->bootstrap, code, line);
    }
    mutex_unlock(&failure->lock);
    return instance_status(instance);
}

int failure_raise_in(struct instance *instance, struct wait_scope *scope, int code,
                     const char *call, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return scope ? scope->fail(scope, code, call, text) : raise_text(instance, code, call, text);
}

static void await_halt(struct instance *instance)
{
    for (int64_t deadline = clock_deadline(HALT_TIME_MOST);
         instance->failure.awaits_halt && !instance->has_left && clock_now() < deadline;)
        clock_sleep(100 * MICROSECOND);
    instance->failure.awaits_halt = false;
}

void failure_notice(struct instance *instance, enum failure_notice notice)
{
    enum failure_notice before = instance->failure.notice;
    while (before < notice &&
           !atomic_compare_exchange_weak(&instance->failure.notice, &before, notice)) {}
    int status = instance->policy.status;
    /* A request may have got the status of an ended job from another thread. */
    if (notice >= FAILURE_RETURNED && status == WAIT_JOB_ENDED)
        mutex_obey_exit();
    else if (notice >= FAILURE_RETURNED && status)
        await_halt(instance);
}

void failure_notice_status(int status, enum failure_notice notice)
{
    for (struct instance *instance = instances; instance < instances + instances_used; instance++)
        if (instance->live && instance->policy.status == status)
            failure_notice(instance, notice);
}

int failure_meet(const struct instance *instance)
{
    int status = wait_policy_status(&instance->policy);
    if (instance->failure.notice < FAILURE_MET && (block_current || !system_thread_is_ours()))
        failure_notice((struct instance *)instance, FAILURE_MET);
    return status;
}

void failure_time_out(struct wait_policy *policy, const struct wait *wait)
{
    struct instance *instance = CONTAINER_OF(policy, struct instance, policy);
    char missing[ERROR_TEXT_MAX / 2] = "", object[48] = "";
    const void *about =
        wait->describe ? wait->describe(wait->subject, missing, sizeof missing) : NULL;
    if (about)
        snprintf(object, sizeof object, "the variable at %p ", about);
    failure_raise_in(instance, wait->scope, ETIME, wait->call, "gave up after the %s of %g s%s%s%s",
                     wait->scope && wait->scope->timeout ? "team's timeout" : "wait_timeout",
                     (double)wait_timeout(wait) / SECOND, *missing ? "; " : "", object, missing);
}
