/* The host's side of the inbox, through which the proxy has kernels read and write GPU memory for
 * other PEs (<isomem/cuda/inbox.cuh>).
 *
 * The proxy itself never calls CUDA. Any such call may block for as long as a kernel of the
 * program's runs, and that kernel may be waiting for the proxy. Nor is a copy engine used, since a
 * copy that CUDA holds back cannot be withdrawn. A thread of its own, the launcher, starts a kernel
 * that serves the inbox, and that does no harm if it comes late. */
#pragma once

#include "gpu/gpu.h"

struct gpu_inbox {
    struct gpu *gpu;
    struct isomem_cuda_inbox *shared; /* pinned */
    _Atomic uint64_t posted;
    _Atomic uint64_t large_end;  /* one past the last errand that is worth a whole block */
    _Atomic int64_t launched_at; /* 0 unless a kernel is on its way, or running */
    struct doorbell doorbell;
    pthread_t launcher;
    bool is_running;
    _Atomic bool stopping;
};

/* The first two fields are set. */
int inbox_open(struct gpu_inbox *inbox);
void inbox_close(struct gpu_inbox *inbox);

/* The rest are for one thread, which has at most ISOMEM_RING_SLOTS errands unserved. */

/* Returns the errand's ticket. */
uint64_t inbox_post(struct gpu_inbox *inbox, const struct isomem_cuda_errand *errand);

/* Tells waiting kernels which errands to take on. */
void inbox_offer(struct gpu_inbox *inbox);

bool inbox_is_served(const struct gpu_inbox *inbox, uint64_t ticket);
