/* What differs between the kinds of device. Those for CUDA are in a library of their own, so that
 * the program starts on any machine. */
#pragma once

#include "point.h"

struct device_calls {
    aclError (*choose)(int32_t number);
    int (*init)(aclshmemx_bootstrap_t how, const aclshmemx_init_attr_t *attr);
    void *(*allocate)(size_t bytes);
    aclError (*copy)(void *dest, size_t room, const void *source, size_t bytes,
                     aclrtMemcpyKind kind);
    measure_function *measure;
};

#define CUDA_DEVICE_LIBRARY "libisomem_perftest_cuda.so"
#define CUDA_DEVICE_NAME "isomem_perftest_cuda"
