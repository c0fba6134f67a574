/* Not for programs: the teams and collectives of <shmemx_cuda.cuh>.
 *
 * Each pair of PEs counts the barriers that both are in. A PE stores its count into every other
 * member and waits for theirs, so a team needs no state of its own and no atomic crosses a link.
 * In return, a PE's GPU is in one collective at a time. */
#ifndef ISOMEM_CUDA_COLLECTIVE_CUH
#define ISOMEM_CUDA_COLLECTIVE_CUH

#include <isomem/cuda/rma.cuh>

namespace shmemx
{
using team = shmemx_cuda_team_t;

ISOMEM_DEVICE team world() { return {0, 1, n_pes()}; }

/* These three give -1 as OpenSHMEM's do. */
ISOMEM_DEVICE int team_my_pe(team members) { return isomem_cuda_team_index(members, my_pe()); }
ISOMEM_DEVICE int team_n_pes(team members) { return members.size > 0 ? members.size : -1; }

ISOMEM_DEVICE int team_translate_pe(team from, int pe, team to)
{
    return pe >= 0 && pe < from.size ? isomem_cuda_team_index(to, from.start + pe * from.stride)
                                     : -1;
}

namespace detail
{
ISOMEM_DEVICE int member_index(team members, const char *call)
{
    int index = isomem_cuda_team_index(members, view(call).pe);
    if (index < 0)
        fail(ISOMEM_CUDA_NOT_MEMBER, call);
    return index;
}

/* `in_place` is the one source that may lie in `dest`. */
ISOMEM_DEVICE void check_apart(const void *dest, size_t dest_bytes, const void *source,
                               size_t source_bytes, const void *in_place, const char *call)
{
    auto to = uintptr_t(dest), from = uintptr_t(source);
    if (source != in_place && (to - from < source_bytes || from - to < dest_bytes))
        fail(ISOMEM_CUDA_OVERLAP, call);
}

/* `index` may have gone round once. */
ISOMEM_DEVICE int member_pe(team members, int index)
{
    return members.start + (index < members.size ? index : index - members.size) * members.stride;
}

/* Thread `rank` of `size` deals with every size-th other member. */
inline __device__ __attribute__((noinline)) void meet(team members, int rank, int size,
                                                      const char *call)
{
    const isomem_cuda_view &job = isomem_cuda_current;
    int me = member_index(members, call);
    if (rank == 0 && atomicExch(&job.control->in_barrier, 1U))
        fail(ISOMEM_CUDA_TWO_BARRIERS, call);
    /* Pairs with the fence in the other members' await(). */
    if (rank == 0 || rank + 1 < members.size)
        __threadfence_system();
#pragma unroll 1
    for (int i = rank + 1; i < members.size; i += size) {
        int pe = member_pe(members, me + i);
        check_pe(pe, call);
        uint64_t count = load(&job.entered[pe]) + 1;
        store(&job.entered[pe], count);
        char *theirs = job.peers[pe].heap - (job.heap - reinterpret_cast<char *>(job.arrived));
        store(reinterpret_cast<uint64_t *>(theirs) + job.pe, count);
    }
#pragma unroll 1
    for (int i = rank + 1; i < members.size; i += size) {
        int pe = member_pe(members, me + i);
        uint64_t count = load(&job.entered[pe]);
        if (!await(job.timeout, [&] { return load(&job.arrived[pe]) >= count; }))
            fail(ISOMEM_CUDA_BARRIER_EXPIRED, call, pe);
    }
    if (rank == 0)
        atomicExch(&job.control->in_barrier, 0U);
}

/* For the first thread of each block. The last block to come meets the other PEs. */
inline __device__ __attribute__((noinline)) void meet_as_grid(team members, const char *call)
{
    const isomem_cuda_view &job = view(call);
    isomem_cuda_control *control = job.control;
    unsigned round = load(&control->grid_round);
    /* Pairs with the first fence in the last block's meet(). */
    __threadfence_system();
    if (atomicAdd(&control->blocks_arrived, 1U) == grid::blocks() - 1) {
        meet(members, 0, 1, call);
        store(&control->blocks_arrived, 0);
        /* Pairs with the fence in the other blocks' await(). */
        __threadfence_system();
        store(&control->grid_round, round + 1);
        return;
    }
    /* Once all blocks are in, the last one's own wait reports who is missing. */
    while (!await(job.timeout, [&] { return load(&control->grid_round) != round; })) {
        unsigned arrived = load(&control->blocks_arrived);
        if (arrived && arrived != grid::blocks() && load(&control->grid_round) == round)
            fail(ISOMEM_CUDA_GRID_EXPIRED, call, 0, nullptr, grid::blocks(), arrived);
    }
}
} // namespace detail

/* Completes the scope's earlier work, and waits for the other members. With the scope `grid` every
 * thread of the launch calls it, and all blocks must be resident. */
template <class Scope = thread>
ISOMEM_DEVICE void barrier(team members = world(), const char *call = "shmemx::barrier")
{
    Scope::crew::sync();
    if constexpr (!std::is_same_v<Scope, grid>)
        detail::meet(members, int(Scope::rank()), int(Scope::size()), call);
    else if (block::rank() == 0)
        detail::meet_as_grid(members, call);
    Scope::crew::sync();
}

/* Member i's `source` becomes part i of every member's `dest`, and may be that part. */
template <class Scope = block, class T>
ISOMEM_DEVICE void allgather(team members, T *dest, const detail::same<T> *source, size_t nelems,
                             const char *call = "shmemx::allgather")
{
    int me = detail::member_index(members, call);
    if (nelems) {
        size_t part = detail::bytes_of<T>(nelems), parts = size_t(members.size);
        detail::locate(dest, part > SIZE_MAX / parts ? SIZE_MAX : part * parts, call);
        detail::check_apart(dest, part * parts, source, part, dest + size_t(me) * nelems, call);
    }
    T *mine = dest + size_t(me) * nelems;
    barrier<Scope>(members, call);
#pragma unroll 1
    for (int i = mine == source; i < members.size; i++)
        put<Scope>(mine, source, nelems, detail::member_pe(members, me + i), call);
    barrier<Scope>(members, call);
}

/* Each member adds up one slice, in the team's order, and hands it to all. So all get the same
 * bits, and `dest` may be `source`. */
template <class Scope = block, class T>
ISOMEM_DEVICE void sum(team members, T *dest, const detail::same<T> *source, size_t nelems,
                       const char *call = "shmemx::sum")
{
    auto me = size_t(detail::member_index(members, call));
    isomem_cuda_place to{}, from{};
    if (nelems) {
        to = detail::locate(dest, detail::bytes_of<T>(nelems), call);
        from = detail::locate(source, detail::bytes_of<T>(nelems), call);
        detail::check_apart(dest, nelems * sizeof(T), source, nelems * sizeof(T), dest, call);
    }
    size_t slice = (nelems + size_t(members.size) - 1) / size_t(members.size);
    size_t end = (me + 1) * slice < nelems ? (me + 1) * slice : nelems;
    barrier<Scope>(members, call);
    for (size_t i = me * slice + Scope::rank(); i < end; i += Scope::size()) {
        T total = detail::at<const T>(from, members.start)[i];
        for (int member = 1; member < members.size; member++)
            total = T(total + detail::at<const T>(from, detail::member_pe(members, member))[i]);
        for (int member = 0; member < members.size; member++)
            detail::at<T>(to, detail::member_pe(members, member))[i] = total;
    }
    barrier<Scope>(members, call);
}
} // namespace shmemx

#endif
