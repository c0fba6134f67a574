/* One-sided operations of the host's threads that involve GPU memory. Mapped memory is reached by
 * CUDA's copies, which are complete on return, and other PEs through the host's ring. PE numbers
 * are the job's. Each gives 0, or the status of a failed instance. */
#pragma once

#include "gpu/gpu.h"

/* The other end of an operation. */
struct host_target {
    int pe;
    uint64_t symaddr;
    char *mapped; /* NULL if it is not */
};

struct host_target host_target_of(const struct gpu *gpu, uint64_t symaddr, int pe);

/* `local` is any memory. On return it is free, or filled. */
int host_transfer(struct gpu *gpu, bool is_get, struct host_target target, void *local,
                  const struct strides *shape, const char *call);

/* On a word in GPU memory. `fetched` is NULL or host memory, and is filled on return. */
int host_atomic(struct gpu *gpu, struct host_target target, const struct atomic_op *op,
                uint64_t *fetched, const char *call);

/* Copies between any memory of this process, without waiting for the program's streams. */
void host_copy(const struct gpu *gpu, void *dest, const void *source, size_t bytes,
               const char *call);

/* `copy` has been filled from `count` words of `bytes` each in GPU memory. CUDA promises no atomic
 * copies, so this replaces each by a value that the word has really had. */
void host_confirm_words(struct gpu *gpu, void *copy, const void *words, size_t count,
                        unsigned bytes, const char *call);

/* True for memory that the host cannot touch, whoever allocated it. */
bool host_cannot_touch(const struct gpu *gpu, const void *address);
