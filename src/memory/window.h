/* A window is a reserved range of address space with one equal slot for each PE of the machine.
 * Finding a neighbour's copy of an object then takes a multiplication and no table. */
#pragma once

#include "memory/range.h"

struct window {
    char *start;
    size_t stride, bytes;
};

/* True if `bytes` of address space can be had. valgrind and sanitizers allow less than Linux. */
bool window_fits(size_t bytes);

/* Each slot starts at a multiple of `alignment`. The window ends near `below` if there is room, and
 * anywhere if not or if that is 0. */
int window_reserve(struct window *window, int slots, size_t slot_bytes, size_t alignment,
                   uintptr_t below);

/* Maps a memfd into a slot. Children do not inherit the mapping, and core dumps leave it out, since
 * writing one would commit every untouched page. */
int window_map(const struct window *window, int slot, int memfd, size_t bytes);

void window_release(struct window *window);

static inline char *window_slot(const struct window *window, int slot)
{
    return window->start + (size_t)slot * window->stride;
}

static inline bool window_holds(const struct window *window, const void *address, size_t bytes)
{
    return range_holds((struct range){(uintptr_t)window->start, window->bytes}, (uintptr_t)address,
                       bytes);
}
