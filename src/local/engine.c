#include "local/engine.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <stdlib.h>

/* How long the idle thread stays awake: several times what a wake-up costs. */
#define ENGINE_PATIENCE (200 * MICROSECOND)
/* A thread that runs a ring copies this much at a time. A change of thread after each copy would
 * move the data from one core's cache to the other's (copybench, with the engine thread on). */
#define BATCH_BYTES (4 * MIB)

static void ring_set_ready(struct engine *engine, struct ring *ring, bool ready)
{
    if (ready == ring->ready)
        return;
    ring->ready = ready;
    engine->ready_count += ready ? 1 : -1;
    if (ready)
        TAILQ_INSERT_TAIL(&engine->ready, ring, entry);
    else
        TAILQ_REMOVE(&engine->ready, ring, entry);
}

static void work_run(struct engine *engine, const struct work_request *work)
{
    if (engine->share.policy->status ||
        (work->bytes && engine_copy(engine, work->dest, work->source, work->bytes, work->doorbell)))
        return;
    if (work->word)
        atomic_apply(work->word, &work->op);
    if (work->word && work->doorbell)
        doorbell_ring(work->doorbell);
}

/* Runs one batch of `ring`, or of any ring if that is NULL. The batch ends early once `until`
 * requests have finished. */
static bool ring_run(struct engine *engine, struct ring *ring, uint64_t until)
{
    if (!atomic_load_explicit(&engine->ready_count, memory_order_relaxed))
        return false;
    pthread_mutex_lock(&engine->lock);
    ring = ring ? ring : TAILQ_FIRST(&engine->ready);
    if (!ring || !ring->ready) {
        pthread_mutex_unlock(&engine->lock);
        return false;
    }
    ring_set_ready(engine, ring, false);
    ring->running = true;
    uint64_t at = ring->finished, end = size_min(ring->pushed, until);
    pthread_mutex_unlock(&engine->lock);

    /* The last request is counted under the lock, as an idle ring may be destroyed. */
    for (size_t bytes = 0;;) {
        const struct work_request *work = &ring->entries[at % RING_ENTRIES];
        work_run(engine, work);
        bytes += work->bytes;
        if (++at >= end || bytes >= BATCH_BYTES)
            break;
        atomic_fetch_add_explicit(&ring->finished, 1, memory_order_release);
    }

    pthread_mutex_lock(&engine->lock);
    ring->running = false;
    /* Pairs with the acquires in ring_is_idle() and ring_await(). */
    atomic_fetch_add_explicit(&ring->finished, 1, memory_order_release);
    bool more = !ring_is_idle(ring);
    ring_set_ready(engine, ring, more);
    pthread_mutex_unlock(&engine->lock);
    doorbell_ring(engine->share.policy->doorbell);
    if (more)
        doorbell_ring_surely(&engine->doorbell);
    return true;
}

static bool engine_help(struct wait_policy *idle)
{
    struct engine *engine = CONTAINER_OF(idle, struct engine, idle);
    return ring_run(engine, NULL, UINT64_MAX) || share_help(&engine->share);
}

static int64_t engine_patience(struct wait_policy *idle)
{
    const struct node *node = CONTAINER_OF(idle, struct engine, idle)->share.node;
    return node->load->threads < node->job_cpus ? ENGINE_PATIENCE : 0;
}

static void *engine_run(void *argument)
{
    struct engine *engine = argument;
    const struct node *node = engine->share.node;
    /* On the one core of a bound PE, the engine would only take turns with the computation. */
    struct cpus others = {0};
    CPUS_FOREACH (cpu, &node->job_set)
        if (!cpus_has(&node->own_set, cpu))
            cpus_add(&others, cpu);
    cpus_bind(node->own_cpus == 1 && cpus_count(&others) ? &others : &node->own_set);

    struct wait wait = wait_begin(&engine->idle, NULL);
    WAIT_UNTIL(&wait, engine->stopping);
    return NULL;
}

static void engine_start(struct engine *engine)
{
    if (LIKELY(engine->started) || atomic_exchange(&engine->started, true))
        return;
    if (system_thread_start(&engine->thread, "isomem-engine", engine_run, engine))
        error_fatal("engine", "%s, or set ISOMEM_ENGINE_THREAD=off", error_text());
}

void engine_open(struct engine *engine, struct space *space, const struct node *node,
                 struct wait_policy *policy)
{
    *engine = (struct engine){
        .share = {space_take_control(space, sizeof(struct share_control)), space, node, policy},
        .idle = {.doorbell = &engine->doorbell,
                 .longest_sleep = 10 * SECOND,
                 .rung_surely = true,
                 .patience = engine_patience,
                 .help = engine_help}};
    pthread_mutex_init(&engine->lock, NULL);
    TAILQ_INIT(&engine->ready);
}

void engine_enable(struct engine *engine, enum choice choice, int outsiders)
{
    const struct node *node = engine->share.node;
    bool spare_core = node->own_cpus > 1 && node->job_cpus >= 2 * (node->load->threads + outsiders);
    engine->enabled = choice == CHOICE_AUTO ? spare_core : choice == CHOICE_ON;
}

void engine_close(struct engine *engine)
{
    if (!engine->started)
        return;
    engine->stopping = true;
    doorbell_ring_surely(&engine->doorbell);
    pthread_join(engine->thread, NULL);
}

int engine_copy_large(struct engine *engine, void *dest, const void *source, size_t bytes,
                      struct doorbell *peer)
{
    if (engine->enabled)
        engine_start(engine);
    return share_copy(&engine->share, dest, source, bytes, peer,
                      engine->enabled ? &engine->doorbell : NULL);
}

static void ring_await(struct engine *engine, struct ring *ring, uint64_t finished,
                       const char *call)
{
    struct wait wait = wait_begin(engine->share.policy, call);
    wait.outlasts_failure = true;
    while (atomic_load_explicit(&ring->finished, memory_order_acquire) < finished)
        if (!ring_run(engine, ring, finished))
            wait_step(&wait);
    wait_end(&wait);
}

void ring_push(struct engine *engine, struct ring *ring, const struct work_request *work, bool wake,
               const char *call)
{
    engine_start(engine);
    pthread_mutex_lock(&engine->lock);
    while (ring->pushed - ring->finished == RING_ENTRIES) {
        uint64_t room = ring->finished + RING_ENTRIES / 2;
        pthread_mutex_unlock(&engine->lock);
        ring_await(engine, ring, room, call);
        pthread_mutex_lock(&engine->lock);
    }
    if (!ring->entries)
        ring->entries = error_calloc(RING_ENTRIES, sizeof *ring->entries, call);
    ring->entries[ring->pushed++ % RING_ENTRIES] = *work;
    ring_set_ready(engine, ring, !ring->running);
    pthread_mutex_unlock(&engine->lock);
    if (wake)
        doorbell_ring_surely(&engine->doorbell);
}

void ring_drain(struct engine *engine, struct ring *ring, const char *call)
{
    ring_await(engine, ring, ring->pushed, call);
}

void ring_destroy(struct engine *engine, struct ring *ring)
{
    /* Whoever ran the last work may still hold the lock, and be looking at the ring. */
    pthread_mutex_lock(&engine->lock);
    free(ring->entries);
    pthread_mutex_unlock(&engine->lock);
}
