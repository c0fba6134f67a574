#include "device.hpp"

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <thread>

namespace emulator
{
/* A processor's room, which any count of its blocks divides. */
constexpr unsigned whole_processor = 840;
/* Work starts up to this late unless the host asks for it, so that a missing wait shows. */
constexpr int64_t longest_delay = 500000;
/* The checker takes a kernel that the host has awaited to precede all later launches, on any PE. So
 * it holds the program's first kernels back, until the other PEs are likely to have launched
 * theirs. */
constexpr int64_t holding_time = 5000000;
constexpr unsigned most_held_back = 100;
constexpr unsigned no_connection = 32;

struct device::running {
    struct resident {
        block threads;
        unsigned processor, slot;
        resident(grid &of, unsigned where, unsigned index)
            : threads(of, of.started++, checker::slot_of(index)), processor(where), slot(index)
        {
        }
    };

    work_ptr item;
    grid state;
    unsigned share;
    std::list<resident> blocks;
};

device::device()
    : loads(config().processors), slots_taken(size_t{config().processors} * blocks_per_processor)
{
}

device &gpu()
{
    /* Its thread outlives the destructors of the process. */
    static device &only = *new device;
    return only;
}

unsigned occupancy(const function &kernel, size_t threads, size_t dynamic_bytes)
{
    size_t shared = std::max<size_t>(kernel.shared_bytes + dynamic_bytes, 1);
    if (!threads || threads > kernel.most_threads)
        return 0;
    return unsigned(std::min({size_t{blocks_per_processor}, shared_per_processor / shared,
                              threads_per_processor / ((threads + 31) / 32 * 32)}));
}

/* ---- For the program's threads ---- */

CUstream_st *device::make_stream(bool is_blocking, int priority)
{
    static unsigned made;
    return *streams.insert(new CUstream_st{is_blocking, priority, made++, {}, {}, {}}).first;
}

work_list device::predecessors(CUstream_st &stream)
{
    work_list all{stream.last, stream.is_blocking ? legacy->last : nullptr};
    for (CUstream_st *other : streams) {
        if (&stream != legacy || !other->is_blocking)
            continue;
        if (other->capturing) {
            other->capturing->is_spoiled = true;
            fail(cudaErrorStreamCaptureImplicit, "the legacy stream is used while a blocking "
                                                 "stream is captured; make that one non-blocking");
        }
        all.push_back(other->last);
    }
    return all;
}

work_ptr device::enqueue(work item)
{
    item.after.erase(std::remove(item.after.begin(), item.after.end(), nullptr), item.after.end());
    item.known = checker::host_clock();
    item.time = nanoseconds() + int64_t(mix(config().seed << 32 | submissions++) % longest_delay);
    item.is_held_back = config().check && item.plan.kernel && held_back < most_held_back &&
                        item.plan.kernel->name.rfind("isomem_cuda_", 0) != 0;
    if (item.is_held_back)
        item.time += holding_time, held_back++;
    queue.push_back(std::make_shared<work>(std::move(item)));
    if (!has_thread) {
        sigset_t all, old;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &old);
        std::thread([this] { serve(); }).detach();
        pthread_sigmask(SIG_SETMASK, &old, nullptr);
        has_thread = true;
    }
    submitted.notify_one();
    return queue.back();
}

work_ptr device::submit(CUstream_st &stream, work item)
{
    item.priority = stream.priority, item.lane = stream.number % checker::stream_slots;
    if (stream.capturing) {
        if (stream.capturing->is_spoiled)
            fail(cudaErrorStreamCaptureInvalidated, "an earlier error has spoiled the capture");
        if (stream.last_captured)
            item.after.push_back(stream.last_captured);
        return stream.last_captured =
                   stream.capturing->nodes.emplace_back(std::make_shared<work>(std::move(item)));
    }
    for (const work_ptr &earlier : predecessors(stream))
        item.after.push_back(earlier);
    item.connection = stream.number % config().connections;
    return stream.last = enqueue(std::move(item));
}

void device::launch_graph(CUstream_st &stream, const work_list &nodes)
{
    work_ptr start = submit(stream, {});
    std::map<work *, work_ptr> copies;
    work end{};
    for (const work_ptr &node : nodes) {
        work item = *node;
        for (work_ptr &earlier : item.after)
            earlier = copies[earlier.get()];
        item.after.push_back(start), item.connection = no_connection;
        end.after.push_back(copies[node.get()] = enqueue(std::move(item)));
    }
    submit(stream, end);
}

bool device::is_done(const work_ptr &item)
{
    if (item && !item->done) {
        is_awaited = true;
        submitted.notify_one();
        return false;
    }
    checker::tell_host(item ? item->known : nullptr);
    return true;
}

