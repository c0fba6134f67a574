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
    return apply(reinterpret_cast<Bits *>(errand.dest), errand.kind, Bits(errand.value),
                 Bits(errand.expected));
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
        copy_slot<Crew>(errand.dest, errand.source, bytes);
    } else {
        copy<unsigned char>(errand.dest, errand.source, bytes, {Crew::rank(), Crew::size(), 0, 1});
    }
}

/* Carries out the errands below `end`, unless somebody else is at it. */
template <class Crew> ISOMEM_DEVICE void serve(shmemx_cuda_view_t job, uint64_t end)
{
    auto *word = reinterpret_cast<unsigned long long *>(&job->control->inbox_turn);
#pragma unroll 1
    for (;;) {
        uint64_t turn = 0;
        bool has_turn = false;
        if (Crew::rank() == 0) {
            turn = load(word);
            has_turn = turn % 2 == 0 && turn / 2 < end && atomicCAS(word, turn, turn + 1) == turn;
        }
        if (!Crew::broadcast(has_turn))
            return;
        /* Pairs with the proxy's release of the errand, and with the fence below. */
        if (has_turn)
            __threadfence_system();
        unsigned slot = Crew::broadcast(unsigned(turn / 2));
        carry_out<Crew>(job->inbox->errands[slot]);
        Crew::sync();
        if (has_turn) {
            /* Pairs with the proxy's acquire of `served`, and with the fence above. */
            __threadfence_system();
            store(&job->inbox->served[slot], turn / 2 + 1);
            store(word, turn + 2);
        }
    }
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
