#include "core/fast.h"

#include <isomem/fast.h>

/* The inline test leaves out the element's size, so a range ends the largest element early. */
#define ELEMENT_MOST 16

struct isomem_fast isomem_fast_1;

static _Atomic bool forbidden;

static struct isomem_fast_range fast_range(struct range range, const char *mapped, size_t stride)
{
    size_t bytes = range.bytes < ELEMENT_MOST ? 0 : range.bytes - ELEMENT_MOST + 1;
    return (struct isomem_fast_range){range.start, bytes, (uintptr_t)mapped, stride};
}

void fast_serve(const struct instance *instance)
{
    struct isomem_fast *fast = &isomem_fast_1;
    __atomic_store_n(&fast->pes, 0, __ATOMIC_RELAXED);
    fast_forbid_quiet();
    if (!instance || forbidden || instance->context.local_ranks != instance->local_ranks)
        return;

    /* It serves the run of neighbours with consecutive numbers that we belong to. */
    int first = instance->pe, end = instance->pe;
    while (first > 0 && instance->local_ranks[first - 1] >= 0)
        first--;
    while (end < instance->npes && instance->local_ranks[end] >= 0)
        end++;
    const struct space *space = &instance->space;
    int local_rank = instance->local_ranks[first];
    fast->first_pe = (unsigned)first;
    fast->heap = fast_range(space->segments[SEGMENT_HEAP].range,
                            window_slot(&space->segments[SEGMENT_HEAP].window, local_rank),
                            space->segments[SEGMENT_HEAP].window.stride);
    fast->globals = (struct isomem_fast_range){0};
    if (space->segments[SEGMENT_GLOBALS].range.bytes)
        fast->globals =
            fast_range(globals_get()->writable[0],
                       window_slot(&space->segments[SEGMENT_GLOBALS].window, local_rank),
                       space->segments[SEGMENT_GLOBALS].window.stride);
    __atomic_store_n(&fast->pes, (unsigned)(end - first), __ATOMIC_RELEASE);
    __atomic_store_n(&fast->quiet_is_fence, !instance->transport && !instance->context.ring.pushed,
                     __ATOMIC_RELAXED);
}

void fast_forbid(void)
{
    forbidden = true;
    fast_serve(NULL);
}

void fast_forbid_quiet(void)
{
    __atomic_store_n(&isomem_fast_1.quiet_is_fence, 0, __ATOMIC_RELAXED);
}
