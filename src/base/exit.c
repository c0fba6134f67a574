#include "base/exit.h"

#include "base/clock.h"
#include "base/system.h"

#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>
#include <unwind.h>

/* A thread that is writing a line lets go of its stream well within this time. */
#define STREAM_LOCK_TIME (100 * MILLISECOND)

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's list of streams, std::cout, std::clog and
 * std::ostream::flush(), and the linker's bounds of this library's code. */
void *_IO_iter_begin(void), *_IO_iter_end(void), *_IO_iter_next(void *at);
FILE *_IO_iter_file(void *at);
extern void *_ZSt4cout __attribute__((weak, visibility("default")));
extern void *_ZSt4clog __attribute__((weak, visibility("default")));
void *_ZNSo5flushEv(void *stream) __attribute__((weak, visibility("default")));
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));
/* NOLINTEND(bugprone-reserved-identifier) */

static _Atomic bool claimed, requested;
static _Atomic int requested_status;
static THREAD_LOCAL bool is_ours;

bool exit_claim(void) { return is_ours || (is_ours = !atomic_exchange(&claimed, true)); }
bool exit_is_claimed(void) { return claimed; }
void exit_forget(void) { claimed = requested = is_ours = false; }

void exit_request(int status)
{
    requested_status = status;
    requested = true;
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
    if (is_ours)
        return;
    if (requested && !system_thread_is_ours() && exit_claim()) {
        block_handled_signals();
        exit(requested_status);
    }
    for (;;)
        pause();
}

/* The C++ stream may write through the C one. Its first word is 0 until it is constructed. */
static void flush_cxx_stream(void **cxx_stream, FILE *stream)
{
    if (!cxx_stream || !*cxx_stream || !_ZNSo5flushEv ||
        !system_lock_stream(stream, STREAM_LOCK_TIME))
        return;
    _ZNSo5flushEv(cxx_stream);
    funlockfile(stream);
}

/* fflush(NULL), and from glibc 2.38 on fcloseall() too, would wait for the lock of every stream. A
 * thread that is blocked in reading one holds that for good. */
void exit_flush(void)
{
    for (void *at = _IO_iter_begin(); at != _IO_iter_end(); at = _IO_iter_next(at)) {
        FILE *stream = _IO_iter_file(at);
        /* A stream without a lock belongs to a call of dprintf() that is under way. */
        if (!stream->_lock || !__fpending(stream))
            continue;
        bool locked = system_lock_stream(stream, STREAM_LOCK_TIME);
        fflush_unlocked(stream);
        if (locked)
            funlockfile(stream);
    }
    flush_cxx_stream(&_ZSt4cout, stdout);
    flush_cxx_stream(&_ZSt4clog, stderr);
}

void exit_now(int status)
{
    exit_flush();
    _exit(status);
}

struct stack_walk {
    bool below_handler, in_library;
};

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *argument)
{
    struct stack_walk *walk = argument;
    int was_interrupted = 0;
    uintptr_t code = _Unwind_GetIPInfo(frame, &was_interrupted);
    walk->below_handler |= was_interrupted;
    walk->in_library |=
        walk->below_handler && code >= (uintptr_t)__ehdr_start && code < (uintptr_t)__etext;
    return walk->in_library ? _URC_END_OF_STACK : _URC_NO_REASON;
}

bool exit_interrupts_library(void)
{
    struct stack_walk walk = {false, false};
    _Unwind_Backtrace(look_at_frame, &walk);
    return walk.in_library;
}
