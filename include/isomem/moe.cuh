/** Dispatch and combine for a mixture of experts, in GPU memory and in the order of a CUDA stream.
 *
 * The layouts and the bits of the results are those of <isomem/moe.h>. Route, dispatch and combine
 * each launch one kernel and wait for nothing, so a CUDA graph can capture them. They are
 * collectives of the layer's team, and a GPU is in one collective at a time. They return 0, or
 * print the reason and return a negative errno. A mistake that only the kernel can see ends the
 * job, or with SHMEMX_INIT_RETURN_ERRORS fails the instance.
 * @file */
#ifndef ISOMEM_MOE_CUH
#define ISOMEM_MOE_CUH

#include <algorithm>
#include <isomem/cuda/moe_combine.cuh>
#include <shmemx_cuda.cuh>
#include <vector>

/** The most experts that one token may choose.
 * @ingroup shmemx_cuda_moe_create */
#define SHMEMX_CUDA_MOE_TOP_MAX 32

/** @brief What a layer has room for.
 *
 * All but `rows` is the same on all PEs of the team.
 * @ingroup shmemx_cuda_moe_create */
typedef struct {
    /** The most tokens that one PE gives in one batch. */
    size_t tokens;
    /** The number of slots of each token, at most SHMEMX_CUDA_MOE_TOP_MAX. */
    int top;
    /** The most rows that this PE may get, with padding. With 0, there is room for as many as any
     * routing could give it. */
    size_t rows;
    /** The symmetric memory through which rows pass, a window of tokens at a time, or 0 for 64 MiB.
     * It must hold one row for each PE and for each machine. */
    size_t stage_bytes;
} shmemx_cuda_moe_capacity_t;

typedef struct shmemx_cuda_moe {
    shmemx::detail::moe::layer layer; /* the library's own, as is the rest */
    void *symmetric, *local;
    unsigned blocks, routings;
} * shmemx_cuda_moe_t;

/** @brief Where the tokens of one batch go, on a GPU.
 *
 * A shmemx_cuda_routing_t points to a structure whose fields the host may read. Its pointers are to
 * GPU memory, and stay the same. Each route fills that memory in, with what the same fields of a
 * shmemx_routing_t have.
 * @ingroup shmemx_cuda_routing_create */
typedef struct shmemx_cuda_routing {
    const int64_t *rows;    /**< One number: the rows that this PE gets, with padding. */
    const int64_t *counts;  /**< For each local expert, how often it was chosen. */
    const int64_t *starts;  /**< In the grouped layout, the first row of each local expert. */
    const int32_t *experts; /**< The local numbers of the rows' experts. */
    const float *weights;   /**< The weight of each entry of `experts`. */
    const int32_t *slots;   /**< In the grouped layout, the slot in which each row was chosen. */
    int local_experts;      /**< The number of experts on this PE. */

    /* The rest is the library's own. */
    /** @cond */
    shmemx_cuda_moe_t moe;
    shmemx::detail::moe::tables tables;
    unsigned number;
    /** @endcond */
} * shmemx_cuda_routing_t;

namespace shmemx::detail::moe
{
/* Deals out the parts of one allocation. With no base, it only adds up their sizes. */
struct carver {
    void *base;
    size_t used = 0;

