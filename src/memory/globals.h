/* The executable's global variables, moved onto a shareable segment as the library loads. */
#pragma once

#include "base/platform.h"

#define GLOBALS_RANGES_MAX 8

struct range {
    uintptr_t start;
    size_t bytes;
};

static inline bool range_holds(struct range range, uintptr_t address, size_t bytes)
{
    size_t offset = address - range.start;
    return offset < range.bytes && bytes <= range.bytes - offset;
}

struct globals {
    int segment;         /* negative if they could not be moved */
    const char *why_not; /* in that case */
    struct range span;   /* what the segment mirrors, gaps included */
    int count, constant_count;
    struct range writable[GLOBALS_RANGES_MAX];
    struct range constant[GLOBALS_RANGES_MAX];
    uint64_t layout; /* equal for executables whose variables lie alike */
};

const struct globals *globals_get(void);

bool globals_hold(uintptr_t address, size_t bytes);

/* Constants stay where they are. Every PE has the same, so reading our own serves for all. */
bool globals_hold_constant(uintptr_t address, size_t bytes);
