#include "gpu/host_rma.h"

#include "gpu/fault.h"
#include "gpu/memory.h"
#include "gpu/proxy.h"

#define SMALLEST_PAGE 4096
#define GETS_AT_ONCE (ISOMEM_RING_SLOTS / 2)

bool host_cannot_touch(const struct gpu *gpu, const void *address)
{
    /* Asking CUDA costs more than a small put, so the usual cases come first. */
    uint64_t symaddr = space_symaddr_any(&gpu->instance->space, address, 1);
    if (symaddr != SYMADDR_NONE)
        return symaddr_segment(symaddr) == SEGMENT_GPU;
    bool on_stack = ((uintptr_t)address ^ (uintptr_t)__builtin_frame_address(0)) < SMALLEST_PAGE;
    return address && !on_stack && !(gpu->driver->access(address) & GPU_ACCESS_HOST);
}

struct host_target host_target_of(const struct gpu *gpu, uint64_t symaddr, int pe)
{
    const struct instance *instance = gpu->instance;
    struct host_target target = {pe, symaddr, NULL};
    if (symaddr_segment(symaddr) != SEGMENT_GPU && instance->local_ranks[pe] >= 0)
        target.mapped = space_at(&instance->space, symaddr, instance->local_ranks[pe]);
    else if (gpu->peers[pe].heap)
        target.mapped = gpu->peers[pe].heap + symaddr_offset(symaddr);
    return target;
}

static void copy_blocks(const struct gpu *gpu, char *dest, const char *source,
                        const struct strides *shape, const char *call)
{
    struct CUstream_st *stream = gpu->device.host_stream;
    gpu_insist(gpu->driver->enter(), call);
    for (size_t i = 0; i < shape->count; i++)
        gpu_insist(gpu->driver->copy(dest + i * shape->dest_step, source + i * shape->source_step,
                                     shape->bytes, stream),
                   call);
    gpu_insist(gpu->driver->synchronize_stream(stream), call);
    gpu->driver->leave();
}

void host_copy(const struct gpu *gpu, void *dest, const void *source, size_t bytes,
               const char *call)
{
    copy_blocks(gpu, dest, source, &(struct strides){bytes, .count = 1}, call);
}

/* ---- Through the ring ---- */

static int await_completion(const struct gpu *gpu, uint64_t end, const char *call)
{
    return proxy_await(gpu, gpu->view.rings.count, end, call);
}

/* Returns NULL if the instance has failed. */
static struct isomem_ring_request *await_slot(const struct gpu *gpu, uint64_t ticket,
                                              const char *call)
{
    const struct isomem_rings *ring = proxy_host_ring(gpu);
    struct wait wait = instance_wait(gpu->instance, call);
    if (WAIT_UNTIL(&wait, isomem_ring_is_released(ring, 0, ticket)) ||
        await_completion(gpu, isomem_ring_needs(ticket), call))
        return NULL;
    return isomem_ring_slot(ring, 0, ticket);
}

static void post(const struct gpu *gpu, uint64_t ticket, bool keeps)
{
    isomem_ring_post(proxy_host_ring(gpu), 0, ticket, keeps);
    proxy_wake();
}

/* A transfer, cut into pieces that each fit a slot and lie within one block. */
struct pieces {
    const struct gpu *gpu;
    bool is_get, local_on_gpu;
    struct host_target target;
    char *local;
    const struct strides *shape;
    size_t chunk, per_block, count;
    const char *call;
};

/* Returns the piece's local address. */
static char *piece_at(const struct pieces *pieces, size_t i, struct isomem_ring_request *request)
{
    const struct strides *shape = pieces->shape;
    size_t block = i / pieces->per_block, offset = i % pieces->per_block * pieces->chunk;
    size_t to = block * shape->dest_step + offset, from = block * shape->source_step + offset;
    *request = (struct isomem_ring_request){
        .symaddr = pieces->target.symaddr + (pieces->is_get ? from : to),
        .bytes = (unsigned)size_min(shape->bytes - offset, pieces->chunk),
        .pe = pieces->target.pe,
        .kind = pieces->is_get ? ISOMEM_RING_GET : ISOMEM_RING_PUT};
    return pieces->local + (pieces->is_get ? to : from);
}

static void copy_piece(const struct pieces *pieces, void *dest, const void *source, size_t bytes)
{
    if (pieces->local_on_gpu)
        host_copy(pieces->gpu, dest, source, bytes, pieces->call);
    else
        memcpy(dest, source, bytes);
}

