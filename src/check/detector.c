/* A thread collects its loads and stores in runs, and enters them in the shadow only just before
 * its clock changes. Races follow from clocks and not from timing, so this delay hides none. */
#include "check/detector.h"

#include "base/error.h"
#include "base/process.h"
#include "base/system.h"
#include "check/private_memory.h"
#include "check/site.h"

#include <stdlib.h>

#define CLOSED_RUNS 512
/* Between two synchronizations a thread keeps only so many finished runs of private memory, and
 * the latest run of each instruction. That bounds their cost in a loop of scattered accesses. */
#define CLOSED_PRIVATE_RUNS 32
/* After so many threads, a new one reuses an ended one's actor, and inherits its clock. */
#define REUSE_FROM 128

struct detector_control {
    pthread_mutex_t lock;
    _Atomic bool gave_up;
};

struct thread {
    struct race_run runs[RACE_RUNS], closed[CLOSED_RUNS];
    uint8_t open[RACE_RUNS];
    size_t open_count, closed_count;
    struct race_private_runs private_runs;
    struct race_run private_closed[CLOSED_PRIVATE_RUNS];
    uint8_t private_open[RACE_RUNS];
    size_t private_open_count, private_closed_count;
    uint64_t generation;
    struct actor actor;
    struct thread *next_ended;
};

struct detector detector;
struct isomem_race isomem_race;
THREAD_LOCAL struct race_run *isomem_race_runs;
THREAD_LOCAL struct race_private_runs *isomem_race_private_runs;

/* Taken before the shared lock, so that its memory is not unmapped while a thread waits for it. */
static struct mutex process_lock = MUTEX_INITIALIZER;
static uint64_t generation; /* counts the instances served */
static struct thread *ended;
static pthread_key_t thread_key;
/* A signal handler's accesses may come while its thread is in here. */
static THREAD_LOCAL volatile bool inside;

static struct thread *thread_self(void) { return (struct thread *)isomem_race_runs; }

size_t detector_control_bytes(int count, size_t heap_bytes)
{
    return space_control_piece(sizeof(struct detector_control)) +
           space_control_piece(hb_control_bytes(count)) + shadow_control_bytes(count, heap_bytes);
}

static void give_up(const char *reason)
{
    if (!detector.control->gave_up)
        error_warn("check", "no more races are looked for, as %s", reason);
    detector.control->gave_up = true;
}

static bool add_actor(struct actor *actor)
{
    if (hb_add_actor(&detector.shadow.hb, actor))
        return true;
    give_up("the job has over 2048 threads, blocks and notifying contexts");
    return false;
}

struct actor *detector_make_actor(void)
{
    struct actor *actor = error_calloc(1, sizeof *actor, "check");
    if (add_actor(actor))
        return actor;
    free(actor);
    return NULL;
}

static void thread_end(void *argument)
{
    struct thread *thread = argument;
    isomem_race_release((const void *)pthread_self()); /* for whoever joins it */
    isomem_race_runs = NULL;
    isomem_race_private_runs = NULL;
    mutex_lock(&process_lock);
    thread->next_ended = ended;
    ended = thread;
    mutex_unlock(&process_lock);
}

static void thread_track_private(struct thread *thread)
{
    if (isomem_race_private_runs || !isomem_race_keeps_history)
        return;
    isomem_race_private_runs = &thread->private_runs;
    /* Its stack may have been that of a thread that has ended. */
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes))
        return;
    void *stack;
    size_t bytes;
    if (!pthread_attr_getstack(&attributes, &stack, &bytes))
        private_memory_forget((struct range){(uintptr_t)stack, bytes});
    pthread_attr_destroy(&attributes);
}

void detector_expect_threads(void)
{
    private_memory_keep_history();
    thread_track_private(thread_self());
}

/* The locks are held. */
static struct thread *thread_prepare(void)
{
    static unsigned made;
    struct thread *thread = thread_self();
    if (!thread) {
        thread = ended && made >= REUSE_FROM ? ended : error_calloc(1, sizeof *thread, "check");
        made += thread != ended;
        ended = thread == ended ? thread->next_ended : ended;
        pthread_setspecific(thread_key, thread);
        isomem_race_runs = thread->runs;
    }
    if (thread->generation != generation) {
        __builtin_memset(thread, 0, offsetof(struct thread, actor));
        thread->generation = add_actor(&thread->actor) ? generation : 0;
    }
    thread_track_private(thread);
    return thread->generation ? thread : NULL;
}