    template <class T> void take(T *&part, size_t count)
    {
        part = reinterpret_cast<T *>(uintptr_t(base) + used);
        used += whole_vectors(count * sizeof(T));
    }
};

inline uint64_t fold(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

static inline int refused(const char *call, cudaError_t error)
{
    return error == cudaSuccess
               ? 0
               : isomem_cuda_complain(call, EIO, "CUDA refuses: %s", cudaGetErrorString(error));
}

/* ---- Making a layer ---- */

/* Collective. */
inline int compare_members(shmem_team_t team, const layer &moe, const char *call)
{
    struct summary {
        uint64_t hash, tokens, top, stage_bytes;
    } own{moe.hash, moe.tokens, uint64_t(moe.top), moe.stage_bytes};
    std::vector<summary> all(moe.pes.size);
    if (int status = shmemx_team_allgather(team, all.data(), &own, sizeof own, nullptr, nullptr))
        return status;
    for (int i = 0; i < moe.pes.size; i++)
        if (all[i].hash != own.hash)
            return isomem_cuda_complain(
                call, EINVAL,
                "PE %d of the team gives other attributes or another capacity: its tokens, top and "
                "stage are %zu, %d and %zu, and this PE's %zu, %d and %zu; give the same on all",
                i, size_t(all[i].tokens), int(all[i].top), size_t(all[i].stage_bytes), moe.tokens,
                moe.top, moe.stage_bytes);
    return 0;
}

/* Collective. A machine whose GPUs do not all reach each other counts as one machine for each. */
inline int place_members(shmem_team_t team, layer &moe, std::vector<member> &members)
{
    int size = moe.pes.size;
    struct neighbours {
        int first, are_mapped;
    } own{moe.me, 1};
    for (int other = size; other--;) {
        if (shmem_team_translate_pe(team, other, SHMEM_TEAM_SHARED) < 0)
            continue;
        own.first = other;
        own.are_mapped &=
            shmemx_cuda_ptr(moe.stage, moe.pes.start + other * moe.pes.stride) != nullptr;
    }
    std::vector<neighbours> all(size);
    if (int status = shmemx_team_allgather(team, all.data(), &own, sizeof own, nullptr, nullptr))
        return status;
    for (neighbours each : all)
        all[each.first].are_mapped &= each.are_mapped;
    std::vector<std::vector<int>> machines;
    std::vector<size_t> positions(size);
    members.resize(size);
    for (int i = 0; i < size; i++) {
        bool is_first = all[i].first == i || !all[all[i].first].are_mapped;
        members[i].machine = is_first ? int(machines.size()) : members[all[i].first].machine;
        machines.resize(machines.size() + is_first);
        positions[i] = machines[members[i].machine].size();
        machines[members[i].machine].push_back(i);
    }
    auto relay = [&](int home, int near) {
        const std::vector<int> &machine = machines[members[near].machine];
        return machine[positions[home] % machine.size()];
    };
    for (int i = 0; i < size; i++)
        members[i].relay_here = relay(i, moe.me), members[i].our_relay = relay(moe.me, i);
    moe.machines = int(machines.size());
    return 0;
}

/* Checks the arguments, and fills in all of the layer but its memory. */
inline int describe(layer &moe, std::vector<expert> &experts, shmem_team_t team,
                    const shmemx_moe_attr_t *attr, const shmemx_cuda_moe_capacity_t *capacity,
                    const char *call)
{
    shmemx_moe_t on_host;
    if (int status = shmemx_moe_create(team, attr, &on_host))
        return status;
    shmemx_moe_destroy(on_host);
    size_t size = size_t(shmem_team_n_pes(team));
    if (!capacity || capacity->top < 1 || capacity->top > SHMEMX_CUDA_MOE_TOP_MAX ||
        !capacity->tokens || capacity->tokens > INT32_MAX / size / size_t(capacity->top) ||
        capacity->stage_bytes >> 48)
        return isomem_cuda_complain(
            call, EINVAL,
            "the capacity needs 1 or more tokens and a top of 1 to %d, with at most "
            "%d slots in the whole team, and a stage that a GPU can hold",
            SHMEMX_CUDA_MOE_TOP_MAX, INT32_MAX);
    moe.job = shmemx_cuda_view();
    moe.pes = shmemx_cuda_team(team);
    moe.me = shmem_team_my_pe(team);
    moe.expert_count = attr->experts;
    moe.top = capacity->top;
    moe.alignment = std::max(attr->alignment, 1);
    moe.is_flat = attr->layout == SHMEMX_MOE_FLAT;
    moe.tokens = capacity->tokens;
    moe.stage_bytes = capacity->stage_bytes ? capacity->stage_bytes : size_t{64} << 20;
    for (size_t value :
         {size_t(moe.top), size_t(moe.alignment), size_t{moe.is_flat}, moe.tokens, moe.stage_bytes})
        moe.hash = fold(moe.hash, value);
    for (int i = 0; i < attr->experts; i++) {
        int owner =
            attr->expert_pes ? attr->expert_pes[i] : int(size_t(i) * size / size_t(attr->experts));
        experts.push_back({owner, owner == moe.me ? moe.local_count++ : -1});
        moe.hash = fold(moe.hash, uint64_t(owner));
    }
    size_t most = size * moe.tokens * size_t(moe.is_flat ? 1 : moe.top) +
                  size_t(moe.local_count) * size_t(moe.alignment - 1);
    moe.rows = std::min({capacity->rows ? capacity->rows : most, most, size_t{INT32_MAX}});
    return 0;
}

inline size_t carve_symmetric(layer &moe, void *base)
{
    carver memory{base};
    memory.take(moe.stage, moe.stage_bytes);
    memory.take(moe.signatures, size_t(moe.pes.size));
    memory.take(moe.token_counts, size_t(moe.pes.size));
    memory.take(moe.choices, size_t(moe.pes.size) * moe.tokens * size_t(moe.top));
    return memory.used;
}

/* Each processor gets one block, which leaves room for other kernels, such as the proxy's. */
static inline int upload(shmemx_cuda_moe &made, const std::vector<expert> &experts,
                         const std::vector<member> &members, const char *call)
{
    size_t first = experts.size() * sizeof(expert), second = members.size() * sizeof(member);
    int processors = 0;
    int status = refused(call, cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount,
                                                      shmemx_cuda_device()));
    if (status || (status = refused(call, cudaMalloc(&made.local, first + second))))
        return status;
    char *rest = static_cast<char *>(made.local) + first;
    made.layer.experts = static_cast<expert *>(made.local);
    made.layer.members = reinterpret_cast<member *>(rest);
    size_t warps = size_t(made.layer.pes.size) * made.layer.tokens;
    made.blocks =
        unsigned(std::min(size_t(processors), (warps * warp_size + threads - 1) / threads));
    cudaError_t error = cudaMemcpy(made.local, experts.data(), first, cudaMemcpyDefault);
    error = error ? error : cudaMemcpy(rest, members.data(), second, cudaMemcpyDefault);
    /* Asking about a kernel loads it, which would otherwise make its first launch wait for the GPU.
     */
    size_t resident;
    error = error ? error : count_resident(route, threads, 0, &resident);
    error = error ? error : count_resident(dispatch, threads, 0, &resident);
    error = error ? error : count_resident(combine, threads, 0, &resident);
    return refused(call, error ? error : cudaStreamSynchronize(nullptr));
}

/* The greatest of all PEs' values. */
inline int64_t greatest(int64_t value)
{
    shmemx_team_allreduce(SHMEM_TEAM_WORLD, &value, &value, 1, SHMEMX_TYPE_INT64, SHMEMX_OP_MAX,
                          nullptr);
    return value;
}

inline size_t carve_tables(const layer &moe, tables &routing, void *base)
{
    size_t choices = size_t(moe.pes.size) * moe.tokens * size_t(moe.top);
    size_t groups = size_t(moe.local_count) + 1,
           entries = moe.rows * size_t(moe.is_flat ? moe.top : 1);
    carver memory{base};
    memory.take(routing.size, 1);
    memory.take(routing.rows, 1);
    memory.take(routing.counts, groups);
    memory.take(routing.starts, groups + 1);
    memory.take(routing.experts, entries);
    memory.take(routing.weights, entries);
    memory.take(routing.slots, moe.is_flat ? 0 : entries);
    memory.take(routing.hosts, choices);
    memory.take(routing.places, choices);
    memory.take(routing.offsets, (choices / chunk + 1) * groups);
    return memory.used;
}

/* ---- Starting a kernel ---- */

struct range {
    const void *start;
    size_t bytes;
};

/* No routing has more than INT32_MAX rows, so these do not overflow. */
inline range values_of(const shmemx_rows_t &rows)
{
    return {rows.values,
            std::min(rows.count, size_t{INT32_MAX}) * rows.hidden * type_bytes(rows.type)};
}

inline range scales_of(const shmemx_rows_t &rows)
{
    return {rows.scales,
            std::min(rows.count, size_t{INT32_MAX}) * rows.scales_per_row * sizeof(float)};
}

inline bool overlap(range one, range other)
{
    return one.bytes && other.bytes &&
           uintptr_t(one.start) < uintptr_t(other.start) + other.bytes &&
           uintptr_t(other.start) < uintptr_t(one.start) + one.bytes;
}

inline int check_memory(range memory, size_t element, const char *part, const char *role,
                        const char *call)
{
    if (!memory.bytes || (memory.start && uintptr_t(memory.start) % element == 0 &&
                          isomem_cuda_reaches(memory.start, memory.bytes, call)))
        return 0;
    return isomem_cuda_complain(call, EINVAL,
                                "kernels cannot use %p (%zu bytes) as %s%s; check the count, and "
                                "give GPU or pinned memory that is aligned to %zu bytes",
                                memory.start, memory.bytes, part, role, element);
}

inline int check(const shmemx_rows_t *rows, const shmemx_rows_t *dest, const char *role,
                 const char *call)
{
    if (!rows || unsigned(rows->type) > SHMEMX_ROW_FLOAT8_E5M2 || !rows->hidden ||
        rows->hidden > 1 << 28 || rows->hidden != dest->hidden ||
        (rows->scales_per_row ? rows->hidden % rows->scales_per_row != 0 : rows->scales != nullptr))
        return isomem_cuda_complain(
            call, EINVAL,
            "%s needs a SHMEMX_ROW_ type, as many values in a row as the other "
            "rows have, and scales that divide a row into equal blocks",
            role);
    int status = check_memory(values_of(*rows), type_bytes(rows->type), "", role, call);
    return status ? status
                  : check_memory(scales_of(*rows), sizeof(float), "the scales of ", role, call);
}

/* The host does not know how many weights a combine reads, so only the first is checked. */
inline range weights_of(const transfer &what)
{
    return {what.weights, what.weights && what.source.count ? sizeof(float) : 0};
}

inline bool overwrites(const transfer &what)
{
    range values = values_of(what.dest), scales = scales_of(what.dest);
    for (range read :
         {values_of(what.source), scales_of(what.source), scales_of(what.addend), weights_of(what)})
        if (overlap(values, read) || overlap(scales, read))
            return true;
    bool is_in_place = what.dest.values == what.addend.values && what.dest.type == what.addend.type;
    return overlap(values, scales) || (!is_in_place && overlap(values, values_of(what.addend)));
}

static inline int start(bool combines, shmemx_cuda_routing_t routing, transfer what,
                        cudaStream_t stream, const char *call)
{
    const layer &moe = routing->moe->layer;
    size_t lanes = size_t(moe.pes.size) + size_t(moe.machines);
    what.stride = whole_vectors(what.dest.hidden * type_bytes(what.dest.type)) +
                  whole_vectors(what.dest.scales_per_row * sizeof(float));
    what.window = moe.stage_bytes / lanes / what.stride;
    if (!what.window)
        return isomem_cuda_complain(
            call, EINVAL,
            "these rows need a stage of %zu bytes, and the layer has %zu; raise its capacity",
            lanes * what.stride, moe.stage_bytes);
    if (int status = check_memory(weights_of(what), sizeof(float), "", "weights", call))
        return status;
    if (overwrites(what))
        return isomem_cuda_complain(
            call, EINVAL, "dest overlaps other rows, scales or weights; give each its own memory");
    for (size_t value : {size_t{combines}, size_t{routing->number}, what.dest.hidden,
                         size_t(what.dest.type), what.dest.scales_per_row})
        what.signature = fold(what.signature + 1, value);
    return launch(combines ? combine : dispatch, routing->moe->blocks, threads, 0, stream, moe,
                  routing->tables, what);
}

inline int check_handle(const void *handle, const char *call)
{
    return handle ? 0
                  : isomem_cuda_complain(
                        call, EINVAL, "a handle is a null pointer; check that making it succeeded");
}
} // namespace shmemx::detail::moe

