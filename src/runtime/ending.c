#include "runtime/ending.h"

#include "base/cancel.h"
#include "base/process.h"
#include "boot/pmi.h"
#include "check/report.h"
#include "core/block.h"
#include "core/context.h"
#include "core/fast.h"
#include "profile/profile.h"
#include "runtime/rendezvous.h"
#include "team/team.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* After a global exit elsewhere, a thread of the program gets this long to reach the library, where
 * it can safely call exit(). Then a signal interrupts it. */
#define OBEY_TIME (100 * MILLISECOND)
/* Once all destructors have run, what is left of exit() gets this long. The C library may wait
 * there for a stream that another thread is reading. */
#define LAST_STEPS_TIME SECOND
/* How many threads are held back that call exit() at the same moment. */
#define LATE_EXIT_GUARDS 24

static struct ending {
    _Atomic bool job_ended;
    _Atomic int job_status;
    _Atomic bool failed;      /* the job ended for a reason other than a global exit */
    _Atomic bool asked;       /* this process called for the global exit */
    _Atomic bool at_once;     /* no handler of the program's is left to run, or none may */
    _Atomic bool deferred;    /* a signal handler has called finalize, which could not be done */
    _Atomic bool flushing;    /* exit() is writing out the streams, perhaps to a slow reader */
    _Atomic bool was_writing; /* when the exit's time was last up */
    _Atomic int64_t done_at;  /* when the last destructor returned; 0 before */
    _Atomic int exit_status;  /* what exit() was given */
    bool is_unwatched;        /* no thread of ours limits the time of the exit handlers */
    int64_t own_limit;        /* their limit in that case */
    _Atomic bool reported;    /* a mistake that turns status 0 into a failure */
} ending;

static pid_t our_process;
static THREAD_LOCAL int starting_pe = -1;
static _Atomic int last_pe = -1;
static _Atomic bool last_was_checked, last_returned_errors;

#define FOR_LIVE_INSTANCES(instance)                                                               \
    for (struct instance *instance = instances; instance < instances + instances_used; instance++) \
        if (instance->live)

void ending_name_pe(int pe) { starting_pe = pe; }

void ending_note_start(const struct instance *instance)
{
    last_pe = instance->pe;
    last_returned_errors = instance->failure.returns;
    last_was_checked = checker_mode(&instance->settings) & CHECK_FAULTS;
}

/* Threads that reach the library from now on stop there, but for the one that ends the process. */
static void stop_other_threads(void)
{
    fast_forbid();
    FOR_LIVE_INSTANCES (instance) {
        instance->policy.status = WAIT_JOB_ENDED;
        doorbell_ring_surely(instance->policy.doorbell);
    }
}

static void abandon_profiles(void)
{
    FOR_LIVE_INSTANCES (instance)
        profile_abandon(instance);
}

/* A launcher with PMI takes an exit without this for a crash. */
static void leave_launcher(void)
{
    pmi_leave(ending.failed      ? PMI_LEAVES_FAILED
              : ending.job_ended ? PMI_LEAVES_WITH_ALL
                                 : PMI_LEAVES_ALONE);
}

static _Noreturn void leave_now(int status)
{
    abandon_profiles();
    leave_launcher();
    exit_now(status);
}

/* ---- Failures that the program has not looked at ---- */

bool ending_failure_would_matter(const struct instance *instance)
{
    return instance->failure.notice >= FAILURE_MET || instance->requests->pending ||
           instance->tasks;
}

void ending_report_failure(const struct instance *instance, const char *call)
{
    enum failure_notice notice = instance->failure.notice;
    /* This load pairs with the store that follows the text. */
    if (!instance->failure.returns || notice == FAILURE_SEEN || !instance->policy.status)
        return;
    bool unknown = notice < FAILURE_RETURNED;
    if (unknown)
        ending.reported = true;
    ending_name_pe(instance->pe);
    error_warn(call,
               "the instance has failed, and the program never %s, so its results may be wrong "
               "(%.700s); check shmemx_instance_status()",
               unknown ? "saw that" : "asked why", instance->failure.text);
    ending_name_pe(-1);
}

/* For an exit with status 0 and no finalize. Here even a lost PE is passed over unless that has
 * touched this one, since it may merely have been done sooner. */
static void report_failures(const char *call)
{
    FOR_LIVE_INSTANCES (instance)
        if (ending_failure_would_matter(instance))
            ending_report_failure(instance, call);
}

