#include "memory/memfd.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

size_t memfd_largest(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) ? SIZE_MAX : limit.rlim_cur;
}

int memfd_open(const char *name, size_t bytes)
{
    /* ftruncate() beyond the limit would kill us. */
    if (bytes > memfd_largest())
        return error_set(EFBIG,
                         "%s needs %zu bytes but files are limited to %zu; raise 'ulimit -f'", name,
                         bytes, memfd_largest());
    int memfd = system_descriptor_own_inherited(memfd_create(name, MFD_CLOEXEC));
    if (memfd >= 0 && !fchmod(memfd, S_IRUSR | S_IWUSR) && !ftruncate(memfd, (off_t)bytes))
        return memfd;
    int status = error_set_errno("cannot create %s of %zu bytes", name, bytes);
    system_descriptor_close(memfd);
    return status;
}

/* The first offset in `within` whose page is in memory, or is not; else the end. A page that the
 * kernel will not tell us about counts as in memory. */
static size_t find_resident(const struct memfd *memfd, struct run within, bool wanted)
{
    size_t page = system_page_size();
    unsigned char resident[512];
    for (size_t at = size_round_down(within.start, page); at < within.end;) {
        size_t count = size_min(size_divide_up(within.end - at, page), sizeof resident);
        if (mincore(memfd->start + at, count * page, resident))
            memset(resident, 1, count);
        for (size_t i = 0; i < count; i++, at += page)
            if ((resident[i] & 1) == wanted)
                return size_max(at, within.start);
    }
    return within.end;
}

static bool find_resident_run(const struct memfd *memfd, struct run within, struct run *run)
{
    run->start = find_resident(memfd, within, true);
    run->end = find_resident(memfd, (struct run){run->start, within.end}, false);
    return run->start < within.end;
}

static bool swap_is_in_use(void)
{
    struct sysinfo machine;
    return sysinfo(&machine) || machine.freeswap != machine.totalswap;
}

bool memfd_find_data(const struct memfd *memfd, struct run within, struct run *data)
{
    if (within.start >= within.end)
        return false;
    if (!system_descriptor_is_ours(memfd->descriptor)) {
        /* mincore() cannot tell a hole from a page that is swapped out. */
        *data = within;
        return swap_is_in_use() || find_resident_run(memfd, within, data);
    }
    data->start = (size_t)lseek(memfd->descriptor, (off_t)within.start, SEEK_DATA);
    if (data->start >= within.end)
        return false;
    data->end =
        size_min((size_t)lseek(memfd->descriptor, (off_t)data->start, SEEK_HOLE), within.end);
    return true;
}

size_t memfd_skip_hole(const struct memfd *memfd, size_t offset)
{
    return system_descriptor_is_ours(memfd->descriptor)
               ? (size_t)lseek(memfd->descriptor, (off_t)offset, SEEK_DATA)
               : offset;
}

size_t memfd_committed(const struct memfd *memfd, size_t end)
{
    struct stat file;
    if (system_descriptor_is_ours(memfd->descriptor) && !fstat(memfd->descriptor, &file))
        return (size_t)file.st_blocks * S_BLKSIZE;
    size_t committed = 0;
    for (struct run run = {0}; find_resident_run(memfd, (struct run){run.end, end}, &run);)
        committed += size_round_up(run.end - run.start, system_page_size());
    return committed;
}

/* Zeroes part of one page, without creating the page. */
static void zero_if_present(const struct memfd *memfd, struct run part)
{
    if (part.start < part.end && memfd_skip_hole(memfd, part.start) < part.end)
        memset(memfd->start + part.start, 0, part.end - part.start);
}

void memfd_remove(const struct memfd *memfd, size_t offset, size_t bytes)
{
    size_t page = system_page_size(), end = offset + bytes;
    size_t first = size_min(size_round_up(offset, page), end);
    size_t last = size_max(size_round_down(end, page), first);
    zero_if_present(memfd, (struct run){offset, first});
    zero_if_present(memfd, (struct run){last, end});
    /* UCX and MPI libraries intercept this call, and drop their cached registrations of the range.
     * They would not notice fallocate(), and would go on using the old pages. */
    if (first < last && madvise(memfd->start + first, last - first, MADV_REMOVE))
        memset(memfd->start + first, 0, last - first);
}