/** @defgroup shmemx_cuda_moe_destroy Frees a layer of experts on GPUs
 *
 * All PEs of the job call this, as they do shmemx_cuda_free(). Free the routings of `moe` first.
 * @notes{moe.cuh}
 * @{ */
static inline void shmemx_cuda_moe_destroy(shmemx_cuda_moe_t moe)
{
    if (!moe)
        return;
    shmemx_cuda_free(moe->symmetric);
    cudaFree(moe->local);
    delete moe;
}
/** @} */

/** @defgroup shmemx_cuda_moe_create Makes a layer of experts on GPUs
 *
 * The call sets `*moe` to a layer with the experts in `attr`, and with room for `capacity`. It
 * takes symmetric memory, so all PEs of the job make it. Each gives its own `team`, which comes
 * from a split, or else SHMEM_TEAM_INVALID.
 *
 * @return 0, or a negative errno. It fails on all PEs or on none.
 * @notes{moe.cuh}
 * @{ */
static inline int shmemx_cuda_moe_create(shmem_team_t team, const shmemx_moe_attr_t *attr,
                                         const shmemx_cuda_moe_capacity_t *capacity,
                                         shmemx_cuda_moe_t *moe)
{
    namespace own = shmemx::detail::moe;
    const char *call = "shmemx_cuda_moe_create";
    auto *made = new shmemx_cuda_moe{};
    std::vector<own::expert> experts;
    std::vector<own::member> members;
    bool is_member = team != SHMEM_TEAM_INVALID;
    int status = own::check_handle(moe, call);
    if (!status && is_member)
        status = own::describe(made->layer, experts, team, attr, capacity, call);
    if (!(status = int(-own::greatest(-status)))) {
        made->symmetric = shmemx_cuda_malloc(
            size_t(own::greatest(int64_t(own::carve_symmetric(made->layer, nullptr)))));
        own::carve_symmetric(made->layer, made->symmetric);
        status = !made->symmetric ? -ENOMEM
                 : is_member      ? own::compare_members(team, made->layer, call)
                                  : 0;
        if (!status && is_member)
            status = own::place_members(team, made->layer, members);
        if (!status && is_member)
            status = own::upload(*made, experts, members, call);
        status = int(-own::greatest(-status));
    }
    if (status)
        shmemx_cuda_moe_destroy(made);
    if (moe)
        *moe = status ? nullptr : made;
    return status;
}
/** @} */

