#include "runtime/runtime.h"

#include "base/cancel.h"
#include "base/process.h"
#include "boot/listener.h"
#include "collective/collective.h"
#include "core/block.h"
#include "core/context.h"
#include "gpu/gpu.h"
#include "membership/membership.h"
#include "message/farewell.h"
#include "profile/profile.h"
#include "runtime/assemble.h"
#include "runtime/change.h"
#include "runtime/ending.h"
#include "runtime/ops.h"
#include "runtime/output.h"
#include "runtime/rendezvous.h"

#include <errno.h>
#include <stdlib.h>

/* Guards the counts of inits. It is never held while PEs wait for each other, so threads may start
 * and stop different instances side by side. */
static struct counts {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool starting; /* some thread is in a counted init that starts an instance */
    int stopping;  /* instances whose last finalize is under way */
} counts = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false, 0};

static void in_forked_child(void)
{
    counts = (struct counts){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false, 0};
    instance_forget_all();
}

/* Frees all but the membership and the bootstrap, which it returns. */
static struct bootstrap *dismantle(struct instance *instance)
{
    /* A thread that is in the middle of a packet may still ask the bootstrap who has left. */
    if (instance->outlives && instance->messages)
        messages_halt(instance->messages);
    /* From here on no thread can fail the instance, so its doorbell may go. */
    mutex_lock(&instance->failure.lock);
    struct bootstrap *bootstrap = instance->bootstrap;
    instance->bootstrap = NULL;
    mutex_unlock(&instance->failure.lock);
    assemble_dismantle(instance);
    return bootstrap;
}

/* ---- Starting ---- */

static void announce(const struct instance *instance, const char *call)
{
    const struct settings *settings = &instance->settings;
    if (instance->pe == 0) {
        settings_warn_unknown(call);
        if (settings->version || settings->info)
            printf("isomem " ISOMEM_VERSION ", OpenSHMEM 1.6\n");
        if (settings->info)
            settings_print(stdout);
    }
    if (settings->debug)
        error_warn(call,
                   "a heap of %zu bytes at %p; %zu bytes of globals; %d of %d PEs in shared "
                   "memory on %d CPUs; network %s; engine thread %s",
                   instance->space.heap.bytes, (void *)instance->space.heap.start,
                   instance->space.segments[SEGMENT_GLOBALS].range.bytes, instance->space.count,
                   instance->npes, instance->node.job_cpus, instance->transport ? "on" : "off",
                   instance->engine.enabled ? "on" : "off");
}

static int find_others(struct rendezvous *rendezvous, const struct runtime_plan *plan,
                       struct settings *settings)
{
    int status = rendezvous_find(rendezvous, plan, settings);
    const struct bootstrap_plan *bootstrap = &rendezvous->bootstrap;
    for (int i = 0; !status && (bootstrap->hosted || bootstrap->by_pmi) && i < instances_used; i++)
        if (instances[i].live && instances[i].by_launcher)
            return error_set(EBUSY, "the launcher's PEs form one instance, which exists already; "
                                    "give a second one an address or a unique id");
    if (!status && plan->may_leave && (bootstrap->hosted || bootstrap->by_pmi))
        return error_set(EINVAL,
                         "a launcher's PEs end together; for SHMEMX_INIT_MAY_LEAVE, give an "
                         "address or a unique id");
    if (!status && plan->returns_errors && !bootstrap->hosted)
        rendezvous_outlive_pes();
    return status;
}

/* `joining` is NULL except in a change of membership. */
static int join(struct instance *instance, const struct runtime_plan *plan, struct joining *joining)
{
    struct rendezvous rendezvous;
    const struct bootstrap_plan *bootstrap = joining ? &joining->plan : &rendezvous.bootstrap;
    int bad_setting = settings_load(&instance->settings);
    int status = joining ? 0 : find_others(&rendezvous, plan, &instance->settings);
    /* A launcher passes the complaint on, so that the job fails as one and says it once. */
    instance->by_launcher = !status && (bootstrap->hosted || bootstrap->by_pmi);
    if (status || (bad_setting && !instance->by_launcher && !joining))
        return bad_setting ? settings_load(&instance->settings) : status;
    ending_name_pe(instance->pe = bootstrap->pe);
    instance->npes = bootstrap->npes;
    instance->ops = &instance_ops_direct;
    instance->heap_asked = plan->heap_bytes;
    instance->may_leave = plan->may_leave;
    instance->outlives = plan->outlives;
    instance->failure.returns = plan->returns_errors;
    instance->failure.wait_timeout = plan->wait_timeout;
    if (!(status = bootstrap_open(&instance->bootstrap, bootstrap)))
        status = bad_setting ? settings_load(&instance->settings)
                             : assemble_instance(instance, plan, bootstrap);
    if (status) {
        bootstrap_refuse(instance->bootstrap);
        if (joining) {
            joining->may_have_started = bootstrap_may_have_started(instance->bootstrap);
        } else {
            /* A launcher ends the job soon after the first PE, and dismantling may take longer. */
            error_report(plan->call, status);
            error_mute();
        }
        bootstrap_close(dismantle(instance), false);
        membership_close(instance->membership);
    }
    return status;
}

