/* The proxy as a target: it carries out the requests of other PEs' proxies, in the order in which
 * they arrive, and answers each. It never waits for the GPU, because a running kernel may itself be
 * waiting for this thread. */
#pragma once

#include "gpu/gpu.h"
#include "gpu/messenger.h"

#define SERVICE_TAG 0
#define SERVICE_SLOTS GPU_EVENTS
/* A full slot is still a message that the transport sends without asking first. */
#define SERVICE_SLOT_BYTES (252 * KIB)

/* The start of a message. It is a ring's slot, so a put's data follows as it does there. */
struct service_header {
    struct isomem_ring_request request;
    int answer_tag;
};

struct service {
    struct gpu *gpu;
    struct messenger *messenger;
    char *slots, *slots_for_kernels; /* pinned */
    /* Counts of requests that have reached each stage. Request n uses slot n % SERVICE_SLOTS. */
    uint64_t started, answered, retired;
    struct {
        struct messenger_request receive, answer;
        bool on_gpu; /* its event has been recorded */
    } states[SERVICE_SLOTS];
    _Atomic int64_t waiting_since; /* for the GPU; 0 if it is not */
};

/* The first four fields are set. */
void service_open(struct service *service);

/* Returns true if anything happened. The GPU is this thread's current one. */
bool service_advance(struct service *service);

void service_close(struct service *service);

/* How many bytes the answer to a request has. */
static inline size_t service_answer_bytes(const struct isomem_ring_request *request)
{
    return request->kind == ISOMEM_RING_GET ? request->bytes
           : request->fetches               ? sizeof(uint64_t)
                                            : 0;
}

static inline size_t service_message_bytes(const struct isomem_ring_request *request)
{
    return request->kind == ISOMEM_RING_PUT
               ? (size_t)ISOMEM_RING_HEADER + request->skew + request->bytes
               : sizeof(struct service_header);
}
