/* Each PE scans its own threads. If two scans find all of them in the same waits, none moved in
 * between. When such spans of all PEs overlap, and every waiter has tested its condition again
 * within the overlap, nothing is left that could end a wait. */
#include "check/deadlock.h"

#include "base/error.h"
#include "check/threads.h"

#define PERIOD (100 * MILLISECOND)
#define OVERLAP (300 * MILLISECOND)

/* A wait of an isolated team is left to the probes, which fail only that team. */
static bool is_stuck(const struct hang_facts *facts)
{
    return (facts->is_endless || (!facts->has_deadline && !facts->polls)) && !facts->is_isolated;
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
    struct hang_pe *table = hang_own_table(checker);
    uint64_t state =
        !undelivered && anyone_waits(checker) ? threads_state(table, is_stuck, &until) : 0;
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
