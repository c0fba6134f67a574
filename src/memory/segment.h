/* Shareable memory that no file system names, and the windows through which PEs see it. */
#pragma once

#include "base/platform.h"

#define HUGE_PAGE (2 * MIB)

/* Returns the descriptor of `bytes` of zeros that cost nothing until touched, or -errno. */
int segment_create(const char *name, size_t bytes);

/* The largest segment that the limit on file sizes allows. */
size_t segment_largest(void);

/* One equal slot of address space for each PE of the machine, so that finding a neighbour's copy
 * of an object takes a multiplication and no table. */
struct window {
    char *start;
    size_t stride, bytes;
};

/* True if `bytes` of address space can be had. valgrind and sanitizers allow less than Linux. */
bool window_fits(size_t bytes);

/* Each slot starts at a multiple of `alignment`. */
int window_reserve(struct window *window, int slots, size_t slot_bytes, size_t alignment);
int window_map(const struct window *window, int slot, int segment, size_t bytes);

/* Keeps what is mapped out of core dumps, which would commit every hole, and out of children. */
void window_seal(const struct window *window);

void window_release(struct window *window);

static inline char *window_slot(const struct window *window, int slot)
{
    return window->start + (size_t)slot * window->stride;
}
