/* The proxy as a target: it carries out the requests of other PEs' proxies, in the order in which
 * they arrive, and answers each. Those on GPU memory go through the inbox. */
#pragma once

#include "gpu/inbox.h"
#include "gpu/messenger.h"

#define SERVICE_TAG 0
#define SERVICE_SLOTS ISOMEM_RING_SLOTS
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
    struct gpu_inbox inbox;
    /* Counts of requests that have reached each stage. Request n uses slot n % SERVICE_SLOTS. */
    uint64_t started, answered, retired;
    struct {
        struct messenger_request receive, answer;
        char *data; /* of the answer */
        bool on_gpu;
        uint64_t ticket; /* in the inbox */
    } states[SERVICE_SLOTS];
    _Atomic int64_t waiting_since; /* for the GPU; 0 if it is not */
};

/* The first five fields are set. The caller closes even after an error. */
int service_open(struct service *service);

/* Returns true if anything happened. */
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
