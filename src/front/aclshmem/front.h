/* What an instance that aclshmemx_init_attr() started has beyond the core. A QP is a context. */
#pragma once

#define ISOMEM_NO_INLINE
#define ISOMEM_NO_GENERIC

#include "front/common/calls.h"
#include "kernel/notify.h"

#include <aclshmem.h>

#define SDMA_QPS_MAX 72

struct queue_pairs {
    uint32_t count; /* 0 if the engine was not chosen */
    struct context *contexts[ACLSHMEM_MAX_QP_NUM];
};

struct front {
    struct queue_pairs engines[ISOMEM_ACL_UDMA + 1]; /* MTE has one, which may be the default */
    struct notify notifies[SDMA_QPS_MAX];
};

static inline struct front *front_current(const char *call)
{
    struct front *front = instance_current(call)->front;
    if (UNLIKELY(!front))
        error_fatal(call, "this instance has no engines; start it with aclshmemx_init_attr");
    return front;
}
