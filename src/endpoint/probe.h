/* Finds out where the program's memory is, and whether it can be accessed, without a signal. */
#pragma once

#include "endpoint/gpu_copy.h"

#include <pthread.h>

enum probe_extent {
    PROBE_START, /* one system call, for a small transfer */
    PROBE_ENDS,
    PROBE_MAPPING /* the ends, and that all between them is mapped */
};

/* Gives the number of the GPU that has the memory, or NO_GPU. Returns 0, or -errno with an error
 * text. It commits no more than two pages. */
int probe_memory(char *start, size_t bytes, bool writes, enum probe_extent extent, int *gpu);

/* A probe adds a quarter to a small transfer (endpointbench: read_4k). A region's memory stays as
 * it was found, so transfers within an endpoint's first few regions need none. */
#define KNOWN_SPANS 16

struct known_memory {
    pthread_mutex_t lock;
    struct known_span {
        char *start;
        size_t bytes; /* 0 if the place is free */
        bool is_writable;
        int gpu;
    } spans[KNOWN_SPANS];
};

/* Returns its place, or NULL if there is none. */
struct known_span *known_memory_add(struct known_memory *known, struct known_span span);
void known_memory_remove(struct known_memory *known, struct known_span *place);
/* If it returns true, it has given what a probe would. */
bool known_memory_has(struct known_memory *known, const char *start, size_t bytes, bool writes,
                      int *gpu);
