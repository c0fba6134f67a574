/* Runs a kernel. Each block is a thread, so blocks may wait for each other and for other PEs. */
#pragma once

#include "core/block.h"

#define BLOCKS_MAX 1024

/* Block 0 runs on the caller, the others on pooled threads. Returns when all have returned.
 * `origin` is from inspect_origin(), or 0. */
void launch_run(struct instance *instance, int blocks, void (*kernel)(void *), void *arguments,
                uintptr_t origin, const char *call);
