/* Not for programs: the collectives of <shmemx_device.cuh>, which also serve streams.
 *
 * Before the first barrier, each member tells the others its call and where its buffers are. If all
 * name the same place in the GPU heap, data goes straight to it, or is reduced where it lies.
 * Otherwise it goes in rounds through the staging area, which follows each PE's heap. That has a
 * signature for each PE, and then two halves that take turns, so a round needs only one barrier.
 *
 * All state is in GPU memory, so a graph can replay a call. */
#ifndef ISOMEM_CUDA_ALGORITHMS_CUH
#define ISOMEM_CUDA_ALGORITHMS_CUH

#include <isomem/cuda/fold.cuh>
#include <isomem/cuda/task.h>

namespace shmemx::detail
{
using task = isomem_cuda_task;

/* What a member tells the others. The last two are offsets in the GPU heap, or size_most. */
struct alignas(16) signature {
    uint64_t call, bytes, dest, source;
};

/* Which buffers the other members reach, as bits. */
enum : unsigned { reaches_dest = 1, reaches_source = 2, has_failed = 4 };

/* The buffer may not run past its object. Thread `rank` of `size` looks at every size-th object,
 * and the barrier that follows keeps the others from writing before it has. */
ISOMEM_DEVICE_APART void check_buffer(view job, const void *buffer, size_t bytes, size_t rank,
                                      size_t size, const char *call)
{
    if (int fault = isomem_cuda_check_buffer(job, buffer, bytes))
        fail(job, fault, call, 0, buffer, bytes);
#pragma unroll 1
    for (size_t i = rank, count = job->objects->count; i < count; i += size) {
        isomem_cuda_object object = job->objects->all[i];
        size_t first = uintptr_t(buffer) - uintptr_t(job->heap) - object.offset;
        if (first < object.bytes && bytes > object.bytes - first)
            fail(job, ISOMEM_CUDA_PAST_OBJECT, call, 0, buffer, bytes, object.bytes - first);
    }
}

ISOMEM_DEVICE signature *signatures(view job)
{
    return in_global_memory<signature>(job->heap + job->heap_bytes);
}

ISOMEM_DEVICE uint64_t offset_in_heap(view job, const void *buffer)
{
    size_t offset = uintptr_t(buffer) - uintptr_t(job->heap);
    return offset < job->heap_bytes ? offset : size_most;
}

/* Spare bits of a signature's call count the barriers that its two PEs have shared. Otherwise the
 * last call's signature would pass for a PE that is only in a barrier. */
ISOMEM_DEVICE uint64_t dated(uint64_t call, uint64_t barriers)
{
    static_assert(ISOMEM_CUDA_STAGING_LEAST / 4 << 8 < 1 << 20, "the element's size lies below");
    return call | barriers % 4096 << 20;
}

/* For one thread. The others read it before their second barrier, so it is not overwritten early.
 */
ISOMEM_DEVICE_APART void announce(view job, team members, uint64_t call, size_t bytes,
                                  const void *dest, const void *source, const char *name)
{
    signature mine{call, bytes, offset_in_heap(job, dest), offset_in_heap(job, source)};
#pragma unroll 1
    for (int i = 0; i < members.size; i++) {
        check_pe(job, member_pe(members, i), name);
        if (!job->peers[member_pe(members, i)].heap)
            mine.source = size_most;
    }
    const char *own = reinterpret_cast<char *>(&signatures(job)[job->pe]);
#pragma unroll 1
    for (int i = 0; i < members.size; i++) {
        int pe = member_pe(members, i);
        mine.call = dated(call, load(&job->entered[pe]) + 1);
        if (job->peers[pe].heap) {
            *in_global_memory<signature>(on_member(job, members, i, own)) = mine;
        } else {
            signatures(job)[job->pe] = mine;
            request_put<thread>(job, isomem_cuda_symaddr({size_t(own - job->heap), false}), own,
                                sizeof mine, pe, ring_of(job, 0));
        }
    }
    mine.call = call;
    signatures(job)[job->pe] = mine;
}

/* For one thread of each crew, after the barrier. All members get the same bits. */
ISOMEM_DEVICE_APART unsigned compare_signatures(view job, team members, const char *call)
{
    if (status(job, false))
        return has_failed;
    signature mine = signatures(job)[job->pe];
    unsigned reach = (mine.dest != size_most ? unsigned(reaches_dest) : 0) |
                     (mine.source != size_most ? unsigned(reaches_source) : 0);
#pragma unroll 1
    for (int i = 0; i < members.size; i++) {
        int pe = member_pe(members, i);
        signature theirs = signatures(job)[pe];
        bool is_same_call =
            pe == job->pe || theirs.call == dated(mine.call, load(&job->entered[pe]));
        if (!is_same_call || theirs.bytes != mine.bytes) {
            expire(job, ISOMEM_CUDA_MISMATCH, call, pe, nullptr, mine.bytes,
                   is_same_call ? theirs.bytes : mine.bytes);
            return has_failed;
        }
        if (theirs.dest != mine.dest)
            reach &= ~reaches_dest;
        if (theirs.source != mine.source)
            reach &= ~reaches_source;
    }
    return reach;
}

template <class Scope>
ISOMEM_DEVICE_APART void copy_bytes(char *dest, const char *source, size_t bytes)
{
    if (dest != source)
        move<Scope>(dest, source, bytes);
}

/* A put to a PE's copy of `dest`, which is in the GPU heap or the staging area. */
template <class Scope>
ISOMEM_DEVICE_APART void send(view job, const char *dest, const char *source, size_t bytes, int pe)
{
    auto offset = size_t(dest - job->heap);
    if (char *heap = job->peers[pe].heap)
        return copy_bytes<Scope>(heap + offset, source, bytes);
    constexpr size_t least_for_a_block = 64 << 10;
    size_t start = crew_part<Scope>(bytes, least_for_a_block);
    request_put<typename Scope::crew>(job, isomem_cuda_symaddr({offset + start, false}),
                                      source + start, bytes, pe, ring_of(job, 0));
}

/* What is left of `bytes` after `done`, up to `most`. */
ISOMEM_DEVICE size_t piece_of(size_t bytes, size_t done, size_t most)
{
    return done >= bytes ? 0 : bytes - done < most ? bytes - done : most;
}

/* Who sends what to whom. A buffer of `total` bytes is cut into parts, whose last may be short. */
struct route {
    size_t part, total;
    int root;      /* the only sender, or -1 if all send */
    bool scatters; /* member j gets part j of the source; otherwise the source is one part */

