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

/* Under gVisor, whose system calls are slow, reads of this size reach the speed of memory. */
#define READ_MOST MIB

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

/* mincore() cannot tell a hole from a page that is swapped out, even while it looks. */
static bool find_data_by_mapping(const struct memfd *memfd, struct run within, struct run *data)
{
    if (!swap_is_in_use()) {
        bool found = find_resident_run(memfd, within, data);
        if (!swap_is_in_use())
            return found;
    }
    *data = within;
    return true;
}

static bool is_zero(const char *bytes, size_t count)
{
    return !*bytes && !memcmp(bytes, bytes + 1, count - 1);
}

/* The first offset in `within` whose page has only zeros there, or has not; else the end. What
 * cannot be read counts as not zero. Reads start small, as the answer is often near. */
static size_t find_zeros(const struct memfd *memfd, struct run within, bool wanted, char *buffer)
{
    size_t page = system_page_size(), at = within.start;
    for (size_t step = page; at < within.end; step = size_min(2 * step, READ_MOST)) {
        size_t first = at, end = size_min(size_round_down(at, page) + step, within.end);
        if (pread(memfd->descriptor, buffer, end - at, (off_t)at) != (ssize_t)(end - at))
            return wanted ? within.end : at;
        for (size_t next; at < end; at = next) {
            next = size_min(size_round_down(at, page) + page, end);
            if (is_zero(buffer + (at - first), next - at) == wanted)
                return at;
        }
    }
    return within.end;
}

/* Reading a hole through the descriptor creates no page, as reading the mapping would. */
static bool find_data_by_reading(const struct memfd *memfd, struct run within, struct run *data)
{
    char *buffer =
        mmap(NULL, READ_MOST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *data = within;
    if (buffer == MAP_FAILED)
        return true;
    data->start = find_zeros(memfd, within, false, buffer);
    data->end = find_zeros(memfd, *data, true, buffer);
    munmap(buffer, READ_MOST);
    return data->start < within.end;
}

/* Only ENXIO says that no data follows. gVisor knows nothing of holes, and gives EINVAL. */
static bool seek_data(const struct memfd *memfd, size_t offset, size_t *found)
{
    off_t data = lseek(memfd->descriptor, (off_t)offset, SEEK_DATA);
    bool known = data >= 0 || errno == ENXIO;
    *found = data >= 0 ? (size_t)data : known ? SIZE_MAX : offset;
    return known;
}

bool memfd_find_data(const struct memfd *memfd, struct run within, struct run *data)
{
    if (within.start >= within.end)
        return false;
    if (!system_descriptor_is_ours(memfd->descriptor))
        return find_data_by_mapping(memfd, within, data);
    if (!seek_data(memfd, within.start, &data->start))
        return find_data_by_reading(memfd, within, data);
    if (data->start >= within.end)
        return false;
    off_t hole = lseek(memfd->descriptor, (off_t)data->start, SEEK_HOLE);
    data->end = hole < 0 ? within.end : size_min((size_t)hole, within.end);
    return true;
}

size_t memfd_skip_hole(const struct memfd *memfd, size_t offset)
{
    if (system_descriptor_is_ours(memfd->descriptor))
        seek_data(memfd, offset, &offset);
    return offset;
}

size_t memfd_committed(const struct memfd *memfd, size_t end)
{
    struct stat file;
    /* gVisor counts every page of the file, whether it exists or not. */
    if (system_descriptor_is_ours(memfd->descriptor) && !fstat(memfd->descriptor, &file))
        return size_min((size_t)file.st_blocks * S_BLKSIZE, end);
    size_t committed = 0;
    for (struct run run = {0}; find_resident_run(memfd, (struct run){run.end, end}, &run);)
        committed += size_round_up(run.end - run.start, system_page_size());
    return committed;
}

void memfd_zero(const struct memfd *memfd, struct run range)
{
    struct run data = {.end = range.start};
    while (memfd_find_data(memfd, (struct run){data.end, range.end}, &data))
        memset(memfd->start + data.start, 0, data.end - data.start);
}

static struct run whole_pages(struct run range)
{
    size_t page = system_page_size();
    size_t first = size_min(size_round_up(range.start, page), range.end);
    return (struct run){first, size_max(size_round_down(range.end, page), first)};
}

bool memfd_release(const struct memfd *memfd, struct run range)
{
    struct run pages = whole_pages(range);
    /* UCX and MPI libraries intercept this call, and drop their cached registrations of the range.
     * They would not notice fallocate(), and would go on using the old pages. */
    return pages.start == pages.end ||
           !madvise(memfd->start + pages.start, pages.end - pages.start, MADV_REMOVE);
}

/* Zeroes part of one page, without creating the page where the kernel tells of holes. */
static void zero_if_present(const struct memfd *memfd, struct run part)
{
    if (part.start < part.end && memfd_skip_hole(memfd, part.start) < part.end)
        memset(memfd->start + part.start, 0, part.end - part.start);
}

void memfd_remove(const struct memfd *memfd, struct run range)
{
    struct run pages = whole_pages(range);
    zero_if_present(memfd, (struct run){range.start, pages.start});
    zero_if_present(memfd, (struct run){pages.end, range.end});
    if (!memfd_release(memfd, pages))
        memfd_zero(memfd, pages);
}