int runtime_start_among(const struct runtime_plan *plan, struct joining *joining,
                        struct instance **started)
{
    DEFER_CANCELLATION;
    block_refuse(plan->call);
    ending_install();
    process_on_fork(FORK_INSTANCES, in_forked_child);
    globals_prepare();
    struct instance *instance = *started = instance_reserve();
    ending_name_pe(plan->npes ? plan->pe : -1);
    int status = instance ? join(instance, plan, joining) : -EMFILE;
    if (!instance && joining && joining->plan.listener)
        listener_close(joining->plan.listener);
    if (!joining)
        error_report(plan->call, status);
    ending_name_pe(-1);
    if (status) {
        if (instance)
            instance_release(instance);
        *started = NULL;
        return status;
    }
    instance->space.heap.all_sparse = instance->settings.sparse_heap;
    instance->inits = 1;
    instance_publish(instance);
    assemble_raise_early_losses(instance);
    ending_note_start(instance);
    output_watch();
    announce(instance, plan->call);
    return 0;
}

int runtime_start(const struct runtime_plan *plan, struct instance **started)
{
    return change_is_spare(plan) ? change_start_spare(plan, started)
                                 : runtime_start_among(plan, NULL, started);
}

int runtime_enter(const char *call)
{
    DEFER_CANCELLATION;
    struct instance *instance;
    pthread_mutex_lock(&counts.lock);
    /* An instance that is stopping cannot be kept, and may hold the launcher's connection. */
    while ((instance = instance_find()) ? !instance->inits : counts.starting || counts.stopping)
        pthread_cond_wait(&counts.changed, &counts.lock);
    if (instance)
        instance->inits++;
    else
        counts.starting = true;
    pthread_mutex_unlock(&counts.lock);
    if (instance)
        return 0;

    int status = runtime_start(&(struct runtime_plan){.call = call}, &instance);
    pthread_mutex_lock(&counts.lock);
    counts.starting = false;
    pthread_cond_broadcast(&counts.changed);
    pthread_mutex_unlock(&counts.lock);
    return status;
}

/* ---- Stopping ---- */

static void report_heap(struct instance *instance)
{
    if (!instance->settings.info)
        return;
    struct heap_usage usage = heap_usage(&instance->space.heap);
    printf("isomem: PE %d: heap bytes: %zu reserved, %zu allocated, %zu committed, %zu peak\n",
           instance->pe, usage.reserved, usage.allocated, usage.committed, usage.peak);
}

/* Completes this PE's work, unless the instance has failed. Its threads finish in any case. */
static void complete_work(struct instance *instance, const char *call)
{
    struct wait wait = instance_wait(instance, call);
    wait.outlasts_failure = true;
    WAIT_UNTIL(&wait, !instance->tasks);
    OPS_EVENT(instance->ops, acquire, &instance->tasks);
    gpu_close(instance, call);
    context_quiet_all(instance, call);
}

static void withdraw(struct instance *instance, const char *call)
{
    report_heap(instance);
    instance_run_at_close(instance);
    context_destroy_all(instance, call);
    instance_withdraw(instance);
    output_unwatch();
}

static void release(struct instance *instance, struct bootstrap *bootstrap, bool aborts)
{
    membership_close(instance->membership);
    bootstrap_close(bootstrap, aborts);
    instance_release(instance);
}

int runtime_leave_alone(struct instance *instance, uint64_t note, int64_t timeout, const char *call)
{
    DEFER_CANCELLATION;
    block_refuse(call);
    instance->is_quitting = true;
    context_quiet_all(instance, call);
    profile_finish(instance, PROFILE_PATIENCE_ALONE);
    int status = farewell_say(instance->messages, note, clock_deadline(timeout), call);
    if (status)
        return status;
    instance->has_left = true;
    bootstrap_leave_alone(instance->bootstrap);
    /* A PE whose instance has failed reads no farewell, and would take our exit for a death. */
    membership_leave(instance->membership);
    failure_notice(instance, FAILURE_SEEN);
    failure_record(instance, ECONNABORTED, "this PE has left the instance");
    return 0;
}

