#include "memory/window.h"

#include "base/error.h"

#include <errno.h>
#include <sys/mman.h>

#define RESERVATION (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

bool window_fits(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_NONE, RESERVATION, -1, 0);
    return trial != MAP_FAILED && !munmap(trial, bytes);
}

int window_reserve(struct window *window, int slots, size_t slot_bytes, size_t alignment,
                   uintptr_t below)
{
    size_t stride = size_round_up(size_max(slot_bytes, 1), alignment);
    size_t bytes = size_multiply((size_t)slots, stride);
    void *hint = below / 2 > bytes ? (void *)(below - bytes - alignment) : NULL;
    char *start = bytes > SIZE_MAX - alignment
                      ? MAP_FAILED
                      : mmap(hint, bytes + alignment, PROT_NONE, RESERVATION, -1, 0);
    if (start == MAP_FAILED)
        return error_set(ENOMEM,
                         "no address space for %d PEs of %zu bytes each; lower "
                         "SHMEM_SYMMETRIC_SIZE, or raise 'ulimit -v'",
                         slots, slot_bytes);
    size_t before = -(uintptr_t)start % alignment;
    if (before)
        munmap(start, before);
    munmap(start + before + bytes, alignment - before);
    *window = (struct window){start + before, stride, bytes};
    return 0;
}

int window_map(const struct window *window, int slot, int memfd, size_t bytes)
{
    char *start = window_slot(window, slot);
    if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, memfd,
             0) == MAP_FAILED)
        return error_set_errno("cannot map %zu bytes of shared memory", bytes);
    madvise(start, bytes, MADV_DONTFORK);
    madvise(start, bytes, MADV_DONTDUMP);
    return 0;
}

void window_release(struct window *window)
{
    if (window->start)
        munmap(window->start, window->bytes);
    *window = (struct window){0};
}
