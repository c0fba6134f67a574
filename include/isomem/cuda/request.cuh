/* Not for programs: how kernels reach PEs that are not mapped, through the rings of ring.h. A
 * kernel copies its data to and from the slots itself, so sending needs no CUDA call on the host.
 *
 * Once the instance has failed, the waits here return at once and nobody reads the rings. The rest
 * goes on unchanged, so that all threads of a crew still reach their syncs. */
#ifndef ISOMEM_CUDA_REQUEST_CUH
#define ISOMEM_CUDA_REQUEST_CUH

#include <isomem/cuda/copy.cuh>
#include <isomem/cuda/state.cuh>

namespace shmemx::detail
{
/* An operation's options. With none it uses its block's ring, and a quiet covers all rings. */
enum : unsigned {
    qp_number = 0xff,
    on_qp = 0x100,      /* it uses the ring of `qp_number`, and a quiet covers only that */
    by_network = 0x200, /* even to a neighbour, if the job asked for that */
    fetches = 0x400,
    ordered = 0x800,
};

ISOMEM_DEVICE bool is_forced(view job, unsigned options)
{
    return options & by_network && job->networked;
}

ISOMEM_DEVICE bool is_direct(view job, isomem_cuda_place place, int pe, bool forced)
{
    return isomem_cuda_is_mapped(job, place, pe) && (!forced || pe == job->pe);
}

ISOMEM_DEVICE unsigned ring_of(view job, unsigned options)
{
    return (options & on_qp ? options & qp_number : grid::block_index()) % job->rings.count;
}

/* The host watches how long requests take, so this needs no clock. */
template <class Condition> ISOMEM_DEVICE void poll_ring(view job, Condition holds)
{
    while (!holds() && !(job->status && load(job->status))) {
        make_progress(job);
        __nanosleep(200);
    }
}

ISOMEM_DEVICE void await_completion(view job, unsigned ring, uint64_t end)
{
    poll_ring(job, [=] { return isomem_ring_has_completed(&job->rings, ring, end); });
    __threadfence_system();
}

ISOMEM_DEVICE void await_slot(view job, unsigned ring, uint64_t ticket)
{
    poll_ring(job, [=] { return isomem_ring_is_released(&job->rings, ring, ticket); });
    await_completion(job, ring, isomem_ring_needs(ticket));
}

/* Completes what has been posted. With `ordered` it leaves out the caller's own ring, whose order
 * the proxy keeps. The caller fences afterwards. */
ISOMEM_DEVICE_APART void complete_requests(view job, unsigned options)
{
    uint64_t posted = isomem_rings_busy(&job->rings);
    if (!posted)
        return;
    unsigned own = ring_of(job, options);
#pragma unroll 1
    for (unsigned ring = 0; ring < job->rings.count; ring++) {
        if (ring == own ? options & ordered : options & on_qp)
            continue;
        uint64_t end = isomem_ring_reserved(&job->rings, ring);
        poll_ring(job, [=] { return isomem_ring_has_completed(&job->rings, ring, end); });
    }
    if (!(options & (ordered | on_qp)))
        isomem_rings_settle(&job->rings, posted);
}

/* A request with no data. If it `fetches`, this waits for the word's old value. */
ISOMEM_DEVICE_APART uint64_t request_word(view job, unsigned kind, uint64_t symaddr, unsigned bytes,
                                          uint64_t value, uint64_t expected, int pe,
                                          unsigned options)
{
    unsigned ring = ring_of(job, options);
    uint64_t ticket = isomem_ring_reserve(&job->rings, ring, 1);
    await_slot(job, ring, ticket);
    *isomem_ring_slot(&job->rings, ring, ticket) = {symaddr,
                                                    value,
                                                    expected,
                                                    bytes,
                                                    pe,
                                                    kind,
                                                    0,
                                                    bool(options & fetches),
                                                    bool(options & ordered)};
    isomem_ring_post(&job->rings, ring, ticket, options & fetches);
    if (!(options & fetches))
        return 0;
    await_completion(job, ring, ticket + 1);
    char *data = isomem_ring_data(isomem_ring_slot(&job->rings, ring, ticket), 0);
    uint64_t old = load(reinterpret_cast<uint64_t *>(data));
    isomem_ring_release(&job->rings, ring, ticket);
    return job->status && load(job->status) ? 0 : old;
}

/* The two ends are aligned alike. This has few loads under way, because a kernel needs as many
 * registers as its most demanding call, even one that it never makes. */
template <class Crew> ISOMEM_DEVICE void copy_slot(char *to, const char *from, unsigned bytes)
{
    unsigned head = (0 - unsigned(uintptr_t(to))) % 16;
    head = head < bytes ? head : bytes;
    unsigned end = bytes - (bytes - head) % 16;
#pragma unroll 1
    for (unsigned i = Crew::rank(); i < head + bytes - end; i += Crew::size()) {
        unsigned byte = i < head ? i : end + i - head;
        to[byte] = from[byte];
    }
#pragma unroll 1
    for (unsigned i = head + 16 * Crew::rank(); i < end; i += 16 * Crew::size())
        *reinterpret_cast<uint4 *>(to + i) = *reinterpret_cast<const uint4 *>(from + i);
}

/* The proxy sends each chunk while the crew copies the next. */
template <class Crew>
ISOMEM_DEVICE void request_put(view job, uint64_t symaddr, const char *source, size_t bytes, int pe,
                               unsigned ring)
{
    /* A thread that is late may be in a quiet, which would wait for the ticket that waits for it.
     */
    Crew::sync();
#pragma unroll 1
    while (bytes) {
        uint64_t ticket = 0;
        if (Crew::rank() == 0) {
            ticket = isomem_ring_reserve(&job->rings, ring, 1);
            await_slot(job, ring, ticket);
        }
        isomem_ring_request *slot =
            isomem_ring_slot(&job->rings, ring, Crew::broadcast(unsigned(ticket)));
        unsigned piece = bytes < job->rings.chunk ? unsigned(bytes) : job->rings.chunk;
        auto skew = static_cast<unsigned char>(uintptr_t(source) % ISOMEM_RING_SKEW);
        copy_slot<Crew>(isomem_ring_data(slot, skew), source, piece);
        Crew::sync();
        if (Crew::rank() == 0) {
            *slot = {symaddr, 0, 0, piece, pe, ISOMEM_RING_PUT, skew, false, false};
            isomem_ring_post(&job->rings, ring, ticket, false);
        }
        symaddr += piece, source += piece, bytes -= piece;
    }
    Crew::sync();
}

/* Asks for half a ring of pieces at a time. All threads of the crew call `take(data, bytes)` for
 * each piece in turn. Pieces are multiples of `Unit` bytes. */
template <class Crew, unsigned Unit, class Take>
ISOMEM_DEVICE void request_get(view job, uint64_t symaddr, size_t bytes, unsigned char skew, int pe,
                               unsigned ring, Take take)
{
    unsigned chunk = job->rings.chunk / Unit * Unit;
#pragma unroll 1
    while (bytes) {
        unsigned most = ISOMEM_RING_SLOTS / 2 * chunk,
                 batch = bytes < most ? unsigned(bytes) : most;
        uint64_t ticket = 0;
        Crew::sync();
        if (Crew::rank() == 0) {
            ticket = isomem_ring_reserve(&job->rings, ring, (batch + chunk - 1) / chunk);
#pragma unroll 1
            for (unsigned i = 0; i * chunk < batch; i++) {
                await_slot(job, ring, ticket + i);
                unsigned rest = batch - i * chunk;
                *isomem_ring_slot(&job->rings, ring, ticket + i) = {symaddr + i * chunk,
                                                                    0,
                                                                    0,
                                                                    rest < chunk ? rest : chunk,
                                                                    pe,
                                                                    ISOMEM_RING_GET,
                                                                    skew,
                                                                    false,
                                                                    false};
                isomem_ring_post(&job->rings, ring, ticket + i, true);
            }
        }
        symaddr += batch, bytes -= batch;
#pragma unroll 1
        for (; batch; ticket++) {
            if (Crew::rank() == 0)
                await_completion(job, ring, ticket + 1);
            isomem_ring_request *slot =
                isomem_ring_slot(&job->rings, ring, Crew::broadcast(unsigned(ticket)));
            unsigned piece = batch < chunk ? batch : chunk;
            take(isomem_ring_data(slot, skew), piece);
            batch -= piece;
            Crew::sync();
            if (Crew::rank() == 0)
                isomem_ring_release(&job->rings, ring, ticket);
        }
    }
}

/* Cuts `count` units down to the run that this thread's crew deals with, and returns its start.
 * Runs are multiples of `grain`. */
template <class Scope> ISOMEM_DEVICE size_t crew_part(size_t &count, size_t grain)
{
    if (!is_same<Scope, grid>)
        return 0;
    size_t each = (count / grid::blocks() + grain) / grain * grain;
    size_t start = each * grid::block_index();
    count = start >= count ? 0 : count - start < each ? count - start : each;
    return start;
}

/* Returns the PE's copy of `symmetric` if that is mapped. Otherwise it makes the transfer, and
 * returns null. */
template <class Scope, bool Gets>
ISOMEM_DEVICE_APART char *transfer_slowly(view job, const void *symmetric, char *local,
                                          size_t bytes, int pe, unsigned options, const char *call)
{
    using crew = typename Scope::crew;
    check_pe(job, pe, call);
    isomem_cuda_place place = locate(job, symmetric, bytes, call);
    if (is_direct(job, place, pe, is_forced(job, options)))
        return isomem_cuda_at(job, place, pe);
    constexpr size_t least_for_a_block = 64 << 10;
    size_t start = crew_part<Scope>(bytes, least_for_a_block);
    uint64_t symaddr = isomem_cuda_symaddr(place) + start;
    local += start;
    if constexpr (Gets)
        request_get<crew, 1>(job, symaddr, bytes, uintptr_t(local) % ISOMEM_RING_SKEW, pe,
                             ring_of(job, options), [&](const char *data, unsigned piece) {
                                 copy_slot<crew>(local, data, piece);
                                 local += piece;
                             });
    else
        request_put<crew>(job, symaddr, local, bytes, pe, ring_of(job, options));
    return nullptr;
}
} // namespace shmemx::detail

#endif
