/* What we ask of the operating system: limits, identity, threads and descriptors. */
#pragma once

#include "base/platform.h"

#include <pthread.h>

/* Reads the start of a file of /proc or /sys, and returns `text`. That is empty if it cannot. */
char *system_read_file(const char *path, char *text, size_t room);

/* The cores' worth of time that our control group allows, rounded up; INT_MAX if unlimited. */
int system_cpu_quota(void);

size_t system_memory_total(void);

/* Bytes that can be committed now without pressing the machine or our control group. */
size_t system_memory_available(void);

/* The machine's memory, or our control group's limit if that is lower. */
size_t system_memory_limit(void);

/* How many processes the kernel has killed for lack of memory so far; -1 if it does not say. */
struct oom_kills {
    long in_group, in_machine;
};
struct oom_kills system_oom_kills(void);

/* Equal in processes that can reach each other's local sockets. */
uint64_t system_machine_id(void);

void system_random(void *out, size_t bytes);

/* Starts a thread that takes none of the program's asynchronous signals. */
int system_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Raises the limit on open files, if it must, to leave room for `count` more. */
int system_reserve_descriptors(int count);

/* Moves a new descriptor off the number of a standard stream: a program that was started with the
 * stream closed may still write to it. Passes a negative one through. */
int system_descriptor_lift(int descriptor);

/* The same, and marks it for closing in forked children, where a copy of a socket would hide our
 * death from its other end. */
int system_descriptor_own(int descriptor);

/* Closes any descriptor, marked or not. Ignores a negative one. */
void system_descriptor_close(int descriptor);
