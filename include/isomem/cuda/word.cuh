/* Not for programs: atomic accesses to one word. */
#ifndef ISOMEM_CUDA_WORD_CUH
#define ISOMEM_CUDA_WORD_CUH

#include <isomem/cuda/ring.h>
#include <isomem/cuda/scope.cuh>

namespace shmemx::detail
{
/* Volatile accesses are relaxed at system scope. With a system fence they acquire or release. */
template <class T> ISOMEM_DEVICE T load(const T *word)
{
    return *static_cast<const volatile T *>(word);
}

template <class T> ISOMEM_DEVICE void store(T *word, same<T> value)
{
    *static_cast<volatile T *>(word) = value;
}

/* `kind` is one of the ring's, for a word. */
template <class Bits> ISOMEM_DEVICE Bits apply(Bits *word, unsigned kind, Bits value, Bits expected)
{
    if constexpr (sizeof(Bits) >= 4)
        switch (kind) {
        case ISOMEM_RING_SWAP: return atomicExch_system(word, value);
        case ISOMEM_RING_COMPARE_SWAP: return atomicCAS_system(word, expected, value);
        case ISOMEM_RING_ADD: return atomicAdd_system(word, value);
        case ISOMEM_RING_AND: return atomicAnd_system(word, value);
        case ISOMEM_RING_OR: return atomicOr_system(word, value);
        case ISOMEM_RING_XOR: return atomicXor_system(word, value);
        default: break;
        }
    if (kind == ISOMEM_RING_FETCH)
        return load(word);
    store(word, value);
    return 0;
}
} // namespace shmemx::detail

#endif
