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

/* The GPU is this thread's current one for the rest. */

/* Queues an operation on a word of GPU memory. `fetched` is pinned and 0, and gets the old value.
 */
int gpu_update(const struct gpu *gpu, void *word, const struct atomic_op *op, uint64_t *fetched,
               uint64_t *fetched_for_kernels, struct CUstream_st *stream);

void gpu_unpin_all(struct gpu *gpu);