static void stop_alone(struct instance *instance, const char *call)
{
    bool matters = ending_failure_would_matter(instance);
    complete_work(instance, call);
    if (runtime_leave_alone(instance, 0, instance->failure.wait_timeout, call) && matters)
        ending_report_failure(instance, call);
    runtime_abort(instance, call);
}

void runtime_stop(struct instance *instance, const char *call)
{
    DEFER_CANCELLATION;
    if (instance->may_leave) {
        stop_alone(instance, call);
        return;
    }
    bool matters = ending_failure_would_matter(instance);
    complete_work(instance, call);
    instance->is_leaving = true;
    messages_flush(instance->messages, call);
    team_meet(instance->teams->world, &(struct signature){.step = STEP_FINALIZE}, call);
    instance->has_left = true;
    if (ending_has_begun())
        return;
    profile_finish(instance, PROFILE_PATIENCE_TOGETHER);
    ending_report_unreceived(instance, call);
    /* A failure that has touched only another PE is that PE's to report, unless it is lost. One
     * that comes after the meeting can spoil no result. */
    if (matters || instance_status(instance) == -ESRCH)
        ending_report_failure(instance, call);
    withdraw(instance, call);
    /* Our last messages may be needed until the others have left too. */
    int64_t timeout = instance->failure.wait_timeout;
    if (!instance_status(instance) &&
        !bootstrap_leave(instance->bootstrap, BOOTSTRAP_FINALIZED, clock_deadline(timeout)))
        failure_raise(instance, ETIME, call,
                      "gave up after the wait_timeout of %g s; a PE is stuck in its finalize",
                      (double)timeout / SECOND);
    bool aborts = instance_status(instance);
    release(instance, dismantle(instance), aborts);
}

/* Threads that finalize one instance take turns, since each finalize is a collective. Returns NULL
 * if the instance is gone by then. */
static struct instance *finalize_begin(bool *is_last)
{
    struct instance *instance;
    pthread_mutex_lock(&counts.lock);
    while ((instance = instance_find()) && instance->finalizing)
        pthread_cond_wait(&counts.changed, &counts.lock);
    if (instance) {
        instance->finalizing = true;
        *is_last = --instance->inits == 0;
        counts.stopping += *is_last;
    }
    pthread_mutex_unlock(&counts.lock);
    return instance;
}

void runtime_leave(const char *call)
{
    DEFER_CANCELLATION;
    /* A signal handler may have interrupted this thread's own finalize. */
    static THREAD_LOCAL bool inside;
    if (ending_has_begun() || inside || ending_defers_finalize())
        return;
    block_refuse(call);
    bool is_last = false;
    struct instance *instance = finalize_begin(&is_last);
    if (!instance) {
        ending_note_extra_finalize(call);
        return;
    }
    inside = true;
    if (is_last)
        runtime_stop(instance, call);
    else
        collective_barrier(instance->teams->world, call);
    inside = false;
    pthread_mutex_lock(&counts.lock);
    if (is_last)
        counts.stopping--;
    else
        instance->finalizing = false;
    pthread_cond_broadcast(&counts.changed);
    pthread_mutex_unlock(&counts.lock);
}

/* Fails the instance if nothing has, which makes its other threads give up too. */
struct bootstrap *runtime_drop(struct instance *instance, const char *call)
{
    block_refuse(call);
    failure_raise(instance, ECONNABORTED, call, "this PE has dropped the instance");
    complete_work(instance, call);
    withdraw(instance, call);
    return dismantle(instance);
}

void runtime_abort(struct instance *instance, const char *call)
{
    DEFER_CANCELLATION;
    /* In an exit handler, the instance's threads may have stopped for good and cannot be joined. */
    if (ending_has_begun())
        instance_withdraw(instance);
    else
        release(instance, runtime_drop(instance, call), true);
}

void runtime_hand_over(struct instance *instance, struct bootstrap *bootstrap,
                       struct instance *successor)
{
    /* Each init still needs its finalize. */
    if (successor) {
        pthread_mutex_lock(&counts.lock);
        successor->inits = instance->inits;
        pthread_mutex_unlock(&counts.lock);
    }
    release(instance, bootstrap, true);
}
