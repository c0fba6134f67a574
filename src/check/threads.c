#include "check/threads.h"

#include "base/hash.h"
#include "base/process.h"
#include "base/system.h"

#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void thread_read(long thread, const char *file, char *text, size_t room)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%ld/%s", thread, file);
    system_read_file(path, text, room);
}

/* True for a thread of the library that never runs the program's code. */
static bool thread_only_serves(long thread)
{
    char name[32];
    thread_read(thread, "comm", name, sizeof name);
    return !strncmp(name, "isomem-", strlen("isomem-")) && strcmp(name, "isomem-block\n") != 0 &&
           strcmp(name, "isomem-stream\n") != 0;
}

/* A handler of a signal that comes in the ordinary course of things may post a semaphore. */
static bool handler_may_wake(void)
{
    static const int signals[] = {SIGALRM, SIGCHLD, SIGHUP, SIGIO, SIGUSR1, SIGUSR2};
    const int count = (int)COUNT_OF(signals);
    struct sigaction action;
    for (int i = 0; SIGRTMIN + i - count <= SIGRTMAX; i++)
        if (!sigaction(i < count ? signals[i] : SIGRTMIN + i - count, NULL, &action) &&
            action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            return true;
    return false;
}

/* Asleep until another thread of this process acts: in a mutex, a join or an idle stream. */
static bool thread_needs_another(long thread)
{
    enum { NUMBER, ADDRESS, OPERATION, VALUE, TIMEOUT, UNUSED, TAG, WORDS };
    char text[256], *next = text;
    unsigned long words[WORDS];
    thread_read(thread, "syscall", text, sizeof text);
    for (int i = 0; i < WORDS; i++)
        words[i] = strtoul(next, &next, 0);
    if (words[NUMBER] != SYS_futex)
        return false;
    if ((uint32_t)words[TAG] == WAIT_TAG_IDLE)
        return true;
    bool joins = (pid_t)words[VALUE] > 0 && !syscall(SYS_tgkill, getpid(), (pid_t)words[VALUE], 0);
    return !words[TIMEOUT] &&
           (joins || (words[OPERATION] & FUTEX_PRIVATE_FLAG && !handler_may_wake()));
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
