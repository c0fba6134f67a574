/* A thread gathers its loads and stores in runs, and brings them to the shadow only before its
 * clock changes. Races follow from clocks and not from timing, so the delay loses none. */
#include "check/detector.h"

#include "base/error.h"
#include "base/process.h"
#include "check/race_report.h"
#include "check/site.h"

#include <stdlib.h>

#define CLOSED_RUNS 512
/* From so many on, a new thread takes over an ended one's actor, and with it all that it knew. */
#define REUSE_FROM 128

struct detector_control {
    pthread_mutex_t lock;
    bool gave_up;
};

struct thread {
    struct race_run runs[RACE_RUNS], closed[CLOSED_RUNS];
    uint8_t open[RACE_RUNS];
    size_t open_count, closed_count;
    uint64_t era;
    struct actor actor;
    struct thread *next_ended;
};

struct detector detector;
struct isomem_race isomem_race_1;
THREAD_LOCAL struct race_run *isomem_race_runs_1;

/* Taken before the board's lock, so that the board cannot go while a thread waits for that. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static uint64_t era; /* counts the instances served */
static struct thread *ended;
static pthread_key_t thread_key;
/* A signal handler's accesses may come while its thread is in here. */
static THREAD_LOCAL volatile bool inside;

static struct thread *thread_self(void) { return (struct thread *)isomem_race_runs_1; }

size_t detector_control_bytes(int count, size_t heap_bytes)
{
    return space_control_piece(sizeof(struct detector_control)) +
           space_control_piece(order_control_bytes(count)) +
           shadow_control_bytes(count, heap_bytes);
}

static void give_up(const char *reason)
{
    if (!detector.control->gave_up)
        error_warn("check", "no more races are looked for, as %s", reason);
    detector.control->gave_up = true;
}

static bool enlist(struct actor *actor)
{
    if (order_enlist(&detector.shadow.order, actor))
        return true;
    give_up("the job has over 2048 threads, blocks and notifying contexts");
    return false;
}

struct actor *detector_make_actor(void)
{
    struct actor *actor = error_calloc(1, sizeof *actor, "check");
    if (enlist(actor))
        return actor;
    free(actor);
    return NULL;
}

static void thread_end(void *argument)
{
    struct thread *thread = argument;
    isomem_race_release_1((const void *)pthread_self()); /* for whoever joins it */
    isomem_race_runs_1 = NULL;
    pthread_mutex_lock(&gate);
    thread->next_ended = ended;
    ended = thread;
    pthread_mutex_unlock(&gate);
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
        isomem_race_runs_1 = thread->runs;
    }
    if (thread->era != era) {
        __builtin_memset(thread, 0, offsetof(struct thread, actor));
        thread->era = enlist(&thread->actor) ? era : 0;
    }
    return thread->era ? thread : NULL;
}

static void forget_in_child(void)
{
    gate = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    isomem_race_1 = (struct isomem_race){0};
    detector.checker = NULL;
}

static void watch_threads(void)
{
    pthread_key_create(&thread_key, thread_end);
    process_on_fork(FORK_STATE, forget_in_child);
}

void detector_open(struct checker *checker)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);
    struct space *space = checker->space;
    struct detector_control *control = space_take_control(space, sizeof *control);
    struct order order = {space_take_control(space, order_control_bytes(space->count)),
                          space->local_rank};
    struct shadow shadow;
    shadow_open(&shadow, checker, order);
    if (space->local_rank == 0) {
        pthread_mutexattr_t shared;
        pthread_mutexattr_init(&shared);
        pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
        pthread_mutex_init(&control->lock, &shared);
        pthread_mutexattr_destroy(&shared);
    }
    pthread_mutex_lock(&gate);
    if (detector.checker) {
        /* What orders the PEs may now pass through either instance. */
        give_up("the process has started a second instance");
        control->gave_up = true;
    } else {
        detector.control = control;
        detector.shadow = shadow;
        detector.unfinished_count = 0;
        era++;
    }
    pthread_mutex_unlock(&gate);
}

void detector_start(struct checker *checker)
{
    const struct space *space = checker->space;
    pthread_mutex_lock(&gate);
    if (detector.shadow.checker == checker) {
        detector.checker = checker;
        const struct segment *heap = &space->segments[SEGMENT_HEAP];
        const struct segment *globals = &space->segments[SEGMENT_GLOBALS];
        isomem_race_1 = (struct isomem_race){
            .symmetric = {{(uintptr_t)heap->window.start, heap->window.bytes},
                          globals->range,
                          {(uintptr_t)globals->window.start, globals->window.bytes}}};
    }
    pthread_mutex_unlock(&gate);
}

void detector_close(const struct checker *checker)
{
    pthread_mutex_lock(&gate);
    if (detector.shadow.checker == checker) {
        isomem_race_1 = (struct isomem_race){0};
        detector.checker = detector.shadow.checker = NULL;
    }
    pthread_mutex_unlock(&gate);
}

bool detector_locate(uintptr_t address, int *local_rank, uint64_t *symaddr)
{
    const struct space *space = detector.shadow.checker->space;
    uint64_t exported = space_export(space, (const void *)address, 1);
    if (exported == SYMADDR_NONE)
        return false;
    size_t stride = space->segments[symaddr_segment(exported)].window.stride;
    *local_rank = (int)(symaddr_offset(exported) / stride);
    *symaddr = exported - (size_t)*local_rank * stride;
    return true;
}

