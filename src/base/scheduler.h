/* How a waiting thread gets on with the other threads on its core.
 *
 * A yield is the cheapest way to let another waiter run. But a busy thread that never yields back
 * gets a whole time slice from each one. The library cannot know who else is on the machine, so it
 * times its yields, and makes none for a while on a core where they are slow. */
#pragma once

#include "base/clock.h"
#include "base/platform.h"

/* Another thread wanted this thread's core at its last yield. */
extern THREAD_LOCAL bool scheduler_core_is_shared __attribute__((visibility("hidden")));

/* Callers count their waits here, so that the yields of one can be told from those of the next. */
extern THREAD_LOCAL unsigned scheduler_waits __attribute__((visibility("hidden")));

/* Lets other waiters run. Returns false, having done nothing, if a busy thread would run instead.
 * `crowd` is the number of the job's own threads for each of its cores, rounded up. */
bool scheduler_yield(int64_t now, int crowd);

/* Now and then moves the thread to that core unless it is busy, and leaves its affinity as it was.
 */
void scheduler_move_home(size_t cpu);

/* For a wait that could not yield: true if it should spin on, and false if it should sleep. `idle`
 * is the time that it has waited, and 0 at its first step. */
bool scheduler_may_spin(int64_t idle);