/** @defgroup shmemx_cuda_routing_destroy Frees a routing on a GPU
 *
 * The call waits for the GPU's work, and then frees `routing`. It does nothing with NULL.
 * @notes{moe.cuh}
 * @{ */
static inline void shmemx_cuda_routing_destroy(shmemx_cuda_routing_t routing)
{
    if (routing)
        cudaFree(routing->tables.size);
    delete routing;
}
/** @} */

/** @defgroup shmemx_cuda_routing_create Makes the tables in which a GPU routes one batch at a time
 *
 * The call sets `*routing` to a routing of `moe` that has no tokens yet. The team's PEs make a
 * layer's routings in the same order. The call does not communicate.
 *
 * @return 0, or a negative errno.
 * @notes{moe.cuh}
 * @{ */
static inline int shmemx_cuda_routing_create(shmemx_cuda_moe_t moe, shmemx_cuda_routing_t *routing)
{
    namespace own = shmemx::detail::moe;
    const char *call = "shmemx_cuda_routing_create";
    if (routing)
        *routing = nullptr;
    if (int status = own::check_handle(routing && moe ? moe->local : nullptr, call))
        return status;
    /* A first launch would do this, which a capture does not allow. */
    isomem_cuda_prepare(call);
    own::tables made{};
    void *memory = nullptr;
    size_t bytes = own::carve_tables(moe->layer, made, nullptr);
    cudaError_t error = cudaMalloc(&memory, bytes);
    error = error ? error : cudaMemset(memory, 0, bytes);
    if (int status = own::refused(call, error ? error : cudaStreamSynchronize(nullptr))) {
        cudaFree(memory);
        return status;
    }
    own::carve_tables(moe->layer, made, memory);
    bool is_flat = moe->layer.is_flat;
    *routing = new shmemx_cuda_routing{made.rows,
                                       made.counts,
                                       is_flat ? nullptr : made.starts,
                                       made.experts,
                                       made.weights,
                                       is_flat ? nullptr : made.slots,
                                       moe->layer.local_count,
                                       moe,
                                       made,
                                       moe->routings++};
    return 0;
}
/** @} */

