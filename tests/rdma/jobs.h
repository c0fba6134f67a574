/* Jobs on the RDMA transport. In scripts/guest they use its Soft-RoCE device. Elsewhere UCX
 * imitates remote reads and writes over loopback, which tests our own logic but neither keys nor
 * pinning. */
#pragma once

#include "listed.h"

#include <shmemx.h>

#define REGION (2 * MIB)

static inline bool has_device(void)
{
    const char *device = getenv("UCX_NET_DEVICES");
    return device && !strcmp(device, "rxe0:1");
}

#define NEED_DEVICE() SKIP_IF(!has_device(), "this needs Soft-RoCE; 'make test-rdma' has it")

/* Each PE is a machine, unless `setting` says otherwise. That may be NULL. */
static inline struct process *rdma_run(int npes, const char *scenario, const char *setting)
{
    return job_run(npes, scenario,
                   WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_RDMA=on",
                         text_of("ISOMEM_TEST_EMULATE_RDMA=%d", !has_device()), setting));
}

/* Looks at one byte in every 4093, and the last. */
static inline bool is_filled(const char *data, size_t bytes, int value)
{
    for (size_t at = 0; at < bytes; at += 4093)
        if (data[at] != (char)value)
            return false;
    return data[bytes - 1] == (char)value;
}
