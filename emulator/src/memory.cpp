#include "memory.hpp"

#include <cinttypes>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace emulator
{
/* No machine has larger pages. One of these follows each allocation, so that an overrun faults. */
constexpr size_t page = 64 << 10;

static size_t pages(size_t bytes) { return (bytes + page) / page * page + page; }

static char *map(size_t bytes, int protection, int file)
{
    int flags = MAP_NORESERVE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    void *address = mmap(nullptr, bytes, protection, flags, file, 0);
    if (address == MAP_FAILED)
        fail(cudaErrorMemoryAllocation, "cannot map %zu bytes: %m", bytes);
    return static_cast<char *>(address);
}

/* A mapping has the data, a page with the identity and `guarded`, `valid`, and the cells. */
region::region(kind_t of_kind, size_t size, void *existing, int shared)
    : kind(of_kind), bytes(size), file(shared)
{
    size_t head = kind == registered ? 0 : pages(size), marks = head + page;
    size_t shadow = marks + pages(size / 8);
    mapped_bytes = config().check ? shadow + pages(size / 8 * sizeof(shadow_cell)) : marks;
    if (kind == device && ((file = memfd_create("emulated-gpu", MFD_CLOEXEC)) < 0 ||
                           ftruncate(file, off_t(mapped_bytes))))
        fail(cudaErrorMemoryAllocation, "cannot make a file for the GPU's memory: %m");
    mapping = map(mapped_bytes, PROT_READ | PROT_WRITE, file);
    data = kind == registered ? static_cast<char *>(existing) : mapping;
    start = uint64_t(is_on_gpu() ? map(head, PROT_NONE, -1) : data);
    auto *header = reinterpret_cast<uint64_t *>(mapping + head);
    if (kind != imported)
        header[0] = mix(uint64_t(nanoseconds()) ^ uint64_t(getpid()) << 40), header[1] = size;
    identity = header[0], guarded = &header[1];
    if (config().check) {
        valid = reinterpret_cast<uint8_t *>(mapping + marks);
        cells = reinterpret_cast<shadow_cell *>(mapping + shadow);
    }
    /* New memory is not zero. */
    if (kind != imported && kind != registered)
        memset(data, 0xa5, std::min(size, size_t{1} << 20));
}

region::~region()
{
    munmap(mapping, mapped_bytes);
    if (is_on_gpu())
        munmap(reinterpret_cast<void *>(start), pages(bytes)), close(file);
}

void region::mark(uint64_t address, size_t size, bool exists) const
{
    if (!valid)
        return;
    uint8_t *first = valid + (address - start) / 8;
    memset(first, exists ? 8 : 0, size / 8);
    if (size % 8)
        first[size / 8] = exists ? size % 8 : 0;
}

void region::forget_accesses() const
{
    if (cells && kind != imported)
        madvise(cells, pages(bytes / 8 * sizeof(shadow_cell)),
                file < 0 ? MADV_DONTNEED : MADV_REMOVE);
}

access_target region::locate(uint64_t address, size_t size) const
{
    size_t offset = address - start, end = offset + size;
    if (size > bytes || end > bytes)
        fail(cudaErrorIllegalAddress,
             "%zu bytes at offset %zu run past the end of an allocation of %" PRIu64
             " bytes; check the index and the size",
             size, offset, bytes);
    for (size_t at = offset / 8 * 8; cells && offset >= *guarded && at < end; at += 8)
        if (valid[at / 8] < std::min(end - at, size_t{8}))
            fail(cudaErrorIllegalAddress,
                 "%zu bytes at 0x%" PRIx64 " run past the end of their object, or it has been "
                 "freed; check the index and the size",
                 size, address);
    return {data + offset, cells, offset, identity, !is_on_gpu()};
}
} // namespace emulator