static void put_pieces(const struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->count; i++) {
        uint64_t ticket = isomem_ring_reserve(proxy_host_ring(pieces->gpu), 0, 1);
        struct isomem_ring_request *slot = await_slot(pieces->gpu, ticket, pieces->call);
        if (!slot)
            return;
        const char *local = piece_at(pieces, i, slot);
        copy_piece(pieces, isomem_ring_data(slot, 0), local, slot->bytes);
        post(pieces->gpu, ticket, false);
    }
}

static void get_pieces(const struct pieces *pieces)
{
    const struct isomem_rings *ring = proxy_host_ring(pieces->gpu);
    for (size_t first = 0; first < pieces->count; first += GETS_AT_ONCE) {
        size_t count = size_min(pieces->count - first, GETS_AT_ONCE);
        uint64_t ticket = isomem_ring_reserve(ring, 0, (unsigned)count);
        struct isomem_ring_request *slots[GETS_AT_ONCE];
        char *locals[GETS_AT_ONCE];
        for (size_t i = 0; i < count; i++) {
            if (!(slots[i] = await_slot(pieces->gpu, ticket + i, pieces->call)))
                return;
            locals[i] = piece_at(pieces, first + i, slots[i]);
            post(pieces->gpu, ticket + i, true);
        }
        for (size_t i = 0; i < count; i++) {
            if (await_completion(pieces->gpu, ticket + i + 1, pieces->call))
                return;
            copy_piece(pieces, locals[i], isomem_ring_data(slots[i], 0), slots[i]->bytes);
            isomem_ring_release(ring, 0, ticket + i);
        }
    }
}

static void request_atomic(const struct gpu *gpu, struct host_target target,
                           const struct atomic_op *op, uint64_t *fetched, const char *call)
{
    const struct isomem_rings *ring = proxy_host_ring(gpu);
    uint64_t ticket = isomem_ring_reserve(ring, 0, 1);
    struct isomem_ring_request *slot = await_slot(gpu, ticket, call);
    if (!slot)
        return;
    *slot = (struct isomem_ring_request){target.symaddr, op->value, op->expected,      op->bytes,
                                         target.pe,      op->kind,  .fetches = fetched};
    post(gpu, ticket, fetched);
    if (fetched && !await_completion(gpu, ticket + 1, call)) {
        memcpy(fetched, isomem_ring_data(slot, 0), sizeof *fetched);
        isomem_ring_release(ring, 0, ticket);
    }
}

/* ---- Choosing the way ---- */

int host_transfer(struct gpu *gpu, bool is_get, struct host_target target, void *local,
                  const struct strides *shape, const char *call)
{
    const struct instance *instance = gpu->instance;
    if (target.mapped) {
        copy_blocks(gpu, is_get ? local : target.mapped, is_get ? target.mapped : local, shape,
                    call);
        if (!is_get)
            doorbell_ring(node_doorbell(&instance->node, instance->local_ranks[target.pe]));
        return 0;
    }
    size_t chunk = proxy_host_ring(gpu)->chunk, per_block = (shape->bytes + chunk - 1) / chunk;
    struct pieces pieces = {gpu,   is_get,    host_cannot_touch(gpu, local), target, local, shape,
                            chunk, per_block, per_block * shape->count,      call};
    (is_get ? get_pieces : put_pieces)(&pieces);
    return instance_status(instance);
}

int host_atomic(struct gpu *gpu, struct host_target target, const struct atomic_op *op,
                uint64_t *fetched, const char *call)
{
    const struct instance *instance = gpu->instance;
    if (target.symaddr % op->bytes)
        fault_reject(gpu,
                     (struct isomem_cuda_fault){ISOMEM_CUDA_MISALIGNED,
                                                .address = (uintptr_t)gpu->view.heap +
                                                           symaddr_offset(target.symaddr),
                                                op->bytes},
                     call);
    /* Over a link without atomics even a set takes the ring, to stay behind an earlier add. */
    if (!target.mapped || !gpu->peers[target.pe].atomics) {
        request_atomic(gpu, target, op, fetched, call);
        return instance_status(instance);
    }
    pthread_mutex_lock(&gpu->fetch_lock);
    gpu_insist(gpu->driver->enter(), call);
    gpu->device.page->fetched = 0;
    gpu_insist(gpu_update(gpu, target.mapped, op, &gpu->device.page->fetched,
                          &gpu->device.page_for_kernels->fetched, gpu->device.host_stream),
               call);
    gpu_insist(gpu->driver->synchronize_stream(gpu->device.host_stream), call);
    if (fetched)
        *fetched = gpu->device.page->fetched;
    gpu->driver->leave();
    pthread_mutex_unlock(&gpu->fetch_lock);
    doorbell_ring(node_doorbell(&instance->node, instance->local_ranks[target.pe]));
    return 0;
}
