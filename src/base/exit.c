/* Decides which thread ends the process, when several want to. */
#include "base/exit.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/system.h"

#include <gnu/libc-version.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* An exit handler may wait for another PE, or for a thread that has stopped in a call of ours. So
 * it is cut short once it has kept calling us, or has waited for a thread, for this long. */
#define HANDLER_PATIENCE SECOND
#define LOOK_PERIOD (5 * MILLISECOND)

static _Atomic bool requested, claimant_calls_exit;
static _Atomic int requested_status, claimant_status;
static _Atomic pthread_t claimant, exiting; /* 0 while there is none */
static _Atomic pid_t stopped;               /* a thread that is in exit(), and goes no further */

bool exit_claim(void)
{
    atomic_compare_exchange_strong(&claimant, &(pthread_t){0}, pthread_self());
    return claimant == pthread_self();
}

bool exit_is_claimed(void) { return claimant || exiting; }
pthread_t exit_thread(void) { return claimant ?: exiting; }
void exit_note_begun(void) { exiting = pthread_self(); }

void exit_forget(void)
{
    claimant = exiting = 0;
    stopped = 0;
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

/* Returns the id of another thread that seems to be stuck in exit(), or 0 once none is in it. */
static pid_t await_exit_of_others(void)
{
    for (int64_t deadline = clock_deadline(HANDLER_PATIENCE);; clock_sleep(LOOK_PERIOD)) {
        pid_t other = exit_search(stopped);
        if (other && exit_search_is_sure() && exit_thread_is_busy(other))
            deadline = clock_deadline(HANDLER_PATIENCE);
        if ((!other && (!exiting || exiting == pthread_self())) || clock_now() >= deadline)
            return other;
    }
}

void exit_await_latecomers(void)
{
    if (requested && !only_one_thread_can_exit())
        await_exit_of_others();
}

void exit_as_claimant(int status)
{
    pid_t stuck = await_exit_of_others();
    claimant_status = status;
    claimant_calls_exit = true;
    if (stuck && exit_search_is_sure())
        exit_interrupt_handler(stuck);
    exit(status);
}

void exit_give_way(bool is_in_exit)
{
    atomic_compare_exchange_strong(&exiting, &(pthread_t){pthread_self()}, 0);
    if (is_in_exit)
        stopped = process_thread_id();
    if (is_in_exit && only_one_thread_can_exit()) {
        while (!claimant_calls_exit)
            clock_sleep(MILLISECOND);
        claimant = pthread_self();
        exit(claimant_status);
    }
    /* Unlike pause(), this looks like a wait for a thread. */
    for (;;)
        syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, NULL);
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

void exit_obey(void)
{
    if (requested && claimant != pthread_self() && !exiting && exit_is_under_way())
        exit_note_begun();
    exit_obey_blindly();
}

static bool has_kept_calling(void)
{
    static _Atomic int64_t since, latest;
    int64_t now = clock_now();
    since = now - latest > HANDLER_PATIENCE / 2 ? now : since;
    latest = now;
    return now - since > HANDLER_PATIENCE;
}

void exit_obey_blindly(void)
{
    bool is_in_exit = exiting == pthread_self();
    if (claimant == pthread_self() || (is_in_exit && !has_kept_calling()))
        return;
    if (!requested || system_thread_is_ours() || !exit_claim())
        exit_give_way(is_in_exit);
    block_handled_signals();
    exit_as_claimant(requested_status);
}
