#include "gpu/memory.h"

#include "base/cancel.h"
#include "core/block.h"
#include "gpu/host_rma.h"
#include "gpu/proxy.h"
#include "team/symmetric.h"

#include <errno.h>

/* What cudaMalloc() promises, and libraries count on. */
#define GPU_ALIGNMENT 256
/* Pinning takes whole pages and refuses one twice. This is the largest page of any machine. */
#define PIN_UNIT (64 * KIB)

bool gpu_holds(const struct gpu *gpu, const void *address)
{
    return gpu_pointer(gpu, address, gpu->view.pe);
}

void *gpu_pointer(const struct gpu *gpu, const void *address, int pe)
{
    const struct isomem_cuda_view *view = &gpu->host_view;
    struct isomem_cuda_place place;
    if (!isomem_cuda_is_pe(view, pe) || isomem_cuda_locate(view, address, 1, &place) ||
        !isomem_cuda_is_mapped(view, place, pe))
        return NULL;
    return isomem_cuda_at(view, place, pe);
}

static void meet(const struct gpu *gpu, struct signature signature, const char *call)
{
    team_meet(gpu->instance->teams->world, &signature, call);
}

/* Sets a word of the table of objects, here and on the GPU. */
static void objects_set(const struct gpu *gpu, size_t *word, size_t value, const char *call)
{
    if (*word == value)
        return;
    *word = value;
    host_copy(gpu, (char *)gpu->view.objects + ((char *)word - (const char *)&gpu->objects), word,
              sizeof *word, call);
}

/* A kernel may be reading the table, so the size comes after the offset. */
static void objects_add(struct gpu *gpu, const struct extent *block, const char *call)
{
    struct isomem_cuda_objects *objects = &gpu->objects;
    size_t slot = 0;
    while (slot < objects->count && objects->all[slot].bytes)
        slot++;
    if (slot == ISOMEM_CUDA_OBJECTS)
        return;
    objects_set(gpu, &objects->all[slot].offset, block->offset, call);
    objects_set(gpu, &objects->all[slot].bytes, block->asked - gpu->gap, call);
    objects_set(gpu, &objects->count, size_max(objects->count, slot + 1), call);
}

static void objects_remove(struct gpu *gpu, size_t offset, const char *call)
{
    for (size_t slot = 0; slot < gpu->objects.count; slot++)
        if (gpu->objects.all[slot].offset == offset)
            objects_set(gpu, &gpu->objects.all[slot].bytes, 0, call);
}

void *gpu_allocate(size_t bytes, const char *call)
{
    DEFER_CANCELLATION;
    block_refuse(call);
    struct gpu *gpu = gpu_current(call);
    if (!bytes)
        return NULL;
    struct allocator *allocator = &gpu->allocator;
    const struct extent *block =
        allocator_take(allocator, size_max(bytes, bytes + gpu->gap), GPU_ALIGNMENT);
    if (block) {
        segment_commit(&gpu->instance->space.segments[SEGMENT_GPU], block->offset, block->bytes,
                       false);
        objects_add(gpu, block, call);
        if (gpu->gap)
            gpu->driver->mark(gpu->view.heap + block->offset, bytes, true);
    }
    meet(gpu, (struct signature){STEP_GPU_ALLOCATE, {bytes}}, call);
    if (block)
        return gpu->view.heap + block->offset;
    gpu_agree(gpu->instance,
              error_set(ENOMEM,
                        "asked for %zu bytes, but %zu of the GPU heap's %zu are free and the "
                        "largest piece has %zu; free some, or raise heap_size or local_mem_size",
                        bytes, allocator->free_bytes, allocator->bytes,
                        allocator_largest_free(allocator)),
              call);
    return NULL;
}

/* The copies of the first `local_ranks` neighbours. */
static void unpin(const struct gpu *gpu, size_t offset, int local_ranks)
{
    for (int local_rank = 0; local_rank < local_ranks; local_rank++)
        gpu->driver->unpin(space_at(&gpu->instance->space, offset, local_rank));
}

static int upload_pins(const struct gpu *gpu)
{
    return gpu->driver->upload(gpu->view.pins, &gpu->pins, sizeof gpu->pins);
}

