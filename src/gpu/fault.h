/* Puts into words what a kernel, or the host's check of a call for a stream, found wrong. */
#pragma once

#include "gpu/gpu.h"

_Noreturn void fault_reject(const struct gpu *gpu, struct isomem_cuda_fault fault, const char *call)
    __attribute__((cold));

/* Starts a thread that ends the job when a kernel reports a fault, whatever the host is doing. */
int fault_watch(struct gpu *gpu);
void fault_unwatch(struct gpu *gpu);
