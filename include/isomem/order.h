/* Not for programs: how the atomic minimum and maximum compare two words, on the host and in CUDA
 * kernels. Only integer instructions are used, so no floating-point mode or compiler flag matters.
 */
#ifndef ISOMEM_ORDER_H
#define ISOMEM_ORDER_H

/* What the bits of a word stand for. The kinds of a minimum or a maximum follow this order. */
enum isomem_order { ISOMEM_ORDER_UNSIGNED, ISOMEM_ORDER_SIGNED, ISOMEM_ORDER_FLOAT };

#define ISOMEM_ORDER_OF(T)                                                                         \
    ((T)0.5 > 0 ? ISOMEM_ORDER_FLOAT : (T)-1 < (T)1 ? ISOMEM_ORDER_SIGNED : ISOMEM_ORDER_UNSIGNED)

/* Returns whether `value` takes the place of `old`, in a word of 4 or 8 bytes. As in reductions, a
 * NaN wins, and -0 is below +0. Of two NaNs, the old one stays. */
#if defined(__CUDACC_RTC__)
__device__ __forceinline__
#elif defined(__CUDACC__)
__host__ __device__ __forceinline__
#else
extern __inline
    __attribute__((__gnu_inline__, __always_inline__))
#endif
    int
    isomem_replaces(unsigned long long value, unsigned long long old, unsigned bytes, int is_max,
                    int order)
{
    const unsigned long long sign = 1ULL << (8 * bytes - 1), magnitude = sign - 1;
    if (order == ISOMEM_ORDER_FLOAT) {
        const unsigned long long infinity = bytes == 4 ? 0x7f800000ULL : 0x7ffULL << 52;
        if ((old & magnitude) > infinity)
            return 0;
        if ((value & magnitude) > infinity)
            return 1;
        /* If either number is negative, their bits sort in the opposite order. */
        if ((old | value) & sign)
            return is_max ? value < old : value > old;
    } else if (order == ISOMEM_ORDER_SIGNED) {
        old ^= sign;
        value ^= sign;
    }
    return is_max ? value > old : value < old;
}

#endif