/** @defgroup shmemx_cuda_moe_route Works out where the tokens of a batch go, on a CUDA stream
 *
 * The kernel fills `routing` as shmemx_moe_route() does. `experts` and `weights` are in GPU memory,
 * and have a row of choices for each of this PE's `tokens`. It is a mistake if more rows come to a
 * PE than the layer has room for.
 *
 * @return 0 once the kernel is queued on `stream`, or a negative errno.
 * @notes{moe.cuh}
 * @{ */
static inline int shmemx_cuda_moe_route(shmemx_cuda_routing_t routing, const int64_t *experts,
                                        const float *weights, size_t tokens, cudaStream_t stream)
{
    namespace own = shmemx::detail::moe;
    const char *call = "shmemx_cuda_moe_route";
    if (int status = own::check_handle(routing, call))
        return status;
    const own::layer &moe = routing->moe->layer;
    if (tokens > moe.tokens)
        return isomem_cuda_complain(
            call, EINVAL,
            "there are %zu tokens, and the layer has room for %zu; raise its capacity", tokens,
            moe.tokens);
    size_t slots = tokens * size_t(moe.top);
    int status =
        own::check_memory({experts, slots * sizeof *experts}, sizeof *experts, "", "experts", call);
    if (status || (weights && (status = own::check_memory({weights, slots * sizeof *weights},
                                                          sizeof *weights, "", "weights", call))))
        return status;
    return shmemx::launch(own::route, routing->moe->blocks, own::threads, 0, stream, moe,
                          routing->tables,
                          {experts, weights, tokens, own::fold(moe.hash, routing->number)});
}
/** @} */

