#include "memory/heap.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* A smaller block is copied whole when it moves, without asking which of its pages exist. */
#define COPY_PAGES_FROM (256 * KIB)
/* A quarter of the 47 bits that a process can address. */
#define ALL_HEAPS_MOST ((size_t)1 << 45)

size_t heap_alignment(size_t bytes)
{
    size_t alignment = HUGE_PAGE;
    while (alignment < size_min(bytes, GIB))
        alignment *= 2;
    return alignment;
}

size_t heap_default_size(int sharers)
{
    size_t bytes = 64 * GIB;
    while (bytes < 2 * system_memory_total())
        bytes *= 2;
    /* Where address space is capped, half of it stays with the program. */
    while (bytes > HUGE_PAGE &&
           (bytes > memfd_largest() || bytes * (size_t)sharers > ALL_HEAPS_MOST ||
            !window_fits(2 * bytes * (size_t)sharers)))
        bytes /= 2;
    return bytes;
}

void heap_init(struct heap *heap, const struct segment *segment, int memfd, int sharers)
{
    *heap = (struct heap){.start = (char *)segment->range.start,
                          .bytes = segment->range.bytes,
                          .alignment = heap_alignment(segment->range.bytes),
                          .segment = segment};
    pthread_mutex_init(&heap->lock, NULL);
    allocator_init(&heap->allocator, heap->bytes);
    pager_open(&heap->pager, (struct memfd){memfd, heap->start}, heap->bytes, sharers);
}

void heap_destroy(struct heap *heap)
{
    if (!heap->start)
        return;
    pager_close(&heap->pager);
    allocator_destroy(&heap->allocator);
    pthread_mutex_destroy(&heap->lock);
    heap->start = NULL;
}

static bool heap_is_sparse(const struct heap *heap, const struct extent *block)
{
    return heap->all_sparse || block->hints & HEAP_SPARSE;
}

/* Prepares the pages of a block that is new, or has grown from `before` bytes. */
static void heap_occupy(struct heap *heap, const struct extent *block, size_t before, bool zeroed)
{
    size_t offset = block->offset + before, bytes = block->bytes - before;
    bool sparse = heap_is_sparse(heap, block);
    segment_commit(heap->segment, offset, bytes, sparse);
    if (sparse) {
        pager_mark_sparse(&heap->pager, block->offset, block->bytes, true);
        /* An earlier block may have left pages here. */
        pager_remove(&heap->pager, offset, bytes);
    } else {
        pager_use(&heap->pager, block->offset, block->bytes);
        if (zeroed)
            pager_zero(&heap->pager, offset, bytes);
        if (block->hints & HEAP_PINNED)
            pager_populate(&heap->pager, offset, bytes);
    }
}

/* Gives up all but the first `kept` bytes of a block that had `bytes`. */
static void heap_vacate(struct heap *heap, const struct extent *block, size_t bytes, size_t kept)
{
    size_t offset = block->offset + kept;
    segment_release(heap->segment, offset, bytes - kept);
    if (heap_is_sparse(heap, block)) {
        pager_release(&heap->pager, offset, bytes - kept);
        if (kept)
            pager_mark_sparse(&heap->pager, block->offset, kept, true);
        pager_mark_sparse(&heap->pager, block->offset, bytes, false);
    } else {
        pager_retire(&heap->pager, offset, bytes - kept);
    }
}

static struct extent *heap_take(struct heap *heap, const struct heap_request *request)
{
    struct allocator *allocator = &heap->allocator;
    size_t bytes = request->bytes, alignment = size_max(request->alignment, ALLOCATOR_GRAIN);
    if (alignment > heap->alignment) {
        error_set(EINVAL, "an alignment of %zu bytes is more than this heap's %zu", alignment,
                  heap->alignment);
        return NULL;
    }
    struct extent *block = allocator_take(allocator, bytes, alignment);
    if (!block) {
        error_set(ENOMEM,
                  "asked for %zu bytes, but %zu of the heap's %zu are free and the largest "
                  "piece has %zu; free some, or raise SHMEM_SYMMETRIC_SIZE or local_mem_size",
                  bytes, allocator->free_bytes, heap->bytes, allocator_largest_free(allocator));
        return NULL;
    }
    block->hints = request->hints;
    heap_occupy(heap, block, 0, request->zeroed);
    return block;
}

static void heap_give(struct heap *heap, struct extent *block)
{
    heap_vacate(heap, block, block->bytes, 0);
    allocator_give(&heap->allocator, block);
}

static struct extent *heap_block(const struct heap *heap, const void *address)
{
    return allocator_find(&heap->allocator, (uintptr_t)address - (uintptr_t)heap->start);
}

/* Unlocks after the blocks have changed. */
static void heap_unlock_changed(struct heap *heap)
{
    atomic_store_explicit(&heap->used_end, allocator_used_end(&heap->allocator),
                          memory_order_relaxed);
    pthread_mutex_unlock(&heap->lock);
}

void *heap_allocate(struct heap *heap, const struct heap_request *request)
{
    pthread_mutex_lock(&heap->lock);
    struct extent *block = heap_take(heap, request);
    heap_unlock_changed(heap);
    return block ? heap->start + block->offset : NULL;
}

