/* What we ask of the operating system: limits, identity, threads and descriptors. */
#pragma once

#include "base/platform.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* Reads the start of a file of /proc or /sys, and returns `text`. That is empty if it cannot. */
char *system_read_file(const char *path, char *text, size_t room);

#define FIELD_MAX 64

/* Finds the line that starts with `name` in such a file, however long, and gives the start of what
 * follows. Returns false if there is none. */
bool system_read_field(const char *path, const char *name, char value[FIELD_MAX]);

/* The same for a decimal number; -1 if there is none. */
long system_read_number(const char *path, const char *name);

/* Writes all the bytes, through signals and a full pipe. Returns false, with errno set, if not. */
bool system_write(int descriptor, const void *data, size_t bytes);

/* flockfile(), but it gives up after `span`, since a thread may hold the lock for good. */
bool system_lock_stream(FILE *stream, int64_t span);

/* Finds the program's file. Without /proc, that fails if it was started by a relative path and has
 * left its folder since. */
bool system_executable(char path[PATH_MAX]);

/* The cores' worth of time that our control group allows, rounded up; INT_MAX if unlimited. */
int system_cpu_quota(void);

static inline size_t system_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }
size_t system_memory_total(void); /* 0 if unknown */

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

/* Starts a thread that takes none of the program's asynchronous signals, and that does not keep the
 * process alive after the program's last thread. */
int system_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
bool system_thread_is_ours(void);

/* False if a thread of this process has ended, or if we or a plugin's library have started it. */
bool system_thread_is_the_programs(long thread);

/* pthread_mutex_init(), for a mutex that processes share and whose owner may die. */
static inline int system_robust_mutex_init(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    int status = pthread_mutex_init(mutex, &robust);
    pthread_mutexattr_destroy(&robust);
    return status;
}

/* pthread_key_create(), for a key without which the process cannot go on. */
void system_key_create(pthread_key_t *key, void (*at_thread_exit)(void *));

/* From now on, a main thread that has started an instance and calls pthread_exit() sleeps instead
 * of ending. Most of /proc/self would go with it, and UCX cannot do without that. */
void system_keep_main_thread(void);

/* Threads that another library starts between these two calls count as ours. */
void system_block_signals(sigset_t *before);
void system_restore_signals(const sigset_t *before);

/* Raises the limit on open files, if it must, to leave room for `count` more. */
int system_reserve_descriptors(int count);

/* The same, but it fails unless so many are then free. The error names `pe`. */
int system_require_descriptors(int count, int pe);

/* Takes over a new descriptor that the library will keep, and returns its new number; passes a
 * negative one through. The number lies far above those that a program gets, so one that closes it
 * is unlikely to reuse it. Forked children close it. Release it only by system_descriptor_close().
 */
int system_descriptor_own(int descriptor);

/* The same, for a descriptor that stays open in forked children. */
int system_descriptor_own_inherited(int descriptor);

/* False if the program has closed the descriptor, whatever has its number now. Ask before using one
 * that was kept while the program ran. It takes two system calls. */
bool system_descriptor_is_ours(int descriptor);

/* The same for a hot path, in one system call. It is wrong only if the program has also given its
 * own descriptor SIGURG, with F_SETSIG. */
bool system_descriptor_has_our_mark(int descriptor);

/* The same as 0 or -EBADF, with an error text. `what` is such as "connection to the launcher". */
int system_descriptor_check(int descriptor, const char *what);

/* Closes any descriptor, except one that we owned and the program closed. Ignores a negative one.
 */
void system_descriptor_close(int descriptor);
