#include "gpu/service.h"

_Static_assert(sizeof(struct service_header) <= ISOMEM_RING_HEADER, "it fits before the data");
_Static_assert(ISOMEM_RING_GPU_HEAP == (uint64_t)SEGMENT_GPU << SYMADDR_OFFSET_BITS &&
                   ISOMEM_RING_HOST_HEAP == SEGMENT_HEAP,
               "kernels make the library's symaddrs");
_Static_assert((int)ISOMEM_RING_FETCH == ATOMIC_FETCH && (int)ISOMEM_RING_SET == ATOMIC_SET &&
                   (int)ISOMEM_RING_SWAP == ATOMIC_SWAP &&
                   (int)ISOMEM_RING_COMPARE_SWAP == ATOMIC_COMPARE_SWAP &&
                   (int)ISOMEM_RING_ADD == ATOMIC_ADD && (int)ISOMEM_RING_AND == ATOMIC_AND &&
                   (int)ISOMEM_RING_OR == ATOMIC_OR && (int)ISOMEM_RING_XOR == ATOMIC_XOR &&
                   (int)ISOMEM_RING_MIN == ATOMIC_MIN && (int)ISOMEM_RING_MAX == ATOMIC_MAX &&
                   (int)ISOMEM_RING_ADD_FLOAT == ATOMIC_ADD_FLOAT,
               "the ring's kinds of atomics pass as the core's");

static struct service_header *slot_at(const struct service *service, size_t slot)
{
    return (struct service_header *)(service->slots + slot * SERVICE_SLOT_BYTES);
}

static void post_receive(struct service *service, size_t slot)
{
    messenger_receive(service->messenger, &service->states[slot].receive, MESSAGE_ANY_PE,
                      SERVICE_TAG, slot_at(service, slot), SERVICE_SLOT_BYTES);
}

int service_open(struct service *service)
{
    for (size_t slot = 0; slot < SERVICE_SLOTS; slot++)
        post_receive(service, slot);
    return inbox_open(&service->inbox);
}

static bool is_sound(const struct isomem_ring_request *request, size_t message_bytes)
{
    if (message_bytes < sizeof(struct service_header) ||
        message_bytes != service_message_bytes(request) || request->skew >= ISOMEM_RING_SKEW)
        return false;
    unsigned bytes = request->bytes;
    switch (request->kind) {
    case ISOMEM_RING_PUT:
    case ISOMEM_RING_GET: return isomem_ring_slot_bytes(bytes) <= SERVICE_SLOT_BYTES;
    case ISOMEM_RING_ARRIVE: return bytes == sizeof(uint64_t);
    default:
        return request->kind < ATOMIC_KINDS && !request->skew &&
               (bytes == 4 || bytes == 8 ||
                (request->kind <= ISOMEM_RING_SET && (bytes == 1 || bytes == 2))) &&
               request->symaddr % bytes == 0;
    }
}

static bool is_for_gpu(const struct isomem_ring_request *request)
{
    return request->kind == ISOMEM_RING_ARRIVE || symaddr_segment(request->symaddr) == SEGMENT_GPU;
}

/* NULL unless the request names symmetric memory. */
static char *resolve(const struct gpu *gpu, const struct isomem_ring_request *request, int pe)
{
    size_t offset = symaddr_offset(request->symaddr);
    if (request->kind == ISOMEM_RING_ARRIVE)
        return (char *)&gpu->view.arrived[pe];
    if (!is_for_gpu(request))
        return space_resolve(&gpu->instance->space, request->symaddr, request->bytes);
    return isomem_cuda_within(offset, request->bytes,
                              gpu->view.heap_bytes + gpu->view.staging_bytes)
               ? gpu->view.heap + offset
               : NULL;
}

static void apply_on_host(const struct isomem_ring_request *request, char *at, char *data)
{
    if (request->kind == ISOMEM_RING_GET) {
        memcpy(data, at, request->bytes);
        return;
    }
    isomem_fence_stores();
    if (request->kind == ISOMEM_RING_PUT)
        copy_bytes(at, data, request->bytes);
    else if (request->bytes >= sizeof(uint32_t))
        *(uint64_t *)data =
            atomic_apply(at, &(struct atomic_op){request->kind, request->bytes, request->value,
                                                 request->expected});
    else if (request->kind == ISOMEM_RING_SET)
        copy_bytes(at, &request->value, request->bytes);
    else
        copy_bytes(data, at, request->bytes);
}

/* A put or a get of one aligned word is atomic, as the program may be polling that. */
static bool is_word(const char *at, size_t bytes)
{
    return bytes && bytes <= sizeof(uint64_t) && !((bytes | (uintptr_t)at) & (bytes - 1));
}

