/* Decides which thread ends the process, when several want to, and stops the others. */
#include "base/exit.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/system.h"

#include <gnu/libc-version.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An exit handler that keeps calling us for so long is taken to wait for another PE. The handler of
 * a second exit() gets this long too, as it may wait for the first. */
#define HANDLER_PATIENCE SECOND
/* That time has so many parts, and the handler must call in each, however long it pauses. */
#define CALLING_PARTS 3
#define LOOK_PERIOD (10 * MILLISECOND)

static _Atomic bool requested, claimant_calls_exit;
static _Atomic int requested_status, claimant_status;
/* Each is 0 while there is none. The claimant ends the process. A thread may be in exit() long
 * before it claims. The volunteer is the one thread that may begin an exit after a request. */
static _Atomic pthread_t claimant, exiting, volunteer;
static _Atomic pid_t runs_handlers; /* as far as is known */
static _Atomic pid_t stopped_in_exit;

static bool become(_Atomic pthread_t *role)
{
    atomic_compare_exchange_strong(role, &(pthread_t){0}, pthread_self());
    return *role == pthread_self();
}

static bool become_handlers_thread(_Atomic pthread_t *role)
{
    if (!become(role))
        return false;
    runs_handlers = process_thread_id();
    return true;
}

bool exit_claim(void) { return become_handlers_thread(&claimant); }
bool exit_note_begun(void) { return become_handlers_thread(&exiting); }
bool exit_volunteer(void) { return become(&volunteer); }

bool exit_is_claimed(void) { return claimant || (requested && exiting); }
bool exit_is_seen_to(void) { return exit_is_claimed() || volunteer; }
bool exit_is_requested(void) { return requested; }
int exit_requested_status(void) { return requested_status; }
pid_t exit_handlers_thread(void) { return runs_handlers; }
pthread_t exit_thread(void) { return claimant ?: exiting; }

void exit_forget(void)
{
    claimant = exiting = volunteer = 0;
    runs_handlers = stopped_in_exit = 0;
    requested = claimant_calls_exit = false;
    exit_forget_alarm();
}

void exit_request(int status)
{
    requested_status = status;
    requested = true;
}

/* From this version on, glibc blocks every thread but the first that calls exit(). Before it, they
 * share out the handlers, and the first to find none left ends the process. */
static bool only_one_thread_can_exit(void)
{
    return strverscmp(gnu_get_libc_version(), "2.41") >= 0;
}

void exit_await_latecomer(void)
{
    if (!requested || only_one_thread_can_exit())
        return;
    for (int64_t deadline = clock_deadline(HANDLER_PATIENCE);
         exit_search(stopped_in_exit) && clock_now() < deadline;)
        clock_sleep(LOOK_PERIOD);
}

void exit_give_way(bool is_in_exit)
{
    atomic_compare_exchange_strong(&exiting, &(pthread_t){pthread_self()}, 0);
    if (is_in_exit)
        stopped_in_exit = process_thread_id();
    bool takes_over = is_in_exit && only_one_thread_can_exit();
    while (!takes_over || !claimant_calls_exit)
        exit_stay_stopped(LOOK_PERIOD);
    claimant = pthread_self();
    runs_handlers = process_thread_id();
    exit(claimant_status);
}

static bool another_is_exiting(void)
{
    if (exit_thread())
        return true;
    pid_t other = exit_search(0);
    if (!other || !(exit_search_is_sure() || exit_confirm(other)))
        return false;
    runs_handlers = other;
    return true;
}

void exit_unless_another_does(int status, bool is_in_exit)
{
    is_in_exit |= exit_thread() == pthread_self();
    if ((!is_in_exit && (another_is_exiting() || !exit_note_begun())) || !exit_claim())
        exit_give_way(is_in_exit);
    claimant_status = status;
    claimant_calls_exit = true;
    exit(status);
}

/* The program does not know that it is exiting. If one of its signal handlers called exit() as
 * well, that could wait for a lock that the first call holds. Faults and default actions still
 * apply. */
static void block_handled_signals(void)
{
    sigset_t handled;
    sigemptyset(&handled);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL ||
                        number == SIGFPE || number == SIGTRAP || number == SIGSYS;
        if (!is_fault && !sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN)
            sigaddset(&handled, number);
    }
    pthread_sigmask(SIG_BLOCK, &handled, NULL);
}

static bool has_kept_calling(void)
{
    static _Atomic int64_t part_end;
    static _Atomic int parts;
    if (clock_now() >= part_end) {
        part_end = clock_deadline(HANDLER_PATIENCE / CALLING_PARTS);
        parts++;
    }
    return parts > CALLING_PARTS;
}

static void *exit_for_volunteer(void *unused)
{
    (void)unused;
    exit_unless_another_does(requested_status, false);
}

static void obey(bool is_in_exit, bool may_start_thread)
{
    if (claimant == pthread_self() || (requested && is_in_exit && !has_kept_calling()))
        return;
    if (!requested || system_thread_is_ours() || !(is_in_exit || exit_volunteer()))
        exit_give_way(is_in_exit);
    block_handled_signals();
    /* A destructor may join any thread but the main one, and so must not run on it. */
    pthread_t deputy;
    if (may_start_thread && !is_in_exit && process_thread_id() != getpid() &&
        !pthread_create(&deputy, NULL, exit_for_volunteer, NULL))
        exit_give_way(false);
    exit_unless_another_does(requested_status, is_in_exit);
}

void exit_obey_blindly(void) { obey(false, false); }

void exit_obey(void)
{
    if (claimant == pthread_self())
        return;
    bool is_in_exit = exiting == pthread_self() || (requested && exit_is_under_way());
    if (is_in_exit)
        exit_note_begun();
    obey(is_in_exit, true);
}