static void forget_in_child(void)
{
    process_lock = (struct mutex)MUTEX_INITIALIZER;
    isomem_race = (struct isomem_race){0};
    detector.checker = NULL;
}

static void register_handlers(void)
{
    system_key_create(&thread_key, thread_end);
    process_on_fork(FORK_STATE, forget_in_child);
}

void detector_open(struct checker *checker)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handlers);
    struct detector_control *control = checker_take_shared(checker, sizeof *control);
    struct happens_before hb = {checker_take_shared(checker, hb_control_bytes(checker->npes)),
                                checker->pe};
    struct shadow shadow;
    shadow_open(&shadow, checker, hb);
    if (checker->pe == 0)
        system_robust_mutex_init(&control->lock);
    mutex_lock(&process_lock);
    if (detector.checker) {
        /* What orders the PEs may now pass through either instance. */
        give_up("the process has started a second instance");
        control->gave_up = true;
    } else {
        detector.control = control;
        detector.shadow = shadow;
        private_memory_reset();
        generation++;
    }
    mutex_unlock(&process_lock);
}

void detector_start(struct checker *checker)
{
    const struct space *space = checker->space;
    mutex_lock(&process_lock);
    if (detector.shadow.checker == checker) {
        detector.checker = checker;
        const struct segment *heap = &space->segments[SEGMENT_HEAP];
        const struct segment *globals = &space->segments[SEGMENT_GLOBALS];
        isomem_race = (struct isomem_race){
            .symmetric = {{(uintptr_t)heap->window.start, heap->window.bytes},
                          globals->range,
                          {(uintptr_t)globals->window.start, globals->window.bytes}}};
    }
    mutex_unlock(&process_lock);
}

void detector_close(const struct checker *checker)
{
    mutex_lock(&process_lock);
    if (detector.shadow.checker == checker) {
        isomem_race = (struct isomem_race){0};
        detector.checker = detector.shadow.checker = NULL;
    }
    mutex_unlock(&process_lock);
}

bool detector_locate(uintptr_t address, int *pe, uint64_t *symaddr)
{
    const struct checker *checker = detector.shadow.checker;
    uint64_t exported = space_export(checker->space, (const void *)address, 1);
    if (exported == SYMADDR_NONE)
        return false;
    size_t stride = checker->space->segments[symaddr_segment(exported)].window.stride;
    size_t local_rank = symaddr_offset(exported) / stride;
    *pe = checker->pes[local_rank];
    *symaddr = exported - local_rank * stride;
    return true;
}

uint64_t detector_key_at(int pe, uint64_t symaddr) { return (symaddr ^ (uint64_t)pe << 50) + 1; }

uint64_t detector_key(const void *object)
{
    int pe = detector.shadow.hb.pe;
    uint64_t symaddr;
    if (!detector_locate((uintptr_t)object, &pe, &symaddr))
        symaddr = (uintptr_t)object | UINT64_C(1) << 61;
    return detector_key_at(pe, symaddr);
}

struct accessor detector_accessor(const struct actor *actor, bool write, unsigned site)
{
    struct access_bits bits = {actor->clock.ticks[actor->id], actor->id, .is_write = write,
                               .by_library = true};
    return (struct accessor){{bits, site, 0}, .actor = actor};
}

void detector_access_symaddr(int pe, uint64_t symaddr, size_t bytes,
                             const struct accessor *accessor)
{
    if (!shadow_access(&detector.shadow, pe, symaddr, bytes, accessor))
        give_up("their records have filled 4 GiB");
}

void detector_access(uintptr_t address, size_t bytes, const struct accessor *accessor)
{
    int pe;
    uint64_t symaddr;
    if (detector_locate(address, &pe, &symaddr))
        detector_access_symaddr(pe, symaddr, bytes, accessor);
    else
        private_memory_access(&detector.shadow, (struct range){address, bytes}, accessor);
}

static void run_note(const struct actor *actor, const struct race_run *run)
{
    struct accessor accessor =
        detector_accessor(actor, run->key & 1, site_of_instruction(detector.checker, run->key));
    accessor.access.bits.by_library = false;
    detector_access(run->start, run->end - run->start, &accessor);
}

static void private_run_note(const struct actor *actor, const struct race_run *run)
{
    if (run->end > run->start)
        private_memory_note_run(&detector.shadow, actor,
                                (struct range){run->start, run->end - run->start}, run->key);
}