static int pin(struct gpu *gpu, size_t slot, size_t offset, size_t bytes, const char *call)
{
    const struct space *space = &gpu->instance->space;
    int local_rank = 0, status = 0;
    while (local_rank < space->count &&
           !(status = gpu->driver->pin(space_at(space, offset, local_rank),
                                       size_round_up(bytes, PIN_UNIT), NULL)))
        local_rank++;
    if ((status = gpu_agree(gpu->instance, status, call))) {
        unpin(gpu, offset, local_rank);
        return status;
    }
    gpu->pins.blocks[slot].offset = offset;
    gpu->pins.blocks[slot].bytes = bytes;
    gpu->pins.count = size_max(gpu->pins.count, slot + 1);
    gpu_insist(upload_pins(gpu), call);
    return 0;
}

void *gpu_allocate_host(size_t bytes, const char *call)
{
    DEFER_CANCELLATION;
    block_refuse(call);
    struct gpu *gpu = gpu_current(call);
    if (!bytes)
        return NULL;
    meet(gpu, (struct signature){STEP_GPU_ALLOCATE_HOST, {bytes}}, call);
    size_t slot = 0;
    while (slot < ISOMEM_CUDA_PINS && gpu->pins.blocks[slot].bytes)
        slot++;
    if (slot == ISOMEM_CUDA_PINS) {
        gpu_agree(gpu->instance,
                  error_set(ENOSPC,
                            "%d such blocks exist, and no more can; free some, or cut up a "
                            "larger one",
                            ISOMEM_CUDA_PINS),
                  call);
        return NULL;
    }
    size_t whole = bytes > SIZE_MAX / 2 ? bytes : size_round_up(bytes, PIN_UNIT);
    char *block =
        symmetric_allocate(&(struct heap_request){whole, PIN_UNIT, .hints = HEAP_PINNED}, call);
    if (!block)
        return NULL;
    gpu_insist(gpu->driver->enter(), call);
    /* As the upload will, but before pinning, which may hold up the proxy's calls of CUDA. */
    gpu_insist(gpu->driver->synchronize_stream(NULL), call);
    int status = pin(gpu, slot, (size_t)(block - gpu->view.host_heap), bytes, call);
    gpu->driver->leave();
    if (!status)
        return block;
    symmetric_free(block, call);
    return NULL;
}

/* Returns when no GPU of the job uses the block any more. This one stays the thread's current. */
static void retire(const struct gpu *gpu, size_t bytes, size_t offset, const char *call)
{
    gpu_insist(gpu->driver->enter(), call);
    gpu_insist(gpu->driver->synchronize(), call);
    proxy_drain(gpu, true, call);
    meet(gpu, (struct signature){STEP_GPU_FREE, {bytes, offset}}, call);
}

void gpu_free(void *block, const char *call)
{
    DEFER_CANCELLATION;
    if (!block)
        return;
    block_refuse(call);
    struct gpu *gpu = gpu_current(call);
    size_t offset = (uintptr_t)block - (uintptr_t)gpu->view.heap;
    struct extent *extent = allocator_find(&gpu->allocator, offset);
    if (extent && extent->offset == offset) {
        retire(gpu, extent->asked - gpu->gap, offset, call);
        gpu->driver->leave();
        if (gpu->gap)
            gpu->driver->mark(block, extent->bytes, false);
        objects_remove(gpu, offset, call);
        segment_release(&gpu->instance->space.segments[SEGMENT_GPU], offset, extent->bytes);
        allocator_give(&gpu->allocator, extent);
        return;
    }
    offset = (uintptr_t)block - (uintptr_t)gpu->view.host_heap;
    for (size_t slot = 0; slot < gpu->pins.count; slot++) {
        if (!gpu->pins.blocks[slot].bytes || gpu->pins.blocks[slot].offset != offset)
            continue;
        retire(gpu, gpu->pins.blocks[slot].bytes, offset, call);
        gpu->pins.blocks[slot].bytes = 0;
        gpu_insist(upload_pins(gpu), call);
        unpin(gpu, offset, gpu->instance->space.count);
        gpu->driver->leave();
        symmetric_free(block, call);
        return;
    }
    error_fatal(call,
                "%p is not the start of a block from shmemx_cuda_malloc or "
                "shmemx_cuda_malloc_host; it may have been freed already",
                block);
}

void gpu_unpin_all(struct gpu *gpu)
{
    for (size_t slot = 0; slot < gpu->pins.count; slot++)
        if (gpu->pins.blocks[slot].bytes)
            unpin(gpu, gpu->pins.blocks[slot].offset, gpu->instance->space.count);
}
