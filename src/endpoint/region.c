/* Regions. A request names one by its slot in a table, and proves its right by a random key. */
#include "base/error.h"
#include "base/system.h"
#include "endpoint/endpoint.h"

#include <stdlib.h>
#include <string.h>

#define REGIONS_MOST (1 << 24)

static int take_slot(struct server *server, struct shmemx_region *region)
{
    if (server->first_free == server->slot_count) {
        uint32_t count = server->slot_count ? 2 * server->slot_count : 16;
        struct region_slot *slots =
            count > REGIONS_MOST ? NULL : realloc(server->slots, count * sizeof *slots);
        if (!slots)
            return error_set(ENOMEM, "the endpoint has no room beyond its %u regions; revoke some",
                             server->slot_count);
        for (uint32_t i = server->slot_count; i < count; i++)
            slots[i] = (struct region_slot){.next_free = i + 1};
        server->slots = slots;
        server->slot_count = count;
    }
    struct region_slot *slot = &server->slots[region->descriptor.slot = server->first_free];
    server->first_free = slot->next_free;
    slot->region = region;
    descriptor_stamp(&region->descriptor);
    region->seal = descriptor_seal(&region->descriptor);
    return 0;
}

int shmemx_region_register(shmemx_endpoint_t endpoint, void *start, size_t bytes, uint64_t flags,
                           shmemx_region_t *registered)
{
    DEFER_CANCELLATION;
    if (!registered)
        return error_set(EINVAL, "the place for the region is a null pointer");
    *registered = NULL;
    int status = endpoint_check(endpoint), gpu = NO_GPU;
    if (status)
        return status;
    if (flags & ~(uint64_t)SHMEMX_REGION_WRITABLE)
        return error_set(EINVAL, "the flags %#lx are unknown", flags);
    if (!range_fits((uintptr_t)start, bytes, PTRDIFF_MAX) || (bytes && !start))
        return error_set(EFAULT, "there are no %zu bytes at %p; check the size", bytes, start);
    if ((status = probe_memory(start, bytes, flags, PROBE_MAPPING, &gpu)))
        return status;
    struct shmemx_region *region = error_calloc(1, sizeof *region, "endpoint");
    region->server = &endpoint->server;
    region->start = start;
    region->gpu = gpu;
    region->descriptor =
        (struct descriptor){.owner = endpoint->address.id,
                            .bytes = bytes,
                            .flags = (uint32_t)flags | (gpu == NO_GPU ? 0 : REGION_ON_GPU),
                            .start = (uintptr_t)start,
                            .seal_address = (uintptr_t)&region->seal};
    system_random(&region->descriptor.key, sizeof region->descriptor.key);
    pump_lock(&endpoint->server.pump);
    status = take_slot(&endpoint->server, region);
    pump_unlock(&endpoint->server.pump);
    if (status) {
        free(region);
        return status;
    }
    region->known =
        known_memory_add(&endpoint->known, (struct known_span){start, bytes, flags != 0, gpu});
    if (endpoint->card)
        region->pin = pin_offer(&endpoint->client, start, bytes);
    *registered = region;
    return 0;
}

const void *shmemx_region_descriptor(shmemx_region_t region, size_t *bytes)
{
    if (bytes)
        *bytes = region ? sizeof region->descriptor : 0;
    return region ? &region->descriptor : NULL;
}

int shmemx_region_info(const void *data, size_t bytes, shmemx_region_info_t *info)
{
    struct descriptor descriptor;
    int status = descriptor_parse(data, bytes, &descriptor);
    if (!status && info)
        *info = (shmemx_region_info_t){descriptor.owner, descriptor.bytes,
                                       descriptor.flags & SHMEMX_REGION_WRITABLE};
    return status;
}

struct shmemx_region *region_find(const struct server *server, const struct link_request *request)
{
    struct shmemx_region *region =
        request->slot < server->slot_count ? server->slots[request->slot].region : NULL;
    return region && region->descriptor.key == request->key ? region : NULL;
}

static void region_free(struct shmemx_region *region)
{
    /* Pairs with read_parts() in direct.c: a reader that sees a later store sees no seal. */
    atomic_exchange(&region->seal, 0);
    if (region->granted.handle)
        endpoint_of_server(region->server)->cards->deregister_memory(region->granted.handle);
    free(region);
}

void shmemx_region_revoke(shmemx_region_t region)
{
    DEFER_CANCELLATION;
    if (!region || endpoint_check(endpoint_of_server(region->server)))
        return;
    struct server *server = region->server;
    struct session *session;
    bool leaves_work = false;
    pump_lock(&server->pump);
    server->slots[region->descriptor.slot] = (struct region_slot){.next_free = server->first_free};
    server->first_free = region->descriptor.slot;
    LIST_FOREACH (session, &server->sessions, entry)
        leaves_work |= session_forget(session, region);
    pump_unlock(&server->pump);
    if (leaves_work)
        pump_remind(&server->pump, true);
    if (region->known)
        known_memory_remove(&endpoint_of_server(server)->known, region->known);
    if (region->pin)
        pin_withdraw(&endpoint_of_server(server)->client, region->pin);
    region_free(region);
}

void server_free_regions(struct server *server)
{
    for (uint32_t i = 0; i < server->slot_count; i++)
        if (server->slots[i].region)
            region_free(server->slots[i].region);
    free(server->slots);
}
