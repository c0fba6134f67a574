/* The program's call that a thread is serving. Its name is passed down as `call`, for messages. Its
 * return address is needed far more rarely, but by any wait that lasts, so it stays here. */
#pragma once

#include "base/platform.h"

/* 0 on a thread that serves no call. */
extern THREAD_LOCAL const void *call_return_address __attribute__((visibility("hidden")));

/* Where a thread waits in a program that an interpreter runs. `file` is NULL in any other. */
struct call_site {
    const char *call, *file;
    int line;
    bool is_endless; /* its waits with a deadline are slices of one that has none */
};

extern THREAD_LOCAL struct call_site call_site __attribute__((visibility("hidden")));

ALWAYS_INLINE const char *call_enter(const char *name, const void *return_address)
{
    call_return_address = return_address;
    return name;
}

/* The enclosing function's name, without the "p" of a profiling name. */
#define CALL_NAME (&__func__[__func__[0] == 'p'])
#define CALLER __builtin_return_address(0)

/* What an exported function passes as `call`. */
#define CALL call_enter(CALL_NAME, CALLER)
