/* Not for programs: how kernels carry out the requests that unmapped PEs have sent to this GPU.
 *
 * The proxy leaves them in the inbox of view.h, and launches a kernel to serve it. CUDA may hold
 * that kernel back for as long as another runs, so every thread that waits serves the inbox too.
 * Requests are carried out once and in order, by whoever takes the turn. Nothing here waits. */
#ifndef ISOMEM_CUDA_INBOX_CUH
#define ISOMEM_CUDA_INBOX_CUH

#include <isomem/cuda/copy.cuh>
#include <isomem/cuda/view.h>
#include <isomem/cuda/word.cuh>

namespace shmemx::detail
{
/* Returns the word's old value. */
template <class Bits> ISOMEM_DEVICE uint64_t apply_as(const isomem_cuda_errand &errand)
{
    return apply(in_global_memory<Bits>(errand.dest), errand.kind, Bits(errand.value),
                 Bits(errand.expected));
}

/* The two ends are aligned alike. */
ISOMEM_DEVICE void copy_alone(char *to, const char *from, unsigned bytes)
{
#pragma unroll 1
    for (unsigned step; bytes; to += step, from += step, bytes -= step) {
        step = bytes >= 16 && uintptr_t(to) % 16 == 0 ? 16 : 1;
        if (step == 16)
            *reinterpret_cast<uint4 *>(to) = *reinterpret_cast<const uint4 *>(from);
        else
            *to = *from;
    }
}

template <class Crew> ISOMEM_DEVICE void carry_out(const isomem_cuda_errand &errand)
{
    unsigned bytes = errand.bytes;
    if (errand.kind < ISOMEM_RING_PUT) {
        if (Crew::rank() == 0)
            *reinterpret_cast<uint64_t *>(errand.source) =
                bytes == 8   ? apply_as<unsigned long long>(errand)
                : bytes == 4 ? apply_as<unsigned>(errand)
                : bytes == 2 ? apply_as<unsigned short>(errand)
                             : apply_as<unsigned char>(errand);
    } else if constexpr (is_same<Crew, thread>) {
        copy_alone(errand.dest, errand.source, bytes);
    } else {
        copy<unsigned char>(errand.dest, errand.source, bytes, {Crew::rank(), Crew::size(), 0, 1});
    }
}

/* Carries out the next errand below `end`. Returns false if there is none, or somebody else is at
 * it. Every kernel that waits pays for the registers here, so values are loaded again, not kept. */
template <class Crew> ISOMEM_DEVICE bool serve(shmemx_cuda_view_t job, uint64_t end)
{
    auto word = [=] { return reinterpret_cast<unsigned long long *>(&job->control->inbox_turn); };
    uint64_t turn = 0;
    bool has_turn = false;
    if (Crew::rank() == 0) {
        turn = load(word());
        has_turn = turn % 2 == 0 && turn / 2 < end && atomicCAS(word(), turn, turn + 1) == turn;
    }
    if (!Crew::broadcast(has_turn))
        return false;
    /* Pairs with the proxy's release of the errand, and with the fence below. */
    if (has_turn)
        __threadfence_system();
    carry_out<Crew>(job->inbox->errands[Crew::broadcast(unsigned(turn / 2))]);
    Crew::sync();
    if (has_turn) {
        /* Pairs with the proxy's acquire of `served`, and with the fence above. */
        __threadfence_system();
        turn = load(word());
        store(&job->inbox->served[turn / 2 % ISOMEM_RING_SLOTS], turn / 2 + 1);
        store(word(), turn + 1);
    }
    return true;
}

ISOMEM_DEVICE_APART void serve_offered(shmemx_cuda_view_t job)
{
    /* However many threads wait, one at a time reads across the bus. */
    unsigned *looking = &job->control->looking;
    if (load(looking) || atomicExch(looking, 1U))
        return;
    uint64_t end = load(&job->inbox->offered);
    atomicExch(looking, 0U);
    serve<thread>(job, end);
}

/* For a thread that waits, or may be polling. */
ISOMEM_DEVICE void make_progress(shmemx_cuda_view_t job)
{
    if (__builtin_expect(job->inbox != nullptr, 0))
        serve_offered(job);
}
} // namespace shmemx::detail

#endif