static void thread_flush_private(struct thread *thread)
{
    for (size_t i = 0; i < thread->private_closed_count; i++)
        private_run_note(&thread->actor, &thread->private_closed[i]);
    for (size_t i = 0; i < thread->private_open_count; i++) {
        struct race_run *run = &thread->private_runs.runs[thread->private_open[i]];
        private_run_note(&thread->actor, run);
        run->key = 0;
    }
    thread->private_open_count = thread->private_closed_count = 0;
    thread->private_runs.is_full = false;
}

static void thread_flush(struct thread *thread)
{
    thread_flush_private(thread);
    for (size_t i = 0; i < thread->closed_count; i++)
        run_note(&thread->actor, &thread->closed[i]);
    for (size_t i = 0; i < thread->open_count; i++) {
        run_note(&thread->actor, &thread->runs[thread->open[i]]);
        thread->runs[thread->open[i]].key = 0;
    }
    thread->open_count = thread->closed_count = 0;
}

struct actor *detector_enter(const struct checker *checker)
{
    if (!detector.checker || inside)
        return NULL;
    inside = true;
    mutex_lock(&process_lock);
    if (detector.checker && (!checker || checker == detector.checker)) {
        if (pthread_mutex_lock(&detector.control->lock) == EOWNERDEAD) {
            /* A PE died while it changed the tables, so they cannot be trusted. */
            detector.control->gave_up = true;
            pthread_mutex_consistent(&detector.control->lock);
        }
        struct thread *thread = detector.control->gave_up ? NULL : thread_prepare();
        if (thread) {
            thread_flush(thread);
            return &thread->actor;
        }
        isomem_race = (struct isomem_race){0};
        pthread_mutex_unlock(&detector.control->lock);
    }
    mutex_unlock(&process_lock);
    inside = false;
    return NULL;
}

void detector_leave(void)
{
    pthread_mutex_unlock(&detector.control->lock);
    mutex_unlock(&process_lock);
    inside = false;
}

static bool is_symmetric(uintptr_t address)
{
    for (size_t i = 0; i < COUNT_OF(isomem_race.symmetric); i++)
        if (range_holds(isomem_race.symmetric[i], address, 1))
            return true;
    return false;
}

void isomem_race_access(uintptr_t address, size_t bytes, uintptr_t key)
{
    struct thread *thread = thread_self();
    struct race_run run = {key, address, address + bytes};
    bool symmetric = is_symmetric(address);
    if (inside ||
        (!symmetric && !private_memory_may_be_unfinished((struct range){address, bytes}, key & 1)))
        return;
    if (symmetric && thread && thread->generation == generation &&
        thread->closed_count < CLOSED_RUNS) {
        size_t index = race_run_index(key);
        inside = true;
        if (thread->runs[index].key)
            thread->closed[thread->closed_count++] = thread->runs[index];
        else
            thread->open[thread->open_count++] = (uint8_t)index;
        thread->runs[index] = run;
        inside = false;
        return;
    }
    struct actor *actor = detector_enter(NULL);
    if (actor) {
        run_note(actor, &run);
        detector_leave();
    }
}

void isomem_race_private_access(uintptr_t address, size_t bytes, uintptr_t key)
{
    if (inside)
        return;
    inside = true;
    struct thread *thread = thread_self();
    size_t index = race_run_index(key);
    if (!thread->private_runs.runs[index].key)
        thread->private_open[thread->private_open_count++] = (uint8_t)index;
    else if (!thread->private_runs.is_full)
        thread->private_closed[thread->private_closed_count++] = thread->private_runs.runs[index];
    thread->private_runs.is_full = thread->private_closed_count == CLOSED_PRIVATE_RUNS;
    thread->private_runs.runs[index] = (struct race_run){key, address, address + bytes};
    inside = false;
}

static void run_forget(struct race_run *run, struct range range)
{
    if (run->start < range.start + range.bytes && range.start < run->end)
        run->start = run->end = 0;
}

void isomem_race_forget(const void *start, size_t bytes)
{
    struct range range = {(uintptr_t)start, bytes};
    if (!bytes || !isomem_race_keeps_history)
        return;
    private_memory_forget(range);
    struct thread *thread = inside ? NULL : thread_self();
    for (size_t i = 0; thread && i < thread->private_closed_count; i++)
        run_forget(&thread->private_closed[i], range);
    for (size_t i = 0; thread && i < thread->private_open_count; i++)
        run_forget(&thread->private_runs.runs[thread->private_open[i]], range);
}
