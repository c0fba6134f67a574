/* Not for programs: atomic accesses to one word. */
#ifndef ISOMEM_CUDA_WORD_CUH
#define ISOMEM_CUDA_WORD_CUH

#include <isomem/cuda/ring.h>
#include <isomem/cuda/scope.cuh>
#include <isomem/order.h>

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

template <class T> ISOMEM_DEVICE T *in_global_memory(char *mapped)
{
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(mapped));
#endif
    return reinterpret_cast<T *>(mapped);
}

template <class To, class From> ISOMEM_DEVICE To bit_cast(From from)
{
    static_assert(sizeof(To) == sizeof(From), "this call takes types of 1, 2, 4 or 8 bytes");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* Stores next(old), unless that changes nothing, and returns the old value. */
template <class Bits, class Next> ISOMEM_DEVICE Bits apply_by_loop(Bits *word, Next next)
{
    for (Bits old = load(word), seen;; old = seen) {
        Bits wanted = next(old);
        if (wanted == old || (seen = atomicCAS_system(word, old, wanted)) == old)
            return old;
    }
}

ISOMEM_DEVICE unsigned long long add_float(unsigned long long *word, unsigned long long value)
{
    return bit_cast<unsigned long long>(
        atomicAdd_system(reinterpret_cast<double *>(word), bit_cast<double>(value)));
}

/* The GPU's atomic on floats flushes subnormal numbers to zero. With a value of 2^-100 or more that
 * changes nothing: a subnormal word is lost in the rounding, and no sum is subnormal. */
ISOMEM_DEVICE unsigned add_float(unsigned *word, unsigned value)
{
    if ((value & 0x7fffffff) >= (127 - 100) << 23)
        return bit_cast<unsigned>(
            atomicAdd_system(reinterpret_cast<float *>(word), bit_cast<float>(value)));
    return apply_by_loop(word, [=](unsigned old) {
        /* The compiler's own sum would flush too under --use_fast_math. */
        float sum;
        asm("add.rn.f32 %0, %1, %2;"
            : "=f"(sum)
            : "f"(bit_cast<float>(old)), "f"(bit_cast<float>(value)));
        return bit_cast<unsigned>(sum);
    });
}

template <class Bits> ISOMEM_DEVICE Bits apply_extreme(Bits *word, unsigned kind, Bits value)
{
    using Signed = choose<sizeof(Bits) == 4, int, long long>;
    auto *as_signed = reinterpret_cast<Signed *>(word);
    switch (kind) {
    case ISOMEM_RING_MIN: return atomicMin_system(word, value);
    case ISOMEM_RING_MAX: return atomicMax_system(word, value);
    case ISOMEM_RING_MIN_SIGNED: return Bits(atomicMin_system(as_signed, Signed(value)));
    case ISOMEM_RING_MAX_SIGNED: return Bits(atomicMax_system(as_signed, Signed(value)));
    default:
        return apply_by_loop(word, [=](Bits old) {
            bool is_max = kind == ISOMEM_RING_MAX_FLOAT;
            return isomem_replaces(value, old, sizeof old, is_max, ISOMEM_ORDER_FLOAT) ? value
                                                                                       : old;
        });
    }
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
        case ISOMEM_RING_ADD_FLOAT: return add_float(word, value);
        case ISOMEM_RING_FETCH:
        case ISOMEM_RING_SET: break;
        default: return apply_extreme(word, kind, value);
        }
    if (kind == ISOMEM_RING_FETCH)
        return load(word);
    store(word, value);
    return 0;
}
} // namespace shmemx::detail

#endif
