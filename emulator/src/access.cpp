/* Loads, stores, atomics and fences. */
#include "grid.hpp"

#include <algorithm>
#include <cinttypes>

namespace emulator
{
static access_target locate_shared(block &own, uint64_t address, size_t bytes)
{
    const ptx_module &code = *own.owner.plan.kernel->home;
    auto number = uint32_t(address) >> shared_offset_bits;
    size_t offset = address % (1 << shared_offset_bits);
    size_t size = number == dynamic_array            ? own.owner.plan.dynamic_bytes
                  : number < code.array_bytes.size() ? code.array_bytes[number]
                                                     : 0;
    if (offset + bytes > size)
        fail(cudaErrorIllegalAddress,
             "%zu bytes at offset %zu lie outside a shared array of %zu bytes; check the index%s",
             bytes, offset, size, number == dynamic_array ? ", and the launch's size" : "");
    block::array *&array = own.by_number[number];
    if (!array) {
        array = &own.arrays[number];
        array->data.assign(size / 8 + 1, 0xa5a5a5a5a5a5a5a5);
        array->cells.resize(own.checks ? size / 8 + 1 : 0);
    }
    return {reinterpret_cast<char *>(array->data.data()) + offset,
            own.checks ? array->cells.data() : nullptr, offset, number, false};
}

access_target locate(thread &t, uint64_t address, size_t bytes)
{
    if (address & (bytes - 1))
        fail(cudaErrorMisalignedAddress, "0x%" PRIx64 " is not aligned for an access of %zu bytes",
             address, bytes);
    if (address >> 56 == local_window >> 56) {
        if (address - local_window + bytes > t.stack.size())
            fail(cudaErrorIllegalAddress, "an access lies outside the thread's local memory");
        return {&t.stack[address - local_window], nullptr, 0, 0, false};
    }
    block &own = *t.owner;
    if (address >> 56 == shared_window >> 56)
        return locate_shared(own, address, bytes);
    if (!own.recent || !own.recent->holds(address)) {
        const region_ptr *found = find_region(own.owner.memory, address);
        for (size_t back = 1; !found && back <= 4096; back *= 2)
            found = find_region(own.owner.memory, address - back);
        if (!found || (!(*found)->holds(address) && (*found)->kind == region::registered))
            fail(cudaErrorIllegalAddress,
                 "0x%" PRIx64 " is not memory that the GPU reaches: it is null, freed, or the "
                 "host's; use GPU memory or pinned memory",
                 address);
        own.recent = found->get();
    }
    return own.recent->locate(address, bytes);
}

namespace
{
void note(thread &t, const instruction &i, const access_target &at, size_t bytes, bool reads,
          bool writes, bool changes_nothing = false)
{
    checker::note(
        t.past, at,
        {bytes, t.owner->owner.site_id(t.site(i)), i.reach, reads, writes, changes_nothing});
}

void before_atomic_store(thread &t, const instruction &i, const access_target &at)
{
    if (i.releases)
        t.past.release(i.reach);
    checker::publish(t.past, at, i.reach);
}

const instruction *after_atomic_load(thread &t, const instruction &i, const access_target &at,
                                     thread::poll found, bool changed)
{
    if (at.cells) {
        checker::observe(t.past, at, i.reach);
        if (i.acquires)
            t.past.acquire(i.reach);
    }
    thread::poll *seen = std::find_if(std::begin(t.seen), std::end(t.seen), [&](auto &earlier) {
        return earlier.address == found.address;
    });
    if (seen == std::end(t.seen))
        return t.seen[t.words_seen++ % std::size(t.seen)] = found, &i + 1;
    if (changed || seen->value != found.value)
        return *seen = found, &i + 1;
    /* What the library reads on the side does not displace the word that the same line awaits. */
    if (i.site || !t.awaited.address || t.awaited_site != t.outer_site)
        t.awaited = found, t.awaited_site = t.site(i);
    return t.pause(i);
}

/* The mode is the length of the vector. */
template <class T> const instruction *load(thread &t, const instruction &i)
{
    uint64_t address = t.bits(i, i.mode);
    access_target at = locate(t, address, sizeof(T) * i.mode);
    if (at.cells)
        note(t, i, at, sizeof(T) * i.mode, true, false);
    for (unsigned n = 0; n < i.mode; n++)
        t.set(i, __atomic_load_n(reinterpret_cast<T *>(at.data) + n, __ATOMIC_ACQUIRE), n);
    if (i.reach == plain || !at.identity)
        return &i + 1;
    return after_atomic_load(t, i, at, {address, t.r[i.reg[0]]}, false);
}

template <class T> const instruction *store(thread &t, const instruction &i)
{
    access_target at = locate(t, t.bits(i, 0), sizeof(T) * i.mode);
    auto *words = reinterpret_cast<T *>(at.data);
    bool changes = false;
    for (unsigned n = 0; n < i.mode; n++)
        changes |= words[n] != t.get<T>(i, n + 1);
    if (at.cells) {
        note(t, i, at, sizeof(T) * i.mode, false, true, !changes);
        if (i.reach != plain)
            before_atomic_store(t, i, at);
    }
    for (unsigned n = 0; n < i.mode; n++)
        __atomic_store_n(words + n, t.get<T>(i, n + 1), __ATOMIC_RELEASE);
    t.owner->owner.round.progress |= changes && at.identity;
    return &i + 1;
}

/* Outside shared memory, a GPU's atomic sum of floats flushes subnormal numbers to zero. */
template <class T> T add_reals(T old, T value, bool is_shared)
{
    using real = std::conditional_t<sizeof(T) == 8, double, float>;
    auto flush = [=](T bits) {
        return sizeof(T) == 4 && !is_shared && !(bits & 0x7f800000) ? T(bits & 0x80000000) : bits;
    };
    return flush(bit_cast<T>(bit_cast<real>(flush(old)) + bit_cast<real>(flush(value))));
}

/* The modes are in the order of decode_atomic()'s list. */
template <class T> T combine(unsigned mode, T old, T value, T other, bool is_shared)
{
    switch (mode) {
    case 0: return T(uint64_t(old) + uint64_t(value));
    case 1: return value;
    case 2: return old == value ? other : old;
    case 3: return std::min(old, value);
    case 4: return std::max(old, value);
    case 5: return old & value;
    case 6: return old | value;
    case 7: return old ^ value;
    case 8: return old >= value ? 0 : old + 1;
    case 9: return !old || old > value ? value : old - 1;
    default: return add_reals(old, value, is_shared);
    }
}

template <class T> const instruction *atomic(thread &t, const instruction &i)
{
    uint64_t address = t.bits(i, 1);
    access_target at = locate(t, address, sizeof(T));
    if (at.cells) {
        note(t, i, at, sizeof(T), true, true);
        before_atomic_store(t, i, at);
    }
    auto *word = reinterpret_cast<T *>(at.data);
    bool is_shared = address >> 56 == shared_window >> 56;
    T old = __atomic_load_n(word, __ATOMIC_RELAXED), value;
    do
        value = combine(i.mode, old, t.get<T>(i, 2), t.get<T>(i, 3), is_shared);
    while (
        !__atomic_compare_exchange_n(word, &old, value, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    t.set(i, old);
    /* A waiting thread takes and gives back a lock of the library's, which is no progress. */
    bool is_lock = !i.site && i.mode == 1 && i.reach == gpu_scope;
    t.owner->owner.round.progress |= value != old && !is_lock;
    return after_atomic_load(t, i, at, {address, uint64_t(old)}, value != old);
}

const instruction *fence(thread &t, const instruction &i)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (t.owner->checks)
        t.past.acquire(i.reach), t.past.release(i.reach);
    return &i + 1;
}

template <class T> handler choose(const std::string &name)
{
    return name == "ld" ? load<T> : name == "st" ? store<T> : atomic<T>;
}

bool decode_atomic(const opcode &op, instruction &step)
{
    int mode = op.pick({"add", "exch", "cas", "min", "max", "and", "or", "xor", "inc", "dec"});
    step.mode = uint8_t(mode == 0 && op.parts.back()[0] == 'f' ? 10 : mode);
    if (op.parts[0] == "red") {
        step.reg[2] = step.reg[1], step.add[2] = step.add[1];
        step.reg[1] = step.reg[0], step.add[1] = step.add[0];
        step.reg[0] = sink_register;
    }
    return mode >= 0;
}
} // namespace

handler decode_access(const opcode &op, instruction &step)
{
    const std::string &name = op.parts[0];
    bool is_fence = name == "fence" || name == "membar",
         is_atomic = name == "atom" || name == "red";
    if (!is_fence && !is_atomic && name != "ld" && name != "st")
        return nullptr;
    int named = op.pick({"cta", "gpu", "sys", "volatile", "gl"});
    static constexpr scope scopes[] = {block_scope, gpu_scope, system_scope, system_scope,
                                       gpu_scope};
    step.reach = named >= 0 ? scopes[named] : is_atomic ? gpu_scope : plain;
    if (is_fence)
        return named >= 0 ? fence : nullptr;
    step.acquires = op.pick({"acquire", "acq_rel"}) >= 0;
    step.releases = op.pick({"release", "acq_rel"}) >= 0;
    step.mode = op.has("v4") ? 4 : op.has("v2") ? 2 : 1;
    if (is_atomic ? !decode_atomic(op, step) : step.count != step.mode + 1)
        return nullptr;
    step.add[name == "ld" ? step.mode : is_atomic] += op.has("shared") ? shared_window
                                                      : op.pick({"local", "param"}) >= 0
                                                          ? local_window
                                                          : 0;
    switch (op.pick({"s8", "s16", "s32", "s64", "u8", "b8", "u16", "b16", "u32", "b32", "f32",
                     "u64", "b64", "f64"})) {
    case 0: return choose<int8_t>(name);
    case 1: return choose<int16_t>(name);
    case 2: return choose<int32_t>(name);
    case 3: return choose<int64_t>(name);
    case 4 ... 5: return choose<uint8_t>(name);
    case 6 ... 7: return choose<uint16_t>(name);
    case 8 ... 10: return choose<uint32_t>(name);
    case 11 ... 13: return choose<uint64_t>(name);
    default: return nullptr;
    }
}
} // namespace emulator
