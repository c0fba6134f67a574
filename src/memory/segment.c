#include "memory/segment.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define RESERVATION (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

size_t segment_largest(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) ? SIZE_MAX : limit.rlim_cur;
}

int segment_create(const char *name, size_t bytes)
{
    /* ftruncate() beyond the limit would kill us. */
    if (bytes > segment_largest())
        return error_set(EFBIG,
                         "%s needs %zu bytes but files are limited to %zu; raise 'ulimit -f'", name,
                         bytes, segment_largest());
    int segment = system_descriptor_lift(memfd_create(name, MFD_CLOEXEC));
    if (segment >= 0 && !fchmod(segment, S_IRUSR | S_IWUSR) && !ftruncate(segment, (off_t)bytes))
        return segment;
    int status = error_set_errno("cannot create %s of %zu bytes", name, bytes);
    system_descriptor_close(segment);
    return status;
}

bool window_fits(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_NONE, RESERVATION, -1, 0);
    return trial != MAP_FAILED && !munmap(trial, bytes);
}

int window_reserve(struct window *window, int slots, size_t slot_bytes, size_t alignment)
{
    size_t stride = size_round_up(size_max(slot_bytes, 1), alignment);
    size_t bytes = size_multiply((size_t)slots, stride);
    char *start = bytes > SIZE_MAX - alignment
                      ? MAP_FAILED
                      : mmap(NULL, bytes + alignment, PROT_NONE, RESERVATION, -1, 0);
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

int window_map(const struct window *window, int slot, int segment, size_t bytes)
{
    if (mmap(window_slot(window, slot), bytes, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED | MAP_NORESERVE, segment, 0) == MAP_FAILED)
        return error_set_errno("cannot map %zu bytes of shared memory", bytes);
    return 0;
}

void window_seal(const struct window *window)
{
    madvise(window->start, window->bytes, MADV_DONTDUMP);
    madvise(window->start, window->bytes, MADV_DONTFORK);
}

void window_release(struct window *window)
{
    if (window->start)
        munmap(window->start, window->bytes);
    *window = (struct window){0};
}
