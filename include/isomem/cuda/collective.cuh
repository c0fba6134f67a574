/* Not for programs: the teams and barriers of <shmemx_device.cuh>.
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
}

namespace shmemx::detail
{
ISOMEM_DEVICE int member_index(view job, team members, const char *call)
{
    int index = isomem_cuda_team_index(members, opened(job, call)->pe);
    if (index < 0)
        fail(job, ISOMEM_CUDA_NOT_MEMBER, call);
    return index;
}

/* `index` may have gone round once. */
ISOMEM_DEVICE int member_pe(team members, int index)
{
    return members.start + (index < members.size ? index : index - members.size) * members.stride;
}

/* For one thread, before meet(): completes all requests, and tells the unmapped members. */
ISOMEM_DEVICE_APART void arrive_by_ring(view job, team members)
{
    /* The requests of other blocks must be seen. */
    __threadfence_system();
    complete_requests(job, 0);
#pragma unroll 1
    for (int pe = members.start, left = members.size; left > 0; left--, pe += members.stride) {
        if (!isomem_cuda_is_pe(job, pe) || job->peers[pe].heap)
            continue;
        store(&job->entered[pe], load(&job->entered[pe]) + 1);
        /* Always the same ring for a PE, so that an older count cannot overtake this one. */
        request_word(job, ISOMEM_RING_ARRIVE, 0, sizeof(uint64_t), load(&job->entered[pe]), 0, pe,
                     on_qp | (unsigned(pe) & qp_number));
    }
}

/* Thread `rank` of `size` deals with every size-th other member. */
ISOMEM_DEVICE_APART void meet(view job, team members, int rank, int size, const char *call)
{
    int me = member_index(job, members, call);
    if (status(job, false))
        return;
    if (rank == 0 && atomicExch(&job->control->in_barrier, 1U))
        fail(job, ISOMEM_CUDA_TWO_BARRIERS, call);
    /* Pairs with the fence in the other members' await(). */
    if (rank == 0 || rank + 1 < members.size)
        __threadfence_system();
#pragma unroll 1
    for (int i = rank + 1; i < members.size; i += size) {
        int pe = member_pe(members, me + i);
        check_pe(job, pe, call);
        char *heap = job->peers[pe].heap;
        if (!heap)
            continue;
        uint64_t count = load(&job->entered[pe]) + 1;
        store(&job->entered[pe], count);
        char *theirs = heap - (job->heap - reinterpret_cast<char *>(job->arrived));
        store(reinterpret_cast<uint64_t *>(theirs) + job->pe, count);
    }
#pragma unroll 1
    for (int i = rank + 1; i < members.size; i += size) {
        int pe = member_pe(members, me + i);
        uint64_t count = load(&job->entered[pe]);
        if (!await(job, job->timeout, [&] { return load(&job->arrived[pe]) >= count; }))
            expire(job, ISOMEM_CUDA_BARRIER_EXPIRED, call, pe);
    }
    if (rank == 0)
        atomicExch(&job->control->in_barrier, 0U);
}

/* For the first thread of each block. The last block to come meets the other PEs. */
ISOMEM_DEVICE_APART void meet_as_grid(view job, team members, const char *call)
{
    isomem_cuda_control *control = opened(job, call)->control;
    if (status(job, false))
        return;
    unsigned round = load(&control->grid_round);
    /* Pairs with the last block's next fence. */
    __threadfence_system();
    if (atomicAdd(&control->blocks_arrived, 1U) == grid::blocks() - 1) {
        if (job->rings.count)
            arrive_by_ring(job, members);
        meet(job, members, 0, 1, call);
        store(&control->blocks_arrived, 0);
        /* Pairs with the fence in the other blocks' await(). */
        __threadfence_system();
        store(&control->grid_round, round + 1);
        return;
    }
    /* Once all blocks are in, the last one's own wait reports who is missing. */
    while (!await(job, job->timeout, [&] { return load(&control->grid_round) != round; }) &&
           !status(job, false)) {
        unsigned arrived = load(&control->blocks_arrived);
        if (arrived && arrived != grid::blocks() && load(&control->grid_round) == round)
            expire(job, ISOMEM_CUDA_GRID_EXPIRED, call, 0, nullptr, grid::blocks(), arrived);
    }
}
} // namespace shmemx::detail

namespace shmemx_device
{
using shmemx::team;

ISOMEM_DEVICE team world(shmemx_cuda_view_t job) { return {0, 1, n_pes(job)}; }

/* These three give -1 as OpenSHMEM's do. */
ISOMEM_DEVICE int team_my_pe(shmemx_cuda_view_t job, team members)
{
    return isomem_cuda_team_index(members, my_pe(job));
}

ISOMEM_DEVICE int team_n_pes(team members) { return members.size > 0 ? members.size : -1; }

ISOMEM_DEVICE int team_translate_pe(team from, int pe, team to)
{
    return pe >= 0 && pe < from.size ? isomem_cuda_team_index(to, from.start + pe * from.stride)
                                     : -1;
}

/* Completes the scope's earlier work, and waits for the other members. With the scope `grid` every
 * thread of the launch calls it, and all blocks must be resident. */
template <class Scope = thread>
ISOMEM_DEVICE void barrier(shmemx_cuda_view_t job, team members,
                           const char *call = "shmemx::barrier")
{
    Scope::crew::sync();
    if constexpr (!detail::is_same<Scope, grid>) {
        if (job->rings.count)
            detail::as_one<Scope>([=] { detail::arrive_by_ring(job, members); });
        detail::meet(job, members, int(Scope::rank()), int(Scope::size()), call);
    } else if (block::rank() == 0) {
        detail::meet_as_grid(job, members, call);
    }
    Scope::crew::sync();
}
} // namespace shmemx_device

#endif
