/* Tells from this thread's stack whether it is in exit() or in a signal handler, and what that
 * interrupted. */
#include "base/exit.h"

#include <stdlib.h>
#include <unwind.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's bounds of this library's code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));
/* NOLINTEND(bugprone-reserved-identifier) */

struct stack_walk {
    bool below_handler, in_library, in_exit;
};

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *argument)
{
    struct stack_walk *walk = argument;
    int was_interrupted = 0;
    uintptr_t code = _Unwind_GetIPInfo(frame, &was_interrupted);
    walk->below_handler |= was_interrupted;
    walk->in_library |=
        walk->below_handler && code >= (uintptr_t)__ehdr_start && code < (uintptr_t)_etext;
    walk->in_exit |= _Unwind_GetRegionStart(frame) == (uintptr_t)exit;
    return walk->in_library && walk->in_exit ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static struct stack_walk walk_stack(void)
{
    struct stack_walk walk = {false, false, false};
    /* The unwinder aborts if it has no tables. A program that was linked with -static, and without
     * --eh-frame-hdr, drops them before its last destructors run. */
    if (_Unwind_FindEnclosingFunction(__builtin_return_address(0)))
        _Unwind_Backtrace(look_at_frame, &walk);
    return walk;
}

bool exit_is_under_way(void) { return walk_stack().in_exit; }
bool exit_is_in_handler(void) { return walk_stack().below_handler; }
bool exit_interrupts_library(void) { return walk_stack().in_library; }
