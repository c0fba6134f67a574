/* Runs a kernel. Each block is a thread, so blocks may wait for each other and for other PEs. */
#pragma once

#include "core/block.h"

#define BLOCKS_MAX 1024

struct kernel {
    struct instance *instance;
    int blocks;
    void (*function)(void *arguments);
    void *arguments;
    const char *call;
    const void *return_address; /* of that call */
};

/* Block 0 runs on the caller, the others on pooled threads. Returns when all have returned. */
void launch_direct(const struct kernel *kernel);
