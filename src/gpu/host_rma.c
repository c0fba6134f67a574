#include "gpu/host_rma.h"

#include "gpu/fault.h"
#include "gpu/memory.h"
#include "gpu/proxy.h"

#include <stdlib.h>

#define SMALLEST_PAGE 4096
#define COPIES_OF_A_WORD 4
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

/* ---- Mapped words ---- */

/* Returns the old value. Only a set needs no kernel, and so no room on the GPU. */
static uint64_t update_mapped(struct gpu *gpu, void *word, const struct atomic_op *op,
                              const char *call)
{
    const struct gpu_driver *driver = gpu->driver;
    struct CUstream_st *stream = gpu->device.host_stream;
    struct gpu_atomic atomic = {op->kind,  op->bytes,    word,
                                op->value, op->expected, &gpu->device.page_for_kernels->fetched};
    pthread_mutex_lock(&gpu->fetch_lock);
    gpu_insist(driver->enter(), call);
    gpu_insist(op->kind == ATOMIC_SET ? driver->store(word, op->value, op->bytes, stream)
                                      : driver->atomic(&atomic, stream),
               call);
    gpu_insist(driver->synchronize_stream(stream), call);
    uint64_t old = gpu->device.page->fetched;
    driver->leave();
    pthread_mutex_unlock(&gpu->fetch_lock);
    return old;
}

/* A value counts once two copies in a row agree on it. Only a word that keeps changing is loaded by
 * a kernel, which has to wait for room. */
void host_confirm_words(struct gpu *gpu, void *copy, const void *words, size_t count,
                        unsigned bytes, const char *call)
{
    char *again = error_calloc(count, bytes, call);
    host_copy(gpu, again, words, count * bytes, call);
    for (size_t at = 0; at < count * bytes; at += bytes) {
        char *value = (char *)copy + at, *word = (char *)words + at;
        for (int copies = 2; memcmp(value, again + at, bytes) != 0; copies++) {
            if (copies == COPIES_OF_A_WORD) {
                struct atomic_op fetch = {.kind = ATOMIC_FETCH, .bytes = bytes};
                memcpy(value, &(uint64_t){update_mapped(gpu, word, &fetch, call)}, bytes);
                break;
            }
            memcpy(value, again + at, bytes);
            host_copy(gpu, again + at, word, bytes, call);
        }
    }
    free(again);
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
    uint64_t old = 0;
    if (op->kind == ATOMIC_FETCH) {
        host_copy(gpu, &old, target.mapped, op->bytes, call);
        host_confirm_words(gpu, &old, target.mapped, 1, op->bytes, call);
    } else if (op->bytes < sizeof(uint32_t)) {
        host_copy(gpu, target.mapped, &op->value, op->bytes, call);
    } else {
        old = update_mapped(gpu, target.mapped, op, call);
    }
    if (fetched)
        *fetched = old;
    doorbell_ring(node_doorbell(&instance->node, instance->local_ranks[target.pe]));
    return 0;
}