uint64_t detector_key(const void *object)
{
    int local_rank = detector.shadow.order.local_rank;
    uint64_t symaddr;
    if (!detector_locate((uintptr_t)object, &local_rank, &symaddr))
        symaddr = (uintptr_t)object | UINT64_C(1) << 61;
    return (symaddr ^ (uint64_t)local_rank << 50) + 1;
}

struct toucher detector_toucher(const struct actor *actor, bool write, unsigned site)
{
    struct access access = {actor->clock.ticks[actor->id], actor->id, .is_write = write,
                            .by_library = true};
    return (struct toucher){{access, site, 0}, .actor = actor};
}

void detector_touch_symaddr(int local_rank, uint64_t symaddr, size_t bytes,
                            const struct toucher *toucher)
{
    if (!shadow_touch(&detector.shadow, local_rank, symaddr, bytes, toucher))
        give_up("their records have filled 4 GiB");
}

static void span_unfinished(void)
{
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (size_t i = 0; i < detector.unfinished_count; i++) {
        struct range range = detector.unfinished[i].range;
        start = size_min(start, range.start);
        end = size_max(end, range.start + range.bytes);
    }
    isomem_race_1.unfinished = end ? (struct range){start, end - start} : (struct range){0};
}

void detector_finish_lane(const void *lane)
{
    size_t kept = 0, count = detector.unfinished_count;
    for (size_t i = 0; i < count; i++)
        if (detector.unfinished[i].lane != lane)
            detector.unfinished[kept++] = detector.unfinished[i];
    detector.unfinished_count = kept;
    if (kept != count)
        span_unfinished();
}

static bool clashes(const struct unfinished *buffer, uintptr_t address, size_t bytes, bool write)
{
    return address < buffer->range.start + buffer->range.bytes &&
           buffer->range.start < address + bytes && (write || buffer->touch.access.is_write);
}

static void touch_private(uintptr_t address, size_t bytes, const struct toucher *toucher)
{
    const struct shadow *shadow = &detector.shadow;
    for (size_t i = 0; i < detector.unfinished_count; i++) {
        const struct unfinished *buffer = &detector.unfinished[i];
        if (clashes(buffer, address, bytes, toucher->touch.access.is_write) &&
            !order_knows(&shadow->order, toucher->actor,
                         shadow_record_of(shadow, buffer->touch.access)))
            race_report(shadow, shadow->order.local_rank, SYMADDR_NONE, &buffer->touch, toucher);
    }
    if (!toucher->touch.access.is_record)
        return;
    size_t slot = detector.unfinished_count < UNFINISHED_MOST
                      ? detector.unfinished_count++
                      : toucher->touch.access.when % UNFINISHED_MOST;
    detector.unfinished[slot] =
        (struct unfinished){{address, bytes}, toucher->touch, toucher->lane};
    span_unfinished();
}

void detector_touch(uintptr_t address, size_t bytes, const struct toucher *toucher)
{
    int local_rank;
    uint64_t symaddr;
    if (detector_locate(address, &local_rank, &symaddr))
        detector_touch_symaddr(local_rank, symaddr, bytes, toucher);
    else
        touch_private(address, bytes, toucher);
}

static void run_note(const struct actor *actor, const struct race_run *run)
{
    bool write = run->key & 1;
    struct toucher toucher = detector_toucher(
        actor, write, site_at(detector.checker, run->key / 2, write ? "a store" : "a load"));
    toucher.touch.access.by_library = false;
    detector_touch(run->start, run->end - run->start, &toucher);
}

static void thread_flush(struct thread *thread)
{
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
    pthread_mutex_lock(&gate);
    if (detector.checker && (!checker || checker == detector.checker)) {
        pthread_mutex_lock(&detector.control->lock);
        struct thread *thread = detector.control->gave_up ? NULL : thread_prepare();
        if (thread) {
            thread_flush(thread);
            return &thread->actor;
        }
        isomem_race_1 = (struct isomem_race){0};
        pthread_mutex_unlock(&detector.control->lock);
    }
    pthread_mutex_unlock(&gate);
    inside = false;
    return NULL;
}

void detector_leave(void)
{
    pthread_mutex_unlock(&detector.control->lock);
    pthread_mutex_unlock(&gate);
    inside = false;
}

static bool is_symmetric(uintptr_t address)
{
    for (size_t i = 0; i < COUNT_OF(isomem_race_1.symmetric); i++)
        if (range_holds(isomem_race_1.symmetric[i], address, 1))
            return true;
    return false;
}

/* Looks without the lock. Our own operations cannot be missed, and a hit is confirmed. */
static bool may_be_unfinished(uintptr_t address, size_t bytes, bool write)
{
    for (size_t i = 0; i < detector.unfinished_count; i++)
        if (clashes(&detector.unfinished[i], address, bytes, write))
            return true;
    return false;
}

void isomem_race_access_1(uintptr_t address, size_t bytes, uintptr_t key)
{
    struct thread *thread = thread_self();
    struct race_run run = {key, address, address + bytes};
    bool symmetric = is_symmetric(address);
    if (inside || (!symmetric && !may_be_unfinished(address, bytes, key & 1)))
        return;
    if (symmetric && thread && thread->era == era && thread->closed_count < CLOSED_RUNS) {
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
