/* What a signal has interrupted, from the `context` that its handler gets. */
#pragma once

#include "base/platform.h"

#include <errno.h>
#include <sys/syscall.h>
#include <ucontext.h>

#if defined(__x86_64__)
#define INTERRUPTED(context, on_x86, on_arm)                                                       \
    ((uintptr_t)((const ucontext_t *)(context))->uc_mcontext.gregs[on_x86])
#define SYSTEM_CALL_CODE "\x0f\x05"
#else
#define INTERRUPTED(context, on_x86, on_arm)                                                       \
    ((uintptr_t)((const ucontext_t *)(context))->uc_mcontext.on_arm)
#define SYSTEM_CALL_CODE "\x01\x00\x00\xd4"
#endif
#define SYSTEM_CALL_BYTES (sizeof SYSTEM_CALL_CODE - 1)

/* The next instruction. */
static inline uintptr_t interrupted_code(const void *context)
{
    return INTERRUPTED(context, REG_RIP, pc);
}

static inline uintptr_t interrupted_stack(const void *context)
{
    return INTERRUPTED(context, REG_RSP, sp);
}

/* True if the signal has ended a sleep in a system call. */
static inline bool interrupted_sleep_has_ended(const void *context)
{
    return (long)INTERRUPTED(context, REG_RAX, regs[0]) == -EINTR;
}

/* The second byte of an instruction is read only if it has one. */
static inline bool code_is_system_call(uintptr_t code)
{
    for (size_t i = 0; i < SYSTEM_CALL_BYTES; i++)
        if (((const char *)code)[i] != SYSTEM_CALL_CODE[i])
            return false;
    return true;
}

/* True if the thread goes on with a system call, as it does when a sleep is restarted. */
static inline bool interrupted_sleep_goes_on(const void *context)
{
    return code_is_system_call(interrupted_code(context));
}

/* True if the thread seems to have been writing to that descriptor. After a partial write, x86-64
 * has lost the number of the call, and aarch64 the descriptor. */
static inline bool interrupted_write(const void *context, int descriptor)
{
    (void)descriptor;
#if defined(__x86_64__)
    bool matches = (int)INTERRUPTED(context, REG_RDI, none) == descriptor;
#else
    bool matches = INTERRUPTED(context, none, regs[8]) == SYS_write;
#endif
    return matches && (interrupted_sleep_goes_on(context) ||
                       code_is_system_call(interrupted_code(context) - SYSTEM_CALL_BYTES));
}
