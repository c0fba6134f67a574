/* A process's GPU: its queue of work, its streams and captures, and the thread that runs it. */
#pragma once

#include "grid.hpp"

#include <condition_variable>
#include <list>
#include <mutex>
#include <set>

namespace emulator
{
struct work;
using work_ptr = std::shared_ptr<work>;
using work_list = std::vector<work_ptr>;

/* A kernel, a copy, a fill, a call on the host, or else only a point in a stream. */
struct work {
    launch plan;
    uint64_t dest, source, bytes;
    std::vector<char> staged; /* in place of the source */
    char fill;
    bool is_atomic;
    cudaHostFn_t callback;
    void *argument;

    uint32_t site;
    work_list after;
    unsigned connection, lane; /* the second chooses the checker's slot for a copy */
    int priority;
    int64_t time; /* the earliest start, and then the end */
    bool is_held_back, started, done;
    clock_ptr known;
};

struct capture {
    cudaStreamCaptureMode mode;
    pthread_t thread;
    CUstream_st *origin;
    work_list nodes;
    bool is_spoiled;
};
} // namespace emulator

struct CUstream_st {
    bool is_blocking;
    int priority;
    unsigned number;
    emulator::work_ptr last, last_captured;
    std::shared_ptr<emulator::capture> capturing;
    bool is_destroyed = false; /* but its work had not ended */
};

struct CUevent_st {
    bool has_time;
    emulator::work_ptr point;
    std::shared_ptr<emulator::capture> captured;
};

namespace emulator
{
using guard = std::unique_lock<std::mutex>;

constexpr unsigned threads_per_processor = 2048, blocks_per_processor = 8;
constexpr size_t shared_per_processor = 100 << 10;

/* How many blocks a processor holds. */
unsigned occupancy(const function &kernel, size_t threads, size_t dynamic_bytes);

/* Every call comes with `lock` held. */
class device
{
public:
    std::mutex lock;
    region_list memory;
    std::set<CUstream_st *> streams;
    std::set<CUevent_st *> events;
    CUstream_st *const legacy = make_stream(true, 0);
    cudaError_t sticky = cudaSuccess; /* the error of a kernel, which every later call gives */

    uint64_t instructions = 0;

    CUstream_st *make_stream(bool is_blocking, int priority);
    /* Queues `item` behind the stream's work, or adds it to the stream's capture. */
    work_ptr submit(CUstream_st &, work item);
    void launch_graph(CUstream_st &, const work_list &nodes);
    void await(guard &, const work_ptr &);
    bool is_done(const work_ptr &);
    void synchronize(guard &);
    /* Waits for all work, and until then holds up every other thread's calls. */
    void quiesce(guard &, const std::string &reason, uint32_t site);
    void await_admission(guard &);
    /* The legacy stream waits for all blocking ones. */
    work_list predecessors(CUstream_st &);

private:
    struct running;
    std::condition_variable submitted, completed;
    std::list<work_ptr> queue;
    std::list<running> kernels;
    std::vector<unsigned> loads; /* by processor */
    std::vector<bool> slots_taken;
    region_list reachable; /* the thread's copy of `memory` */
    activity round{};
    unsigned next_slot = 0, submissions = 0, held_back = 0;
    bool has_thread = false, is_awaited = false;
    std::string holder;
    uint32_t holder_site = 0;

    work_ptr enqueue(work item);
    void serve();
    void start_ready_work(work_list &copies);
    void start_blocks(running &);
    void run_blocks(running &);
    void transfer(work &);
    void tear(const work &);
    void finish(work &);
    void report_stall();

public:
    device();
};

device &gpu();
} // namespace emulator
