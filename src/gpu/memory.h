/* Symmetric memory that a GPU reaches: blocks of its own heap, and pinned blocks of the host's. */
#pragma once

#include "gpu/gpu.h"

/* These three are collective. The first two return NULL on all PEs, and say why, if they fail. */
void *gpu_allocate(size_t bytes, const char *call);
void *gpu_allocate_host(size_t bytes, const char *call);
void gpu_free(void *block, const char *call);

bool gpu_holds(const struct gpu *gpu, const void *address);

/* A PE's copy of an address, or NULL. */
void *gpu_pointer(const struct gpu *gpu, const void *address, int pe);

/* The GPU is this thread's current one. */
void gpu_unpin_all(struct gpu *gpu);