/** @defgroup shmemx_cuda_moe_dispatch Sends each token to the PEs of its experts, on a CUDA stream
 *
 * The kernel copies the tokens in `source` to the rows in `dest` as shmemx_moe_dispatch() does, in
 * any GPU memory. If `routing` has more rows than `dest`, that is a mistake, and none is written.
 * Rows past the routing's are left as they are.
 *
 * @return 0 once the kernel is queued on `stream`, or a negative errno.
 * @notes{moe.cuh}
 * @{ */
static inline int shmemx_cuda_moe_dispatch(shmemx_cuda_routing_t routing, const shmemx_rows_t *dest,
                                           const shmemx_rows_t *source, cudaStream_t stream)
{
    namespace own = shmemx::detail::moe;
    const char *call = "shmemx_cuda_moe_dispatch";
    int status = own::check_handle(routing, call);
    if (status || (status = own::check(dest, dest, "dest", call)) ||
        (status = own::check(source, dest, "source", call)))
        return status;
    if (dest->type != source->type || dest->scales_per_row != source->scales_per_row)
        return isomem_cuda_complain(
            call, EINVAL,
            "dest and source differ in their type or their scales; a dispatch only copies");
    return own::start(false, routing, {*dest, *source, {}, nullptr, 0, 0, 0}, stream, call);
}
/** @} */

/** @defgroup shmemx_cuda_moe_combine Brings the experts' results back, on a CUDA stream
 *
 * Each token of `routing` gets in `dest` the sum of its rows in all PEs' `source`, with `weights`
 * and `addend` as in shmemx_moe_combine(). All of these may be any GPU memory.
 *
 * @return 0 once the kernel is queued on `stream`, or a negative errno.
 * @notes{moe.cuh}
 * @{ */
static inline int shmemx_cuda_moe_combine(shmemx_cuda_routing_t routing, const shmemx_rows_t *dest,
                                          const shmemx_rows_t *source, const float *weights,
                                          const shmemx_rows_t *addend, cudaStream_t stream)
{
    namespace own = shmemx::detail::moe;
    const char *call = "shmemx_cuda_moe_combine";
    int status = own::check_handle(routing, call);
    if (status || (status = own::check(dest, dest, "dest", call)) ||
        (status = own::check(source, dest, "source", call)) ||
        (addend && (status = own::check(addend, dest, "addend", call))))
        return status;
    if (own::type_bytes(dest->type) == 1 || dest->scales_per_row ||
        (addend && addend->scales_per_row > 1))
        return isomem_cuda_complain(call, EINVAL,
                                    "sums are float, half or bfloat16 with no scales, and an "
                                    "addend has one scale in a row or none");
    return own::start(true, routing,
                      {*dest, *source, addend ? *addend : shmemx_rows_t{}, weights, 0, 0, 0},
                      stream, call);
}
/** @} */

#endif
