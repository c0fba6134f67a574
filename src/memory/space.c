#include "memory/space.h"

#include "base/error.h"
#include "base/system.h"
#include "memory/numa.h"

#include <inttypes.h>

static int space_map_neighbour(void *user, int local_rank, const int memfds[SEGMENTS_PER_PE])
{
    const struct space *space = user;
    int status = 0;
    for (int i = 0; i < SEGMENTS_PER_PE && !status; i++) {
        const struct segment *segment = &space->segments[i];
        if (segment->range.bytes)
            status = window_map(&segment->window, local_rank, memfds[i], segment->range.bytes);
    }
    return status;
}

/* The heaps of the instance that was closed last. The next ones lie below them, so that a pointer
 * into an old heap is named, and does not reach a new object. */
static _Atomic uintptr_t last_heaps_start, last_heaps_bytes;

/* Room for what was mapped after a heap, and so lies just below it. */
#define HEAP_GAP ((uintptr_t)64 << 30)

/* Having gone down through the top eighth of the address space, they start again anywhere. */
static uintptr_t below_last_heap(void)
{
    uintptr_t top = (uintptr_t)__builtin_frame_address(0), last = last_heaps_start;
    return last > top - top / 8 + HEAP_GAP ? last - HEAP_GAP : 0;
}

static int space_reserve(struct space *space, const struct space_plan *plan)
{
    struct segment *heap = &space->segments[SEGMENT_HEAP];
    struct segment *globals = &space->segments[SEGMENT_GLOBALS];
    size_t page = system_page_size(), heap_bytes = plan->heap_bytes;
    int status;
    if ((status = window_reserve(&heap->window, space->count, heap_bytes,
                                 heap_alignment(heap_bytes), below_last_heap())) ||
        (status = window_reserve(&space->control, 1, plan->control_bytes, page, 0)))
        return status;
    heap->range =
        (struct range){(uintptr_t)window_slot(&heap->window, space->local_rank), heap_bytes};
    if (!plan->with_globals)
        return 0;
    globals->range = globals_get()->span;
    globals_count_instance(1);
    return window_reserve(&globals->window, space->count, globals->range.bytes, page, 0);
}

/* No PE touches another's memory until init has returned. */
static void space_place_pages(const struct space *space)
{
    numa_place(space->segments[SEGMENT_HEAP].range);
    for (int i = 0; space->segments[SEGMENT_GLOBALS].range.bytes && i < globals_get()->count; i++)
        numa_place(globals_get()->writable[i]);
}

int space_open(struct space *space, struct bootstrap *bootstrap, struct space_plan *plan)
{
    *space = (struct space){.segments[SEGMENT_GPU].kind = MEMORY_CUDA,
                            .local_rank = plan->neighbours.local_rank,
                            .count = plan->neighbours.count};
    int status = space_reserve(space, plan);
    if (status)
        return status;
    int heap = memfd_open("isomem-heap", plan->heap_bytes);
    if (heap < 0)
        return heap;
    heap_init(&space->heap, &space->segments[SEGMENT_HEAP], heap, space->count);
    int control = -1;
    if (space->local_rank == 0 && (control = memfd_open("isomem-control", plan->control_bytes)) < 0)
        return control;

    int mine[SEGMENTS_PER_PE] = {heap, plan->with_globals ? globals_get()->memfd.descriptor : heap};
    plan->neighbours.take = space_map_neighbour;
    plan->neighbours.user = space;
    status = neighbours_share(bootstrap, &plan->neighbours, mine, &control);
    if (!status)
        status = window_map(&space->control, 0, control, plan->control_bytes);
    system_descriptor_close(control);
    if (!status)
        space_place_pages(space);
    return status;
}

void space_close(struct space *space)
{
    heap_destroy(&space->heap);
    if (space->segments[SEGMENT_HEAP].window.start) {
        last_heaps_start = (uintptr_t)space->segments[SEGMENT_HEAP].window.start;
        last_heaps_bytes = space->segments[SEGMENT_HEAP].window.bytes;
    }
    window_release(&space->control);
    if (space->segments[SEGMENT_GLOBALS].range.bytes)
        globals_count_instance(-1);
    for (int i = 0; i < SEGMENT_COUNT; i++) {
        window_release(&space->segments[i].window);
        space->segments[i] = (struct segment){0};
    }
}

