/* What happens to the library's process-wide state when the program forks. The library registers
 * one set of handlers with the C library, before any other code can, so that it prepares last and
 * runs first in the child. At both moments the program's allocator may be locked: no handler here
 * may call malloc() or free(), or wait for a thread that might. */
#pragma once

#include "base/system.h"

/* The order in which a child forgets its parent's state, after it has its own globals. */
enum fork_stage {
    FORK_INSTANCES,   /* a child is not a PE; this stage still needs the heaps' descriptors */
    FORK_DESCRIPTORS, /* a child's copy of a socket would hide our death from its other end */
    FORK_STATE,       /* locks, counters and pools of threads, which depend on nothing */
};

/* Runs `handler` in every forked child from now on. Naming one twice is harmless. */
void process_on_fork(enum fork_stage stage, void (*handler)(void));

/* For the executable's globals, which need work on both sides. `child` runs before all stages. */
struct fork_handlers {
    void (*prepare)(void), (*parent)(void), (*child)(void);
};

void process_around_fork(const struct fork_handlers *handlers);

/* Runs the child's handlers now, unless they have run since the fork. */
void process_enter_child(void);

/* True after dlopen(): other code has run before us, so its handlers may come before ours. */
bool process_was_loaded_late(void);

/* True if the executable itself may have registered handlers before ours. */
bool process_has_earlier_fork_handlers(void);

/* True if the program is linked with the runtime of a sanitizer. */
bool process_has_sanitizer(void);
bool process_has_thread_sanitizer(void);

/* 0 if unknown. */
int process_thread_count(void);

/* The kernel's id of this thread. glibc has gettid() only from 2.30 on. */
pid_t process_thread_id(void);

/* Returns 1 if `matches` holds for the id of one of the process's threads, and 0 if for none.
 * Returns -1 if they cannot be listed. */
int process_find_thread(bool (*matches)(long thread, void *user), void *user);

struct system_call {
    long number;
    uintptr_t arguments[6], stack;
};

/* Returns false unless the thread is known to be asleep in a system call. It needs no malloc(). */
bool process_thread_call(long thread, struct system_call *call);

/* system_read_field(), for a thread's status in /proc. */
bool process_thread_field(long thread, const char *name, char value[FIELD_MAX]);
