/* Puts into words what a kernel, or the host's check of a call for a stream, found wrong. */
#pragma once

#include "gpu/gpu.h"

_Noreturn void fault_reject(const struct gpu *gpu, struct isomem_cuda_fault fault, const char *call)
    __attribute__((cold));

/* For a mistake in a collective. As on the host, it fails an instance whose errors are returned. */
void fault_raise(const struct gpu *gpu, struct isomem_cuda_fault fault, const char *call)
    __attribute__((cold));

/* Starts a thread that ends the job when a kernel reports a fault or a request is overdue, whatever
 * the host is doing. Where errors are returned, a timeout or a mismatch fails the instance instead,
 * and the thread tells kernels of any failure. It makes no call of CUDA, so nothing holds it up. */
int fault_watch(struct gpu *gpu);
void fault_unwatch(struct gpu *gpu);
