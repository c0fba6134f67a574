/* The library's own threads. They block the program's asynchronous signals, and that mask also
 * tells them, and the threads that they start, from the program's. */
#include "base/clock.h"
#include "base/error.h"
#include "base/process.h"
#include "base/system.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How long a process may outlive the last thread of its program. */
#define LAST_THREAD_PERIOD (100 * MILLISECOND)

static const int unblocked[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGPROF};

void system_block_signals(sigset_t *before)
{
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(unblocked); i++)
        sigdelset(&blocked, unblocked[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, before);
}

void system_restore_signals(const sigset_t *before) { pthread_sigmask(SIG_SETMASK, before, NULL); }

/* `blocked` has bit N - 1 for signal N. Only the classic signals are compared. */
static bool mask_is_ours(uint64_t blocked)
{
    blocked |= UINT64_C(1) << (SIGKILL - 1) | UINT64_C(1) << (SIGSTOP - 1);
    for (size_t i = 0; i < COUNT_OF(unblocked); i++)
        blocked ^= UINT64_C(1) << (unblocked[i] - 1);
    return (blocked & INT32_MAX) == INT32_MAX;
}

bool system_thread_is_ours(void)
{
    sigset_t mask;
    uint64_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    memcpy(&blocked, &mask, sizeof blocked);
    return mask_is_ours(blocked);
}

/* A main thread that has called pthread_exit() stays in the list as a zombie. */
static bool is_program_thread(const char *id)
{
    char path[320], text[4096];
    snprintf(path, sizeof path, "/proc/self/task/%s/status", id);
    const char *blocked = strstr(system_read_file(path, text, sizeof text), "\nSigBlk:");
    return !blocked || (!strstr(text, "\nState:\tZ") &&
                        !mask_is_ours(strtoull(strchr(blocked, ':') + 1, NULL, 16)));
}

static bool program_has_thread(void)
{
    DIR *threads = opendir("/proc/self/task");
    bool found = !threads;
    for (const struct dirent *entry; !found && (entry = readdir(threads));)
        found = *entry->d_name != '.' && is_program_thread(entry->d_name);
    if (threads)
        closedir(threads);
    return found;
}

/* A process ends as by exit(0) when its last thread does, and ours must not count. The second look
 * finds a thread that was started while the first was under way. */
static void *await_last_thread(void *unused)
{
    for (int empty = 0; empty < 2; empty = program_has_thread() ? 0 : empty + 1)
        clock_sleep(empty ? MILLISECOND : LAST_THREAD_PERIOD);
    (void)unused;
    exit(EXIT_SUCCESS);
}

static _Atomic bool awaiting, keeps_main_thread;
static pthread_key_t starter_key;

static void forget_awaiting(void) { awaiting = false; }

/* Nothing needs watching while the thread that made us start ours is alive. */
static void on_starter_exit(void *unused)
{
    (void)unused;
    pthread_t thread;
    if (!atomic_exchange(&awaiting, true) &&
        !system_thread_start(&thread, "isomem-exit", await_last_thread, NULL))
        pthread_detach(thread);
    if (!keeps_main_thread || syscall(SYS_gettid) != getpid())
        return;
    /* With this mask the thread counts as ours. */
    system_block_signals(NULL);
    for (;;)
        pause();
}

void system_keep_main_thread(void) { keeps_main_thread = true; }

static void starter_key_create(void)
{
    pthread_key_create(&starter_key, on_starter_exit);
    process_on_fork(FORK_STATE, forget_awaiting);
}

int system_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, starter_key_create);
    if (!system_thread_is_ours())
        pthread_setspecific(starter_key, &starter_key);
    sigset_t before;
    system_block_signals(&before);
    int status = pthread_create(thread, NULL, run, argument);
    system_restore_signals(&before);
    if (status)
        return error_set(status, "cannot start the thread %s: %s; check 'ulimit -u' and '-v'", name,
                         strerror(status));
    pthread_setname_np(*thread, name);
    return 0;
}
