#include "memory/space.h"

#include "base/error.h"
#include "base/system.h"

#include <inttypes.h>
#include <unistd.h>

static int space_take_segments(void *user, int local_rank, const int segments[SEGMENTS_PER_PE])
{
    const struct space *space = user;
    int status = window_map(&space->heaps, local_rank, segments[0], space->heap_range.bytes);
    if (!status && space->globals_range.bytes)
        status = window_map(&space->globals, local_rank, segments[1], space->globals_range.bytes);
    return status;
}

static int space_reserve(struct space *space, const struct space_plan *plan)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), heap_bytes = plan->heap_bytes;
    int status;
    if ((status =
             window_reserve(&space->heaps, space->count, heap_bytes, heap_alignment(heap_bytes))) ||
        (status = window_reserve(&space->control, 1, plan->control_bytes, page)))
        return status;
    space->heap_range =
        (struct range){(uintptr_t)window_slot(&space->heaps, space->local_rank), heap_bytes};
    if (!plan->with_globals)
        return 0;
    space->globals_range = globals_get()->span;
    return window_reserve(&space->globals, space->count, space->globals_range.bytes, page);
}

int space_open(struct space *space, struct link *link, struct space_plan *plan)
{
    *space =
        (struct space){.local_rank = plan->neighbours.local_rank, .count = plan->neighbours.count};
    int status = space_reserve(space, plan);
    if (status)
        return status;
    int heap = segment_create("isomem-heap", plan->heap_bytes);
    if (heap < 0)
        return heap;
    heap_init(&space->heap, window_slot(&space->heaps, space->local_rank), plan->heap_bytes, heap,
              space->count);
    int control = -1;
    if (space->local_rank == 0 &&
        (control = segment_create("isomem-board", plan->control_bytes)) < 0)
        return control;

    int mine[SEGMENTS_PER_PE] = {heap, plan->with_globals ? globals_get()->segment : heap};
    plan->neighbours.take = space_take_segments;
    plan->neighbours.user = space;
    status = neighbours_share(link, &plan->neighbours, mine, &control);
    if (!status)
        status = window_map(&space->control, 0, control, plan->control_bytes);
    system_descriptor_close(control);
    window_seal(&space->heaps);
    window_seal(&space->globals);
    window_seal(&space->control);
    return status;
}

void space_close(struct space *space)
{
    heap_destroy(&space->heap);
    window_release(&space->control);
    window_release(&space->globals);
    window_release(&space->heaps);
}

void *space_take_control(struct space *space, size_t bytes)
{
    char *piece = space->control.start + space->control_used;
    space->control_used += space_control_piece(bytes);
    if (space->control_used > space->control.bytes)
        error_fatal("init", "the board has no room for %zu bytes; this is a bug in isomem", bytes);
    return piece;
}

uint64_t space_symaddr_global(const struct space *space, const void *address, size_t bytes)
{
    return space->globals_range.bytes && globals_hold((uintptr_t)address, bytes)
               ? SYMADDR_GLOBAL + ((uintptr_t)address - space->globals_range.start)
               : SYMADDR_NONE;
}

void *space_resolve(const struct space *space, uint64_t symaddr, size_t bytes)
{
    uintptr_t start =
        symaddr & SYMADDR_GLOBAL ? space->globals_range.start : space->heap_range.start;
    void *address = (void *)(start + (symaddr & ~SYMADDR_GLOBAL));
    return symaddr != SYMADDR_NONE && space_symaddr(space, address, bytes) == symaddr ? address
                                                                                      : NULL;
}

static bool window_holds(const struct window *window, const void *address, size_t bytes)
{
    return range_holds((struct range){(uintptr_t)window->start, window->bytes}, (uintptr_t)address,
                       bytes);
}

void space_reject(const struct space *space, const void *address, size_t bytes, const char *role,
                  const char *call)
{
    const char *why = "use memory from the symmetric heap, or a global or static variable of the "
                      "executable";
    const char *detail = "";
    if (bytes == SIZE_MAX)
        why = "the size overflows; check the count";
    else if (space_symaddr(space, address, 1) != SYMADDR_NONE)
        why = "it starts in symmetric memory and runs past its end; check the count";
    else if (window_holds(&space->heaps, address, 1) || window_holds(&space->globals, address, 1))
        why = "it is a direct pointer to another PE's memory; pass this PE's own address";
    else if (range_holds(space->gpu_range, (uintptr_t)address, 1))
        why = "it " SPACE_ON_GPU;
    else if (globals_hold_constant((uintptr_t)address, 1))
        why = "it is a constant; remove the const";
    else if (globals_hold((uintptr_t)address, 1)) {
        why = "use the symmetric heap, as this job's globals are private: ";
        detail = globals_get()->segment < 0 ? globals_get()->why_not : "another PE's are";
    }
    error_fatal(call, "%s 0x%" PRIxPTR " (%zu bytes) is not symmetric; %s%s", role,
                (uintptr_t)address, bytes, why, detail);
}

uint64_t space_export(const struct space *space, const void *address, size_t bytes)
{
    if (window_holds(&space->heaps, address, bytes))
        return (uint64_t)((const char *)address - space->heaps.start);
    if (window_holds(&space->globals, address, bytes))
        return SYMADDR_GLOBAL + (uint64_t)((const char *)address - space->globals.start);
    uint64_t symaddr = space_symaddr_global(space, address, bytes);
    return symaddr == SYMADDR_NONE ? SYMADDR_NONE
                                   : symaddr + (size_t)space->local_rank * space->globals.stride;
}

char *space_import(const struct space *space, uint64_t exported)
{
    return exported & SYMADDR_GLOBAL ? space->globals.start + (exported - SYMADDR_GLOBAL)
                                     : space->heaps.start + exported;
}
