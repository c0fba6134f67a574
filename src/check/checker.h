/* One PE's checker. It takes events and makes reports. Only the table of long waits (hang.h) and
 * the search of probe.h are always on; wrapper.h feeds the rest when a setting or the compiler asks
 * for it. */
#pragma once

#include "base/mutex.h"
#include "core/instance.h"

#include <sys/queue.h>

/* All PEs must agree on these, as the size of the control segment depends on them. */
enum check_mode { CHECK_FAULTS = 1, CHECK_RACES = 2 };

struct checker {
    struct instance *instance;
    int pe, npes;
    unsigned mode;
    struct space *space;
    const int *local_ranks; /* by PE; negative on other machines */
    const int *pes;         /* by local rank */
    const struct settings *settings;
    struct instance_ops ops;
    struct window job_memory; /* empty unless races are looked for across pretend machines */
    size_t job_memory_used;
    struct sites *sites;
    struct report_control *reports;
    struct meeting *meetings; /* by local rank */
    struct hang_control *hangs;
    struct search *search;
    struct allocations *allocations; /* these three need CHECK_FAULTS */
    struct delay *delay;
    struct usage *usage;
    struct mutex lock;
    LIST_HEAD(, checked_context) contexts;
    unsigned contexts_made;
    struct doorbell *monitor_doorbells; /* by local rank */
    pthread_t monitor;
    bool has_monitor;
    _Atomic bool stopping;
};

/* What the checker knows of the calling thread. */
struct check_thread {
    unsigned number;   /* from 1, once check_thread_number() has been asked */
    unsigned launcher; /* in a kernel, the number of the thread that runs block 0 */
    int block;
    uint64_t launch;            /* 0 in host code */
    unsigned round;             /* of block_sync */
    const void *launched_at;    /* the return address of that launch */
    uint64_t synced_at;         /* when it last synchronized with another thread; see usage.c */
    struct checked_context *qp; /* the last one that this block gave work */
    int qp_pe;
    uint64_t polled; /* the symmetric address of its last blocking read, plus one */
};

extern THREAD_LOCAL struct check_thread check_thread;

unsigned check_thread_number(void);

unsigned checker_mode(const struct settings *settings);
size_t checker_control_bytes(unsigned mode, int npes, int count, size_t heap_bytes);

/* Every PE opens, which wraps the instance's table; once all have, each starts. After an error the
 * caller still closes. */
int checker_open(struct instance *instance);
int checker_start(struct checker *checker);

/* Takes a piece of the zeroed memory that most PEs share: the job's if there is any, and otherwise
 * the machine's. All PEs take the same pieces in the same order. */
void *checker_take_shared(struct checker *checker, size_t bytes);

/* Takes NULL too. */
void checker_close(struct checker *checker);

/* NULL until it is opened. */
static inline struct checker *checker_of(const struct instance *instance) { return instance->tool; }

/* Appends the line of the program's present call to a fatal error, if the job is checked. */
void checker_add_line(const char *call, char *text, size_t room);

static inline bool checker_sees_all(const struct checker *checker)
{
    return checker->space->count == checker->npes;
}

/* A lock for zeroed shared memory, held for a few instructions. Once an instance has failed, its
 * holder may be dead, and it is taken by force after a while. */
void spinlock_acquire(_Atomic bool *lock);
static inline void spinlock_release(_Atomic bool *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}
