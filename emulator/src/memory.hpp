/* The memory that kernels reach. */
#pragma once

#include "checker.hpp"

namespace emulator
{
struct region {
    enum kind_t { device, imported, managed, host, registered } kind;
    /* The program's address of GPU memory faults on the host. `data` is a second mapping. */
    uint64_t start = 0, bytes, identity = 0;
    char *data = nullptr;
    int file = -1;
    int ordinal = 0; /* of the GPU that was current when it was made */
    /* For the checker: from `*guarded` on, only so many of each 8 bytes belong to an object. */
    shadow_cell *cells = nullptr;
    uint8_t *valid = nullptr;
    uint64_t *guarded = nullptr;

    /* `existing` is the host's memory for `registered`, and `shared` the file for `imported`. */
    region(kind_t, size_t size, void *existing = nullptr, int shared = -1);
    region(const region &) = delete;
    ~region();

    bool is_on_gpu() const { return kind <= imported; }
    bool holds(uint64_t address) const { return address - start < bytes; }
    void mark(uint64_t address, size_t size, bool exists) const;
    void forget_accesses() const;
    /* Throws if the bytes run past the allocation, or under the checker past their object. */
    access_target locate(uint64_t address, size_t size) const;

private:
    char *mapping = nullptr;
    size_t mapped_bytes = 0;
};

using region_ptr = std::shared_ptr<region>;
using region_list = std::vector<region_ptr>;

inline const region_ptr *find_region(const region_list &all, uint64_t address)
{
    for (const region_ptr &each : all)
        if (each->holds(address))
            return &each;
    return nullptr;
}
} // namespace emulator
