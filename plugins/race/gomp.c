/* OpenMP as gcc compiles it: calls into libgomp, which has no interface for tools. */
#include "wrap.h"

/* The addresses of its last members name what orders the region's threads. */
struct parallel_region {
    void (*run)(void *);
    void *data;
    unsigned sections; /* how many, if it is a region of sections */
    char start, end, barrier, ordered, copy;
};

/* All tasks count as one object, so dependences need no account of their own. */
static const char tasks, critical, atomic;
static _Thread_local struct parallel_region *current;

/* libgomp gives each section to whichever thread asks first, so a quick thread may run them all and
 * hide their races. Instead thread i starts with section i + 1, and libgomp deals only the rest. */
static _Thread_local struct sections {
    unsigned first; /* this thread's; 0 if it has none, or has run it */
    unsigned dealt; /* by libgomp, and not yet run; or 0 */
} sections;

int omp_get_thread_num(void);
int omp_get_num_threads(void);

static void sections_begin(unsigned count, unsigned dealt)
{
    unsigned first = (unsigned)omp_get_thread_num() + 1;
    sections = (struct sections){first <= count ? first : 0, dealt};
}

WRAP(GOMP_sections_next, unsigned, (void))
{
    unsigned next = sections.first;
    sections.first = 0;
    if (next)
        return next;
    next = sections.dealt;
    sections.dealt = 0;
    while (next <= (unsigned)omp_get_num_threads() && (next = REAL(GOMP_sections_next)())) {}
    return next;
}

WRAP(GOMP_sections_start, unsigned, (unsigned count))
{
    sections_begin(count, REAL(GOMP_sections_start)(count));
    return __wrap_GOMP_sections_next();
}

WRAP(GOMP_sections2_start, unsigned, (unsigned count, void *reductions, void *memory))
{
    sections_begin(count, REAL(GOMP_sections2_start)(count, reductions, memory));
    return __wrap_GOMP_sections_next();
}

static void region_run(void *argument)
{
    struct parallel_region *region = argument, *outer = current;
    struct sections outer_sections = sections;
    current = region;
    sections_begin(region->sections, 0);
    acquire(&region->start);
    region->run(region->data);
    release(&region->end);
    current = outer;
    sections = outer_sections;
}

static void region_join(struct parallel_region *region)
{
    acquire(&region->end);
    acquire(&tasks);
}

/* All begin with the function and its data. The other arguments, up to six, are passed on. */
#define WRAP_PARALLEL(name)                                                                        \
    WRAP(name, void,                                                                               \
         (void (*run)(void *), void *data, long a, long b, long c, long d, long e, long f))        \
    {                                                                                              \
        struct parallel_region region = {.run = run, .data = data};                                \
        release(&region.start);                                                                    \
        REAL(name)(region_run, &region, a, b, c, d, e, f);                                         \
        region_join(&region);                                                                      \
    }

WRAP_PARALLEL(GOMP_parallel)
WRAP_PARALLEL(GOMP_parallel_loop_static)
WRAP_PARALLEL(GOMP_parallel_loop_dynamic)
WRAP_PARALLEL(GOMP_parallel_loop_guided)
WRAP_PARALLEL(GOMP_parallel_loop_runtime)
WRAP_PARALLEL(GOMP_parallel_loop_nonmonotonic_dynamic)
WRAP_PARALLEL(GOMP_parallel_loop_nonmonotonic_guided)
WRAP_PARALLEL(GOMP_parallel_loop_nonmonotonic_runtime)
WRAP_PARALLEL(GOMP_parallel_loop_maybe_nonmonotonic_runtime)

WRAP(GOMP_parallel_sections, void,
     (void (*run)(void *), void *data, unsigned threads, unsigned count, unsigned flags))
{
    struct parallel_region region = {.run = run, .data = data, .sections = count};
    release(&region.start);
    REAL(GOMP_parallel_sections)(region_run, &region, threads, count, flags);
    region_join(&region);
}

#define OF_REGION(member) (current ? &current->member : &tasks)

