/* Not for programs: the teams and collectives of <shmemx_device.cuh>.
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

/* `in_place` is the one source that may lie in `dest`. */
ISOMEM_DEVICE void check_apart(view job, const void *dest, size_t dest_bytes, const void *source,
                               size_t source_bytes, const void *in_place, const char *call)
{
    auto to = uintptr_t(dest), from = uintptr_t(source);
    if (source != in_place && (to - from < source_bytes || from - to < dest_bytes))
        fail(job, ISOMEM_CUDA_OVERLAP, call);
}

/* Neither buffer may run past its object. Thread `rank` of `size` looks at every size-th object,
 * and the barrier that follows keeps the others from writing before it has. */
ISOMEM_DEVICE_APART void check_objects(view job, const void *dest, size_t dest_bytes,
                                       const void *source, size_t source_bytes, size_t rank,
                                       size_t size, const char *call)
{
#pragma unroll 1
    for (size_t i = rank, count = job->objects->count; i < count; i += size) {
        isomem_cuda_object object = job->objects->all[i];
        auto check = [&](const void *buffer, size_t bytes) {
            size_t first = uintptr_t(buffer) - uintptr_t(job->heap) - object.offset;
            if (first < object.bytes && bytes > object.bytes - first)
                fail(job, ISOMEM_CUDA_PAST_OBJECT, call, 0, buffer, bytes, object.bytes - first);
        };
        check(dest, dest_bytes);
        check(source, source_bytes);
    }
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

/* Sums `count` elements at `source` of all members into `dest` of all, where some may be unmapped.
 * It starts from this PE's own part, which `dest` may overwrite, and adds the others as they come.
 */
template <class Crew, class T>
ISOMEM_DEVICE_APART void sum_slowly(view job, team members, int me, T *dest, const T *source,
                                    size_t count, const char *call)
{
    for (size_t i = Crew::rank(); i < count; i += Crew::size())
        dest[i] = source[i];
    isomem_cuda_place from = locate(job, source, count * sizeof(T), call);
#pragma unroll 1
    for (int i = 1; i < members.size; i++) {
        T *total = dest;
        auto add = [&](const char *data, size_t bytes) {
#pragma unroll 1
            for (size_t j = Crew::rank(); j < bytes / sizeof(T); j += Crew::size())
                total[j] = T(total[j] + reinterpret_cast<const T *>(data)[j]);
            total += bytes / sizeof(T);
        };
        int pe = member_pe(members, me + i);
        Crew::sync();
        if (isomem_cuda_is_mapped(job, from, pe))
            add(isomem_cuda_at(job, from, pe), count * sizeof(T));
        else
            request_get<Crew, sizeof(T)>(job, isomem_cuda_symaddr(from), count * sizeof(T), 0, pe,
                                         ring_of(job, 0), add);
    }
    Crew::sync();
#pragma unroll 1
    for (int i = 1; i < members.size; i++)
        if (char *mapped = transfer_slowly<Crew, false>(job, dest, reinterpret_cast<char *>(dest),
                                                        count * sizeof(T),
                                                        member_pe(members, me + i), 0, call))
            for (size_t j = Crew::rank(); j < count; j += Crew::size())
                reinterpret_cast<T *>(mapped)[j] = dest[j];
}

ISOMEM_DEVICE bool all_are_mapped(view job, team members)
{
#pragma unroll 1
    for (int i = 0; job->rings.count && i < members.size; i++)
        if (!job->peers[member_pe(members, i)].heap)
            return false;
    return true;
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

/* Member i's `source` becomes part i of every member's `dest`, and may be that part. */
template <class Scope = block, class T>
ISOMEM_DEVICE void allgather(shmemx_cuda_view_t job, team members, T *dest,
                             const detail::same<T> *source, size_t nelems,
                             const char *call = "shmemx::allgather")
{
    int me = detail::member_index(job, members, call);
    if (nelems) {
        size_t part = detail::bytes_of<T>(nelems), parts = size_t(members.size);
        detail::locate(job, dest,
                       part > detail::size_most / parts ? detail::size_most : part * parts, call);
        detail::check_objects(job, dest, part * parts, source, part, Scope::rank(), Scope::size(),
                              call);
        detail::check_apart(job, dest, part * parts, source, part, dest + size_t(me) * nelems,
                            call);
    }
    T *mine = dest + size_t(me) * nelems;
    barrier<Scope>(job, members, call);
#pragma unroll 1
    for (int i = mine == source; i < members.size; i++)
        put<Scope>(job, mine, source, nelems, detail::member_pe(members, me + i), call);
    barrier<Scope>(job, members, call);
}

/* Each member adds up one slice and hands it to all. So all get the same bits, and `dest` may be
 * `source`. */
template <class Scope = block, class T>
ISOMEM_DEVICE void sum(shmemx_cuda_view_t job, team members, T *dest, const detail::same<T> *source,
                       size_t nelems, const char *call = "shmemx::sum")
{
    auto me = size_t(detail::member_index(job, members, call));
    isomem_cuda_place to{}, from{};
    if (nelems) {
        to = detail::locate(job, dest, detail::bytes_of<T>(nelems), call);
        from = detail::locate(job, source, detail::bytes_of<T>(nelems), call);
        detail::check_objects(job, dest, nelems * sizeof(T), source, nelems * sizeof(T),
                              Scope::rank(), Scope::size(), call);
        detail::check_apart(job, dest, nelems * sizeof(T), source, nelems * sizeof(T), dest, call);
    }
    size_t slice = (nelems + size_t(members.size) - 1) / size_t(members.size);
    size_t start = me * slice, end = start + slice < nelems ? start + slice : nelems;
    barrier<Scope>(job, members, call);
    if (detail::all_are_mapped(job, members)) {
        for (size_t i = start + Scope::rank(); i < end; i += Scope::size()) {
            T total = detail::at<const T>(job, from, members.start)[i];
            for (int member = 1; member < members.size; member++)
                total = T(total +
                          detail::at<const T>(job, from, detail::member_pe(members, member))[i]);
            for (int member = 0; member < members.size; member++)
                detail::at<T>(job, to, detail::member_pe(members, member))[i] = total;
        }
    } else if (start < end) {
        constexpr size_t least_for_a_block = 16 << 10;
        size_t count = end - start;
        start += detail::crew_part<Scope>(count, least_for_a_block);
        if (count)
            detail::sum_slowly<typename Scope::crew>(job, members, int(me), dest + start,
                                                     source + start, count, call);
    }
    barrier<Scope>(job, members, call);
}
} // namespace shmemx_device

#endif
