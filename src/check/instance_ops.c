/* Waits, locks, the heap and kernels, as the checker sees them. */
#include "check/allocations.h"
#include "check/delay.h"
#include "check/hooks.h"
#include "check/race.h"
#include "check/usage.h"
#include "check/wrapper.h"
#include "core/context.h"
#include "core/lock.h"
#include "core/wait_until.h"
#include "kernel/launch.h"

struct checked_call checked_call_enter(const struct instance *instance, const char *call)
{
    struct checker *checker = checker_of(instance);
    return (struct checked_call){checker, call, site_here(checker, call)};
}

struct checked_call checked_call_begin(const struct instance *instance, const char *call)
{
    delay_deliver_awaited(checker_of(instance));
    return checked_call_enter(instance, call);
}

/* ---- Handles and memory ---- */

static void retire_handle(struct instance *instance, void *handle, const char *kind,
                          const char *call)
{
    struct checker *checker = checker_of(instance);
    usage_retire(checker, handle, kind, site_here(checker, call));
}

static void handle_used(struct instance *instance, const void *handle, const char *call)
{
    usage_check_handle(checker_of(instance), handle, call);
}

static void heap_changed(struct instance *instance, const void *freed, const void *allocated,
                         size_t bytes, const char *call)
{
    struct checker *checker = checker_of(instance);
    unsigned site = site_here(checker, call);
    if (freed)
        allocations_remove(checker, space_symaddr(&instance->space, freed, 1), site);
    if (allocated)
        allocations_add(checker, space_symaddr(&instance->space, allocated, 1), bytes, site);
}

static void placed_on_host(struct instance *instance, const void *block)
{
    allocations_place_on_host(checker_of(instance), space_symaddr(&instance->space, block, 1));
}

static void describe_object(struct instance *instance, uint64_t symaddr, char *text, size_t room)
{
    snprintf(text, room, "%s", allocations_origin(checker_of(instance), symaddr).text);
}

static void copied(struct instance *instance, void *dest, const void *source, size_t bytes,
                   const char *call)
{
    struct checker *checker = checker_of(instance);
    unsigned site = site_here(checker, call);
    allocations_check_local(checker, source, bytes, "src", site);
    allocations_check_local(checker, dest, bytes, "dst", site);
    race_access(checker, source, bytes, 1, 0, false, site);
    race_access(checker, dest, bytes, 1, 0, true, site);
}

static void ccu_launched(struct instance *instance, const char *call)
{
    struct checker *checker = checker_of(instance);
    usage_need(checker, FEATURE_CCU, site_here(checker, call));
}

/* ---- Waits ---- */

struct checked_wait {
    struct wait_until until;
    struct checker *checker;
};

/* A word that holds poison is still waiting for its put. */
static bool accept_word(const struct wait_until *until, const void *word, uint64_t value)
{
    value &= UINT64_MAX >> (64 - 8 * until->bytes);
    if (delay_is_poison(word, until->bytes, value))
        return false;
    usage_note_sync();
    race_observe(CONTAINER_OF(until, struct checked_wait, until)->checker, word, value);
    return true;
}

static ptrdiff_t checked_wait_until(struct instance *instance, const struct wait_until *until)
{
    struct checked_call checked = checked_call_begin(instance, until->call);
    struct checker *checker = checked.checker;
    struct checked_wait wait = {*until, checker};
    size_t bytes = until->count * until->bytes;
    if (bytes) {
        allocations_check_local(checker, until->words, bytes, "the awaited variable", checked.site);
        delay_expect(checker, space_symaddr(&instance->space, until->words, bytes), bytes);
        wait.until.accept = accept_word;
    }
    return wait_until_direct(instance, &wait.until);
}

/* ---- Locks ---- */

static uint64_t lock_symaddr(struct instance *instance, long *word, const char *call)
{
    return context_target(&instance->context, word, sizeof *word, instance->pe, "the lock", call)
        .symaddr;
}

