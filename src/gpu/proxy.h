/* The proxy: a thread that takes requests from the rings of <isomem/cuda/ring.h>, sends each to its
 * target's proxy, and completes it when the answer comes. It also serves the requests of other PEs
 * (service.h). Kernels have a set of rings, and the host's calls on GPU memory have one more. */
#pragma once

#include "gpu/gpu.h"

/* How many rings kernels get: one for each QP, and at least a few for blocks to share. */
unsigned proxy_ring_count(const struct gpu_request *request);

/* Fills in the view's inbox, and its rings, whose `producers` and `totals` are set. The GPU is this
 * thread's current one. The caller stops and closes even after an error. */
int proxy_open(struct gpu *gpu);

/* Ends the thread. No PE has a request under way, or the instance has failed. */
void proxy_stop(struct gpu *gpu);

/* Frees the rings. The GPU is this thread's current one if `entered`. */
void proxy_close(struct gpu *gpu, bool entered);

const struct isomem_rings *proxy_host_ring(const struct gpu *gpu);

/* Tells the thread of a request on the host's ring. Those of kernels it finds by polling. */
void proxy_wake(void);

/* Waits until a ring has completed all tickets below `end`. The host's comes after the kernels'.
 * This and the next give 0, or the status of a failed instance. */
int proxy_await(const struct gpu *gpu, unsigned ring, uint64_t end, const char *call);

/* Completes what the host has posted so far, and `with_kernels` also what kernels have. It does
 * nothing if there is no proxy. */
int proxy_drain(const struct gpu *gpu, bool with_kernels, const char *call);

/* For the watching thread: a PE that has left a request unanswered for `timeout`, or -1. */
int proxy_find_overdue(const struct gpu *gpu, int64_t timeout);

/* True if other PEs' requests have waited for this PE's GPU for at least so long. */
bool proxy_is_held_up(const struct gpu *gpu, int64_t time);