void ending_report_unreceived(struct instance *instance, const char *call)
{
    char list[ERROR_TEXT_MAX / 2];
    /* A PE's deferred finalize halts the messages too, but is no reason for one to be left over. */
    int halted = messages_lock(instance->messages);
    if (halted && (halted != -ECANCELED || instance->failure.returns))
        return;
    size_t count = messages_describe_unmatched(instance->messages, list, sizeof list);
    if (!halted)
        messages_unlock(instance->messages);
    if (!count)
        return;
    ending.reported = true;
    error_warn(call,
               "%zu %s sent to this PE and never received (%s); give each send a receive with its "
               "team and tag",
               count, count == 1 ? "message was" : "messages were", list);
}

/* ---- When the job ends ---- */

static void print_reason(int pe, struct bootstrap *bootstrap, const struct job_end *end)
{
    /* A PE that is about to wait for the lost one gets a moment to say where. */
    const char *call = NULL;
    for (int i = 0; end->lost && i < 10 && !(call = wait_sleeping_call()); i++)
        clock_sleep(10 * MILLISECOND);
    if (call)
        bootstrap_note_waiting(bootstrap, call);
    if (end->print && *end->text) {
        char line[2 * ERROR_TEXT_MAX];
        snprintf(line, sizeof line, "PE %d: %s: %s", pe, call ? call : "", end->text);
        error_print(call ? line : end->text);
    }
}

static void report_slow_handlers(int64_t limit)
{
    if (!ending.done_at)
        error_warn(
            "exit",
            "the job has ended, but this PE's exit handlers are still running after %g s; raise "
            "ISOMEM_HANG_TIMEOUT if they need longer",
            (double)limit / SECOND);
}

/* For the moment when an exit's time is up. If it is writing to a slow reader, a second flush would
 * wait just as long, and write the same bytes again. It also needs a turn for what follows. */
static bool exit_deserves_more_time(void)
{
    bool was_writing = ending.was_writing;
    ending.was_writing = ending.flushing || exit_awaits_reader();
    return ending.was_writing || was_writing;
}

/* The process ends meanwhile, unless its exit handlers are stuck. */
static void await_exit_handlers(int64_t limit)
{
    bool is_done = false;
    for (int64_t deadline = clock_deadline(limit); !ending.at_once; clock_sleep(5 * MILLISECOND)) {
        exit_break_deadlock();
        int64_t done_at = ending.done_at, now = clock_now();
        if (done_at && !is_done) {
            is_done = true;
            deadline = done_at + LAST_STEPS_TIME;
        }
        if (now <= deadline)
            continue;
        if (!exit_deserves_more_time()) {
            report_slow_handlers(limit);
            return;
        }
        deadline = clock_deadline(LAST_STEPS_TIME);
    }
}

void ending_on_job_end(void *user, struct bootstrap *bootstrap, const struct job_end *end)
{
    const struct instance *instance = user;
    int64_t limit = instance->settings.hang_timeout;
    print_reason(instance->pe, bootstrap, end);
    ending.failed = *end->text;
    /* mpirun and srun would kill the caller in its exit handlers if any other PE failed first. */
    int status = !ending.failed && pmi_is_used() && !ending.asked ? 0 : end->status;
    ending.job_status = status;
    if (!ending.failed)
        exit_request(status);
    ending.job_ended = true;
    if (!ending.failed || exit_is_claimed())
        stop_other_threads();
    for (int64_t deadline = clock_deadline(OBEY_TIME);
         !ending.failed && !exit_is_seen_to() && clock_now() < deadline;)
        clock_sleep(MILLISECOND);
    if (!ending.failed)
        bootstrap_note_exiting(bootstrap);
    if ((!ending.failed && exit_interrupt_program()) || !exit_claim()) {
        stop_other_threads();
        bootstrap_note_exiting(bootstrap);
        await_exit_handlers(limit);
    }
    leave_now(status);
}

/* Returns false if nobody answers. The server picks the first of all PEs' reasons. */
static bool ask_for_end(const struct instance *instance, int status, const char *text)
{
    if (!bootstrap_abort(instance->bootstrap, status, text))
        return false;
    for (int64_t deadline = clock_deadline(ANSWER_TIME);
         !ending.job_ended && clock_now() < deadline;)
        clock_sleep(100 * MICROSECOND);
    return ending.job_ended;
}

static _Noreturn void wait_for_ever(void)
{
    for (;;)
        pause();
}

/* A PE without a server hears of no end, so an alarm takes the place of await_exit_handlers(). */
static void on_exit_alarm(void)
{
    if (exit_deserves_more_time())
        return;
    report_slow_handlers(ending.own_limit);
    leave_now(ending.job_status);
}

