#include "check/checker.h"

#include "base/error.h"
#include "base/system.h"
#include "check/allocations.h"
#include "check/caller.h"
#include "check/deadlock.h"
#include "check/delay.h"
#include "check/hang.h"
#include "check/job_memory.h"
#include "check/probe.h"
#include "check/race.h"
#include "check/report.h"
#include "check/usage.h"
#include "check/wrapper.h"
#include "core/fast.h"

#include <stdlib.h>

#define MONITOR_PERIOD (25 * MILLISECOND)
#define SPINLOCK_TIMEOUT (100 * MILLISECOND)

THREAD_LOCAL struct check_thread check_thread;

unsigned check_thread_number(void)
{
    static _Atomic unsigned numbered;
    if (!check_thread.number)
        check_thread.number = ++numbered;
    return check_thread.number;
}

static bool any_instance_failed(void)
{
    for (int i = 0; i < instances_used; i++)
        if (wait_policy_status(&instances[i].policy))
            return true;
    return false;
}

void spinlock_acquire(_Atomic bool *lock)
{
    for (int64_t deadline = 0; atomic_exchange_explicit(lock, true, memory_order_acquire);) {
        deadline = deadline ?: clock_now() + SPINLOCK_TIMEOUT;
        if (clock_now() > deadline && any_instance_failed())
            return;
        sched_yield();
    }
}

unsigned checker_mode(const struct settings *settings)
{
    if (race_is_wanted())
        return CHECK_FAULTS | CHECK_RACES;
    return settings->check || settings->chip != CHIP_NONE ? CHECK_FAULTS : 0;
}

size_t checker_control_bytes(unsigned mode, int npes, int count, size_t heap_bytes)
{
    size_t bytes = site_control_bytes() + report_control_bytes(count) + hang_control_bytes(count) +
                   space_control_piece((size_t)count * sizeof(struct doorbell));
    if (mode & CHECK_FAULTS)
        bytes += delay_control_bytes();
    if (mode & CHECK_RACES && count == npes)
        bytes += race_control_bytes(count, heap_bytes);
    return bytes;
}

void *checker_take_shared(struct checker *checker, size_t bytes)
{
    if (!checker->job_memory.start)
        return space_take_control(checker->space, bytes);
    char *piece = checker->job_memory.start + checker->job_memory_used;
    checker->job_memory_used += space_control_piece(bytes);
    return piece;
}

/* A race is reported once, and names the sites of two PEs, so those tables are the job's too. */
static int open_job_memory(struct checker *checker)
{
    if (!(checker->mode & CHECK_RACES) || checker_sees_all(checker))
        return 0;
    return job_memory_open(&checker->job_memory, checker->instance,
                           site_control_bytes() + report_control_bytes(0) +
                               race_control_bytes(checker->npes, checker->space->heap.bytes));
}

static void install(struct checker *checker)
{
    struct instance *instance = checker->instance;
    checker->ops = *instance->ops;
    checker->ops.sleeping = hang_before_sleep;
    if (checker->mode) {
        wrapper_add_instance_ops(&checker->ops);
        wrapper_add_context_ops(&checker->ops);
        wrapper_add_team_ops(&checker->ops);
        fast_forbid();
    }
    instance->ops = &checker->ops;
}

int checker_open(struct instance *instance)
{
    struct checker *checker = instance->tool = error_calloc(1, sizeof *checker, "init");
    *checker = (struct checker){instance,
                                instance->pe,
                                instance->npes,
                                checker_mode(&instance->settings),
                                &instance->space,
                                instance->local_ranks,
                                .settings = &instance->settings};
    mutex_init(&checker->lock);
    size_t count = (size_t)checker->space->count;
    checker->pes = instance->neighbours;
    checker->monitor_doorbells =
        space_take_control(checker->space, count * sizeof(struct doorbell));
    int status = open_job_memory(checker);
    if (status)
        return status;
    site_open(checker);
    report_open(checker);
    hang_open(checker);
    probe_open(checker);
    if (checker->mode & CHECK_FAULTS) {
        allocations_open(checker);
        delay_open(checker);
        usage_open(checker);
    }
    if (checker->mode & CHECK_RACES)
        race_open(checker);
    install(checker);
    return 0;
}

/* The monitor thread does what must happen even while the program makes no call. */
static void *monitor_run(void *argument)
{
    struct checker *checker = argument;
    struct wait_policy policy =
        wait_policy_sleepy(&checker->monitor_doorbells[checker->space->local_rank]);
    policy.longest_sleep = MONITOR_PERIOD;
    struct wait wait = wait_begin(&policy, NULL);
    struct deadlock_scan scan = {0};
    while (!checker->stopping) {
        deadlock_scan(checker, &scan, delay_deliver_due(checker));
        wait_step(&wait);
    }
    wait_end(&wait);
    return NULL;
}

int checker_start(struct checker *checker)
{
    if (!checker->mode)
        return 0;
    int status = system_thread_start(&checker->monitor, "isomem-check", monitor_run, checker);
    checker->has_monitor = !status;
    race_start(checker);
    return status;
}

void checker_close(struct checker *checker)
{
    if (!checker)
        return;
    if (checker->has_monitor) {
        checker->stopping = true;
        doorbell_ring_surely(&checker->monitor_doorbells[checker->space->local_rank]);
        pthread_join(checker->monitor, NULL);
    }
    probe_close(checker);
    race_close(checker);
    usage_close(checker);
    allocations_close(checker);
    window_release(&checker->job_memory);
    free(checker->delay);
    free(checker->sites);
    mutex_destroy(&checker->lock);
    free(checker);
}

void checker_add_line(const char *call, char *text, size_t room)
{
    const struct instance *instance = instance_find();
    struct checker *checker = instance ? checker_of(instance) : NULL;
    if (checker && checker->mode & CHECK_FAULTS && caller_address())
        snprintf(text, room, "\n    at %s", site_line(checker, site_here(checker, call)).text);
}
