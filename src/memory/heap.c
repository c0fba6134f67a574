#include "memory/heap.h"

#include "base/error.h"
#include "base/system.h"
#include "memory/globals.h"
#include "memory/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1, which is newer than some C libraries */
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* Smaller blocks get their pages as they are touched, which keeps a small program small. */
#define COMMIT_FROM (256 * KIB)
/* Smaller blocks keep their pages when freed, since they tend to be allocated again. */
#define RETURN_FROM (32 * MIB)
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
           (bytes > segment_largest() || bytes * (size_t)sharers > ALL_HEAPS_MOST ||
            !window_fits(2 * bytes * (size_t)sharers)))
        bytes /= 2;
    return bytes;
}

void heap_init(struct heap *heap, char *start, size_t bytes, int segment, int sharers)
{
    *heap = (struct heap){.start = start,
                          .bytes = bytes,
                          .alignment = heap_alignment(bytes),
                          .segment = segment,
                          .sharers = sharers,
                          .committed = error_calloc(bytes / HUGE_PAGE + 1, 1, "init")};
    pthread_mutex_init(&heap->lock, NULL);
    allocator_init(&heap->allocator, bytes);
}

void heap_destroy(struct heap *heap)
{
    if (!heap->start)
        return;
    allocator_destroy(&heap->allocator);
    pthread_mutex_destroy(&heap->lock);
    free(heap->committed);
    close(heap->segment);
    heap->start = NULL;
}

/* Huge pages make the first touch four times as cheap for us and fifty times for each peer. */
static void commit_page(char *page, size_t bytes)
{
    /* Only a range that holds a page can collapse. Populating makes one without the store
     * that would race with a neighbouring block's writer. */
    if (madvise(page, 1, MADV_POPULATE_WRITE) || madvise(page, bytes, MADV_COLLAPSE))
        madvise(page, bytes, MADV_POPULATE_WRITE);
}

static void heap_commit(struct heap *heap, size_t offset, size_t bytes)
{
    if (bytes < COMMIT_FROM)
        return;
    size_t first = offset / HUGE_PAGE, end = size_divide_up(offset + bytes, HUGE_PAGE), missing = 0;
    for (size_t page = first; page < end; page++)
        missing += !heap->committed[page];
    /* A request that is not comfortably small may be meant to stay mostly untouched. */
    if (!missing || missing * HUGE_PAGE * (size_t)heap->sharers > system_memory_available() / 2)
        return;
    for (size_t page = first; page < end; page++) {
        if (!heap->committed[page])
            commit_page(heap->start + page * HUGE_PAGE,
                        size_min(HUGE_PAGE, heap->bytes - page * HUGE_PAGE));
        heap->committed[page] = true;
    }
}

/* Only we take pages away, so a look before each time finds the exact peak. */
static size_t heap_count_pages(struct heap *heap)
{
    struct stat file;
    size_t committed = fstat(heap->segment, &file) ? 0 : (size_t)file.st_blocks * S_BLKSIZE;
    heap->peak = size_max(heap->peak, committed);
    return committed;
}

/* Zeroes a range to the byte, and gives back every page that lies wholly in it. */
static void heap_clear(struct heap *heap, size_t offset, size_t bytes)
{
    if (!bytes)
        return;
    heap_count_pages(heap);
    if (fallocate(heap->segment, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                  (off_t)bytes))
        memset(heap->start + offset, 0, bytes);
    size_t first = offset / HUGE_PAGE;
    memset(heap->committed + first, false, size_divide_up(offset + bytes, HUGE_PAGE) - first);
}

static bool heap_is_sparse(const struct heap *heap, const struct extent *block)
{
    return heap->all_sparse || block->hints & HEAP_SPARSE;
}

/* Gives back the whole huge pages in a large range, which then read as zeros. Returns their first
 * byte and sets `bytes` to their size. */
