/* Finds out where the program's memory is, and whether it can be accessed, without a signal. */
#pragma once

#include "endpoint/gpu_copy.h"

enum probe_extent {
    PROBE_START, /* one system call, for a small transfer */
    PROBE_ENDS,
    PROBE_MAPPING /* the ends, and that all between them is mapped */
};

/* Gives the number of the GPU that has the memory, or NO_GPU. Returns 0, or -errno with an error
 * text. It commits no more than two pages. */
int probe_memory(char *start, size_t bytes, bool writes, enum probe_extent extent, int *gpu);
