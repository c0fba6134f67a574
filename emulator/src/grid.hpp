/* A running kernel. Each thread runs alone until it must wait, so warps are never in step. */
#pragma once

#include "memory.hpp"

namespace emulator
{
struct block;

struct stack_frame {
    const instruction *from;
    const function *caller;
    size_t registers;
    uint32_t outer_site;
};

struct thread {
    uint64_t *r;
    const instruction *pc;
    block *owner;
    uint32_t rank;
    enum { ready, at_barrier, in_warp_call, at_grid, exited } state;
    uint32_t outer_site; /* the program's call that led into the library */
    const function *running;
    std::vector<uint64_t> registers;
    std::vector<char> stack;
    std::vector<stack_frame> frames;
    /* An atomic load that finds what it found before is a wait. */
    struct poll {
        uint64_t address, value;
    } seen[8], awaited;
    uint32_t words_seen, awaited_site;
    actor past;

    uint64_t bits(const instruction &i, unsigned n) const { return r[i.reg[n]] + i.add[n]; }
    template <class T> T get(const instruction &i, unsigned n) const
    {
        return bit_cast<T>(bits(i, n));
    }
    template <class T> const instruction *set(const instruction &i, T value, unsigned n = 0)
    {
        if constexpr (std::is_floating_point_v<T>)
            r[i.reg[n]] = bit_cast<uint64_t>(value);
        else
            r[i.reg[n]] = uint64_t(int64_t(value));
        return &i + 1;
    }
    uint32_t site(const instruction &i) const { return i.site ?: outer_site; }
    void enter(const function &, size_t first_register);
    /* Lets the others run. */
    const instruction *pause(const instruction &);
};

struct launch {
    function *kernel;
    dim3 blocks, threads;
    size_t dynamic_bytes;
    bool is_cooperative;
    std::vector<char> parameters;
};

/* What a round over all blocks has seen. */
struct activity {
    bool progress, waiting;
    uint64_t instructions;
};

struct grid {
    const launch &plan;
    uint32_t host_site;
    clock_ptr before;
    clock after;
    const region_list &memory;
    activity &round;
    uint64_t started = 0, finished = 0;
    std::vector<thread *> at_grid{};

    uint64_t size() const { return uint64_t{plan.blocks.x} * plan.blocks.y * plan.blocks.z; }
    uint32_t site_id(uint32_t site) const;
    std::string describe(uint32_t site) const;
};

struct block {
    struct array {
        std::vector<uint64_t> data;
        std::vector<shadow_cell> cells;
    };

    grid &owner;
    uint64_t index;
    uint32_t slot;
    bool checks;
    std::vector<thread> threads;
    std::vector<thread *> runnable, batch, at_barrier;
    size_t alive;
    std::map<uint32_t, array> arrays;
    std::vector<array *> by_number;
    const region *recent = nullptr;

    block(grid &, uint64_t block_index, uint32_t own_slot);
    /* Gives each thread that can run a turn. Throws if one faults. */
    void run();
    std::string name(const thread &) const;
    std::string describe_wait() const;
};

/* Throws unless the thread may touch these bytes. */
access_target locate(thread &, uint64_t address, size_t bytes);
} // namespace emulator