static size_t heap_return(struct heap *heap, size_t offset, size_t *bytes)
{
    size_t start = size_round_up(offset, HUGE_PAGE),
           end = size_round_down(offset + *bytes, HUGE_PAGE);
    if (*bytes < RETURN_FROM) {
        *bytes = 0;
        return offset;
    }
    heap_clear(heap, start, end - start);
    *bytes = end - start;
    return start;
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
    if (heap_is_sparse(heap, block)) {
        /* An earlier block may have left pages here. */
        heap_clear(heap, block->offset, block->bytes);
        return block;
    }
    size_t zero_bytes = bytes;
    size_t zero = request->zeroed ? heap_return(heap, block->offset, &zero_bytes) : 0;
    heap_commit(heap, block->offset, bytes);
    if (request->zeroed) {
        memset(heap->start + block->offset, 0, zero - block->offset);
        memset(heap->start + zero + zero_bytes, 0, block->offset + bytes - zero - zero_bytes);
    }
    return block;
}

/* For a range that has stopped being part of `block`. */
static void heap_vacate(struct heap *heap, const struct extent *block, size_t offset, size_t bytes)
{
    if (heap_is_sparse(heap, block))
        heap_clear(heap, offset, bytes);
    else
        heap_return(heap, offset, &bytes);
}

static void heap_give(struct heap *heap, struct extent *block)
{
    heap_vacate(heap, block, block->offset, block->bytes);
    allocator_give(&heap->allocator, block);
}

static struct extent *heap_block(const struct heap *heap, const void *address)
{
    return allocator_find(&heap->allocator, (uintptr_t)address - (uintptr_t)heap->start);
}

void *heap_allocate(struct heap *heap, const struct heap_request *request)
{
    pthread_mutex_lock(&heap->lock);
    struct extent *block = heap_take(heap, request);
    pthread_mutex_unlock(&heap->lock);
    return block ? heap->start + block->offset : NULL;
}

/* Copies a block into a zeroed one. It skips the holes, since reading one commits it. */
static void heap_copy_pages(const struct heap *heap, size_t to, const struct extent *from)
{
    off_t end = (off_t)(from->offset + from->asked), at = (off_t)from->offset;
    while ((at = lseek(heap->segment, at, SEEK_DATA)) >= 0 && at < end) {
        size_t bytes =
            size_min((size_t)lseek(heap->segment, at, SEEK_HOLE), (size_t)end) - (size_t)at;
        memcpy(heap->start + to + ((size_t)at - from->offset), heap->start + at, bytes);
        at += (off_t)bytes;
    }
}

static struct extent *heap_move(struct heap *heap, struct extent *old, size_t bytes)
{
    bool holes = heap_is_sparse(heap, old) || old->asked >= RETURN_FROM;
    struct extent *block =
        heap_take(heap, &(struct heap_request){bytes, .hints = old->hints, .zeroed = holes});
    if (!block)
        return NULL;
    if (holes)
        heap_copy_pages(heap, block->offset, old);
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
    if (!allocator_resize(&heap->allocator, block, bytes))
        block = heap_move(heap, block, bytes);
    else if (block->bytes < before)
        heap_vacate(heap, block, block->offset + block->bytes, before - block->bytes);
    else if (heap_is_sparse(heap, block))
        heap_clear(heap, block->offset + before, block->bytes - before);
    else
        heap_commit(heap, block->offset, bytes);
    pthread_mutex_unlock(&heap->lock);
    return block ? heap->start + block->offset : NULL;
}

void heap_free(struct heap *heap, void *block)
{
    pthread_mutex_lock(&heap->lock);
    heap_give(heap, heap_block(heap, block));
    pthread_mutex_unlock(&heap->lock);
}

int heap_discard(struct heap *heap, void *address, size_t bytes)
{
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
        heap_clear(heap, offset, bytes);
    pthread_mutex_unlock(&heap->lock);
    return status;
}

struct heap_usage heap_usage(struct heap *heap)
{
    pthread_mutex_lock(&heap->lock);
    struct heap_usage usage = {.reserved = heap->bytes,
                               .allocated = heap->allocator.bytes - heap->allocator.free_bytes,
                               .committed = heap_count_pages(heap)};
    usage.peak = heap->peak;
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

void heap_make_private(const struct heap *heap)
{
    if (mmap(heap->start, heap->bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, heap->segment, 0) != MAP_FAILED)
        madvise(heap->start, heap->bytes, MADV_DONTDUMP);
    close(heap->segment);
}
