/* The last flush of a process, and the timers that keep it and the exit handlers from waiting for
 * ever. */
#include "base/clock.h"
#include "base/exit.h"
#include "base/interrupted.h"
#include "base/process.h"
#include "base/sanitizer.h"
#include "base/system.h"

#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A thread that is writing a line lets go of its stream well within this time, and one that opens
 * or closes a stream lets go of the list of all streams. */
#define LOCK_TIME (100 * MILLISECOND)
/* This ends a longer wait. Debuggers pass it on in silence, and a program that is ending
 * can do without it. */
#define ATTEMPT_SIGNAL SIGWINCH
/* Programs hardly use this one. valgrind keeps the highest for itself. */
#define ALARM_SIGNAL (SIGRTMAX - 1)
/* On a smaller signal stack, the alarm's frames might not fit on top of the program's. */
#define ALARM_STACK (32 << 10)

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's streams and its own sigaction(),
 * and std::cout, std::clog and std::ostream::flush(). */
void *_IO_iter_begin(void), *_IO_iter_end(void), *_IO_iter_next(void *at);
FILE *_IO_iter_file(void *at);
void _IO_list_lock(void), _IO_list_unlock(void);
extern FILE _IO_2_1_stdout_; /* NOLINT(cert-fio38-c,misc-non-copyable-objects) */
__typeof__(sigaction) __sigaction;
extern void *_ZSt4cout __attribute__((weak, visibility("default")));
extern void *_ZSt4clog __attribute__((weak, visibility("default")));
void *_ZNSo5flushEv(void *stream) __attribute__((weak, visibility("default")));
/* NOLINTEND(bugprone-reserved-identifier) */

static int alarm_timer = -1;
static void (*alarm_handler)(void);
static const void *alarm_context; /* while that runs */

void exit_forget_alarm(void) { alarm_timer = -1; }

/* The C++ stream may write through the C one. Its first word is 0 until it is constructed. */
static void flush_cxx_stream(void **cxx_stream, FILE *stream)
{
    if (!cxx_stream || !*cxx_stream || !_ZNSo5flushEv || !system_lock_stream(stream, LOCK_TIME))
        return;
    _ZNSo5flushEv(cxx_stream);
    funlockfile(stream);
}

static THREAD_LOCAL sigjmp_buf *volatile attempt;

/* Only a thread that was asleep is sure to hold no part of a lock. */
static void end_attempt(int number, siginfo_t *unused, void *context)
{
    (void)number, (void)unused;
    if (attempt && interrupted_sleep_has_ended(context))
        siglongjmp(*attempt, 1);
}

static bool sleeps_until_signal(void (*step)(void *), void *argument)
{
    sigjmp_buf back;
    if (sigsetjmp(back, true)) {
        attempt = NULL;
        return true;
    }
    attempt = &back;
    step(argument);
    attempt = NULL;
    return false;
}

/* Returns a timer that signals this thread, or -1. It is made by system calls, since before glibc
 * 2.34 its functions are in librt. `before` gets the thread's earlier mask. */
static int timer_open(int number, void (*handler)(int, siginfo_t *, void *), int flags,
                      sigset_t *before)
{
    int timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = number};
    event._sigev_un._tid = process_thread_id();
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer))
        return -1;
    /* ThreadSanitizer would hold back the signal if it saw the handler being set. */
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    __sigaction(number, &action, NULL);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    pthread_sigmask(SIG_UNBLOCK, &wanted, before);
    return timer;
}

static bool timer_start(int timer, int64_t span)
{
    struct itimerspec times = {clock_timespec(span), clock_timespec(span)};
    return !syscall(SYS_timer_settime, timer, 0, &times, NULL);
}

/* glibc has no timed form of its locks, and a thread that waited in our place would need malloc().
 * The handler stays, since another thread may be waiting here too. */
bool exit_step_blocks(void (*step)(void *), void *argument)
{
    sigset_t before;
    int timer = timer_open(ATTEMPT_SIGNAL, end_attempt, 0, &before);
    if (timer < 0)
        return false;
    bool blocks = timer_start(timer, LOCK_TIME) && sleeps_until_signal(step, argument);
    syscall(SYS_timer_delete, timer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return blocks;
}

static void on_alarm(int number, siginfo_t *signal, void *context)
{
    (void)number, (void)signal;
    int saved = errno;
    alarm_context = context;
    alarm_handler();
    alarm_context = NULL;
    errno = saved;
}

void exit_alarm(int64_t span, void (*handler)(void))
{
    stack_t stack;
    if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_ONSTACK && stack.ss_size < ALARM_STACK)
        return;
    alarm_handler = handler;
    if (alarm_timer < 0)
        alarm_timer = timer_open(ALARM_SIGNAL, on_alarm, SA_RESTART, NULL);
    timer_start(alarm_timer, span);
}

static void lock_list(void *has_list)
{
    _IO_list_lock();
    *(bool *)has_list = true;
}

/* fflush(NULL), and from glibc 2.38 on fcloseall() too, would wait for the lock of every stream. A
 * thread that is blocked in reading one holds that for good. If another then calls fflush(NULL), it
 * holds the list for good too, which keeps the list from changing just as well. */
static bool find_stream(bool (*matches)(FILE *stream))
{
    bool has_list = false, found = false;
    exit_step_blocks(lock_list, &has_list);
    sanitizer_look_away(true); /* ThreadSanitizer does not see that lock. */
    for (void *at = _IO_iter_begin(); !found && at != _IO_iter_end(); at = _IO_iter_next(at)) {
        FILE *stream = _IO_iter_file(at);
        /* A stream without a lock belongs to a call of dprintf() that is under way. */
        found = stream->_lock && matches(stream);
    }
    sanitizer_look_away(false);
    if (has_list)
        _IO_list_unlock();
    return found;
}

static bool flush_and_go_on(FILE *stream)
{
    if (!__fpending(stream))
        return false;
    bool locked = system_lock_stream(stream, LOCK_TIME);
    fflush_unlocked(stream);
    if (locked)
        funlockfile(stream);
    return false;
}

void exit_flush(void)
{
    find_stream(flush_and_go_on);
    flush_cxx_stream(&_ZSt4cout, stdout);
    flush_cxx_stream(&_ZSt4clog, stderr);
}

/* What glibc keeps behind a stream's _lock. */
struct stream_lock {
    int word, depth;
    pthread_t owner;
};

/* If only a search has found the exiting thread, it may be any. In a process with one thread, newer
 * versions of glibc take no lock. */
static bool keeps_claimant_waiting(FILE *stream)
{
    pthread_t owner = ((const volatile struct stream_lock *)stream->_lock)->owner;
    struct pollfd room = {stream->_fileno, POLLOUT, 0};
    bool is_writing = (owner && owner == (exit_thread() ?: owner)) ||
                      (alarm_context && interrupted_write(alarm_context, room.fd));
    return is_writing && __fwritable(stream) && room.fd >= 0 && !poll(&room, 1, 0);
}

/* fclose() takes a stream off the list before it flushes. The first stdout is never freed. */
bool exit_awaits_reader(void)
{
    return keeps_claimant_waiting(&_IO_2_1_stdout_) || find_stream(keeps_claimant_waiting);
}

void exit_now(int status)
{
    exit_flush();
    /* ThreadSanitizer's _exit() would wait for these two streams. */
    if (process_has_thread_sanitizer() && (ftrylockfile(stdout) || ftrylockfile(stderr)))
        syscall(SYS_exit_group, status);
    _exit(status);
}
