/* Keeps a wire of links moving. A pump has the lock for its wire, and a thread that sleeps for good
 * while nothing happens. A caller that waits takes the turns itself, which is much quicker than
 * waking that thread, and the thread naps meanwhile. */
#pragma once

#include "base/pool.h"
#include "base/wait.h"
#include "endpoint/helper.h"
#include "transport/wire_link.h"

#include <pthread.h>

enum pump_state { PUMP_RUNS, PUMP_NAPS, PUMP_SLEEPS };

struct pump {
    struct mutex lock;
    struct wire *wire;
    struct pool pool;
    struct helper helper;
    /* Does a bounded amount of work under the lock. Returns true if anything happened. */
    bool (*turn)(struct pump *pump);
    unsigned unwatched; /* how much is under way whose end will not wake the thread */

    struct doorbell doorbell; /* rung for callers that sleep */
    _Atomic int contenders;   /* want the lock, so that those who take turns give way */
    _Atomic int waiters;      /* take turns */
    _Atomic bool was_waited_on, is_stopping;
    _Atomic enum pump_state state;
    int alarm;
    bool has_thread;
    pthread_t thread;
};

/* Returns 0, or -errno with an error text. The pump must be stopped and closed even then. */
int pump_open(struct pump *pump, const struct link_plan *plan, bool (*turn)(struct pump *pump),
              const char *name, struct link_address *address);
void pump_stop(struct pump *pump);
void pump_close(struct pump *pump);

void pump_lock(struct pump *pump);
static inline void pump_unlock(struct pump *pump) { mutex_unlock(&pump->lock); }

/* Takes one turn, unless another thread is doing so. Returns true if anything happened. */
bool pump_try_turn(struct pump *pump);

/* For a caller that has left work behind. The thread will look within a nap, or else at once. */
void pump_remind(struct pump *pump, bool at_once);

/* These return once the word is no longer `value`, or at the deadline. The first takes turns. */
void pump_drive_while(struct pump *pump, const _Atomic int *word, int value, int64_t deadline);
void pump_sleep_while(struct pump *pump, const _Atomic int *word, int value, int64_t deadline);
