/* Registering regions of this PE's symmetric memory, and giving their keys to other PEs. */
#include "base/error.h"
#include "base/system.h"
#include "transport/packets.h"
#include "transport/rdma.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct outgoing_reply {
    LIST_ENTRY(outgoing_reply) entry;
    struct key_reply reply;
};

/* The part of the first region that lies in a range. */
static struct rdma_region_range first_part(size_t offset, size_t end)
{
    size_t base = size_round_down(offset, REGION_BYTES);
    return (struct rdma_region_range){(uint32_t)(offset - base),
                                      (uint32_t)size_min(end - base, REGION_BYTES)};
}

static size_t part_bytes(struct rdma_region_range part)
{
    return part.start < part.end ? part.end - part.start : 0;
}

static void region_deregister(struct rdma *rdma, struct rdma_region *region)
{
    if (region->registration)
        rdma->operations->deregister_memory(rdma->device, region->registration);
    rdma->registered_bytes -= part_bytes(region->registered);
    region->registration = NULL;
    region->registered = (struct rdma_region_range){0};
}

/* ---- Following the heap ---- */

/* Blocks are placed lowest first, so those that exist are most likely below the new one. */
static void region_leave_out(struct rdma_region *region, struct rdma_region_range sparse)
{
    struct rdma_region_range usable = region_usable(region);
    if (sparse.start >= usable.end || sparse.end <= usable.start)
        return;
    if (sparse.start > usable.start)
        region->tail = REGION_BYTES - sparse.start;
    else
        region->head = sparse.end;
}

static void on_commit(void *user, size_t offset, size_t bytes, bool sparse)
{
    struct rdma *rdma = user;
    pthread_mutex_lock(&rdma->lock);
    for (size_t end = offset + bytes; offset < end;) {
        struct rdma_region *region = rdma_region(rdma, symaddr_make(SEGMENT_HEAP, offset));
        struct rdma_region_range part = first_part(offset, end);
        region->allocated += part_bytes(part);
        if (sparse)
            region_leave_out(region, part);
        offset += part_bytes(part);
    }
    pthread_mutex_unlock(&rdma->lock);
}

static void on_release(void *user, size_t offset, size_t bytes)
{
    struct rdma *rdma = user;
    pthread_mutex_lock(&rdma->lock);
    for (size_t end = offset + bytes; offset < end;) {
        struct rdma_region *region = rdma_region(rdma, symaddr_make(SEGMENT_HEAP, offset));
        size_t released = part_bytes(first_part(offset, end));
        if (!(region->allocated -= released)) {
            region_deregister(rdma, region);
            region->head = region->tail = 0;
            region->generation++;
        }
        offset += released;
    }
    pthread_mutex_unlock(&rdma->lock);
}

/* True if a peer may use a key for any of this part. */
static bool region_is_exposed(const struct rdma_region *region, struct rdma_region_range part)
{
    struct rdma_region_range usable = region_usable(region);
    return region->registration && part.start < usable.end && part.end > usable.start;
}

static void on_discard(void *user, size_t offset, size_t bytes)
{
    struct rdma *rdma = user;
    struct pager *pager = &rdma->base.plan.space->heap.pager;
    size_t removable = offset, end = offset + bytes;
    pthread_mutex_lock(&rdma->lock);
    while (offset < end) {
        struct rdma_region_range part = first_part(offset, end);
        if (region_is_exposed(rdma_region(rdma, symaddr_make(SEGMENT_HEAP, offset)), part)) {
            pager_remove(pager, removable, offset - removable);
            pager_zero(pager, offset, part_bytes(part));
            removable = offset + part_bytes(part);
        }
        offset += part_bytes(part);
    }
    pager_remove(pager, removable, end - removable);
    pthread_mutex_unlock(&rdma->lock);
}

/* ---- Serving keys ---- */

/* The window's mapping of the globals has none of the gaps that lie between them in the program. */
static char *region_address(const struct space *space, uint64_t symaddr)
{
    return window_slot(&space->segments[symaddr_segment(symaddr)].window, space->local_rank) +
           symaddr_offset(symaddr);
}

static void region_register(struct rdma *rdma, uint64_t symaddr)
{
    struct space *space = rdma->base.plan.space;
    enum segment_number segment = symaddr_segment(symaddr);
    struct rdma_region *region = rdma_region(rdma, symaddr);
    size_t offset = symaddr_offset(symaddr);
    struct rdma_region_range part = region_usable(region);
    part.end = (uint32_t)size_min(part.end, space->segments[segment].range.bytes - offset);
    size_t bytes = part_bytes(part);
    if (!bytes || (segment == SEGMENT_HEAP && !region->allocated) ||
        bytes > rdma->device->symmetric_most - rdma->registered_bytes)
        return;
    if (segment == SEGMENT_HEAP)
        pager_populate(&space->heap.pager, offset + part.start, bytes);
    region->registration = rdma->operations->register_memory(
        rdma->device, region_address(space, symaddr) + part.start, bytes);
    if (!region->registration)
        return;
    region->registered = part;
    rdma->registered_bytes += bytes;
    rdma->region_end[segment] = size_max(rdma->region_end[segment], offset / REGION_BYTES + 1);
}