    ISOMEM_DEVICE bool sends(int from) const { return root < 0 || from == root; }
    ISOMEM_DEVICE size_t source_at(int to) const { return scatters ? size_t(to) * part : 0; }
    ISOMEM_DEVICE size_t dest_at(int from, int to) const
    {
        return root < 0 ? size_t(from) * part : source_at(to);
    }
    ISOMEM_DEVICE size_t bytes(int from, int to) const
    {
        return sends(from) ? piece_of(total, scatters ? source_at(to) : dest_at(from, to), part)
                           : 0;
    }
};

/* One collective, which all threads of the scope carry out together. */
template <class Scope> class collective
{
    view job;
    task work;
    const char *call;
    int me;
    unsigned reach = 0, rounds = 0;

    ISOMEM_DEVICE void meet() const { shmemx_device::barrier<Scope>(job, work.team, call); }

    /* Among this PE's threads only. */
    ISOMEM_DEVICE void sync() const
    {
        if constexpr (is_same<Scope, grid>)
            shmemx_device::barrier<grid>(job, team{job->pe, 1, 1}, call);
        else
            Scope::sync();
    }

    /* The i-th member after this one. Each starts with another, so that no link takes all. */
    ISOMEM_DEVICE int after(int i) const
    {
        return me + i < work.team.size ? me + i : me + i - work.team.size;
    }

    /* An even share of the buffer, in whole vectors of whole elements. */
    ISOMEM_DEVICE size_t slice() const
    {
        size_t grain = 16 * size_t(work.element ? work.element : 1);
        size_t all = grain * size_t(work.team.size);
        return (work.bytes + all - 1) / all * grain;
    }

    /* Returns false if the instance has failed. */
    ISOMEM_DEVICE bool begin()
    {
        if (int fault = isomem_cuda_check_argument(work))
            fail(job, fault, call, work.argument, nullptr, uint64_t(work.team.size));
        check_buffer(job, work.dest, isomem_cuda_dest_bytes(work), Scope::rank(), Scope::size(),
                     call);
        check_buffer(job, work.source, isomem_cuda_source_bytes(work, me), Scope::rank(),
                     Scope::size(), call);
        if (isomem_cuda_overlaps(work, me))
            fail(job, ISOMEM_CUDA_OVERLAP, call);
        if (Scope::rank() == 0)
            announce(job, work.team,
                     uint64_t(work.argument) << 32 | work.element << 8 |
                         unsigned(work.is_integer) << 7 | unsigned(work.kind),
                     work.bytes, work.dest, work.source, call);
        meet();
        using crew = typename Scope::crew;
        reach = crew::broadcast(crew::rank() == 0 ? compare_signatures(job, work.team, call) : 0);
        return !(reach & has_failed);
    }

    /* Sends through the staging area. After each round, `take(first, step, done, most)` finds up to
     * `most` bytes of each message, from byte `done` on, a `step` apart in the senders' order. */
    template <class Take>
    ISOMEM_DEVICE void stage(route way, const char *source, bool to_self, Take take)
    {
        size_t head = (size_t(job->npes) * sizeof(signature) + 255) / 256 * 256;
        size_t half = (job->staging_bytes - head) / 512 * 256;
        size_t step = way.root < 0 ? half / size_t(work.team.size) / 256 * 256 : 0;
        size_t most = step ? step : half, done = 0;
        if (work.element)
            most -= most % work.element;
        /* Even an empty call has a round, whose barrier keeps the signatures apart. */
        do {
            const char *first = job->heap + job->heap_bytes + head + rounds++ % 2 * half;
#pragma unroll 1
            for (int i = !to_self; i < work.team.size; i++)
                if (size_t bytes = piece_of(way.bytes(me, after(i)), done, most))
                    send<Scope>(job, first + size_t(me) * step,
                                source + way.source_at(after(i)) + done, bytes,
                                member_pe(work.team, me + i));
            meet();
            take(first, step, done, most);
        } while ((done += most) < way.part);
        sync();
    }

    ISOMEM_DEVICE void deliver(route way, const char *source)
    {
        bool is_direct = reach & reaches_dest;
#pragma unroll 1
        for (int i = 1; is_direct && i < work.team.size; i++)
            if (size_t bytes = way.bytes(me, after(i)))
                send<Scope>(job, work.dest + way.dest_at(me, after(i)),
                            source + way.source_at(after(i)), bytes, member_pe(work.team, me + i));
        if (size_t bytes = way.bytes(me, me))
            copy_bytes<Scope>(work.dest + way.dest_at(me, me), source + way.source_at(me), bytes);
        if (is_direct)
            return meet();
        stage(way, source, false, [&](const char *first, size_t step, size_t done, size_t most) {
#pragma unroll 1
            for (int i = 1; i < work.team.size; i++)
                if (size_t bytes = piece_of(way.bytes(after(i), me), done, most))
                    copy_bytes<Scope>(work.dest + way.dest_at(after(i), me) + done,
                                      first + size_t(after(i)) * step, bytes);
        });
    }

    /* Each member has its slice of `dest`, and gets the others. */
    ISOMEM_DEVICE void gather_slices()
    {
        deliver({slice(), work.bytes, -1, false}, work.dest + size_t(me) * slice());
    }

public:
    ISOMEM_DEVICE collective(view of_job, task given, const char *name)
        : job(of_job), work(given), call(name), me(member_index(job, given.team, name))
    {
    }

    /* An allgather, an alltoall or a broadcast. */
    ISOMEM_DEVICE void move()
    {
        if (!begin())
            return;
        /* A root that sends each member only a slice sends the buffer once, and not once for each.
         * That costs a barrier, and so pays only for a large one. */
        constexpr size_t least_to_slice = 256 << 10;
        bool has_root = work.kind == ISOMEM_CUDA_BROADCAST;
        bool slices = has_root && work.team.size > 2 && work.bytes >= least_to_slice;
        deliver({slices ? slice() : work.bytes, isomem_cuda_dest_bytes(work),
                 has_root ? work.argument : -1, slices || work.kind == ISOMEM_CUDA_ALLTOALL},
                work.source);
        if (slices)
            gather_slices();
    }

    /* An allreduce or a reduce-scatter, in which each member reduces one part with `fold(run)`. */
    template <class Fold> ISOMEM_DEVICE void reduce(Fold fold)
    {
        if (!begin())
            return;
        bool to_all = work.kind == ISOMEM_CUDA_ALLREDUCE;
        route way{to_all ? slice() : work.bytes, isomem_cuda_source_bytes(work, me), -1, true};
        size_t bytes = way.bytes(me, me);
        char *dest = work.dest + (to_all ? way.source_at(me) : 0);
        if (reach & reaches_source) {
            bool hands_out = to_all && reach & reaches_dest;
            fold(run{work.source + way.source_at(me), 0, dest, bytes, hands_out});
            meet();
            if (hands_out)
                return;
        } else {
            stage(way, work.source, true,
                  [&](const char *first, size_t step, size_t done, size_t most) {
                      fold(run{first, step, dest + done, piece_of(bytes, done, most), false});
                  });
        }
        if (to_all)
            gather_slices();
    }
};

template <class Scope, class T>
ISOMEM_DEVICE void move_among(view job, isomem_cuda_task_kind kind, team members, T *dest,
                              const T *source, size_t nelems, int root, const char *call)
{
    collective<Scope>(job,
                      {kind, members, reinterpret_cast<char *>(dest),
                       reinterpret_cast<const char *>(source), bytes_of<T>(nelems), root, 0, false},
                      call)
        .move();
}

template <class Scope, class T>
ISOMEM_DEVICE void reduce_among(view job, isomem_cuda_task_kind kind, team members, T *dest,
                                const T *source, size_t nelems, int op, const char *call)
{
    static_assert(sizeof(T) <= ISOMEM_CUDA_STAGING_LEAST / 4, "this type is too large to reduce");
    if constexpr (!is_integer<T> && !is_real<T>)
        if (op != SHMEMX_OP_SUM)
            fail(job, ISOMEM_CUDA_BAD_OP, call, op);
    collective<Scope>(job,
                      {kind, members, reinterpret_cast<char *>(dest),
                       reinterpret_cast<const char *>(source), bytes_of<T>(nelems), op, sizeof(T),
                       is_integer<T>},
                      call)
        .reduce([=](run work) { fold<Scope, T>(job, members, work, op); });
}
} // namespace shmemx::detail

