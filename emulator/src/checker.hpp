/* The search for races, by vector clocks with scopes.
 *
 * Each resident block, and each stream's copies, has a slot with a time of its own. A clock says
 * which accesses are known to be in the past: those of a whole slot before some time, or only those
 * of some lanes of one warp. Each 8 bytes of memory have a cell with their last few accesses. What
 * the PEs of a machine must share lies in a ledger that all of them map. */
#pragma once

#include "program.hpp"

namespace emulator
{
struct lanes {
    uint16_t slot, warp;
    uint32_t mask, time;
};

struct record {
    uint32_t time, site : 30, reach : 2;
    uint32_t slot : 12, rank : 10, bytes : 8, writes : 1, is_repeated : 1;
};

struct shadow_cell {
    record records[4];
};

struct clock {
    std::vector<uint32_t> slots;
    std::vector<lanes> parts;

    bool covers(const record &) const;
    void add(uint32_t slot, uint32_t time);
    void add(lanes);
    void add(const clock &);
};

using clock_ptr = std::shared_ptr<const clock>;
clock_ptr join(const clock_ptr &, const clock_ptr &);

/* A thread of a kernel, or a copy. */
struct actor {
    uint32_t slot, rank, since; /* earlier times of the slot were another block's */
    clock_ptr known;
    /* By scope: what a fence would acquire, and what the last one lets a store release. */
    clock_ptr pending[3];
    struct {
        clock_ptr known;
        uint32_t time;
    } released[3];
    struct {
        uint32_t bucket, version;
    } polled[8];

    void start(uint32_t new_slot, uint32_t new_rank, uint32_t time, const clock_ptr &past);
    void acquire(scope);
    void release(scope);
};

/* Where an access lands. */
struct access_target {
    char *data;
    shadow_cell *cells; /* null unless checking */
    size_t offset;
    uint64_t identity; /* of the allocation or array, alike in all processes */
    bool on_host;
};

struct access {
    size_t bytes;
    uint32_t site;
    scope reach;
    bool reads, writes, changes_nothing;
};

namespace checker
{
/* GPUs that share memory take turns, so that cells and clocks need no locks of their own. */
struct turn {
    turn();
    ~turn();
};

/* What another process needs to map this one's ledger. */
struct ledger_handle {
    int64_t created;
    int file;
};
ledger_handle own_ledger_handle();
/* All agree on the oldest ledger. Returns true if that is a new one, and then old clocks and cells
 * mean nothing. */
bool adopt(int pid, ledger_handle);

/* Each of these has 8 slots for every processor, and then those of the streams. */
constexpr unsigned stream_slots = 16;
uint32_t slot_of(unsigned index);
uint32_t occupy(uint32_t slot, int64_t block); /* -1 for a copy; returns the time */
uint32_t tick(uint32_t slot);

uint32_t intern(const std::string &site);
/* The program's call of CUDA or isomem, which only describe() turns into a line. */
uint32_t host_site(const char *call);
std::string describe(uint32_t site);

/* The hosts' own accesses are not seen, so all of a machine's hosts share one clock. */
clock_ptr host_clock();
void tell_host(const clock_ptr &);

/* Ends the job on a race. */
void note(const actor &, const access_target &, const access &);
/* Before an atomic store, and after an atomic load. */
void publish(const actor &, const access_target &, scope);
void observe(actor &, const access_target &, scope);

/* When any GPU that shares the ledger last did something. */
int64_t &last_progress();
} // namespace checker
} // namespace emulator
