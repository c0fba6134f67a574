/* What the files of the simulated driver share. */
#pragma once

#include <cuda_runtime.h>

#include <cuda.h>

namespace sim
{
/* From the environment. */
int number(const char *name, int fallback);
bool is(const char *name, const char *value);

void require(bool holds, const char *rule);
bool fails(const char *call, bool needs_context);

/* For the list of leaks. */
void keep(void *object);
void forget(void *object);
bool exists(void *object);

/* 0 for pageable memory. */
CUmemorytype type_of(const void *address);

/* No stream has work left. */
bool is_idle();

inline char *on_host(CUdeviceptr address) { return reinterpret_cast<char *>(address); }
} // namespace sim

#define BEGIN(needs_context)                                                                       \
    if (sim::fails(__func__, needs_context))                                                       \
    return CUDA_ERROR_UNKNOWN
