/* The library's own threads. They block the program's asynchronous signals, and that mask also
 * tells them, and the threads that they start, from the program's. */
#include "base/clock.h"
#include "base/error.h"
#include "base/exit.h"
#include "base/plugin.h"
#include "base/process.h"
#include "base/system.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long a process may outlive the last thread of its program. */
#define LAST_THREAD_PERIOD (100 * MILLISECOND)

static const int unblocked[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGPROF};

/* Threads that have our mask only for a while. */
static _Atomic int mask_borrowers;

void system_block_signals(sigset_t *before)
{
    mask_borrowers += before != NULL;
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(unblocked); i++)
        sigdelset(&blocked, unblocked[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, before);
}

void system_restore_signals(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
    mask_borrowers--;
}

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

static _Atomic bool awaiting, keeps_main_thread, main_thread_sleeps;
static pthread_key_t starter_key, counted_key;

/* Each of our threads counts itself, so the difference is never more than there are. */
static _Atomic long threads_begun, threads_ended;

/* A main thread that has called pthread_exit() stays in the list as a zombie. */
static bool is_zombie(long thread)
{
    char state[FIELD_MAX];
    return process_thread_field(thread, "State:\t", state) && *state == 'Z';
}

static bool may_be_program_thread(long thread, void *unused)
{
    (void)unused;
    char blocked[FIELD_MAX];
    return !process_thread_field(thread, "SigBlk:", blocked) ||
           (!mask_is_ours(strtoull(blocked, NULL, 16)) && !is_zombie(thread));
}

bool system_thread_is_the_programs(long thread)
{
    return may_be_program_thread(thread, NULL) || mask_borrowers;
}

/* The count at whose end glibc calls exit(). It shows this to debuggers from 2.34 on. */
static _Atomic unsigned *glibc_thread_count;

__attribute__((constructor(102))) static void find_thread_count(void)
{
    glibc_thread_count = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
}

/* Counts the threads that have not ended, without a main thread that only sleeps. 0 if unknown. */
static long live_threads(void)
{
    if (glibc_thread_count)
        return *glibc_thread_count - main_thread_sleeps;
    bool main_is_done = main_thread_sleeps || is_zombie(getpid());
    long all = process_thread_count();
    return all ? all - main_is_done : 0;
}

/* For gVisor, which shows no masks, and for systems without /proc. It takes other libraries'
 * threads for the program's. */
static bool counts_show_only_ours(void)
{
    long begun = threads_begun, live = live_threads();
    return live && live <= begun - threads_ended;
}

static bool program_has_thread(void)
{
    return process_find_thread(may_be_program_thread, NULL) && !counts_show_only_ours();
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

/* Nothing needs watching while the thread that made us start ours is alive. */
static void on_starter_exit(void *unused)
{
    (void)unused;
    pthread_t thread;
    if (!atomic_exchange(&awaiting, true)) {
        if (system_thread_start(&thread, "isomem-exit", await_last_thread, NULL))
            awaiting = false;
        else
            pthread_detach(thread);
    }
    if (process_thread_id() != getpid())
        return;
    /* A plugin's libraries have threads that only /proc tells from the program's. */
    if (!awaiting || (!process_thread_count() && (!glibc_thread_count || plugin_any_is_loaded())))
        error_warn("pthread_exit",
                   "the process will not end with the program's last thread, so call exit() there: "
                   "%s",
                   awaiting ? "/proc cannot be read" : error_text());
    if (!keeps_main_thread)
        return;
    /* With this mask the thread counts as ours. */
    system_block_signals(NULL);
    main_thread_sleeps = true;
    for (;;)
        pause();
}

void system_keep_main_thread(void) { keeps_main_thread = true; }

/* It cannot use error_fatal(), as errors need a key themselves. */
void system_key_create(pthread_key_t *key, void (*at_thread_exit)(void *))
{
    if (!pthread_key_create(key, at_thread_exit))
        return;
    error_print("the program has used up all keys of pthread_key_create(); delete some");
    exit_now(EXIT_FAILURE);
}

/* What a new thread is to run. A free() there would cost the thread an arena of 64 MiB. */
static struct thread_start {
    _Atomic bool taken;
    void *(*run)(void *);
    void *argument;
} starts[256];

static struct thread_start *start_take(void *(*run)(void *), void *argument)
{
    for (;; sched_yield()) {
        for (struct thread_start *start = starts; start < starts + COUNT_OF(starts); start++) {
            if (atomic_exchange(&start->taken, true))
                continue;
            start->run = run;
            start->argument = argument;
            return start;
        }
    }
}

static void count_end(void *unused)
{
    (void)unused;
    threads_ended++;
}

static void *thread_begin(void *record)
{
    struct thread_start *start = record;
    void *(*run)(void *) = start->run, *argument = start->argument;
    start->taken = false;
    threads_begun += !pthread_setspecific(counted_key, &counted_key);
    return run(argument);
}

static void forget_threads(void)
{
    awaiting = main_thread_sleeps = false;
    pthread_setspecific(counted_key, NULL);
    threads_begun = threads_ended = 0;
    mask_borrowers = 0;
    memset(starts, 0, sizeof starts);
}

static void keys_create(void)
{
    system_key_create(&counted_key, count_end);
    system_key_create(&starter_key, on_starter_exit);
    process_on_fork(FORK_STATE, forget_threads);
}

int system_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, keys_create);
    if (!system_thread_is_ours())
        pthread_setspecific(starter_key, &starter_key);
    struct thread_start *start = start_take(run, argument);
    sigset_t before;
    system_block_signals(&before);
    int status = pthread_create(thread, NULL, thread_begin, start);
    system_restore_signals(&before);
    if (status) {
        start->taken = false;
        return error_set(status, "cannot start the thread %s: %s; check 'ulimit -u' and '-v'", name,
                         strerror(status));
    }
    pthread_setname_np(*thread, name);
    return 0;
}
