/* Blocks and their threads: branches, calls, barriers and the functions of a warp. */
#include "grid.hpp"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <emulator/math_list.h>

namespace emulator
{
constexpr unsigned turn_length = 4096, deepest_call = 1024;

uint32_t grid::site_id(uint32_t site) const
{
    ptx_module &code = *plan.kernel->home;
    if (!site)
        return host_site;
    if (code.site_ids.empty())
        code.site_ids.resize(code.sites.size());
    return code.site_ids[site] ?: (code.site_ids[site] = checker::intern(code.sites[site]));
}

std::string grid::describe(uint32_t site) const
{
    return site        ? plan.kernel->home->sites[site]
           : host_site ? checker::describe(host_site)
                       : plan.kernel->name;
}

void thread::enter(const function &callee, size_t first_register)
{
    size_t base = (stack.size() + 15) / 16 * 16;
    stack.resize(base + callee.frame_bytes, char(0xa5));
    registers.resize(std::max(registers.size(), first_register + callee.registers));
    r = &registers[first_register];
    r[zero_register] = 0, r[frame_register] = base;
    running = &callee, pc = callee.code.data();
}

const instruction *thread::pause(const instruction &i)
{
    pc = &i + 1;
    owner->owner.round.waiting = true;
    owner->runnable.push_back(this);
    return nullptr;
}

block::block(grid &of, uint64_t block_index, uint32_t own_slot)
    : owner(of), index(block_index), slot(own_slot), checks(config().check),
      threads(size_t{of.plan.threads.x} * of.plan.threads.y * of.plan.threads.z),
      alive(threads.size()), by_number(of.plan.kernel->home->array_bytes.size())
{
    uint32_t time = checks ? checker::occupy(slot, int64_t(index)) : 0;
    for (thread &t : threads) {
        t.owner = this, t.rank = uint32_t(&t - threads.data());
        t.enter(*of.plan.kernel, 0);
        std::copy(of.plan.parameters.begin(), of.plan.parameters.end(), t.stack.begin());
        if (checks)
            t.past.start(slot, t.rank, time, of.before);
        runnable.push_back(&t);
    }
}

std::string block::name(const thread &t) const
{
    return format("block %" PRIu64 ", thread %u", index, t.rank);
}

std::string block::describe_wait() const
{
    for (const thread *t : runnable)
        if (t->awaited.address)
            return format("%s: %s waits for the word at 0x%" PRIx64 ", which stays %" PRIu64,
                          owner.describe(t->awaited_site).c_str(), name(*t).c_str(),
                          t->awaited.address, t->awaited.value);
    return "";
}

static void report_deadlock(const block &own)
{
    std::string text = "deadlock, as these threads of a block wait for each other; all that a "
                       "barrier or a mask names must make the same call";
    const instruction *last = nullptr;
    for (const thread &t : own.threads)
        if (t.state != thread::exited && t.pc != last)
            text += "\n  " + own.owner.describe(t.site(*(last = t.pc))) + ": " + own.name(t);
    throw error{cudaErrorLaunchFailure, text};
}

void block::run()
{
    batch.clear();
    batch.swap(runnable);
    recent = nullptr;
    size_t count = batch.size(), first = count > 1 ? random_below(unsigned(count)) : 0;
    for (size_t n = 0; n < count; n++) {
        thread &t = *batch[(first + n) % count];
        const instruction *pc = t.pc;
        unsigned left = turn_length;
        try {
            for (; pc && left; left--)
                pc = pc->run(t, *pc);
        } catch (error &fault) {
            fault.text = owner.describe(t.site(*pc)) + ": " + name(t) + ": " + fault.text;
            throw;
        }
        owner.round.instructions += turn_length - left;
        if (pc)
            t.pc = pc, runnable.push_back(&t), owner.round.progress = true;
    }
    auto at_grid = [](const thread &t) { return t.state == thread::at_grid; };
    if (count && alive && runnable.empty() && std::none_of(threads.begin(), threads.end(), at_grid))
        report_deadlock(*this);
}

const instruction *run_branch(thread &t, const instruction &i)
{
    return (t.r[i.reg[0]] & 1) != i.mode ? bit_cast<const instruction *>(i.add[1]) : &i + 1;
}

static const call &call_of(const instruction &i) { return *bit_cast<const call *>(i.add[1]); }

const instruction *run_call(thread &t, const instruction &i)
{
    const auto *callee = t.get<const function *>(i, 0);
    const auto &all = t.running->home->functions;
    if (i.reg[0] &&
        std::none_of(all.begin(), all.end(), [=](auto &f) { return &f.second == callee; }))
        fail(cudaErrorLaunchFailure, "%p is not a function of this file's kernels", (void *)callee);
    if (t.frames.size() == deepest_call)
        fail(cudaErrorLaunchFailure, "the stack overflows after %u calls", deepest_call);
    size_t base = t.r[frame_register], first = size_t(t.r - t.registers.data());
    t.frames.push_back({&i, t.running, first, t.outer_site});
    t.outer_site = t.site(i);
    t.enter(*callee, first + t.running->registers);
    for (size_t n = 0; n < std::min(callee->parameters.size(), call_of(i).arguments.size()); n++)
        memcpy(&t.stack[t.r[frame_register] + callee->parameters[n].offset],
               &t.stack[base + call_of(i).arguments[n].offset], callee->parameters[n].bytes);
    return t.pc;
}

namespace
{
void wake(thread &t)
{
    t.state = thread::ready, t.pc++;
    t.owner->runnable.push_back(&t);
}

/* Each learns what the others know and have done. As on real GPUs, a fence on one side of the
 * barrier serves an atomic of another thread on the other side. */
void share_clocks(const std::vector<thread *> &all, clock known)
{
    actor merged{};
    const clock *last = nullptr;
    for (thread *t : all) {
        if (t->past.known.get() != last)
            known.add(*(last = t->past.known.get()));
        for (int level = 0; level < 3; level++)
            merged.pending[level] = join(merged.pending[level], t->past.pending[level]);
    }
    for (int level = 0; level < 3; level++) {
        clock released;
        bool differs = false;
        last = nullptr;
        for (thread *t : all) {
            const auto &own = t->past.released[level];
            differs |= own.time || own.known != all[0]->past.released[level].known;
        }
        for (size_t n = 0; differs && n < all.size(); n++) {
            const actor &each = all[n]->past;
            if (each.released[level].known.get() != last)
                released.add(*(last = each.released[level].known.get()));
            if (each.released[level].time)
                released.add({uint16_t(each.slot), uint16_t(each.rank / 32), 1U << each.rank % 32,
                              each.released[level].time});
        }
        merged.released[level].known =
            differs ? std::make_shared<clock>(released) : all[0]->past.released[level].known;
    }
    merged.known = std::make_shared<clock>(std::move(known));
    for (thread *t : all) {
        t->past.known = merged.known;
        std::copy_n(merged.pending, 3, t->past.pending);
        std::copy_n(merged.released, 3, t->past.released);
    }
}

/* The modes count, or take the "and" or the "or" of, the third operand. */
void try_barrier(block &own)
{
    if (!own.alive || own.at_barrier.size() < own.alive)
        return;
    size_t holding = 0;
    for (thread *t : own.at_barrier)
        holding += t->bits(*t->pc, 2) & 1;
    if (own.checks) {
        clock known;
        known.add(own.slot, checker::tick(own.slot));
        share_clocks(own.at_barrier, known);
    }
    for (thread *t : own.at_barrier) {
        if (unsigned mode = t->pc->mode)
            t->set(*t->pc, mode == 1 ? holding : mode == 2 ? holding == own.alive : holding > 0);
        wake(*t);
    }
    own.at_barrier.clear();
}

const instruction *barrier(thread &t, const instruction &i)
{
    t.pc = &i, t.state = thread::at_barrier;
    t.owner->at_barrier.push_back(&t);
    try_barrier(*t.owner);
    return nullptr;
}

/* One thread of each block comes here, between two barriers of its block. */
const instruction *grid_barrier(thread &t, const instruction &i)
{
    grid &all = t.owner->owner;
    if (!all.plan.is_cooperative)
        fail(cudaErrorLaunchFailure, "a grid can sync only in a cooperative launch");
    t.pc = &i, t.state = thread::at_grid;
    all.at_grid.push_back(&t);
    if (all.at_grid.size() < all.size())
        return nullptr;
    if (t.owner->checks)
        share_clocks(all.at_grid, {});
    for (thread *each : all.at_grid)
        wake(*each);
    all.at_grid.clear();
    return nullptr;
}

/* In the order of decode_warp_call()'s list. */
enum {
    meet,
    up,
    down,
    butterfly,
    indexed,
    ballot,
    match,
    sum,
    all_of,
    any_of,
    parity,
    least,
    most
};
constexpr unsigned is_signed = 16;

uint32_t mask_of(const thread &t) { return t.get<uint32_t>(*t.pc, t.pc->count - 1); }

uint32_t shuffle(const thread &t, const thread *warp, uint32_t present)
{
    const instruction &i = *t.pc;
    int lane = int(t.rank % 32), step = t.get<int>(i, 2) & 31, limits = t.get<int>(i, 3);
    int segment = limits >> 8 & 31, bound = (lane & segment) | (limits & 31 & ~segment);
    int from = i.mode == up          ? lane - step
               : i.mode == down      ? lane + step
               : i.mode == butterfly ? lane ^ step
                                     : (lane & segment) | (step & ~segment);
    from = (i.mode == up ? from >= bound : from <= bound) ? from : lane;
    return present >> from & 1 ? warp[from].get<uint32_t>(*warp[from].pc, 1) : 0xa5a5a5a5;
}

uint32_t warp_result(const thread &t, const std::vector<thread *> &all)
{
    unsigned mode = t.pc->mode % is_signed;
    uint32_t own = t.get<uint32_t>(*t.pc, 1), flip = t.pc->mode & is_signed ? 1U << 31 : 0;
    uint32_t result = mode >= all_of && mode != parity ? own : 0;
    for (const thread *other : all) {
        uint32_t value = other->get<uint32_t>(*other->pc, 1), lane = other->rank % 32;
        switch (mode) {
        case ballot: result |= (value & 1) << lane; break;
        case match: result |= uint32_t(value == own) << lane; break;
        case sum: result += value; break;
        case all_of: result &= value; break;
        case any_of: result |= value; break;
        case parity: result ^= value; break;
        case least: result = std::min(result ^ flip, value ^ flip) ^ flip; break;
        default: result = std::max(result ^ flip, value ^ flip) ^ flip; break;
        }
    }
    return result;
}

void try_warp_call(thread &t)
{
    block &own = *t.owner;
    uint32_t first = t.rank / 32 * 32, mask = mask_of(t), present = 0, results[32] = {};
    thread *warp = &own.threads[first];
    for (uint32_t lane = 0; lane < 32 && first + lane < own.threads.size(); lane++) {
        if (!(mask >> lane & 1) || warp[lane].state == thread::exited)
            continue;
        if (warp[lane].state != thread::in_warp_call || mask_of(warp[lane]) != mask ||
            warp[lane].pc->mode != t.pc->mode)
            return;
        present |= 1U << lane;
    }
    std::vector<thread *> all;
    for (uint32_t rest = present; rest; rest &= rest - 1)
        all.push_back(&warp[__builtin_ctz(rest)]);
    unsigned mode = t.pc->mode;
    if (mode == meet && own.checks) {
        clock known;
        known.add({uint16_t(own.slot), uint16_t(first / 32), present, checker::tick(own.slot)});
        share_clocks(all, known);
    }
    for (size_t n = 0; mode != meet && n < all.size(); n++)
        results[n] = mode <= indexed ? shuffle(*all[n], warp, present) : warp_result(*all[n], all);
    for (size_t n = 0; n < all.size(); n++) {
        if (mode != meet)
            all[n]->set(*all[n]->pc, results[n]);
        wake(*all[n]);
    }
}

const instruction *warp_call(thread &t, const instruction &i)
{
    t.pc = &i, t.state = thread::in_warp_call;
    if (!(mask_of(t) >> t.rank % 32 & 1))
        fail(cudaErrorLaunchFailure, "the mask 0x%x leaves out the calling lane", mask_of(t));
    try_warp_call(t);
    return nullptr;
}

const instruction *leave(thread &t, const instruction &)
{
    block &own = *t.owner;
    t.state = thread::exited, own.alive--, own.owner.round.progress = true;
    try_barrier(own);
    for (size_t n = t.rank / 32 * 32, end = std::min(n + 32, own.threads.size()); n < end; n++)
        if (own.threads[n].state == thread::in_warp_call)
            try_warp_call(own.threads[n]);
    if (own.alive || !own.checks)
        return nullptr;
    /* The end of a kernel is a fence. */
    const clock *last = nullptr;
    for (thread &each : own.threads) {
        if (each.past.known.get() != last)
            own.owner.after.add(*(last = each.past.known.get()));
        for (const clock_ptr &pending : each.past.pending)
            if (pending)
                own.owner.after.add(*pending);
    }
    own.owner.after.add(own.slot, checker::tick(own.slot));
    return nullptr;
}

const instruction *go_back(thread &t, const instruction &i)
{
    if (t.frames.empty())
        return leave(t, i);
    stack_frame back = t.frames.back();
    t.frames.pop_back();
    const char *result = t.stack.data() + t.r[frame_register] + t.running->result.offset;
    t.r = &t.registers[back.registers];
    extent to = call_of(*back.from).result;
    memcpy(t.stack.data() + t.r[frame_register] + to.offset, result, to.bytes);
    t.running = back.caller, t.outer_site = back.outer_site;
    t.stack.resize(t.r[frame_register] + t.running->frame_bytes);
    return back.from + 1;
}

const instruction *special(thread &t, const instruction &i)
{
    const launch &plan = t.owner->owner.plan;
    dim3 size = i.mode < 6 ? plan.threads : plan.blocks;
    uint64_t index = i.mode < 6 ? t.rank : t.owner->index;
    uint64_t values[] = {
        index % size.x, index / size.x % size.y, index / size.x / size.y, size.x, size.y, size.z};
    return t.set(i, i.mode < 12    ? values[i.mode % 6]
                    : i.mode == 12 ? t.rank % 32
                    : i.mode == 13 ? t.rank / 32
                                   : uint64_t(nanoseconds()));
}

/* ---- The functions that the emulator supplies ---- */

template <class T> T argument(thread &t, const instruction &i, size_t n)
{
    T value;
    memcpy(&value, &t.stack[t.r[frame_register] + call_of(i).arguments.at(n).offset], sizeof value);
    return value;
}

template <class T> const instruction *give(thread &t, const instruction &i, T value)
{
    memcpy(&t.stack[t.r[frame_register] + call_of(i).result.offset], &value, sizeof value);
    return &i + 1;
}

std::string string_at(thread &t, uint64_t address)
{
    std::string text;
    while (char letter = *locate(t, address++, 1).data)
        text += letter;
    return text;
}

const instruction *print(thread &t, const instruction &i)
{
    std::string pattern = string_at(t, argument<uint64_t>(t, i, 0)), text;
    auto next = argument<uint64_t>(t, i, 1);
    int count = 0;
    for (const char *at = pattern.c_str(); *at; at++) {
        size_t length = *at == '%' ? 1 + strspn(at + 1, "-+ #0123456789.hljzt") : 0;
        if (!length || !at[length] || !strchr("diouxXcspaefgAEFG", at[length])) {
            text += *at;
            at += length == 1 && at[1] == '%';
            continue;
        }
        std::string conversion(at, length + 1);
        at += length, count++;
        size_t bytes = strpbrk(conversion.c_str(), "ljztspaefgAEFG") ? 8 : 4;
        uint64_t value = 0;
        next = (next + bytes - 1) / bytes * bytes + bytes;
        memcpy(&value, locate(t, next - bytes, bytes).data, bytes);
        text += *at == 's'
                    ? format(conversion.c_str(), value ? string_at(t, value).c_str() : "(null)")
                : strchr("aefgAEFG", *at) ? format(conversion.c_str(), bit_cast<double>(value))
                                          : format(conversion.c_str(), value);
    }
    fwrite(text.data(), 1, text.size(), stdout);
    return give(t, i, count);
}

const instruction *assertion(thread &t, const instruction &i)
{
    fail(cudaErrorAssert, "the assertion failed: %s",
         string_at(t, argument<uint64_t>(t, i, 0)).c_str());
}

template <class T, T (*Function)(T)> const instruction *unary(thread &t, const instruction &i)
{
    return give(t, i, Function(argument<T>(t, i, 0)));
}

template <class T, T (*Function)(T, T)> const instruction *binary(thread &t, const instruction &i)
{
    return give(t, i, Function(argument<T>(t, i, 0), argument<T>(t, i, 1)));
}

handler decode_warp_call(const opcode &op, instruction &step)
{
    int mode = op.pick({"warp", "up", "down", "bfly", "idx", "ballot", "match", "add", "and", "or",
                        "xor", "min", "max"});
    step.mode = uint8_t(mode + (op.has("s32") ? is_signed : 0));
    bool fits = step.count == (mode == meet ? 1 : mode <= indexed ? 5 : 3);
    return mode >= 0 && fits && op.has("sync") && op.pick({"all", "b64"}) < 0 ? warp_call : nullptr;
}
} // namespace

bool decode_special(const std::string &name, instruction &made)
{
    int mode = opcode{{name}}.pick({"%tid.x", "%tid.y", "%tid.z", "%ntid.x", "%ntid.y", "%ntid.z",
                                    "%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y",
                                    "%nctaid.z", "%laneid", "%warpid", "%globaltimer", "%clock64"});
    if (mode >= 0)
        made.run = special, made.mode = uint8_t(mode);
    return mode >= 0;
}

bool decode_builtin(const std::string &name, instruction &made)
{
#define UNARY(n) {#n, unary<double, ::n>}, {#n "f", unary<float, ::n##f>},
#define BINARY(n) {#n, binary<double, ::n>}, {#n "f", binary<float, ::n##f>},
    static constexpr std::pair<const char *, handler> all[] = {{"vprintf", print},
                                                               {"isomem_assert_fail", assertion},
                                                               ISOMEM_EMULATOR_MATH_1(UNARY)
                                                                   ISOMEM_EMULATOR_MATH_2(BINARY)};
    for (auto [known, run] : all)
        if (name == known || name == std::string("isomem_libm_") + known)
            return made.run = run, true;
    return false;
}

handler decode_control(const opcode &op, instruction &step)
{
    const std::string &name = op.parts[0];
    if (name == "ret" || name == "exit")
        return name == "ret" ? go_back : leave;
    if (name == "trap")
        return [](thread &, const instruction &) -> const instruction * {
            fail(cudaErrorLaunchFailure, "the kernel trapped");
        };
    if (name == "nanosleep")
        return [](thread &t, const instruction &i) { return t.pause(i); };
    if (name == "activemask")
        return [](thread &t, const instruction &i) { return t.set(i, 1U << t.rank % 32); };
    if (op.pick({"warp", "shfl", "vote", "match", "redux"}) >= 0)
        return decode_warp_call(op, step);
    if (name != "bar" && name != "barrier")
        return nullptr;
    if (op.has("grid"))
        return grid_barrier;
    step.mode = uint8_t(op.pick({"popc", "and", "or"}) + 1);
    return step.count == (step.mode ? 3 : 1) ? barrier : nullptr;
}
} // namespace emulator
