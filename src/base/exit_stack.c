/* Tells from this thread's stack whether it is in exit() or in a signal handler, and what that
 * interrupted. */
#include "base/exit.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <unwind.h>

/* exit() and quick_exit() only call another function. */
#define EXIT_BYTES_MOST 128
/* aarch64 may sign a return address in the other bits. */
#define ADDRESS_BITS ((UINT64_C(1) << 48) - 1)

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's bounds of this library's code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));
/* NOLINTEND(bugprone-reserved-identifier) */

enum frame_kind { FRAME_EXIT, FRAME_INTERRUPTED, FRAME_INTERRUPTED_LIBRARY };

struct stack_walk {
    enum frame_kind wanted;
    bool below_handler, found;
};

static uintptr_t exit_code, quick_exit_code;
static _Atomic bool child_has_exited;

static bool is_exit(uintptr_t function)
{
    return function && (function == exit_code || function == quick_exit_code);
}

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *argument)
{
    struct stack_walk *walk = argument;
    int was_interrupted = 0;
    uintptr_t code = _Unwind_GetIPInfo(frame, &was_interrupted);
    walk->below_handler |= was_interrupted;
    switch (walk->wanted) {
    case FRAME_EXIT: walk->found = is_exit(_Unwind_GetRegionStart(frame)); break;
    case FRAME_INTERRUPTED: walk->found = walk->below_handler; break;
    case FRAME_INTERRUPTED_LIBRARY:
        walk->found =
            walk->below_handler && code >= (uintptr_t)__ehdr_start && code < (uintptr_t)_etext;
    }
    return walk->found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static bool stack_has(enum frame_kind wanted)
{
    struct stack_walk walk = {wanted, false, false};
    /* The unwinder aborts if it has no tables. A program that was linked with -static, and without
     * --eh-frame-hdr, drops them before its last destructors run. */
    if (_Unwind_FindEnclosingFunction(__builtin_return_address(0)))
        _Unwind_Backtrace(look_at_frame, &walk);
    return walk.found;
}

/* In a program that is not position-independent, exit's own address may be that of a stub. */
__attribute__((constructor(102))) static void find_exit(void)
{
    exit_code = (uintptr_t)dlsym(RTLD_NEXT, "exit") ?: (uintptr_t)exit;
    quick_exit_code = (uintptr_t)dlsym(RTLD_NEXT, "quick_exit") ?: (uintptr_t)quick_exit;
}

/* In a static program the first look at the tables allocates, which a signal handler must not. */
void exit_prepare(void) { _Unwind_FindEnclosingFunction(__builtin_return_address(0)); }

void exit_note_vforked_child(void) { child_has_exited = true; }

/* The addresses in a static program may be as small as its numbers. */
bool exit_search_is_sure(void) { return exit_code > UINT32_MAX && !child_has_exited; }

bool exit_returns_to_any(const uintptr_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uintptr_t code = words[i] & ADDRESS_BITS;
        if ((code - exit_code < EXIT_BYTES_MOST || code - quick_exit_code < EXIT_BYTES_MOST) &&
            is_exit((uintptr_t)_Unwind_FindEnclosingFunction((void *)code)))
            return true;
    }
    return false;
}

static THREAD_LOCAL sigjmp_buf *volatile careful_walk;

/* Another thread repeats its fault, until the program's handler is back. */
static void end_careful_walk(int number)
{
    (void)number;
    if (careful_walk)
        siglongjmp(*careful_walk, 1);
}

static bool walk_until_fault(enum frame_kind wanted)
{
    sigjmp_buf back;
    if (sigsetjmp(back, true))
        return false;
    careful_walk = &back;
    return stack_has(wanted);
}

/* The unwinder may crash on hand-written code, so this borrows the handlers of faults. */
static bool stack_seems_to_have(enum frame_kind wanted)
{
    /* As a lock, a process id is free in a forked child. */
    static _Atomic pid_t borrower;
    struct sigaction ours = {.sa_handler = end_careful_walk, .sa_flags = SA_ONSTACK};
    struct sigaction on_segv, on_bus;
    sigset_t others, before;
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    sigdelset(&others, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &others, &before);
    for (pid_t process = getpid(); atomic_exchange(&borrower, process) == process;)
        sched_yield();
    sigaction(SIGSEGV, &ours, &on_segv);
    sigaction(SIGBUS, &ours, &on_bus);
    bool found = walk_until_fault(wanted);
    careful_walk = NULL;
    sigaction(SIGSEGV, &on_segv, NULL);
    sigaction(SIGBUS, &on_bus, NULL);
    borrower = 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return found;
}

bool exit_is_under_way(void) { return stack_seems_to_have(FRAME_EXIT); }
bool exit_is_in_handler(void) { return stack_seems_to_have(FRAME_INTERRUPTED); }
bool exit_interrupts_library(void) { return stack_seems_to_have(FRAME_INTERRUPTED_LIBRARY); }
