/* Symmetric memory as one PE sees it: its segments, and where each neighbour's copy of them is
 * mapped. The neighbours are the PEs of this machine, numbered by local rank. */
#pragma once

#include "boot/neighbours.h"
#include "memory/globals.h"
#include "memory/heap.h"
#include "memory/segment.h"

struct space {
    struct segment segments[SEGMENT_COUNT];
    int local_rank, count;
    struct heap heap;
    struct window control;
    size_t control_used;
};

struct space_plan {
    struct neighbours neighbours;
    size_t heap_bytes;
    bool with_globals;
    size_t control_bytes;
};

/* Collective over the machine's PEs. After an error the caller still closes. */
int space_open(struct space *space, struct bootstrap *bootstrap, struct space_plan *plan);
void space_close(struct space *space);

/* The control segment is zeroed memory that the machine's PEs share, for the library's own records.
 * All take the same pieces in the same order. */
void *space_take_control(struct space *space, size_t bytes);

static inline size_t space_control_piece(size_t bytes) { return size_round_up(bytes, CACHE_PAIR); }

uint64_t space_symaddr_global(const struct space *space, const void *address, size_t bytes);

/* SYMADDR_NONE unless all of the range is symmetric memory of the host. */
ALWAYS_INLINE uint64_t space_symaddr(const struct space *space, const void *address, size_t bytes)
{
    struct range heap = space->segments[SEGMENT_HEAP].range;
    return LIKELY(range_holds(heap, (uintptr_t)address, bytes))
               ? symaddr_make(SEGMENT_HEAP, (uintptr_t)address - heap.start)
               : space_symaddr_global(space, address, bytes);
}

/* The same for every segment, the GPU's too, for callers that look at the kind of memory. */
uint64_t space_symaddr_any(const struct space *space, const void *address, size_t bytes);

/* A neighbour's copy, or our own, of a symaddr in host memory. */
ALWAYS_INLINE char *space_at(const struct space *space, uint64_t symaddr, int local_rank)
{
    if (LIKELY(symaddr_segment(symaddr) == SEGMENT_HEAP))
        return window_slot(&space->segments[SEGMENT_HEAP].window, local_rank) + symaddr;
    /* The program knows its own globals by their addresses in the executable. */
    const struct segment *globals = &space->segments[SEGMENT_GLOBALS];
    char *start = local_rank == space->local_rank ? (char *)globals->range.start
                                                  : window_slot(&globals->window, local_rank);
    return start + symaddr_offset(symaddr);
}

/* Our own copy of a range that another PE named; NULL unless it is symmetric memory of the host. */
void *space_resolve(const struct space *space, uint64_t symaddr, size_t bytes);

/* Ends the job, saying why the range is not symmetric. `role` is such as "dest". */
_Noreturn void space_reject(const struct space *space, const void *address, size_t bytes,
                            const char *role, const char *call) __attribute__((cold));

/* Names any mapped range, ours or a neighbour's, so that every neighbour can find it with
 * space_import(). The result is like a symaddr, but its offset is into the segment's whole window.
 * SYMADDR_NONE for private memory. */
uint64_t space_export(const struct space *space, const void *address, size_t bytes);
char *space_import(const struct space *space, uint64_t exported);