static int take_lock(struct instance *instance, long *word, const char *call,
                     int (*take)(struct instance *, long *, const char *))
{
    if (instance_status(instance))
        return instance_status(instance);
    uint64_t symaddr = lock_symaddr(instance, word, call);
    struct checked_call checked = checked_call_begin(instance, call);
    struct checker *checker = checked.checker;
    allocations_check(checker, symaddr, sizeof *word, "the lock", instance->pe, checked.site);
    usage_want_lock(checker, symaddr, checked.site);
    int status = take(instance, word, call);
    if (!status) {
        usage_take_lock(checker, symaddr, checked.site);
        race_lock(checker, symaddr, true);
    }
    return status;
}

static int checked_lock_set(struct instance *instance, long *word, const char *call)
{
    return take_lock(instance, word, call, lock_set_direct);
}

static int checked_lock_test(struct instance *instance, long *word, const char *call)
{
    return take_lock(instance, word, call, lock_test_direct);
}

static int checked_lock_clear(struct instance *instance, long *word, const char *call)
{
    if (context_quiet(&instance->context, call) || instance_status(instance))
        return instance_status(instance);
    uint64_t symaddr = lock_symaddr(instance, word, call);
    struct checked_call checked = checked_call_begin(instance, call);
    usage_drop_lock(checked.checker, symaddr);
    race_lock(checked.checker, symaddr, false);
    return lock_clear_direct(instance, word, call);
}

/* ---- Threads and kernels ---- */

static void acquire(const void *object)
{
    usage_note_sync();
    isomem_race_acquire(object);
}

static int checked_block_sync(const char *call)
{
    const struct grid *grid = block_current->grid;
    delay_deliver_awaited(checker_of(grid->instance));
    unsigned round = isomem_race_arrive(&grid->round);
    int status = block_sync_direct(call);
    isomem_race_leave(&grid->round, round);
    check_thread.round++;
    return status;
}

/* The addresses of `launch` and `launcher` are the race detector's keys for the kernel's start and
 * its end. */
struct checked_kernel {
    const struct kernel *kernel;
    uint64_t launch;
    unsigned launcher;
};

static void run_block(void *arguments)
{
    const struct checked_kernel *checked = arguments;
    const struct kernel *kernel = checked->kernel;
    struct checker *checker = checker_of(kernel->instance);
    unsigned number = check_thread_number();
    check_thread = (struct check_thread){number, checked->launcher, block_current->index,
                                         checked->launch, .launched_at = kernel->return_address};
    isomem_race_acquire(&checked->launch);
    kernel->function(kernel->arguments);
    isomem_race_release(&checked->launcher);
    delay_deliver_awaited(checker);
    check_thread = (struct check_thread){.number = number};
}

static void checked_launch(const struct kernel *kernel)
{
    static _Atomic uint64_t launches;
    struct checked_kernel checked = {kernel, ++launches, check_thread_number()};
    struct kernel outer = *kernel;
    outer.function = run_block;
    outer.arguments = &checked;
    isomem_race_release(&checked.launch);
    launch_direct(&outer);
    isomem_race_acquire(&checked.launcher);
    usage_end_kernel(checker_of(kernel->instance), checked.launch);
}

void wrapper_add_instance_ops(struct instance_ops *ops)
{
    ops->wait_until = checked_wait_until;
    ops->lock_set = checked_lock_set;
    ops->lock_test = checked_lock_test;
    ops->lock_clear = checked_lock_clear;
    ops->launch = checked_launch;
    ops->block_sync = checked_block_sync;
    ops->retire_handle = retire_handle;
    ops->handle_used = handle_used;
    ops->heap_changed = heap_changed;
    ops->placed_on_host = placed_on_host;
    ops->describe_object = describe_object;
    ops->copied = copied;
    ops->ccu_launched = ccu_launched;
    ops->release = isomem_race_release;
    ops->acquire = acquire;
}
