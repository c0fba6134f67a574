/* Symmetric memory as one PE sees it: which addresses are symmetric, and where each neighbour's
 * copy of them is mapped. A neighbour's rank is its place among the PEs of this machine. */
#pragma once

#include "boot/neighbours.h"
#include "memory/globals.h"
#include "memory/heap.h"
#include "memory/segment.h"

/* A symmetric address in a form that all PEs share: an offset into the heap, or with this bit
 * one into the globals. */
#define SYMADDR_GLOBAL (UINT64_C(1) << 62)
#define SYMADDR_NONE UINT64_MAX

/* What to say of an address in `gpu_range`. */
#define SPACE_ON_GPU "is GPU memory; use a kernel, or a stream's call such as shmemx_cuda_putmem"

struct space {
    struct range heap_range;
    struct range globals_range; /* empty if they are not symmetric */
    struct window heaps, globals;
    int local_rank, count;
    struct heap heap;
    struct window control;
    size_t control_used;
    struct range gpu_range; /* the GPU's heap, which the host must not touch */
};

struct space_plan {
    struct neighbours neighbours;
    size_t heap_bytes;
    bool with_globals;
    size_t control_bytes;
};

/* Collective over the machine's PEs. After an error the caller still closes. */
int space_open(struct space *space, struct link *link, struct space_plan *plan);
void space_close(struct space *space);

/* The board is zeroed memory that the machine's PEs share, for the library's own records. All take
 * the same pieces in the same order. */
void *space_take_control(struct space *space, size_t bytes);

static inline size_t space_control_piece(size_t bytes) { return size_round_up(bytes, CACHE_PAIR); }

uint64_t space_symaddr_global(const struct space *space, const void *address, size_t bytes);

/* SYMADDR_NONE unless all of the range is symmetric. */
ALWAYS_INLINE uint64_t space_symaddr(const struct space *space, const void *address, size_t bytes)
{
    return LIKELY(range_holds(space->heap_range, (uintptr_t)address, bytes))
               ? (uintptr_t)address - space->heap_range.start
               : space_symaddr_global(space, address, bytes);
}

ALWAYS_INLINE char *space_at(const struct space *space, uint64_t symaddr, int local_rank)
{
    if (LIKELY(!(symaddr & SYMADDR_GLOBAL)))
        return window_slot(&space->heaps, local_rank) + symaddr;
    char *start = local_rank == space->local_rank ? (char *)space->globals_range.start
                                                  : window_slot(&space->globals, local_rank);
    return start + (symaddr - SYMADDR_GLOBAL);
}

/* Our own copy of a place that someone else named, or NULL if the range is not symmetric. */
void *space_resolve(const struct space *space, uint64_t symaddr, size_t bytes);

/* Ends the job, saying why the range is not symmetric. `role` is such as "dest". */
_Noreturn void space_reject(const struct space *space, const void *address, size_t bytes,
                            const char *role, const char *call) __attribute__((cold));

/* Names any mapped range, ours or a neighbour's, so that every neighbour can find it with
 * space_import(). SYMADDR_NONE for private memory. */
uint64_t space_export(const struct space *space, const void *address, size_t bytes);
char *space_import(const struct space *space, uint64_t exported);