/* Returns where the answer's data will be. */
static char *hand_to_gpu(struct service *service, char *slot, char *at, uint64_t *ticket)
{
    const struct isomem_ring_request *request = (const void *)slot;
    bool is_put = request->kind == ISOMEM_RING_PUT, is_get = request->kind == ISOMEM_RING_GET;
    bool copies = (is_put || is_get) && !is_word(at, request->bytes);
    char *sent = isomem_ring_data(slot, request->skew);
    char *data = isomem_ring_data(slot, copies ? (uintptr_t)at % ISOMEM_RING_SKEW : 0);
    char *for_kernels = service->slots_for_kernels + (data - service->slots);
    struct isomem_cuda_errand errand = {
        at, for_kernels, request->value, request->expected, request->bytes, request->kind};
    if (copies && is_get)
        errand.kind = ISOMEM_RING_PUT, errand.dest = for_kernels, errand.source = at;
    else if (copies && data != sent)
        memmove(data, sent, request->bytes);
    else if (!copies && request->kind >= ISOMEM_RING_PUT)
        errand.kind = is_get ? ISOMEM_RING_FETCH : ISOMEM_RING_SET;
    if (!copies && is_put)
        memcpy(&errand.value, sent, request->bytes);
    *ticket = inbox_post(&service->inbox, &errand);
    return data;
}

static bool start_next(struct service *service)
{
    const struct gpu *gpu = service->gpu;
    size_t slot = service->started % SERVICE_SLOTS;
    __auto_type state = &service->states[slot];
    if (service->started == service->retired + SERVICE_SLOTS ||
        !messenger_is_done(&state->receive) || gpu->instance->policy.status)
        return false;
    struct isomem_ring_request *request = &slot_at(service, slot)->request;
    struct message_info from = state->receive.info;
    char *at = is_sound(request, from.bytes) ? resolve(gpu, request, from.pe) : NULL;
    if (!at)
        error_fatal(PROXY_CALL,
                    "PE %d sent a request that is malformed, misaligned or outside symmetric "
                    "memory; check that all PEs run the same program",
                    from.pe);
    /* The host's memory is changed at once, which must not overtake work on the GPU. */
    if (!is_for_gpu(request) && service->answered < service->started)
        return false;
    char *message = service->slots + slot * SERVICE_SLOT_BYTES;
    if ((state->on_gpu = is_for_gpu(request))) {
        state->data = hand_to_gpu(service, message, at, &state->ticket);
    } else {
        state->data = isomem_ring_data(message, request->skew);
        if (request->kind < ISOMEM_RING_PUT)
            *(uint64_t *)state->data = 0;
        apply_on_host(request, at, state->data);
    }
    service->started++;
    return true;
}

static bool answer_next(struct service *service)
{
    const struct gpu *gpu = service->gpu;
    size_t slot = service->answered % SERVICE_SLOTS;
    __auto_type state = &service->states[slot];
    if (service->answered == service->started ||
        (state->on_gpu && !inbox_is_served(&service->inbox, state->ticket)))
        return false;
    /* Whoever is told that its put is complete may tell our neighbours. */
    isomem_fence_all();
    doorbell_ring(gpu->instance->policy.doorbell);
    struct service_header *header = slot_at(service, slot);
    messenger_send(service->messenger, &state->answer, state->receive.info.pe, header->answer_tag,
                   state->data, service_answer_bytes(&header->request));
    service->answered++;
    return true;
}

static bool retire_next(struct service *service)
{
    size_t slot = service->retired % SERVICE_SLOTS;
    if (service->retired == service->answered || !messenger_is_done(&service->states[slot].answer))
        return false;
    post_receive(service, slot);
    service->retired++;
    return true;
}

bool service_advance(struct service *service)
{
    bool moved = false;
    while (start_next(service))
        moved = true;
    inbox_offer(&service->inbox);
    bool answered = false;
    while (answer_next(service))
        moved = answered = true;
    if (service->answered == service->started)
        service->waiting_since = 0;
    else if (answered || !service->waiting_since)
        service->waiting_since = clock_now();
    while (retire_next(service))
        moved = true;
    return moved;
}

void service_close(struct service *service)
{
    inbox_close(&service->inbox);
    for (size_t i = 0; i < SERVICE_SLOTS; i++) {
        __auto_type state = &service->states[(service->retired + i) % SERVICE_SLOTS];
        messenger_finish(service->messenger, &state->answer);
        messenger_finish(service->messenger, &state->receive);
    }
}
