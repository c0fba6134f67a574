/* Only exit() writes out a program's C++ streams, and it must run on a thread of the program, which
 * would otherwise go on using what the destructors free. So a signal brings the thread here. */
#include "base/clock.h"
#include "base/error.h"
#include "base/exit.h"
#include "base/interrupted.h"
#include "base/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Debuggers pass this one on in silence, and it does not queue up while it is blocked. */
#define SIGNAL SIGURG
#define PERIOD (200 * MICROSECOND)
/* A thread that is found in the runtime libraries so often in a row, with the same stack pointer,
 * is in a long call such as memcpy(). */
#define REFUSALS_MOST 1000
/* Any other may refuse only for this long, or twice as long while it holds a lock. */
#define REFUSAL_TIME (3 * SECOND)
/* The signal counts as blocked if it goes unanswered for this long. */
#define PATIENCE SECOND
/* malloc() takes its lock for so much. */
#define UNCACHED_BYTES 4096

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's end of the code that holds ours. */
extern const char _etext[] __attribute__((visibility("hidden")));

static _Atomic int refusals;
static _Atomic pid_t suspect, obeyed;
static _Atomic int64_t refusals_end;

/* These may be halfway through an allocation or a stream's write, where exit() would deadlock or
 * write the same bytes again. */
static bool is_in_runtime(uintptr_t code)
{
    static const char *const names[] = {"/libc.",     "/libc-",      "/libc++",   "/libstdc++",
                                        "/ld-",       "/libpthread", "/libgcc_s", "malloc.",
                                        "/libisomem", "san.so"};
    /* In a static program, the linker has put the runtime behind our code. */
    if (!getauxval(AT_BASE) && code >= (uintptr_t)is_in_runtime && code < (uintptr_t)_etext)
        return true;
    Dl_info object;
    if (!dladdr((void *)code, &object) || !object.dli_fname)
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strstr(object.dli_fname, names[i]))
            return true;
    return false;
}

static bool is_in_long_call(const void *context)
{
    static THREAD_LOCAL uintptr_t latest;
    static THREAD_LOCAL int repeats;
    uintptr_t stack = interrupted_stack(context);
    repeats = stack == latest ? repeats + 1 : 0;
    latest = stack;
    return repeats >= REFUSALS_MOST;
}

/* A thread that was asleep in a system call can exit too. It must, or it would see the call fail.
 */
static bool can_exit_at(const void *context)
{
    return interrupted_sleep_has_ended(context) || !is_in_runtime(interrupted_code(context));
}

/* These take the locks that exit() needs, and that a thread cannot take twice. */
static void use_unwinder_and_allocator(void *unused)
{
    (void)unused;
    exit_prepare();
    void *volatile block = malloc(UNCACHED_BYTES);
    free(block);
}

static bool must_exit_at(const void *context)
{
    int64_t overdue = clock_now() - refusals_end;
    if (!is_in_long_call(context) && overdue < 0)
        return false;
    if (overdue > REFUSAL_TIME || !exit_step_blocks(use_unwinder_and_allocator, NULL))
        return true;
    /* The signal that has come meanwhile would find the thread at the same place. */
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, SIGNAL);
    sigtimedwait(&ours, NULL, &(struct timespec){0});
    return false;
}

/* The destructors may meet data that was being changed, and other threads data that is gone. The
 * program is not to blame for either, so the job keeps its status. */
static void on_fault(int number)
{
    (void)number;
    while (!exit_claim())
        pause();
    error_print("an exit handler or a destructor crashed after shmem_global_exit had interrupted "
                "the program; C++ file streams may lack their last lines");
    exit_now(exit_requested_status());
}

static void handle_signal(int flags);

static void obey_amid_faults(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigaction(faults[i], &(struct sigaction){.sa_handler = on_fault}, NULL);
    obeyed = process_thread_id();
    exit_obey_blindly();
}

/* A thread that is in exit() already goes on with its handler. So that its reads and writes do not
 * fail, they are restarted until a look at the stack has shown that it is not. */
static void answer(const void *context)
{
    refusals++;
    bool can_exit = can_exit_at(context) || must_exit_at(context);
    if (!can_exit && !interrupted_sleep_goes_on(context))
        return;
    if (exit_is_under_way())
        exit_note_begun();
    else if (can_exit)
        obey_amid_faults();
    else
        handle_signal(0);
}

static void on_signal(int number, siginfo_t *unused, void *context)
{
    (void)number, (void)unused;
    int saved = errno;
    if (!exit_is_claimed())
        answer(context);
    errno = saved;
}

static void handle_signal(int flags)
{
    sigaction(SIGNAL,
              &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | flags}, NULL);
}

/* Returns false if the signal goes unanswered before `is_done` holds. With 0, it asks any thread.
 */
static bool ask(pid_t thread, bool (*is_done)(void))
{
    int seen = refusals;
    refusals_end = clock_deadline(REFUSAL_TIME);
    for (int64_t deadline = clock_deadline(PATIENCE); !is_done(); clock_sleep(PERIOD)) {
        if (seen != refusals) {
            seen = refusals;
            deadline = clock_deadline(PATIENCE);
        } else if (clock_now() >= deadline) {
            return false;
        }
        if (thread)
            syscall(SYS_tgkill, getpid(), thread, SIGNAL);
        else
            kill(getpid(), SIGNAL);
    }
    return true;
}

static bool suspect_has_answered(void) { return exit_is_claimed() || obeyed == suspect; }

bool exit_confirm(pid_t thread)
{
    suspect = thread;
    handle_signal(SA_RESTART);
    ask(thread, suspect_has_answered);
    return obeyed != thread;
}

/* Unless the search is sure, the thread that it found is the one to ask. */
bool exit_interrupt_program(void)
{
    pid_t exiting = exit_is_seen_to() ? 0 : exit_search(0);
    if (exit_is_seen_to() || (exiting && exit_search_is_sure()))
        return true;
    handle_signal(SA_RESTART);
    return ask(exiting ?: getpid(), exit_is_seen_to) || exiting || ask(0, exit_is_seen_to);
}
