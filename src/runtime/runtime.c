#include "runtime/runtime.h"

#include "base/process.h"
#include "boot/message.h"
#include "check/report.h"
#include "check/trace.h"
#include "collective/collective.h"
#include "core/block.h"
#include "core/context.h"
#include "gpu/gpu.h"
#include "runtime/assemble.h"
#include "runtime/rendezvous.h"

#include <errno.h>
#include <stdlib.h>

/* Serialises the counting of inits. Starts with a plan of their own do not take it, so threads may
 * start different instances side by side. */
static pthread_mutex_t counting_lock = PTHREAD_MUTEX_INITIALIZER;

/* For messages while no instance is current. */
static THREAD_LOCAL int starting_pe = -1;
static _Atomic int last_pe = -1;

static int whoami(void)
{
    const struct instance *instance = instance_find();
    if (starting_pe >= 0)
        return starting_pe;
    if (instance)
        return instance->pe;
    struct settings settings;
    settings_load(&settings);
    return last_pe >= 0 ? last_pe : settings.pe >= 0 ? settings.pe : 0;
}

static void end_job(int status, const char *text)
{
    const struct instance *instance = instance_find();
    if (instance && instance->link)
        link_end_job(instance->link, status, text);
    struct settings settings;
    settings_load(&settings);
    struct meeting meeting = rendezvous_from_settings(&settings);
    fflush(stdout);
    if (!instance_was_forked() && link_tell_launcher(&meeting, status, text))
        error_exit(status);
}

__attribute__((constructor)) static void install_error_hooks(void)
{
    static const struct error_hooks hooks = {whoami, end_job, checker_add_line};
    error_install(&hooks);
}

static void leave_link(struct instance *instance, int status)
{
    if (instance->link)
        link_leave(instance->link, status);
    instance->link = NULL;
    if (instance->transport)
        transport_stop(instance->transport);
}

static void report_heap(struct instance *instance)
{
    if (!instance->settings.info)
        return;
    struct heap_usage usage = heap_usage(&instance->space.heap);
    printf("isomem: PE %d: heap bytes: %zu reserved, %zu allocated, %zu committed, %zu peak\n",
           instance->pe, usage.reserved, usage.allocated, usage.committed, usage.peak);
}

static void stop(struct instance *instance, const char *call)
{
    struct wait wait = instance_wait(instance, call);
    wait.outlasts_failure = true;
    WAIT_UNTIL(&wait, !instance->tasks);
    OPS_EVENT(instance->ops, acquire, &instance->tasks);
    gpu_close(instance, call);
    context_quiet_all(instance, call);
    team_meet(instance->teams->world, &(struct signature){.step = STEP_FINALIZE}, NULL, call);
    report_heap(instance);
    instance_run_at_close(instance);
    context_destroy_all(instance, call);
    instance_withdraw(instance);
    /* Our last messages may be needed until the others have left too. */
    leave_link(instance, LEAVE_FINALIZED);
    assemble_dismantle(instance);
    instance_release(instance);
}

/* A PE that exits without finalize stays until the others have, as they may still use its memory.
 * Any of them that waits meanwhile ends the job. */
static void on_process_exit(int status, void *unused)
{
    (void)unused;
    for (struct instance *instance = instances; instance < instances + INSTANCES_MAX; instance++) {
        if (!instance->live)
            continue;
        fflush(stdout);
        if (instance->finalize_at_exit && !status && !block_current) {
            stop(instance, "exit");
            continue;
        }
        if (!status)
            context_quiet_all(instance, "exit");
        trace_end(checker_of(instance));
        leave_link(instance, status & 0xff);
    }
}

static void in_forked_child(void)
{
    counting_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    instance_forget_all();
}

static void watch_process(void)
{
    on_exit(on_process_exit, NULL);
    process_on_fork(FORK_INSTANCES, in_forked_child);
}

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

static int join(struct instance *instance, const struct runtime_plan *plan)
{
    struct rendezvous rendezvous;
    int bad_setting = settings_load(&instance->settings);
    int status = rendezvous_find(&rendezvous, plan, &instance->settings);
    /* A launcher passes the complaint on, so that the job fails as one and says it once. */
    if (status || (bad_setting && !rendezvous.meeting.hosted))
        return bad_setting ? settings_load(&instance->settings) : status;
    for (int i = 0; rendezvous.meeting.hosted && i < INSTANCES_MAX; i++)
        if (instances[i].live && instances[i].hosted)
            return error_set(EBUSY, "the launcher's PEs form one instance, which exists already; "
                                    "give a second one an address or a unique id");
    starting_pe = instance->pe = rendezvous.meeting.pe;
    instance->npes = rendezvous.meeting.npes;
    instance->hosted = rendezvous.meeting.hosted;
    status = link_open(&instance->link, &rendezvous.meeting);
    if (!status)
        status = bad_setting ? bad_setting : assemble_instance(instance, plan);
    if (status) {
        link_abandon(instance->link);
        assemble_dismantle(instance);
    }
    return status;
}

int runtime_start(const struct runtime_plan *plan, struct instance **started)
{
    block_refuse(plan->call);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);
    globals_prepare();
    struct instance *instance = *started = instance_reserve();
    starting_pe = plan->npes ? plan->pe : -1;
    int status = instance ? join(instance, plan) : -EMFILE;
    error_report(plan->call, status);
    starting_pe = -1;
    if (status) {
        if (instance)
            instance_release(instance);
        *started = NULL;
        return status;
    }
    instance->space.heap.all_sparse = instance->settings.sparse_heap;
    instance->inits = 1;
    last_pe = instance->pe;
    instance_publish(instance);
    announce(instance, plan->call);
    return 0;
}

int runtime_enter(const char *call)
{
    pthread_mutex_lock(&counting_lock);
    struct instance *instance = instance_find();
    int status = 0;
    if (instance)
        instance->inits++;
    else
        status = runtime_start(&(struct runtime_plan){.call = call}, &instance);
    pthread_mutex_unlock(&counting_lock);
    return status;
}

void runtime_leave(const char *call)
{
    block_refuse(call);
    struct instance *instance = instance_current(call);
    pthread_mutex_lock(&counting_lock);
    bool last = --instance->inits == 0;
    pthread_mutex_unlock(&counting_lock);
    if (last)
        stop(instance, call);
    else
        collective_barrier(instance->teams->world, call);
}

void runtime_exit_all(int status, const char *call)
{
    const struct instance *instance = instance_current(call);
    trace_end(checker_of(instance));
    status = report_status(checker_of(instance), status);
    if (instance->link)
        link_end_job(instance->link, status, "");
    error_exit(status);
}
