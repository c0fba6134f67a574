/* OpenMP as clang compiles it, through the standard's interface for tools. gcc has no omp-tools.h,
 * so the few numbers that we need stand here. Unused arguments at the end are left out. */
#include "wrap.h"

#include <sched.h>
#include <stdlib.h>

enum event {
    PARALLEL_BEGIN = 3,
    PARALLEL_END = 4,
    TASK_CREATE = 5,
    TASK_SCHEDULE = 6,
    IMPLICIT_TASK = 7,
    MUTEX_RELEASED = 17,
    SYNC_REGION = 23,
    MUTEX_ACQUIRED = 27,
    REDUCTION = 31,
};
enum { SCOPE_BEGIN = 1 };
enum { SYNC_TASKWAIT = 5, SYNC_TASKGROUP = 6 };
enum { TASK_INITIAL = 1 };

/* What a tool may keep with a region or a task. */
union data {
    uint64_t value;
    char *pointer;
};

/* Added to the address of a region's data, they name what orders its threads. */
enum { START, BARRIER };

/* All tasks count as one object, so dependences need no account of their own. */
static const char tasks;

static void parallel_begin(union data *task, void *frame, union data *region)
{
    (void)task, (void)frame;
    region->pointer = calloc(BARRIER + 2, 1);
    release(region->pointer + START);
}

static void parallel_end(union data *region)
{
    acquire(&tasks);
    free(region->pointer);
}

/* An implicit task's data holds its region's address, with the parity of a barrier's round. */
static void implicit_task(int endpoint, union data *region, union data *task, unsigned threads,
                          unsigned index, int flags)
{
    (void)threads, (void)index;
    if (endpoint != SCOPE_BEGIN || flags & TASK_INITIAL)
        return;
    task->pointer = region->pointer;
    acquire(region->pointer + START);
}

static void sync_region(int kind, int endpoint, union data *region, union data *task)
{
    (void)region;
    bool begins = endpoint == SCOPE_BEGIN;
    if (!begins)
        acquire(&tasks);
    if (kind == SYNC_TASKWAIT || kind == SYNC_TASKGROUP || !task || !task->value)
        return;
    /* Every thread passes the same barriers, so each can count the rounds by itself. */
    if (begins) {
        release(task->pointer + BARRIER);
    } else {
        acquire(task->pointer + BARRIER);
        task->value ^= 1;
    }
}

/* A thread combines others' private copies inside a barrier, after those have entered it. */
static void reduction(int kind, int endpoint, union data *region, union data *task)
{
    (void)kind, (void)region;
    if (task && task->value)
        (endpoint == SCOPE_BEGIN ? acquire : release)(task->pointer + BARRIER);
}

static void task_create(void) { release(&tasks); }

static void task_schedule(void)
{
    release(&tasks);
    acquire(&tasks);
}

/* The runtime reports a release only afterwards, perhaps after the next owner's acquire. So each
 * owner also holds one of these until its release has been reported. */
struct mutex_turn {
    uint64_t mutex;
    struct mutex_turn *next;
};

static struct mutex_turn *turns;
static atomic_flag turns_lock = ATOMIC_FLAG_INIT;

static struct mutex_turn **turns_find(uint64_t mutex)
{
    while (atomic_flag_test_and_set(&turns_lock))
        sched_yield();
    struct mutex_turn **at = &turns;
    while (*at && (*at)->mutex != mutex)
        at = &(*at)->next;
    return at;
}

static void mutex_acquired(int kind, uint64_t mutex)
{
    (void)kind;
    struct mutex_turn **at;
    while (*(at = turns_find(mutex))) {
        atomic_flag_clear(&turns_lock);
        sched_yield();
    }
    if ((*at = calloc(1, sizeof **at)))
        (*at)->mutex = mutex;
    atomic_flag_clear(&turns_lock);
    acquire((const void *)mutex);
}

static void mutex_released(int kind, uint64_t mutex)
{
    (void)kind;
    release((const void *)mutex);
    struct mutex_turn **at = turns_find(mutex), *turn = *at;
    *at = turn ? turn->next : NULL;
    atomic_flag_clear(&turns_lock);
    free(turn);
}

typedef void callback(void);

static int initialize(callback *(*lookup)(const char *name))
{
    int (*set)(enum event, callback *) =
        (int (*)(enum event, callback *))lookup("ompt_set_callback");
    set(PARALLEL_BEGIN, (callback *)parallel_begin);
    set(PARALLEL_END, (callback *)parallel_end);
    set(TASK_CREATE, task_create);
    set(TASK_SCHEDULE, task_schedule);
    set(IMPLICIT_TASK, (callback *)implicit_task);
    set(SYNC_REGION, (callback *)sync_region);
    set(REDUCTION, (callback *)reduction);
    set(MUTEX_ACQUIRED, (callback *)mutex_acquired);
    set(MUTEX_RELEASED, (callback *)mutex_released);
    return 1;
}

static void finalize(void) {}

/* Weak, so that a program's own tool wins. */
__attribute__((weak)) void *ompt_start_tool(unsigned version, const char *runtime)
{
    (void)version, (void)runtime;
    static struct {
        int (*initialize)(callback *(*lookup)(const char *name));
        callback *finalize;
        union data data;
    } tool = {initialize, finalize, {0}};
    return &tool;
}