void ending_exit_all(int status, const char *call)
{
    DEFER_CANCELLATION;
    const struct instance *instance = instance_current(call);
    bool is_in_exit = exit_is_under_way();
    if (!exit_volunteer() && !is_in_exit && exit_thread() != pthread_self())
        exit_give_way(false);
    ending.asked = true;
    if (!(status & 0xff) && !ending.job_ended)
        report_failures(call);
    status = report_status(checker_of(instance),
                           status & 0xff || !ending.reported ? status : EXIT_FAILURE);
    if (!ending.job_ended) {
        if (!ask_for_end(instance, status, "")) {
            ending.job_status = status;
            exit_request(status);
            ending.is_unwatched = true;
            ending.own_limit = instance->settings.hang_timeout;
            exit_alarm(ending.own_limit, on_exit_alarm);
        } else if (ending.failed) {
            status = ending.job_status;
        }
    }
    ending.job_ended = true;
    stop_other_threads();
    exit_unless_another_does(status, is_in_exit);
}

bool ending_has_begun(void)
{
    if (!ending.job_ended)
        return false;
    exit_obey();
    return true;
}

/* ---- Fatal errors ---- */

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
    /* After a global exit, the reason of a mistake in an exit handler is ours to print. */
    if (ending.job_ended && !ending.failed) {
        exit_obey();
        return;
    }
    ending.at_once = true;
    if (instance) {
        if (ask_for_end(instance, status, text))
            wait_for_ever();
        abandon_profiles();
        return;
    }
    struct settings settings;
    settings_load(&settings);
    struct bootstrap_plan launcher = rendezvous_from_settings(&settings);
    exit_flush();
    if (!instance_was_forked() && bootstrap_abort_launcher(&launcher, status, text))
        exit_now(status);
}

static bool is_outlived(void)
{
    bool outlived = last_returned_errors;
    FOR_LIVE_INSTANCES (instance)
        outlived &= instance->failure.returns;
    return outlived && !instance_was_forked();
}

__attribute__((constructor)) static void install_error_hooks(void)
{
    static const struct error_hooks hooks = {whoami, end_job, is_outlived, checker_add_line};
    error_install(&hooks);
}

/* ---- Finalize in odd places ---- */

bool ending_defers_finalize(void)
{
    const struct instance *instance = instance_find();
    bool defers =
        instance &&
        (instance->transport || instance->profiler || checker_mode(&instance->settings)) &&
        exit_interrupts_library();
    if (defers)
        ending.deferred = true;
    return defers;
}

void ending_note_extra_finalize(const char *call)
{
    if (!instance_has_existed())
        instance_reject(call);
    if (!last_was_checked || instance_was_forked() || atomic_exchange(&ending.reported, true))
        return;
    error_warn(call, "called again after the last finalize; call it once for each init");
}

/* ---- exit() ---- */

static _Atomic pthread_t watched_thread;
static _Atomic bool watch_is_set;

static void on_main_thread_exit(void *unused)
{
    (void)unused;
    watch_is_set = false;
    if (getpid() == our_process && !exit_note_begun())
        exit_give_way(true);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *module);
extern void *__dso_handle __attribute__((visibility("hidden")));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* exit() runs the destructors of its thread before any handler, and nothing else runs those of the
 * main thread. It then frees their records, which a sanitizer does not allow in a signal handler.
 * This takes the loader's lock, which a constructor may hold while it waits for any other thread.
 */
static void watch_main_thread(void)
{
    watched_thread = pthread_self();
    if (!watch_is_set && !process_has_sanitizer())
        watch_is_set = !__cxa_thread_atexit_impl(on_main_thread_exit, NULL, &__dso_handle);
}

/* Handlers that were registered before init run after this one, and may still finalize. So this
 * only tells the others of a failure, which they should not have to wait for. */
static void on_exit_begun(int status, void *unused)
{
    (void)unused;
    /* A child of vfork() shares its parent's memory, and would run the parent's destructors. */
    if (getpid() != our_process) {
        on_exit(on_exit_begun, NULL);
        if (watched_thread == pthread_self())
            watch_main_thread();
        exit_note_vforked_child();
        exit_now(status);
    }
    if (!exit_claim()) {
        on_exit(on_exit_begun, NULL);
        exit_give_way(true);
    }
    exit_await_latecomer();
    ending.exit_status = status & 0xff;
    FOR_LIVE_INSTANCES (instance)
        if (ending.exit_status && !ending.job_ended && !instance->failure.returns)
            bootstrap_note_departure(instance->bootstrap, ending.exit_status);
}

/* A PE that exits without finalize stays until the others have, as they may still use its memory.
 * Any of them that waits meanwhile ends the job. Where errors are returned, it is simply lost. */