/* These are the calls of <shmemx_cuda.h> with the same names, but they count elements. */
namespace shmemx_device
{
template <class Scope = block, class T>
ISOMEM_DEVICE void allreduce(shmemx_cuda_view_t job, team members, T *dest,
                             const detail::same<T> *source, size_t nelems, shmemx_op_t op,
                             const char *call = "shmemx::allreduce")
{
    detail::reduce_among<Scope>(job, ISOMEM_CUDA_ALLREDUCE, members, dest, source, nelems, op,
                                call);
}

template <class Scope = block, class T>
ISOMEM_DEVICE void sum(shmemx_cuda_view_t job, team members, T *dest, const detail::same<T> *source,
                       size_t nelems, const char *call = "shmemx::sum")
{
    allreduce<Scope>(job, members, dest, source, nelems, SHMEMX_OP_SUM, call);
}

template <class Scope = block, class T>
ISOMEM_DEVICE void reduce_scatter(shmemx_cuda_view_t job, team members, T *dest,
                                  const detail::same<T> *source, size_t nelems, shmemx_op_t op,
                                  const char *call = "shmemx::reduce_scatter")
{
    detail::reduce_among<Scope>(job, ISOMEM_CUDA_REDUCE_SCATTER, members, dest, source, nelems, op,
                                call);
}

template <class Scope = block, class T>
ISOMEM_DEVICE void allgather(shmemx_cuda_view_t job, team members, T *dest,
                             const detail::same<T> *source, size_t nelems,
                             const char *call = "shmemx::allgather")
{
    detail::move_among<Scope>(job, ISOMEM_CUDA_ALLGATHER, members, dest, source, nelems, 0, call);
}

template <class Scope = block, class T>
ISOMEM_DEVICE void alltoall(shmemx_cuda_view_t job, team members, T *dest,
                            const detail::same<T> *source, size_t nelems,
                            const char *call = "shmemx::alltoall")
{
    detail::move_among<Scope>(job, ISOMEM_CUDA_ALLTOALL, members, dest, source, nelems, 0, call);
}

template <class Scope = block, class T>
ISOMEM_DEVICE void broadcast(shmemx_cuda_view_t job, team members, T *dest,
                             const detail::same<T> *source, size_t nelems, int root,
                             const char *call = "shmemx::broadcast")
{
    detail::move_among<Scope>(job, ISOMEM_CUDA_BROADCAST, members, dest, source, nelems, root,
                              call);
}
} // namespace shmemx_device

#endif
