/* Not for programs: the records of <isomem/moe.cuh>, and the kernel that makes a routing.
 *
 * Tokens and sums take the ways that they take between CPUs, and are added in the same order, so
 * the bits are the same. A token's PE is its home. A home has a relay on each machine, and is its
 * own on its own. All PEs learn all choices. Rows then move a window of tokens at a time, through a
 * symmetric stage that has a lane for each home and one for each machine. A warp takes a token. */
#ifndef ISOMEM_CUDA_MOE_ROUTE_CUH
#define ISOMEM_CUDA_MOE_ROUTE_CUH

#include <isomem/moe.h>
#include <shmemx_device.cuh>

namespace shmemx::detail::moe
{
constexpr unsigned threads = 256, warp_size = 32, all_lanes = ~0U;
/* A warp counts and places so many choices. */
constexpr size_t chunk = 512;

struct expert {
    int member, local; /* `local` is -1 unless it is on this PE */
};

struct member {
    int machine;
    int relay_here; /* its relay on this PE's machine */
    int our_relay;  /* this PE's relay on its machine */
};

struct choice {
    int expert;
    float weight;
};

/* All pointers are to GPU memory. */
struct layer {
    view job;
    team pes;
    int me, machines, expert_count, local_count, top, alignment;
    bool is_flat;
    size_t tokens, rows; /* the capacity */
    size_t stage_bytes;
    uint64_t hash;
    const expert *experts;
    const member *members;
    /* These are symmetric. */
    uint64_t *signatures, *token_counts; /* by member */
    choice *choices;                     /* by home, token and slot */
    char *stage;
};

/* The host cannot know these, as a graph may route again at any time. */
struct sizes {
    size_t rows, tokens; /* of this PE */
    size_t longest;      /* the most tokens that any home has */
};

/* A routing's. */
struct tables {
    sizes *size;
    int64_t *rows, *counts, *starts; /* only the program reads these after the route */
    int *experts, *slots;
    float *weights;
    /* By home, token and slot: the expert's member, and its row if that is here; or else -1. Of a
     * flat token, only the first slot that is here has the row. */
    int *hosts, *places;
    int *offsets; /* by chunk and group */
};

ISOMEM_DEVICE size_t warp_index() { return grid::rank() / warp_size; }
ISOMEM_DEVICE size_t warp_count() { return grid::size() / warp_size; }
ISOMEM_DEVICE int pe_of(const layer &moe, int member) { return member_pe(moe.pes, member); }

ISOMEM_DEVICE size_t index_of(const layer &moe, int home, size_t token, unsigned slot)
{
    return (size_t(home) * moe.tokens + token) * size_t(moe.top) + slot;
}

/* These two return false in a failed instance, whose tables may hold anything. */
ISOMEM_DEVICE bool is_sound(const layer &moe) { return !__syncthreads_or(status(moe.job, false)); }

ISOMEM_DEVICE bool meet_all(const layer &moe, team pes, const char *call)
{
    shmemx_device::barrier<grid>(moe.job, pes, call);
    return is_sound(moe);
}

/* A kernel's first barrier, at which each member compares its call with those of all others, before
 * it reads what they should have sent. The number of barriers that two have shared is added, so an
 * old signature is wrong. */
ISOMEM_DEVICE bool agree(const layer &moe, uint64_t signature, const char *call)
{
    for (size_t i = grid::rank() + 1; i < size_t(moe.pes.size); i += grid::size()) {
        int pe = pe_of(moe, moe.me + int(i));
        shmemx_device::p(moe.job, moe.signatures + moe.me,
                         signature + load(&moe.job->entered[pe]) + 1, pe, call);
    }
    if (!meet_all(moe, moe.pes, call))
        return false;
    for (int member = int(block::rank()); member < moe.pes.size; member += threads) {
        int pe = pe_of(moe, member);
        if (member != moe.me && moe.signatures[member] != signature + load(&moe.job->entered[pe]))
            expire(moe.job, ISOMEM_CUDA_OTHER_ROUTING, call, pe);
    }
    return is_sound(moe);
}

/* For one block. The program's kernels go on in a failed instance, and must find no rows. */
ISOMEM_DEVICE void show_no_rows(const layer &moe, const tables &routing)
{
    for (int local = int(block::rank()); local <= moe.local_count; local += threads)
        routing.counts[local] = routing.starts[local] = 0;
    if (block::rank() == 0)
        *routing.rows = 0;
}

/* ---- Route ---- */

struct route_call {
    const int64_t *experts;
    const float *weights;
    size_t tokens;
    uint64_t signature;
};

ISOMEM_DEVICE void share_choices(const layer &moe, route_call what, const char *call)
{
    size_t count = what.tokens * size_t(moe.top);
    for (size_t first = warp_index() * chunk; first < count; first += warp_count() * chunk) {
        size_t length = count - first < chunk ? count - first : chunk;
        choice *own = moe.choices + index_of(moe, moe.me, 0, 0) + first;
        for (size_t i = warp::rank(); i < length; i += warp_size) {
            int64_t expert = what.experts[first + i];
            if (expert < SHMEMX_NO_EXPERT || expert >= moe.expert_count)
                expire(moe.job, ISOMEM_CUDA_BAD_EXPERT, call, moe.expert_count,
                       reinterpret_cast<void *>((first + i) % size_t(moe.top)),
                       (first + i) / size_t(moe.top), uint64_t(expert));
            own[i] = {int(expert), what.weights ? what.weights[first + i] : 1};
        }
        for (int distance = 1; distance < moe.pes.size; distance++)
            shmemx_device::put<warp>(moe.job, own, own, length, pe_of(moe, moe.me + distance),
                                     call);
    }
    for (size_t member = grid::rank(); member < size_t(moe.pes.size); member += grid::size())
        shmemx_device::p(moe.job, moe.token_counts + moe.me, what.tokens, pe_of(moe, int(member)),
                         call);
}

/* One of the choices of all homes, each of which is taken to have `longest` tokens. */
struct entry {
    size_t index;
    unsigned slot;
    expert chosen; /* on no member if the slot is unused */
    int group;     /* in which it has a row here, or -1 */
    bool exists;
};

ISOMEM_DEVICE expert expert_at(const layer &moe, size_t index)
{
    int chosen = moe.choices[index].expert;
    return chosen < 0 ? expert{-1, -1} : moe.experts[chosen];
}

ISOMEM_DEVICE entry entry_at(const layer &moe, size_t longest, size_t number)
{
    size_t each = longest * size_t(moe.top), home = number / each,
           token = number % each / size_t(moe.top);
    auto slot = unsigned(number % size_t(moe.top));
    entry found{
        index_of(moe, int(home), token, slot), slot, {-1, -1}, -1, home < size_t(moe.pes.size)};
    if (!found.exists || token >= moe.token_counts[home])
        return found;
    found.chosen = expert_at(moe, found.index);
    found.group = moe.is_flat && found.chosen.local > 0 ? 0 : found.chosen.local;
    for (unsigned before = 1; moe.is_flat && before <= slot; before++)
        found.group = expert_at(moe, found.index - before).local < 0 ? found.group : -1;
    return found;
}

ISOMEM_DEVICE int group_count(const layer &moe) { return moe.is_flat ? 1 : moe.local_count; }

ISOMEM_DEVICE void count_chunk(const layer &moe, const tables &routing, size_t longest,
                               size_t number)
{
    int *offsets = routing.offsets + number * size_t(group_count(moe));
    for (int group = int(warp::rank()); group < group_count(moe); group += warp_size)
        offsets[group] = 0;
    __syncwarp();
    for (size_t i = warp::rank(); i < chunk; i += warp_size) {
        entry at = entry_at(moe, longest, number * chunk + i);
        if (at.group >= 0)
            atomicAdd(&offsets[at.group], 1);
        if (at.chosen.local >= 0)
            atomicAdd(reinterpret_cast<unsigned long long *>(routing.counts) + at.chosen.local,
                      1ULL);
    }
}

/* For one block: turns the chunks' counts into offsets, and lays out the groups. */
ISOMEM_DEVICE void lay_out(const layer &moe, const tables &routing, size_t chunks, const char *call)
{
    int groups = group_count(moe);
    for (int group = int(block::rank()); group < groups; group += threads) {
        int total = 0;
        for (size_t number = 0; number < chunks; number++) {
            int &offset = routing.offsets[number * size_t(groups) + size_t(group)];
            int count = offset;
            offset = total;
            total += count;
        }
        routing.starts[group + 1] =
            (total + int64_t{moe.alignment} - 1) / moe.alignment * moe.alignment;
    }
    __syncthreads();
    if (block::rank() == 0) {
        routing.starts[0] = 0;
        for (int group = 0; group < groups; group++)
            routing.starts[group + 1] += routing.starts[group];
        size_t rows = routing.size->rows = size_t(*routing.rows = routing.starts[groups]);
        if (rows > moe.rows)
            expire(moe.job, ISOMEM_CUDA_TOO_MANY_ROWS, call, 0, nullptr, rows, moe.rows);
    }
    if (!is_sound(moe))
        show_no_rows(moe, routing);
}

ISOMEM_DEVICE void enter_row(const layer &moe, const tables &routing, const entry &at, size_t row)
{
    if (!moe.is_flat) {
        routing.experts[row] = at.chosen.local;
        routing.weights[row] = moe.choices[at.index].weight;
        routing.slots[row] = int(at.slot);
    }
    for (size_t slot = 0, top = size_t(moe.top); moe.is_flat && slot < top; slot++) {
        size_t index = at.index - at.slot + slot;
        int local = routing.experts[row * top + slot] = expert_at(moe, index).local;
        routing.weights[row * top + slot] = local < 0 ? 0 : moe.choices[index].weight;
    }
}

ISOMEM_DEVICE void place_chunk(const layer &moe, const tables &routing, size_t longest,
                               size_t number)
{
    int *offsets = routing.offsets + number * size_t(group_count(moe));
    for (size_t i = warp::rank(); i < chunk; i += warp_size) {
        entry at = entry_at(moe, longest, number * chunk + i);
        unsigned alike = __match_any_sync(all_lanes, unsigned(at.group));
        int before = __popc(alike & ((1U << warp::rank()) - 1));
        int row = at.group < 0 ? -1 : int(routing.starts[at.group]) + offsets[at.group] + before;
        __syncwarp();
        if (row >= 0 && !before)
            offsets[at.group] += __popc(alike);
        __syncwarp();
        if (at.exists) {
            routing.hosts[at.index] = at.chosen.member;
            routing.places[at.index] = row;
        }
        if (row >= 0)
            enter_row(moe, routing, at, size_t(row));
    }
}

static __global__ void __launch_bounds__(threads) route(layer moe, tables routing, route_call what)
{
    const char *call = "shmemx_cuda_moe_route";
    team alone{moe.job->pe, 1, 1};
    share_choices(moe, what, call);
    for (size_t local = grid::rank(); local < size_t(moe.local_count); local += grid::size())
        routing.counts[local] = 0;
    if (!agree(moe, what.signature, call))
        return;
    size_t longest = 0;
    for (int home = 0; home < moe.pes.size; home++)
        longest = moe.token_counts[home] > longest ? moe.token_counts[home] : longest;
    size_t chunks = (size_t(moe.pes.size) * longest * size_t(moe.top) + chunk - 1) / chunk;
    for (size_t number = warp_index(); number < chunks; number += warp_count())
        count_chunk(moe, routing, longest, number);
    if (!meet_all(moe, alone, call))
        return;
    if (grid::block_index() == 0)
        lay_out(moe, routing, chunks, call);
    if (!meet_all(moe, alone, call))
        return;
    if (grid::rank() == 0)
        routing.size->longest = longest, routing.size->tokens = what.tokens;
    for (size_t number = warp_index(); number < chunks; number += warp_count())
        place_chunk(moe, routing, longest, number);
    for (size_t local = warp_index(); !moe.is_flat && local < size_t(moe.local_count);
         local += warp_count())
        for (int64_t row = routing.starts[local] + routing.counts[local] + warp::rank();
             row < routing.starts[local + 1]; row += warp_size)
            routing.experts[row] = SHMEMX_NO_EXPERT, routing.weights[row] = 0,
            routing.slots[row] = 0;
    meet_all(moe, moe.pes, call);
}
} // namespace shmemx::detail::moe

#endif