void *space_take_control(struct space *space, size_t bytes)
{
    char *piece = space->control.start + space->control_used;
    space->control_used += space_control_piece(bytes);
    if (space->control_used > space->control.bytes)
        error_fatal("init",
                    "the control segment has no room for %zu bytes; this is a bug in isomem",
                    bytes);
    return piece;
}

uint64_t space_symaddr_global(const struct space *space, const void *address, size_t bytes)
{
    struct range globals = space->segments[SEGMENT_GLOBALS].range;
    return globals.bytes && globals_hold((uintptr_t)address, bytes)
               ? symaddr_make(SEGMENT_GLOBALS, (uintptr_t)address - globals.start)
               : SYMADDR_NONE;
}

uint64_t space_symaddr_any(const struct space *space, const void *address, size_t bytes)
{
    struct range gpu = space->segments[SEGMENT_GPU].range;
    return range_holds(gpu, (uintptr_t)address, bytes)
               ? symaddr_make(SEGMENT_GPU, (uintptr_t)address - gpu.start)
               : space_symaddr(space, address, bytes);
}

void *space_resolve(const struct space *space, uint64_t symaddr, size_t bytes)
{
    enum segment_number number = symaddr_segment(symaddr);
    if (number >= SEGMENT_COUNT)
        return NULL;
    void *address = (void *)(space->segments[number].range.start + symaddr_offset(symaddr));
    return space_symaddr(space, address, bytes) == symaddr ? address : NULL;
}

/* Like space_export(), for a range that lies in a window. */
static uint64_t find_in_windows(const struct space *space, const void *address, size_t bytes)
{
    for (enum segment_number i = 0; i < SEGMENT_COUNT; i++) {
        const struct window *window = &space->segments[i].window;
        if (window_holds(window, address, bytes))
            return symaddr_make(i, (size_t)((const char *)address - window->start));
    }
    return SYMADDR_NONE;
}

void space_reject(const struct space *space, const void *address, size_t bytes, const char *role,
                  const char *call)
{
    const char *why = "use memory from the symmetric heap, or a global or static variable of the "
                      "executable";
    const char *detail = "";
    if (bytes == SIZE_MAX)
        why = "the size overflows; check the count";
    else if (range_holds(space->segments[SEGMENT_GPU].range, (uintptr_t)address, bytes))
        why = "it is GPU memory, which this call does not take; use the host heap";
    else if (space_symaddr_any(space, address, 1) != SYMADDR_NONE)
        why = "it starts in symmetric memory and runs past its end; check the count";
    else if (find_in_windows(space, address, 1) != SYMADDR_NONE)
        why = "it is a direct pointer to another PE's memory; pass this PE's own address";
    else if (range_holds((struct range){last_heaps_start, last_heaps_bytes}, (uintptr_t)address, 1))
        why = "it is where the heap of an earlier instance was; allocate the object again";
    else if (globals_hold_constant((uintptr_t)address, 1))
        why = "it is a constant; remove the const";
    else if (globals_hold((uintptr_t)address, 1)) {
        why = "use the symmetric heap, as this job's globals are private: ";
        detail = globals_why_private() ? globals_why_private() : "another PE's are";
    }
    error_fatal(call, "%s 0x%" PRIxPTR " (%zu bytes) is not symmetric; %s%s", role,
                (uintptr_t)address, bytes, why, detail);
}

uint64_t space_export(const struct space *space, const void *address, size_t bytes)
{
    uint64_t symaddr = space_symaddr_global(space, address, bytes);
    return symaddr == SYMADDR_NONE ? find_in_windows(space, address, bytes)
                                   : symaddr + (size_t)space->local_rank *
                                                   space->segments[SEGMENT_GLOBALS].window.stride;
}

char *space_import(const struct space *space, uint64_t exported)
{
    return space->segments[symaddr_segment(exported)].window.start + symaddr_offset(exported);
}
