/* Copies between a GPU's memory and the host's, for memory that the program has allocated. The
 * functions return 0, or -errno with an error text. */
#pragma once

#include "base/platform.h"

#include <sys/uio.h>

#define NO_GPU (-1)

/* Gives the number of the GPU that has this memory, or NO_GPU. It is slow without a driver, so it
 * is only for memory that the host cannot access. */
int gpu_copy_locate(const void *start, size_t bytes, int *gpu);

/* The parts are on the GPU, and have up to LINK_BODY_MAX bytes together. The copy is complete when
 * these return. It waits for none of the program's streams. */
int gpu_copy_gather(int gpu, void *host, const struct iovec *parts, size_t count);
int gpu_copy_scatter(int gpu, const void *host, const struct iovec *parts, size_t count);