#define WRAP_BARRIER(name)                                                                         \
    WRAP(name, long, (void))                                                                       \
    {                                                                                              \
        unsigned round = isomem_race_arrive(OF_REGION(barrier));                                   \
        long cancelled = REAL(name)();                                                             \
        isomem_race_leave(OF_REGION(barrier), round);                                              \
        acquire(&tasks);                                                                           \
        return cancelled;                                                                          \
    }

WRAP_BARRIER(GOMP_barrier)
WRAP_BARRIER(GOMP_barrier_cancel)
WRAP_BARRIER(GOMP_loop_end)
WRAP_BARRIER(GOMP_loop_end_cancel)
WRAP_BARRIER(GOMP_sections_end)
WRAP_BARRIER(GOMP_sections_end_cancel)

#define WRAP_TAKE(name, object)                                                                    \
    WRAP(name, void *, (void *argument))                                                           \
    {                                                                                              \
        void *result = REAL(name)(argument);                                                       \
        acquire(object);                                                                           \
        return result;                                                                             \
    }

#define WRAP_GIVE(name, object)                                                                    \
    WRAP(name, void, (void *argument))                                                             \
    {                                                                                              \
        release(object);                                                                           \
        REAL(name)(argument);                                                                      \
    }

WRAP_TAKE(GOMP_critical_start, &critical)
WRAP_GIVE(GOMP_critical_end, &critical)
WRAP_TAKE(GOMP_critical_name_start, argument)
WRAP_GIVE(GOMP_critical_name_end, argument)
WRAP_TAKE(GOMP_atomic_start, &atomic)
WRAP_GIVE(GOMP_atomic_end, &atomic)
WRAP_TAKE(GOMP_ordered_start, OF_REGION(ordered))
WRAP_GIVE(GOMP_ordered_end, OF_REGION(ordered))
WRAP_TAKE(GOMP_single_copy_start, OF_REGION(copy))
WRAP_GIVE(GOMP_single_copy_end, OF_REGION(copy))
WRAP_TAKE(GOMP_taskwait, &tasks)
WRAP_TAKE(GOMP_taskwait_depend, &tasks)
WRAP_TAKE(GOMP_taskgroup_end, &tasks)
WRAP_TAKE(omp_set_lock, argument)
WRAP_TAKE(omp_test_lock, argument)
WRAP_GIVE(omp_unset_lock, argument)
WRAP_TAKE(omp_set_nest_lock, argument)
WRAP_TAKE(omp_test_nest_lock, argument)
WRAP_GIVE(omp_unset_nest_lock, argument)

/* libgomp copies a task's data, so we have it put this before the copy. */
struct omp_task {
    void (*run)(void *);
    void (*copy)(void *, void *);
    void *data;
    size_t bytes, offset;
};

static void task_copy(void *to, void *from)
{
    const struct omp_task *task = from;
    char *data = (char *)to + task->offset;
    *(struct omp_task *)to = *task;
    if (task->copy)
        task->copy(data, task->data);
    else if (task->bytes)
        __builtin_memcpy(data, task->data, task->bytes);
    release(&tasks);
}

static void task_run(void *argument)
{
    const struct omp_task *task = argument;
    acquire(&tasks);
    task->run((char *)argument + task->offset);
    release(&tasks);
}

WRAP(GOMP_task, void,
     (void (*run)(void *), void *data, void (*copy)(void *, void *), size_t bytes, size_t alignment,
      bool deferrable, unsigned flags, void **depend, int priority, void *detach))
{
    alignment = size_max(alignment, _Alignof(struct omp_task));
    struct omp_task task = {run, copy, data, bytes, size_round_up(sizeof task, alignment)};
    /* libgomp writes a detached task's event into the start of its data. */
    const unsigned detached = 1U << 13;
    if (flags & detached)
        REAL(GOMP_task)
    (run, data, copy, bytes, alignment, deferrable, flags, depend, priority, detach);
    else REAL(GOMP_task)(task_run, &task, task_copy, task.offset + bytes, alignment, deferrable,
                         flags, depend, priority, detach);
}
