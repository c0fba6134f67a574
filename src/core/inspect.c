#include "core/inspect.h"

#include "check/allocations.h"
#include "check/caller.h"
#include "check/delay.h"
#include "check/hooks.h"
#include "check/race.h"
#include "check/report.h"
#include "check/trace.h"
#include "check/usage.h"
#include "core/fast.h"
#include "core/lock.h"

#include <stdlib.h>

_Atomic bool inspect_on;
THREAD_LOCAL bool inspect_inside;

static THREAD_LOCAL int64_t watch_start;

void inspect_enable(void)
{
    inspect_on = true;
    fast_forbid();
}

struct inspection inspect_begin(const struct instance *instance, const char *call)
{
    struct checker *checker = instance->checker;
    inspect_inside = true;
    return (struct inspection){checker, call,
                               checker->mode & CHECK_FAULTS ? site_here(checker, call) : 0,
                               checker->trace ? clock_now() : 0};
}

static void trace_span(struct checker *checker, const char *call, const char *category,
                       int64_t start)
{
    if (checker->trace)
        trace_add(checker, &(struct trace_event){call, category, start, .pe = -1});
}

void inspect_end(const struct inspection *inspection, const char *category)
{
    inspect_inside = false;
    trace_span(inspection->checker, inspection->call, category, inspection->start);
}

/* The current instance's checker, if that looks for faults. */
static struct checker *checker_of_thread(void)
{
    const struct instance *instance = instance_find();
    return instance && instance->checker->mode & CHECK_FAULTS ? instance->checker : NULL;
}

void inspect_retire(const struct instance *instance, void *record, const char *kind,
                    const char *call)
{
    if (instance->checker->usage)
        usage_retire(instance->checker, record, kind, site_here(instance->checker, call));
    else
        free(record);
}

void inspect_handle(const void *handle, const char *call)
{
    struct checker *checker = checker_of_thread();
    if (checker)
        usage_check_handle(checker, handle, call);
}

void inspect_heap(const struct instance *instance, const void *freed, const void *allocated,
                  size_t bytes, const char *call)
{
    struct checker *checker = instance->checker;
    if (!checker->allocations)
        return;
    unsigned site = site_here(checker, call);
    if (freed)
        allocations_remove(checker, space_symaddr(&instance->space, freed, 1), site);
    if (allocated)
        allocations_add(checker, space_symaddr(&instance->space, allocated, 1), bytes, site);
}

void inspect_copy(void *dest, const void *source, size_t bytes, const char *call)
{
    struct checker *checker = checker_of_thread();
    if (!checker)
        return;
    unsigned site = site_here(checker, call);
    allocations_check_local(checker, source, bytes, "src", site);
    allocations_check_local(checker, dest, bytes, "dst", site);
    race_access(checker, source, bytes, 1, 0, false, site);
    race_access(checker, dest, bytes, 1, 0, true, site);
}

void inspect_watch_begin(const struct instance *instance, const struct wait_until *until)
{
    struct checker *checker = instance->checker;
    size_t bytes = until->count * until->bytes;
    watch_start = checker->trace && until->block ? clock_now() : 0;
    if (!checker->delay || !bytes)
        return;
    allocations_check_local(checker, until->words, bytes, "the awaited variable",
                            site_here(checker, until->call));
    delay_expect(checker, space_symaddr(&instance->space, until->words, bytes), bytes);
}

void inspect_watch_end(const struct instance *instance, const struct wait_until *until)
{
    if (until->block)
        trace_span(instance->checker, until->call, "wait", watch_start);
}

bool inspect_watch_met(const struct wait_until *until, const void *word, uint64_t value)
{
    struct checker *checker = checker_of_thread();
    if (!checker)
        return true;
    value &= UINT64_MAX >> (64 - 8 * until->bytes);
    if (delay_is_poison(word, until->bytes, value))
        return false;
    usage_hear();
    race_observe(checker, word, value);
    return true;
}

