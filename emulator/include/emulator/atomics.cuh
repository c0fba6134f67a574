/* Not for programs: CUDA's atomic functions and fences, in their three scopes. */
#ifndef ISOMEM_EMULATOR_ATOMICS_CUH
#define ISOMEM_EMULATOR_ATOMICS_CUH

/* clang-format off */
#define ISOMEM_ATOMIC(name, T, letter, instruction) \
    __device__ __forceinline__ T name(T *word, T value) \
    { \
        T old; \
        asm volatile("atom." instruction " %0, [%1], %2;" \
                     : "=" letter(old) : "l"(word), letter(value) : "memory"); \
        return old; \
    }
#define ISOMEM_COMPARE_SWAP(name, T, letter, instruction) \
    __device__ __forceinline__ T name(T *word, T expected, T value) \
    { \
        T old; \
        asm volatile("atom." instruction " %0, [%1], %2, %3;" \
                     : "=" letter(old) : "l"(word), letter(expected), letter(value) : "memory"); \
        return old; \
    }
#define ISOMEM_INTEGER_ATOMICS(suffix, scope, T, letter, type) \
    ISOMEM_ATOMIC(atomicAdd##suffix, T, letter, scope ".add." type) \
    ISOMEM_ATOMIC(atomicExch##suffix, T, letter, scope ".exch." type) \
    ISOMEM_ATOMIC(atomicMin##suffix, T, letter, scope ".min." type) \
    ISOMEM_ATOMIC(atomicMax##suffix, T, letter, scope ".max." type) \
    ISOMEM_ATOMIC(atomicAnd##suffix, T, letter, scope ".and." type) \
    ISOMEM_ATOMIC(atomicOr##suffix, T, letter, scope ".or." type) \
    ISOMEM_ATOMIC(atomicXor##suffix, T, letter, scope ".xor." type) \
    ISOMEM_COMPARE_SWAP(atomicCAS##suffix, T, letter, scope ".cas." type)
#define ISOMEM_SCOPE(suffix, scope) \
    ISOMEM_INTEGER_ATOMICS(suffix, scope, int, "r", "s32") \
    ISOMEM_INTEGER_ATOMICS(suffix, scope, unsigned, "r", "u32") \
    ISOMEM_INTEGER_ATOMICS(suffix, scope, unsigned long long, "l", "u64") \
    ISOMEM_COMPARE_SWAP(atomicCAS##suffix, unsigned short, "h", scope ".cas.b16") \
    ISOMEM_ATOMIC(atomicMin##suffix, long long, "l", scope ".min.s64") \
    ISOMEM_ATOMIC(atomicMax##suffix, long long, "l", scope ".max.s64") \
    ISOMEM_ATOMIC(atomicInc##suffix, unsigned, "r", scope ".inc.u32") \
    ISOMEM_ATOMIC(atomicDec##suffix, unsigned, "r", scope ".dec.u32") \
    ISOMEM_ATOMIC(atomicAdd##suffix, float, "f", scope ".add.f32") \
    ISOMEM_ATOMIC(atomicAdd##suffix, double, "d", scope ".add.f64") \
    ISOMEM_ATOMIC(atomicExch##suffix, float, "f", scope ".exch.b32") \
    __device__ __forceinline__ unsigned atomicSub##suffix(unsigned *word, unsigned value) \
    { \
        return atomicAdd##suffix(word, 0U - value); \
    } \
    __device__ __forceinline__ int atomicSub##suffix(int *word, int value) \
    { \
        return atomicAdd##suffix(word, int(0U - unsigned(value))); \
    } \
    __device__ __forceinline__ void __threadfence##suffix() \
    { \
        asm volatile("fence.sc." scope ";" ::: "memory"); \
    }
ISOMEM_SCOPE(_block, "cta")
ISOMEM_SCOPE(, "gpu")
ISOMEM_SCOPE(_system, "sys")
#undef ISOMEM_SCOPE
#undef ISOMEM_INTEGER_ATOMICS
#undef ISOMEM_COMPARE_SWAP
#undef ISOMEM_ATOMIC
/* clang-format on */

#endif
