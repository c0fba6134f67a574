/* Each PE scans its own threads. If two scans find all of them in the same waits, none moved in
 * between. When such spans of all PEs overlap, and every waiter has tested its condition again
 * within the overlap, nothing is left that could end a wait. */
#include "check/deadlock.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "check/hang.h"

#include <dirent.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PERIOD (100 * MILLISECOND)
#define OVERLAP (300 * MILLISECOND)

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
    return !words[TIMEOUT] && (words[OPERATION] & FUTEX_PRIVATE_FLAG || joins);
}

/* Changes whenever the thread has run. */
static uint64_t thread_activity(long thread)
{
    char text[4096];
    thread_read(thread, "status", text, sizeof text);
    const char *switches = strstr(text, "voluntary_ctxt_switches");
    return switches ? hash_add(0, switches, strlen(switches)) : 0;
}

static struct hang_row *row_of(struct hang_pe *table, long thread)
{
    struct hang_facts facts;
    for (int i = 0; i < table->used; i++)
        if (hang_read(&table->rows[i], &facts) && facts.thread == thread && !facts.has_deadline)
            return &table->rows[i];
    return NULL;
}

/* Hashes what the threads wait in, or returns 0 if one may move. Lowers `until` to the last time
 * that all are known to have been waiting. */
static uint64_t threads_state(struct hang_pe *table, int64_t *until)
{
    DIR *threads = opendir("/proc/self/task");
    uint64_t state = threads != NULL;
    for (struct dirent *entry; state && (entry = readdir(threads));) {
        long thread = strtol(entry->d_name, NULL, 10);
        struct hang_row *row = thread ? row_of(table, thread) : NULL;
        if (!thread || (!row && thread_only_serves(thread)))
            continue;
        uint64_t facts[] = {(uint64_t)thread, row ? (uint64_t)row->since : thread_activity(thread)};
        state = row || thread_needs_another(thread) ? hash_add(state, facts, sizeof facts) | 1 : 0;
        *until = row ? clock_earlier(*until, row->tested_at) : *until;
    }
    if (threads)
        closedir(threads);
    return state;
}

static bool anyone_waits(const struct checker *checker)
{
    for (int local_rank = 0; local_rank < checker->space->count; local_rank++)
        for (int i = 0; i < checker->hangs->pes[local_rank].used; i++)
            if (checker->hangs->pes[local_rank].rows[i].since)
                return true;
    return false;
}

static bool all_are_stuck(const struct checker *checker)
{
    /* The ends are read first. A PE that moves in between then shows a later beginning. */
    int64_t until = NEVER;
    for (int local_rank = 0; local_rank < checker->space->count; local_rank++)
        until = clock_earlier(until, checker->hangs->pes[local_rank].stuck_until);
    for (int local_rank = 0; local_rank < checker->space->count; local_rank++)
        if (checker->hangs->pes[local_rank].stuck_since > until - OVERLAP)
            return false;
    return true;
}

void deadlock_scan(struct checker *checker, struct deadlock_scan *scan, bool undelivered)
{
    int64_t until = clock_now();
    /* With a wait_timeout, every wait ends by itself. */
    if (!checker_sees_all(checker) || until < scan->next || instance_status(checker->instance) ||
        checker->instance->failure.wait_timeout)
        return;
    scan->next = until + PERIOD;
    struct hang_pe *table = &checker->hangs->pes[checker->space->local_rank];
    uint64_t state = !undelivered && anyone_waits(checker) ? threads_state(table, &until) : 0;
    if (!state || state != scan->state)
        table->stuck_since = state ? clock_now() : NEVER;
    table->stuck_until = until;
    scan->state = state;
    if (!state || !all_are_stuck(checker) || atomic_exchange(&checker->hangs->ending, true))
        return;
    hang_print(checker, "deadlock: every thread of every PE waits");
    failure_raise(checker->instance, ETIME, "check",
                  "no wait can end; look for the signal, collective call or unlock that "
                  "one of these PEs has left out");
}
