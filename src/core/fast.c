#include "core/fast.h"

#include "base/sanitizer.h"

#include <isomem/fast.h>

/* The inline test leaves out the element's size, so a range ends the largest element early. */
#define ELEMENT_MOST 16

struct isomem_fast isomem_fast;
THREAD_LOCAL unsigned char isomem_fetches;

/* Compiled programs read the record with no lock, and in any order. So its ranges are written only
 * when the process gets its first instance, while no thread can be in an inline call. Until that
 * instance goes, they hold still, and only `pes` and `quiet_is_fence` change. */
static struct {
    pthread_mutex_t lock;
    const struct instance *owner; /* whose ranges the record holds; NULL if nobody's */
    unsigned pes;
    int instances;
    bool forbidden;
    _Atomic bool queued; /* a default context has given work to the engine */
} fast = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct isomem_fast_range fast_range(struct range range, const struct window *window,
                                           int local_rank)
{
    size_t bytes = range.bytes < ELEMENT_MOST ? 0 : range.bytes - ELEMENT_MOST + 1;
    return (struct isomem_fast_range){range.start, bytes,
                                      (uintptr_t)window_slot(window, local_rank), window->stride};
}

/* The record serves the run of neighbours with consecutive numbers that we belong to. */
static void fast_write_ranges(const struct instance *instance)
{
    int first = instance->pe, end = instance->pe;
    while (first > 0 && instance->local_ranks[first - 1] >= 0)
        first--;
    while (end < instance->npes && instance->local_ranks[end] >= 0)
        end++;
    const struct segment *heap = &instance->space.segments[SEGMENT_HEAP];
    const struct segment *globals = &instance->space.segments[SEGMENT_GLOBALS];
    int local_rank = instance->local_ranks[first];
    isomem_fast.first_pe = (unsigned)first;
    isomem_fast.heap = fast_range(heap->range, &heap->window, local_rank);
    isomem_fast.globals = globals->range.bytes
                              ? fast_range(globals_get()->writable[0], &globals->window, local_rank)
                              : (struct isomem_fast_range){0};
    fast.owner = instance;
    fast.pes = (unsigned)(end - first);
    fast.queued = false;
}

/* The lock is held. */
static void fast_switch(void)
{
    bool on = fast.owner && fast.instances == 1 && !fast.forbidden;
    sanitizer_look_away(true); /* programs read these with plain loads, and either value serves */
    __atomic_store_n(&isomem_fast.pes, on ? fast.pes : 0, __ATOMIC_RELEASE);
    __atomic_store_n(&isomem_fast.quiet_is_fence, on && !fast.owner->transport && !fast.queued,
                     __ATOMIC_RELEASE);
    sanitizer_look_away(false);
}

void fast_add(const struct instance *instance)
{
    pthread_mutex_lock(&fast.lock);
    if (!fast.instances++ && !instance->policy.status &&
        instance->context.local_ranks == instance->local_ranks)
        fast_write_ranges(instance);
    fast_switch();
    pthread_mutex_unlock(&fast.lock);
}

void fast_disown(const struct instance *instance)
{
    pthread_mutex_lock(&fast.lock);
    fast.owner = fast.owner == instance ? NULL : fast.owner;
    fast_switch();
    pthread_mutex_unlock(&fast.lock);
}

void fast_remove(const struct instance *instance)
{
    fast_disown(instance);
    pthread_mutex_lock(&fast.lock);
    fast.instances--;
    fast_switch();
    pthread_mutex_unlock(&fast.lock);
}

void fast_forget(void)
{
    fast.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    fast.owner = NULL;
    fast.instances = 0;
    fast_switch();
}

void fast_forbid(void)
{
    pthread_mutex_lock(&fast.lock);
    fast.forbidden = true;
    fast_switch();
    pthread_mutex_unlock(&fast.lock);
}

void fast_forbid_quiet(void)
{
    if (LIKELY(fast.queued))
        return;
    pthread_mutex_lock(&fast.lock);
    /* In this order, so that a thread that finds `queued` set also finds the record changed. */
    __atomic_store_n(&isomem_fast.quiet_is_fence, 0, __ATOMIC_RELAXED);
    fast.queued = true;
    pthread_mutex_unlock(&fast.lock);
}
