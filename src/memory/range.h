/* A range of addresses. */
#pragma once

#include "base/platform.h"

struct range {
    uintptr_t start;
    size_t bytes;
};

static inline bool range_holds(struct range range, uintptr_t address, size_t bytes)
{
    size_t offset = address - range.start;
    return offset < range.bytes && bytes <= range.bytes - offset;
}