/* Leaves the reply's part empty for what is not a region, or cannot be registered. */
static void fill_reply(struct rdma *rdma, uint64_t symaddr, struct key_reply *reply)
{
    const struct space *space = rdma->base.plan.space;
    if (symaddr_segment(symaddr) >= SEGMENT_GPU || symaddr % REGION_BYTES ||
        symaddr_offset(symaddr) >= space->segments[symaddr_segment(symaddr)].range.bytes)
        return;
    struct rdma_region *region = rdma_region(rdma, symaddr);
    if (!region->registration)
        region_register(rdma, symaddr);
    if (region->registration &&
        rdma->operations->pack_key(rdma->device, region->registration, reply->key)) {
        reply->base = (uintptr_t)region_address(space, symaddr);
        reply->part = region->registered;
    }
}

static void on_reply_sent(void *user, void *cookie, size_t bytes)
{
    (void)user, (void)bytes;
    LIST_REMOVE((struct outgoing_reply *)cookie, entry);
    free(cookie);
}

static void answer(struct rdma *rdma, int pe, const struct key_request *request)
{
    struct outgoing_reply *outgoing = error_calloc(1, sizeof *outgoing, "network");
    LIST_INSERT_HEAD(&rdma->replies, outgoing, entry);
    pthread_mutex_lock(&rdma->lock);
    fill_reply(rdma, request->symaddr, &outgoing->reply);
    pthread_mutex_unlock(&rdma->lock);
    size_t address_bytes = request->wants_address ? rdma->device->address_bytes : 0;
    outgoing->reply.flush_word = rdma->flush_word;
    memcpy(outgoing->reply.address, rdma->device->address, address_bytes);
    packets_carry(packets_of(rdma->packets), PORT_KEYS,
                  &(struct transport_packet){pe, request, &outgoing->reply, sizeof *request,
                                             offsetof(struct key_reply, address) + address_bytes,
                                             outgoing});
}

static bool on_packet(void *user, const struct transport_packet *packet)
{
    if (packet->header_bytes != sizeof(struct key_request))
        return false;
    if (packet->bytes)
        return keys_take_reply(user, packet->header, packet);
    answer(user, packet->pe, packet->header);
    return true;
}

static int flush_word_open(struct rdma *rdma)
{
    size_t bytes = system_page_size();
    void *page = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return error_set_errno("cannot map a page for RDMA");
    rdma->flush_page = page;
    rdma->flush_word.address = (uintptr_t)page;
    rdma->flush_registration = rdma->operations->register_memory(rdma->device, page, bytes);
    if (!rdma->flush_registration ||
        !rdma->operations->pack_key(rdma->device, rdma->flush_registration, rdma->flush_word.key))
        return error_set(ENOMEM,
                         "cannot pin one page for RDMA; raise 'ulimit -l', or set ISOMEM_RDMA=off");
    return 0;
}

int regions_open(struct rdma *rdma)
{
    struct segment *segments = rdma->base.plan.space->segments;
    for (size_t i = 0; i < COUNT_OF(rdma->regions); i++)
        rdma->regions[i] = error_calloc(segments[i].range.bytes / REGION_BYTES + 1,
                                        sizeof(struct rdma_region), "init");
    segments[SEGMENT_HEAP].hooks = (struct segment_hooks){on_commit, on_release, on_discard, rdma};
    packets_of(rdma->packets)->receivers[PORT_KEYS] =
        (struct transport_receiver){NULL, on_packet, on_reply_sent, rdma};
    return flush_word_open(rdma);
}

void regions_close(struct rdma *rdma)
{
    rdma->base.plan.space->segments[SEGMENT_HEAP].hooks = (struct segment_hooks){0};
    for (size_t i = 0; i < COUNT_OF(rdma->regions); i++) {
        for (size_t region = 0; region < rdma->region_end[i]; region++)
            region_deregister(rdma, &rdma->regions[i][region]);
        free(rdma->regions[i]);
    }
    if (rdma->flush_registration)
        rdma->operations->deregister_memory(rdma->device, rdma->flush_registration);
    if (rdma->flush_page)
        munmap(rdma->flush_page, system_page_size());
    for (struct outgoing_reply *at = LIST_FIRST(&rdma->replies), *next; at; at = next) {
        next = LIST_NEXT(at, entry);
        free(at);
    }
}
