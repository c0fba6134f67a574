#include "check/threads.h"

#include "base/hash.h"
#include "base/process.h"
#include "base/system.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool thread_is_called(long thread, const char *start)
{
    char path[64], name[32];
    snprintf(path, sizeof path, "/proc/self/task/%ld/comm", thread);
    system_read_file(path, name, sizeof name);
    return !strncmp(name, start, strlen(start));
}

static bool thread_runs_kernels(long thread, void *unused)
{
    (void)unused;
    return thread_is_called(thread, "isomem-block\n") ||
           thread_is_called(thread, "isomem-stream\n");
}

/* True for a thread of the library, or of PMIx or UCX, that never runs the program's code. A name
 * alone shows little, since threads inherit the program's. Nor does the mask, which a thread that a
 * kernel starts inherits too, and which gVisor does not show. */
static bool thread_only_serves(long thread)
{
    if (!thread_is_called(thread, "isomem-"))
        return !system_thread_is_the_programs(thread) &&
               !process_find_thread(thread_runs_kernels, NULL);
    char blocked[FIELD_MAX];
    return !thread_runs_kernels(thread, NULL) && (process_thread_field(thread, "SigBlk:", blocked)
                                                      ? !system_thread_is_the_programs(thread)
                                                      : !thread_is_called(getpid(), "isomem-"));
}

static bool is_handled(int signal)
{
    struct sigaction action;
    return !sigaction(signal, NULL, &action) && action.sa_handler != SIG_DFL &&
           action.sa_handler != SIG_IGN;
}

/* A handler of a signal that comes in the ordinary course of things may post a semaphore. Python
 * always handles SIGINT, but wakes only its main thread with that. */
static bool handler_may_wake(long thread)
{
    static const int signals[] = {SIGALRM, SIGCHLD, SIGHUP,  SIGIO,   SIGQUIT,
                                  SIGTERM, SIGURG,  SIGUSR1, SIGUSR2, SIGVTALRM};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (is_handled(signals[i]))
            return true;
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; signal++)
        if (is_handled(signal))
            return true;
    return is_handled(SIGINT) && (thread == getpid() || !dlsym(RTLD_DEFAULT, "Py_IsInitialized"));
}

/* Asleep until another thread of this process acts: in a mutex, a join or an idle stream. */
static bool thread_needs_another(long thread)
{
    enum { ADDRESS, OPERATION, VALUE, TIMEOUT, UNUSED, TAG };
    struct system_call call;
    if (!process_thread_call(thread, &call) || call.number != SYS_futex)
        return false;
    const uintptr_t *words = call.arguments;
    if ((uint32_t)words[TAG] == WAIT_TAG_IDLE)
        return true;
    bool joins = (pid_t)words[VALUE] > 0 && !syscall(SYS_tgkill, getpid(), (pid_t)words[VALUE], 0);
    return !words[TIMEOUT] &&
           (joins || (words[OPERATION] & FUTEX_PRIVATE_FLAG && !handler_may_wake(thread)));
}

/* Changes whenever the thread has woken and slept again; 0 if unknown. */
static uint64_t thread_activity(long thread)
{
    char switches[FIELD_MAX];
    return process_thread_field(thread, "voluntary_ctxt_switches:", switches)
               ? strtoull(switches, NULL, 10) + 1
               : 0;
}

struct survey {
    struct hang_pe *table;
    threads_judge *is_stuck;
    uint64_t state;
    int64_t *tested_after;
};

/* Adds a thread that cannot move to the survey. */
static bool thread_may_move(long thread, void *user)
{
    struct survey *survey = user;
    struct hang_facts facts;
    const struct hang_row *row = hang_row_of(survey->table, (pid_t)thread);
    bool has_row = row && hang_read(row, &facts);
    if (!has_row && thread_only_serves(thread))
        return false;
    uint64_t words[] = {(uint64_t)thread, has_row ? facts.version : thread_activity(thread)};
    if (has_row ? !survey->is_stuck(&facts) : !words[1] || !thread_needs_another(thread))
        return true;
    survey->state = hash_add(survey->state, words, sizeof words);
    if (has_row)
        *survey->tested_after = clock_earlier(*survey->tested_after, facts.tested_after);
    return false;
}

uint64_t threads_state(struct hang_pe *table, threads_judge *is_stuck, int64_t *tested_after)
{
    struct survey survey = {table, is_stuck, 0, tested_after};
    return process_find_thread(thread_may_move, &survey) ? 0 : survey.state | 1;
}