void device::await(guard &held, const work_ptr &item)
{
    completed.wait(held, [&] { return is_done(item); });
    if (sticky)
        fail(sticky, "%s", cudaGetErrorString(sticky));
}

void device::synchronize(guard &held)
{
    work_list all(queue.begin(), queue.end());
    for (CUstream_st *stream : streams)
        all.push_back(stream->last);
    for (const work_ptr &item : all)
        await(held, item);
}

void device::quiesce(guard &held, const std::string &reason, uint32_t site)
{
    await_admission(held);
    holder = reason, holder_site = site, is_awaited = true;
    submitted.notify_one();
    completed.wait(held, [&] { return queue.empty(); });
    holder.clear();
    completed.notify_all();
}

void device::await_admission(guard &held)
{
    completed.wait(held, [&] { return holder.empty(); });
}

/* ---- The GPU's thread ---- */

void device::finish(work &item)
{
    item.done = true, item.time = nanoseconds(), item.staged = {};
    queue.remove_if([&](const work_ptr &each) { return each.get() == &item; });
    completed.notify_all();
}

/* Streams share connections, in which work that cannot start holds up all that follows. */
void device::start_ready_work(work_list &copies)
{
    uint64_t stuck = 0;
    int64_t now = nanoseconds();
    for (const running &kernel : kernels)
        stuck |= uint64_t{kernel.state.started < kernel.state.size()} << kernel.item->connection;
    for (const work_ptr &item : queue) {
        if (item->started)
            continue;
        if ((uint32_t(stuck) & uint32_t(uint64_t{1} << item->connection)) ||
            ((!is_awaited || item->is_held_back) && item->time > now) ||
            std::any_of(item->after.begin(), item->after.end(), [](auto &w) { return !w->done; })) {
            stuck |= uint64_t{1} << item->connection;
            continue;
        }
        item->started = true;
        for (const work_ptr &earlier : item->after)
            item->known = join(item->known, earlier->known);
        item->after.clear();
        if (item->callback) {
            std::thread([this, item] {
                checker::tell_host(item->known);
                item->callback(item->argument);
                guard held(lock);
                finish(*item);
                submitted.notify_one();
            }).detach();
        } else if (const launch &plan = item->plan; plan.kernel && !sticky) {
            size_t threads = size_t{plan.threads.x} * plan.threads.y * plan.threads.z;
            kernels.push_back(
                {item,
                 {plan, item->site, item->known, {}, reachable, round},
                 whole_processor / occupancy(*plan.kernel, threads, plan.dynamic_bytes),
                 {}});
        } else {
            copies.push_back(item);
        }
    }
    kernels.sort([](auto &a, auto &b) { return a.item->priority < b.item->priority; });
}

void device::start_blocks(running &kernel)
{
    uint64_t room = 0, left = kernel.state.size() - kernel.state.started;
    for (unsigned load : loads)
        room += (whole_processor - load) / kernel.share;
    if (kernel.item->plan.is_cooperative && room < left)
        return;
    for (uint64_t n = std::min(room, left); n; n--) {
        auto emptiest = std::min_element(loads.begin(), loads.end());
        while (slots_taken[next_slot = (next_slot + 1) % slots_taken.size()]) {}
        slots_taken[next_slot] = true, *emptiest += kernel.share;
        kernel.blocks.emplace_back(kernel.state, unsigned(emptiest - loads.begin()), next_slot);
    }
}

void device::run_blocks(running &kernel)
{
    for (auto each = kernel.blocks.begin(); each != kernel.blocks.end();) {
        if (random_below(4))
            each->threads.run();
        if (each->threads.alive) {
            ++each;
            continue;
        }
        loads[each->processor] -= kernel.share, slots_taken[each->slot] = false;
        each = kernel.blocks.erase(each);
        kernel.state.finished++;
    }
}

void device::transfer(work &item)
{
    if (!item.bytes)
        return;
    auto locate = [&](uint64_t address) {
        const region_ptr *found = find_region(reachable, address);
        return found ? (*found)->locate(address, item.bytes)
                     : access_target{reinterpret_cast<char *>(address), nullptr, 0, 0, true};
    };
    access_target to = locate(item.dest), from = locate(item.source);
    from.data = item.staged.empty() ? from.data : item.staged.data();
    actor who{};
    if (config().check) {
        uint32_t slot = checker::slot_of(unsigned(slots_taken.size()) + item.lane);
        who.start(slot, 0, checker::occupy(slot, -1), item.known);
    }
    scope reach = item.is_atomic ? system_scope : plain;
    if (from.cells)
        checker::note(who, from, {item.bytes, item.site, reach, true, false, false});
    if (to.cells)
        checker::note(who, to, {item.bytes, item.site, reach, false, true, false});
    if (to.cells && item.is_atomic)
        checker::publish(who, to, reach);
    if (!from.data)
        memset(to.data, item.fill, item.bytes);
    else if (item.is_atomic && item.bytes == 8)
        __atomic_store(reinterpret_cast<uint64_t *>(to.data),
                       reinterpret_cast<uint64_t *>(from.data), __ATOMIC_SEQ_CST);
    else
        memmove(to.data, from.data, item.bytes);
    if (from.cells && item.is_atomic)
        checker::observe(who, from, reach), who.acquire(reach);
    if (who.known) {
        auto known = std::make_shared<clock>(*who.known);
        known->add(who.slot, checker::tick(who.slot));
        item.known = known;
    }
}