static void leave_instances(bool interrupted)
{
    bool orderly = !ending.exit_status && !interrupted;
    if (!ending.exit_status)
        report_failures("exit");
    FOR_LIVE_INSTANCES (instance) {
        if (orderly && instance->finalize_at_exit && !block_current)
            runtime_stop(instance, "exit");
        else if (orderly)
            context_quiet_all(instance, "exit");
    }
    FOR_LIVE_INSTANCES (instance) {
        if (orderly)
            profile_hand_in(instance, PROFILE_PATIENCE_ALONE);
        if (!orderly || instance->pe)
            profile_abandon(instance);
    }
    ending.at_once = true;
    FOR_LIVE_INSTANCES (instance) {
        if (ending.deferred && !ending.exit_status && !instance->failure.returns)
            bootstrap_note_deferred_finalize(instance->bootstrap);
        if (!instance->failure.returns)
            bootstrap_leave(instance->bootstrap, ending.exit_status, NEVER);
        if (orderly)
            profile_finish(instance, PROFILE_PATIENCE_ALONE);
    }
}

static THREAD_LOCAL bool runs_destructors;

static void flush_in_exit(void)
{
    ending.flushing = true;
    exit_flush();
    ending.flushing = false;
}

/* A destructor registers this, so it runs after the destructors of all libraries.
 *
 * Before glibc 2.41, threads that call exit() together share out the handlers, and the first to
 * find none left ends the process. This holds them back while one waits for the other PEs. */
static void on_late_exit(int status, void *unused)
{
    (void)unused;
    if (!runs_destructors) {
        on_exit(on_late_exit, NULL);
        exit_give_way(true);
    }
    if (ending.done_at)
        return;
    if (ending.job_ended)
        flush_in_exit();
    ending.done_at = clock_now();
    if (ending.is_unwatched)
        exit_alarm(LAST_STEPS_TIME, on_exit_alarm);
    /* The program's own exit may have come before a global one. */
    if (!status && ending.job_status)
        exit(ending.job_status);
}

/* This runs after the program's exit handlers and destructors, and before those of the plugins,
 * which are loaded later than we are. */
__attribute__((destructor(102))) static void on_exit_nearly_done(void)
{
    bool has_instance = instance_find(), has_network = false;
    runs_destructors = true;
    /* A signal may have interrupted malloc(), and only one more exit handler is sure to need none.
     */
    int guards = !has_instance && !ending.job_ended ? 0
                 : exit_is_in_handler()             ? 1
                                                    : LATE_EXIT_GUARDS;
    for (int i = 0; i < guards; i++)
        on_exit(on_late_exit, NULL);
    exit_await_latecomer();
    bool interrupted = has_instance && !ending.job_ended && exit_interrupts_library();
    if (has_instance)
        flush_in_exit();
    if (has_instance && !ending.job_ended)
        leave_instances(interrupted);
    int status = ending.exit_status ? ending.exit_status
                 : ending.failed    ? ending.job_status
                                    : ending.reported;
    FOR_LIVE_INSTANCES (instance)
        has_network |= instance->transport != NULL;
    /* UCX's destructors must not run while a thread may be inside it. */
    if (status != ending.exit_status || (has_network && (interrupted || ending.job_ended)))
        leave_now(status ?: ending.job_status);
    FOR_LIVE_INSTANCES (instance) {
        if (instance->transport) {
            profile_stop(instance);
            requests_stop(instance);
            transport_stop(instance->transport);
        }
    }
    if (has_network)
        stop_other_threads();
    abandon_profiles();
    leave_launcher();
}

/* quick_exit() flushes nothing and runs no destructors, but the PE leaves the job as by exit(). */
static void on_quick_exit(void *unused, int status)
{
    if (getpid() != our_process)
        return;
    if (instance_find()) {
        on_exit_begun(status, unused);
        if (!ending.job_ended)
            leave_instances(exit_interrupts_library());
        abandon_profiles();
        leave_launcher();
    }
    if ((ending.reported || ending.job_status) && !(status & 0xff))
        _exit(ending.job_status ?: EXIT_FAILURE);
}

/* What glibc's at_quick_exit() is made of. It gives the handler the status too. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cxa_at_quick_exit(void (*handler)(void *, int), void *object);

/* The first handler runs last, after any of the program's that finalizes. */
__attribute__((constructor(103))) static void watch_quick_exit(void)
{
    __cxa_at_quick_exit(on_quick_exit, NULL);
}

static void in_forked_child(void)
{
    our_process = getpid();
    ending = (struct ending){0};
    exit_forget();
}

static void install_once(void)
{
    our_process = getpid();
    exit_prepare();
    on_exit(on_exit_begun, NULL);
    process_on_fork(FORK_STATE, in_forked_child);
}

void ending_install(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_once);
    if (process_thread_id() == our_process)
        watch_main_thread();
}
