/* After a global exit, a handler may wait for a thread that has stopped, or for a lock that its own
 * thread held when it was interrupted. A thread that it joins ends. Otherwise it is cut short, so
 * that the remaining handlers still run. */
#include "base/clock.h"
#include "base/error.h"
#include "base/exit.h"
#include "base/process.h"
#include "base/system.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>

/* Threads that take turns may all seem asleep at one look, but not at so many in a row. */
#define LOOKS 10
#define LOOK_PERIOD (150 * MILLISECOND)
/* Programs hardly use this one, and so do not block it during an exit. */
#define SIGNAL (SIGRTMAX - 2)
#define THREAD_RECORD_BYTES 1024

/* Threads that have stopped sleep on this word. */
static int stopped;

/* pthread_join() sleeps on a word in glibc's record of the thread. */
static bool joins_this_thread(long thread, void *passed_over)
{
    struct system_call call;
    return (!passed_over || thread != *(pid_t *)passed_over) &&
           process_thread_call(thread, &call) && call.number == SYS_futex &&
           call.arguments[0] - pthread_self() < THREAD_RECORD_BYTES;
}

void exit_stay_stopped(int64_t span)
{
    struct timespec timeout = clock_timespec(span);
    syscall(SYS_futex, &stopped, FUTEX_WAIT_PRIVATE, 0, &timeout);
    /* Only a handler may join this thread, as any other would take its work to be done.
     * pthread_exit() would unwind through frames that may not allow it. */
    pid_t runs_handlers = exit_handlers_thread();
    if (joins_this_thread(runs_handlers, NULL) &&
        !process_find_thread(joins_this_thread, &runs_handlers))
        syscall(SYS_exit, 0);
    exit_break_deadlock();
}

static bool needs_another_thread(long thread)
{
    struct system_call call;
    return process_thread_call(thread, &call) && call.number == SYS_futex &&
           (!call.arguments[3] || call.arguments[0] == (uintptr_t)&stopped);
}

/* A thread that has stopped is awake now and then, which must not spoil a look. */
static bool may_go_on(long thread, void *unused)
{
    (void)unused;
    for (int i = 0; i < 3; i++, clock_sleep(MILLISECOND))
        if (thread == process_thread_id() || needs_another_thread(thread))
            return false;
    return system_thread_is_the_programs(thread);
}

static void leave_handler(int number)
{
    (void)number;
    error_warn("exit", "an exit handler or a destructor is cut short, as it waits for a thread or "
                       "a lock that shmem_global_exit has stopped");
    exit(exit_requested_status());
}

void exit_break_deadlock(void)
{
    static _Atomic int64_t next_look;
    static _Atomic int looks;
    pid_t runs_handlers = exit_handlers_thread();
    int64_t due = next_look;
    if (!exit_is_requested() || !runs_handlers || clock_now() < due ||
        !atomic_compare_exchange_strong(&next_look, &due, clock_deadline(LOOK_PERIOD)))
        return;
    bool is_stuck = needs_another_thread(runs_handlers) && !process_find_thread(may_go_on, NULL);
    looks = is_stuck ? looks + 1 : 0;
    if (looks < LOOKS)
        return;
    looks = 0;
    sigaction(SIGNAL, &(struct sigaction){.sa_handler = leave_handler, .sa_flags = SA_NODEFER},
              NULL);
    syscall(SYS_tgkill, getpid(), runs_handlers, SIGNAL);
}