bool inspect_lock(enum lock_call what, long *word, const char *call)
{
    struct instance *instance = instance_current(call);
    uint64_t symaddr =
        context_target(&instance->context, word, sizeof *word, instance->pe, "the lock", call)
            .symaddr;
    if (what == LOCK_CLEAR)
        context_quiet(&instance->context, call);
    struct inspection inspection = inspect_begin(instance, call);
    struct checker *checker = inspection.checker;
    bool checks = checker->mode & CHECK_FAULTS, taken = what == LOCK_SET;
    if (checks && what == LOCK_CLEAR) {
        usage_drop_lock(checker, symaddr);
        race_lock(checker, symaddr, false);
    } else if (checks) {
        allocations_check(checker, symaddr, sizeof *word, "the lock", instance->pe,
                          inspection.site);
        usage_want_lock(checker, symaddr, inspection.site);
    }
    if (what == LOCK_TRY)
        taken = lock_try(word, call);
    else
        (what == LOCK_SET ? lock_set : lock_clear)(word, call);
    if (checks && taken) {
        usage_take_lock(checker, symaddr, inspection.site);
        race_lock(checker, symaddr, true);
    }
    inspect_end(&inspection, "lock");
    return taken;
}

void inspect_release(const void *object) { isomem_race_release_1(object); }

void inspect_acquire(const void *object)
{
    usage_hear();
    isomem_race_acquire_1(object);
}

void inspect_block_sync(const char *call)
{
    const struct gang *gang = block_current->gang;
    struct inspection inspection = inspect_begin(gang->instance, call);
    unsigned round = isomem_race_arrive_1(&gang->round);
    block_sync(call);
    isomem_race_leave_1(&gang->round, round);
    check_thread.round++;
    inspect_end(&inspection, "wait");
}

uintptr_t inspect_origin(void) { return caller_find(); }

void inspect_kernel_begin(struct inspected_kernel *kernel)
{
    static _Atomic uint64_t launches;
    kernel->launch = ++launches;
    kernel->launcher = check_thread_number();
    isomem_race_release_1(&kernel->launch);
}

void inspect_kernel_end(const struct instance *instance, const struct inspected_kernel *kernel)
{
    isomem_race_acquire_1(&kernel->launcher);
    if (instance->checker->usage)
        usage_end_kernel(instance->checker, kernel->launch);
}

void inspect_block(const struct inspected_kernel *kernel, void (*run)(void *), void *arguments,
                   const char *call)
{
    struct checker *checker = block_current->gang->instance->checker;
    unsigned number = check_thread_number();
    int64_t start = checker->trace ? clock_now() : 0;
    check_thread = (struct check_thread){number, kernel->launcher, block_current->index,
                                         kernel->launch, .origin = kernel->origin};
    isomem_race_acquire_1(&kernel->launch);
    run(arguments);
    isomem_race_release_1(&kernel->launcher);
    trace_span(checker, call, "kernel", start);
    check_thread = (struct check_thread){.number = number};
}

void inspect_meeting_line(int pe, char *text, size_t room)
{
    const struct checker *checker = checker_of_thread();
    unsigned site = checker ? report_meeting_of(checker, pe) : 0;
    snprintf(text, room, "%s%s", site ? " at " : "", site ? site_line(checker, site).text : "");
}

void inspect_buffers_text(uint64_t dest, uint64_t source, char *text, size_t room)
{
    struct checker *checker = checker_of_thread();
    if (!checker || dest == SYMADDR_NONE)
        return;
    snprintf(text, room, " (dest: %.150s; source: %.150s)", allocations_name(checker, dest).text,
             source == SYMADDR_NONE ? "its own" : allocations_name(checker, source).text);
}

void inspect_add_line(const char *call, char *text, size_t room)
{
    struct checker *checker = checker_of_thread();
    uintptr_t caller = checker ? caller_find() : 0;
    if (caller)
        snprintf(text, room, "\n    at %s",
                 site_line(checker, site_at(checker, caller, call)).text);
}
