#include "base/scheduler.h"

#include "base/cpus.h"

#include <sched.h>
#include <sys/resource.h>

/* A yield that is quicker than this has run no other thread. */
#define SWITCH_LEAST (3 * MICROSECOND / 2)
/* One that is slower than this has given away a time slice, after allowing a turn for each of the
 * job's own threads on the core (sharebench: block_barrier). */
#define SLICE_LEAST (500 * MICROSECOND)
#define TURN_MOST (25 * MICROSECOND)
/* After this many quick yields, the slow ones before them are taken for chance. */
#define QUICK_YIELDS_ENOUGH 32
/* Less work than this for each wait does not load a core (sharebench: long_step). */
#define WORK_LITTLE (200 * MICROSECOND)
/* A few times what a sleep and its wake-up cost beside a busy thread (sharebench: uneven_step). */
#define SPIN_MOST (200 * MICROSECOND)
#define SPIN_PAUSE_MOST 63
/* A move costs about a hundredth of this. */
#define HOME_PAUSE (2 * MILLISECOND)

/* How long a core counts as busy after one slow yield, two in a row, and so on. Each try after that
 * may cost another slice. */
static const int64_t busy_spans[] = {0, 8 * MILLISECOND, 64 * MILLISECOND, 256 * MILLISECOND};

/* Threads may lose each other's updates, which only delays what they learn. */
static struct core {
    _Alignas(CACHE_LINE) _Atomic int64_t busy_until;
    _Atomic unsigned slow_yields;
    _Atomic unsigned quick_yields; /* since the last slow one */
    _Atomic bool foreign;          /* the busy thread seems not to be the job's */
} cores[CPUS_MOST];

THREAD_LOCAL bool scheduler_core_is_shared;
THREAD_LOCAL unsigned scheduler_waits;

/* Time alone cannot tell: a system call may be slow, and a hypervisor may take the core. */
static bool was_preempted(void)
{
    static THREAD_LOCAL long preemptions;
    struct rusage usage;
    long before = preemptions;
    if (!getrusage(RUSAGE_THREAD, &usage))
        preemptions = usage.ru_nivcsw;
    return preemptions != before;
}

/* Moves the thread to one of its cores that is not busy, and leaves its affinity as it was. */
static bool move_to_calm_core(int64_t now)
{
    static THREAD_LOCAL int64_t next_try;
    if (now < next_try)
        return false;
    struct cpus allowed, calm = {0};
    cpus_allowed(&allowed);
    CPUS_FOREACH (cpu, &allowed)
        if (now >= cores[cpu].busy_until)
            cpus_add(&calm, cpu);
    bool moved = cpus_count(&calm) && cpus_bind(&calm);
    if (moved)
        cpus_bind(&allowed);
    else
        next_try = now + SLICE_LEAST;
    return moved;
}

void scheduler_move_home(size_t cpu)
{
    static THREAD_LOCAL int64_t next_try;
    if ((size_t)sched_getcpu() == cpu)
        return;
    int64_t now = clock_now();
    if (now < next_try || (cores[cpu].foreign && now < cores[cpu].busy_until + HOME_PAUSE))
        return;
    next_try = now + HOME_PAUSE;
    struct cpus allowed, home = {0};
    cpus_allowed(&allowed);
    cpus_add(&home, cpu);
    if (cpus_has(&allowed, cpu) && cpus_bind(&home))
        cpus_bind(&allowed);
}

/* True if the thread has done little but wait since this was last asked. Otherwise the job is
 * computing, and the thread that kept the core is likely to be one of its own. */
static bool mostly_waits(void)
{
    static THREAD_LOCAL int64_t time_before;
    static THREAD_LOCAL unsigned waits_before;
    int64_t time = clock_read(CLOCK_THREAD_CPUTIME_ID);
    bool little = time - time_before < (scheduler_waits - waits_before) * WORK_LITTLE;
    time_before = time;
    waits_before = scheduler_waits;
    return little;
}

/* One long wait proves nothing, so each wait counts once, and so does each slice. */
static void core_note_slow_yield(struct core *core, int64_t start, int64_t end, int crowd)
{
    static THREAD_LOCAL unsigned counted_wait;
    core->quick_yields = 0;
    if (counted_wait == scheduler_waits || start < core->busy_until)
        return;
    counted_wait = scheduler_waits;
    core->foreign = crowd == 1 || mostly_waits();
    size_t level = size_min(core->slow_yields, core->foreign ? COUNT_OF(busy_spans) - 1 : 1);
    core->slow_yields = (unsigned)level + 1;
    core->busy_until = end + busy_spans[level];
}

bool scheduler_yield(int64_t now, int crowd)
{
    struct core *core = &cores[(unsigned)sched_getcpu() % CPUS_MOST];
    /* Threads that must take turns anyway do better to take them on another core. */
    if (now < core->busy_until)
        return crowd > 1 && core->foreign && move_to_calm_core(now);
    sched_yield();
    int64_t end = clock_now();
    scheduler_core_is_shared = end - now > SWITCH_LEAST && (crowd > 1 || was_preempted());
    if (scheduler_core_is_shared && end - now > SLICE_LEAST + crowd * TURN_MOST)
        core_note_slow_yield(core, now, end, crowd);
    else if (core->slow_yields && ++core->quick_yields >= QUICK_YIELDS_ENOUGH)
        core->slow_yields = 0;
    return true;
}

/* A spin that runs out may have kept the awaited thread off this very core, so each one in a row
 * doubles the number of waits that sleep at once. */
bool scheduler_may_spin(int64_t idle)
{
    static THREAD_LOCAL bool spinning; /* the latest wait's spin has not run out */
    static THREAD_LOCAL unsigned pause, skips;
    if (!idle) {
        pause = spinning ? 0 : pause;
        spinning = !skips;
        skips -= !spinning;
    } else if (spinning && idle > SPIN_MOST) {
        spinning = false;
        skips = pause;
        pause = (unsigned)size_min(2 * pause + 1, SPIN_PAUSE_MOST);
    }
    return spinning;
}
