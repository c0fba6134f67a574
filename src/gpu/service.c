#include "gpu/service.h"

#include "gpu/memory.h"

_Static_assert(sizeof(struct service_header) <= ISOMEM_RING_HEADER, "it fits before the data");
_Static_assert(ISOMEM_RING_GPU_HEAP == (uint64_t)SEGMENT_GPU << SYMADDR_OFFSET_BITS &&
                   ISOMEM_RING_HOST_HEAP == SEGMENT_HEAP,
               "kernels make the library's symaddrs");
_Static_assert((int)ISOMEM_RING_FETCH == ATOMIC_FETCH && (int)ISOMEM_RING_SET == ATOMIC_SET &&
                   (int)ISOMEM_RING_SWAP == ATOMIC_SWAP &&
                   (int)ISOMEM_RING_COMPARE_SWAP == ATOMIC_COMPARE_SWAP &&
                   (int)ISOMEM_RING_ADD == ATOMIC_ADD && (int)ISOMEM_RING_AND == ATOMIC_AND &&
                   (int)ISOMEM_RING_OR == ATOMIC_OR && (int)ISOMEM_RING_XOR == ATOMIC_XOR,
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

void service_open(struct service *service)
{
    for (size_t slot = 0; slot < SERVICE_SLOTS; slot++)
        post_receive(service, slot);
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
        return request->kind <= ISOMEM_RING_XOR && !request->skew &&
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

static int apply_on_gpu(const struct service *service, const struct isomem_ring_request *request,
                        char *at, char *data)
{
    const struct gpu *gpu = service->gpu;
    struct CUstream_st *stream = gpu->device.proxy_stream;
    switch (request->kind) {
    case ISOMEM_RING_PUT: return gpu->driver->copy(at, data, request->bytes, stream);
    case ISOMEM_RING_GET: return gpu->driver->copy(data, at, request->bytes, stream);
    case ISOMEM_RING_ARRIVE: return gpu->driver->store(at, request->value, request->bytes, stream);
    default:
        return gpu_update(
            gpu, at,
            &(struct atomic_op){request->kind, request->bytes, request->value, request->expected},
            (uint64_t *)data, (uint64_t *)(service->slots_for_kernels + (data - service->slots)),
            stream);
    }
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
    char *data = isomem_ring_data(service->slots + slot * SERVICE_SLOT_BYTES, request->skew);
    if (request->kind < ISOMEM_RING_PUT)
        *(uint64_t *)data = 0;
    if ((state->on_gpu = is_for_gpu(request))) {
        gpu_insist(apply_on_gpu(service, request, at, data), PROXY_CALL);
        gpu_insist(gpu->driver->record_event((int)slot, gpu->device.proxy_stream), PROXY_CALL);
    } else {
        apply_on_host(request, at, data);
    }
    service->started++;
    return true;
}

static bool answer_next(struct service *service)
{
    const struct gpu *gpu = service->gpu;
    size_t slot = service->answered % SERVICE_SLOTS;
    __auto_type state = &service->states[slot];
    if (service->answered == service->started)
        return false;
    int passed = state->on_gpu ? gpu->driver->query_event((int)slot) : 1;
    if (passed < 0)
        gpu_insist(passed, PROXY_CALL);
    if (!passed)
        return false;
    /* Whoever is told that its put is complete may tell our neighbours. */
    isomem_fence_all();
    doorbell_ring(gpu->instance->policy.doorbell);
    struct service_header *header = slot_at(service, slot);
    messenger_send(service->messenger, &state->answer, state->receive.info.pe, header->answer_tag,
                   isomem_ring_data(header, header->request.skew),
                   service_answer_bytes(&header->request));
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
    /* Set beforehand, so that it also covers a call of CUDA's that does not return. */
    if (!service->waiting_since &&
        messenger_is_done(&service->states[service->started % SERVICE_SLOTS].receive))
        service->waiting_since = clock_now();
    while (start_next(service))
        moved = true;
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
    for (size_t i = 0; i < SERVICE_SLOTS; i++) {
        __auto_type state = &service->states[(service->retired + i) % SERVICE_SLOTS];
        messenger_finish(service->messenger, &state->answer);
        messenger_finish(service->messenger, &state->receive);
    }
}