/* CUDA promises no atomic copies. So when the host reads a word, its upper half comes again after
 * the kernels have had a turn. */
void device::tear(const work &item)
{
    const region_ptr *from = item.is_atomic ? find_region(reachable, item.source) : nullptr;
    const region_ptr *to = find_region(reachable, item.dest);
    if (from && item.bytes == 8 && (*from)->is_on_gpu() && !(to && (*to)->is_on_gpu()))
        memcpy(reinterpret_cast<char *>(item.dest) + 4, (*from)->locate(item.source + 4, 4).data,
               4);
}

void device::report_stall()
{
    std::string text = format("probable deadlock: for %u s, which EMULATED_GPU_PATIENCE sets, "
                              "kernels have only waited",
                              config().patience);
    for (running &kernel : kernels) {
        unsigned named = 0;
        for (const running::resident &each : kernel.blocks)
            if (std::string wait = each.threads.describe_wait(); !wait.empty() && named++ < 3)
                text += "\n  " + wait;
        if (uint64_t left = kernel.state.size() - kernel.state.started)
            text += format("\n  %s: %" PRIu64 " blocks find no room on the GPU; launch no more "
                           "than can be resident",
                           kernel.state.describe(0).c_str(), left);
    }
    auto is_held = [](const work_ptr &item) {
        return !item->started &&
               std::all_of(item->after.begin(), item->after.end(), [](auto &w) { return w->done; });
    };
    if (std::any_of(queue.begin(), queue.end(), is_held))
        text += "\n  a stream's work is held up behind another's, whose connection it shares";
    if (!holder.empty())
        text += "\n  " + (holder_site ? checker::describe(holder_site) + ": " : "") + holder +
                " waits for these kernels, and holds up all other calls of CUDA";
    config().check ? die(text) : say(text);
}

void device::serve()
{
    pthread_setname_np(pthread_self(), "emulated-gpu");
    guard held(lock);
    int64_t own_progress = 0, reported = 0;
    for (unsigned idle = 0;;) {
        if (queue.empty()) {
            reachable.clear(), is_awaited = false;
            submitted.wait(held, [&] { return !queue.empty(); });
            own_progress = nanoseconds();
        }
        work_list finished;
        start_ready_work(finished);
        if (reachable != memory)
            reachable = memory;
        cudaError_t failure = sticky;
        held.unlock();
        round = {};
        try {
            checker::turn ours;
            for (const work_ptr &item : failure ? work_list{} : finished)
                transfer(*item);
            for (running &kernel : kernels)
                start_blocks(kernel), run_blocks(kernel);
            for (const work_ptr &item : failure ? work_list{} : finished)
                tear(*item);
            if (round.progress)
                checker::last_progress() = nanoseconds();
        } catch (const error &fault) {
            config().check ? die(fault.text) : say(fault.text);
            failure = fault.code;
        }
        held.lock();
        sticky = failure, instructions += round.instructions;
        kernels.remove_if([&](running &kernel) {
            if (!sticky && kernel.state.finished < kernel.state.size())
                return false;
            if (config().check)
                kernel.item->known = std::make_shared<clock>(std::move(kernel.state.after));
            return finished.push_back(kernel.item), true;
        });
        for (const work_ptr &item : finished)
            finish(*item);

        int64_t now = nanoseconds(), since = std::max(own_progress, checker::last_progress());
        if (round.progress || !finished.empty()) {
            idle = 0, own_progress = now;
        } else if (round.waiting && config().patience && since != reported &&
                   now - since > int64_t{config().patience} * 1000000000) {
            report_stall(), reported = since;
        } else if (round.waiting || kernels.empty()) {
            /* What is awaited comes from another thread or process, which may need the core. */
            if (++idle > 16)
                submitted.wait_for(held, std::chrono::microseconds(std::min(idle, 1000U)));
            else
                held.unlock(), sched_yield(), held.lock();
        }
    }
}
} // namespace emulator