static struct extent *heap_move(struct heap *heap, struct extent *old, size_t bytes)
{
    bool holes = heap_is_sparse(heap, old) || old->asked >= COPY_PAGES_FROM;
    struct extent *block =
        heap_take(heap, &(struct heap_request){bytes, .hints = old->hints, .zeroed = holes});
    if (!block)
        return NULL;
    if (holes)
        pager_copy(&heap->pager, block->offset, old->offset, old->asked);
    else
        memcpy(heap->start + block->offset, heap->start + old->offset, old->asked);
    heap_give(heap, old);
    return block;
}

void *heap_resize(struct heap *heap, void *address, size_t bytes)
{
    pthread_mutex_lock(&heap->lock);
    struct extent *block = heap_block(heap, address);
    size_t before = block->bytes;
    if (!allocator_resize(&heap->allocator, block, bytes)) {
        block = heap_move(heap, block, bytes);
    } else if (block->bytes < before) {
        heap_vacate(heap, block, before, block->bytes);
    } else if (block->bytes > before) {
        heap_occupy(heap, block, before, false);
        /* The block now counts at its new size as well. */
        if (heap_is_sparse(heap, block))
            pager_mark_sparse(&heap->pager, block->offset, before, false);
    }
    heap_unlock_changed(heap);
    return block ? heap->start + block->offset : NULL;
}

void heap_free(struct heap *heap, void *block)
{
    pthread_mutex_lock(&heap->lock);
    heap_give(heap, heap_block(heap, block));
    heap_unlock_changed(heap);
}

static void heap_replace_pages(struct heap *heap, const struct extent *block, size_t offset,
                               size_t bytes)
{
    const struct segment_hooks *hooks = &heap->segment->hooks;
    if (hooks->discard)
        hooks->discard(hooks->user, offset, bytes);
    else
        pager_remove(&heap->pager, offset, bytes);
    /* The frames that are now empty may become huge pages again, once they are refilled. */
    size_t first = size_round_up(offset, HUGE_PAGE),
           end = size_round_down(offset + bytes, HUGE_PAGE);
    if (!heap_is_sparse(heap, block) && first < end)
        pager_use(&heap->pager, first, end - first);
}

int heap_discard(struct heap *heap, void *address, size_t bytes)
{
    DEFER_CANCELLATION;
    if (!bytes)
        return 0;
    pthread_mutex_lock(&heap->lock);
    const struct extent *block = heap_block(heap, address);
    size_t offset = (uintptr_t)address - (uintptr_t)heap->start;
    int status = 0;
    if (!block)
        status = error_set(EINVAL,
                           "%p is in no block of this PE's symmetric heap; pass an address in a "
                           "block that is not yet freed",
                           address);
    else if (!range_holds((struct range){block->offset, block->asked}, offset, bytes))
        status = error_set(
            EINVAL, "%zu bytes from byte %zu run past the end of a block of %zu; check the size",
            bytes, offset - block->offset, block->asked);
    else if (block->hints & HEAP_PINNED)
        memset(address, 0, bytes);
    else
        heap_replace_pages(heap, block, offset, bytes);
    pthread_mutex_unlock(&heap->lock);
    return status;
}

struct heap_usage heap_usage(struct heap *heap)
{
    DEFER_CANCELLATION;
    pthread_mutex_lock(&heap->lock);
    struct heap_usage usage = {.reserved = heap->bytes,
                               .allocated = heap->allocator.bytes - heap->allocator.free_bytes};
    usage.committed = pager_committed(&heap->pager, &usage.peak);
    pthread_mutex_unlock(&heap->lock);
    return usage;
}

void *heap_find(struct heap *heap, const void *address, size_t *bytes)
{
    pthread_mutex_lock(&heap->lock);
    const struct extent *block = heap_block(heap, address);
    void *start = block ? heap->start + block->offset : NULL;
    *bytes = block ? block->asked : 0;
    pthread_mutex_unlock(&heap->lock);
    return start;
}

/* 'ulimit -d' and strict overcommit count every private page that may be written, touched or not,
 * so only the part that holds blocks is writable. A child that only runs another program needs none
 * of this, so a failure does not end it. */
void heap_make_private(const struct heap *heap)
{
    int memfd = heap->pager.memfd.descriptor;
    size_t used = size_round_up(heap->used_end, system_page_size());
    if (!system_descriptor_is_ours(memfd)) {
        error_warn("fork", "the child cannot use the heap, as the program closed its descriptor; "
                           "close unknown descriptors before init or after finalize");
    } else if (mmap(heap->start, heap->bytes, PROT_READ, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
                    memfd, 0) == MAP_FAILED) {
        error_warn("fork",
                   "the child cannot use the heap, as its %zu bytes cannot be mapped; lower "
                   "SHMEM_SYMMETRIC_SIZE, or raise 'ulimit -v'",
                   heap->bytes);
    } else {
        madvise(heap->start, heap->bytes, MADV_DONTDUMP);
        if (mprotect(heap->start, used, PROT_READ | PROT_WRITE))
            error_warn("fork",
                       "the child can only read the heap, as it may not have %zu more bytes "
                       "of private memory; raise 'ulimit -d', or check vm.overcommit_memory",
                       used);
    }
    system_descriptor_close(memfd);
}
