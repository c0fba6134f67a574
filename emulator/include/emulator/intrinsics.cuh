/* Not for programs: a kernel's built-in variables, barriers, warp functions and bit functions. */
#ifndef ISOMEM_EMULATOR_INTRINSICS_CUH
#define ISOMEM_EMULATOR_INTRINSICS_CUH

#include <__clang_cuda_builtin_vars.h>

#define ISOMEM_INTRINSIC __device__ __forceinline__

/* clang-format off */
#define ISOMEM_CONVERSIONS(name) \
    ISOMEM_INTRINSIC __cuda_builtin_##name##_t::operator dim3() const { return {x, y, z}; } \
    ISOMEM_INTRINSIC __cuda_builtin_##name##_t::operator uint3() const { return {x, y, z}; }
ISOMEM_CONVERSIONS(threadIdx)
ISOMEM_CONVERSIONS(blockIdx)
ISOMEM_CONVERSIONS(blockDim)
ISOMEM_CONVERSIONS(gridDim)
#undef ISOMEM_CONVERSIONS

ISOMEM_INTRINSIC int __syncthreads_or(int holds) { return __nvvm_bar0_or(holds); }
ISOMEM_INTRINSIC int __syncthreads_and(int holds) { return __nvvm_bar0_and(holds); }
ISOMEM_INTRINSIC int __syncthreads_count(int holds) { return __nvvm_bar0_popc(holds); }
ISOMEM_INTRINSIC void __syncwarp(unsigned mask = ~0U) { asm volatile("bar.warp.sync %0;" ::"r"(mask) : "memory"); }
ISOMEM_INTRINSIC void __nanosleep(unsigned time) { asm volatile("nanosleep.u32 %0;" ::"r"(time)); }
[[noreturn]] ISOMEM_INTRINSIC void __trap() { __builtin_trap(); }

ISOMEM_INTRINSIC long long clock64()
{
    long long now;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(now));
    return now;
}

/* ---- Warps ---- */

ISOMEM_INTRINSIC unsigned __activemask()
{
    unsigned mask;
    asm volatile("activemask.b32 %0;" : "=r"(mask));
    return mask;
}

#define ISOMEM_WARP_CALL(name, R, T, instruction) \
    ISOMEM_INTRINSIC R name(unsigned mask, T value) \
    { \
        R result; \
        asm volatile(instruction " %0, %1, %2;" : "=r"(result) : "r"(value), "r"(mask)); \
        return result; \
    }
ISOMEM_WARP_CALL(__match_any_sync, unsigned, unsigned, "match.any.sync.b32")
ISOMEM_WARP_CALL(__reduce_add_sync, int, int, "redux.sync.add.s32")
ISOMEM_WARP_CALL(__reduce_min_sync, int, int, "redux.sync.min.s32")
ISOMEM_WARP_CALL(__reduce_max_sync, int, int, "redux.sync.max.s32")
ISOMEM_WARP_CALL(__reduce_add_sync, unsigned, unsigned, "redux.sync.add.u32")
ISOMEM_WARP_CALL(__reduce_min_sync, unsigned, unsigned, "redux.sync.min.u32")
ISOMEM_WARP_CALL(__reduce_max_sync, unsigned, unsigned, "redux.sync.max.u32")
ISOMEM_WARP_CALL(__reduce_and_sync, unsigned, unsigned, "redux.sync.and.b32")
ISOMEM_WARP_CALL(__reduce_or_sync, unsigned, unsigned, "redux.sync.or.b32")
ISOMEM_WARP_CALL(__reduce_xor_sync, unsigned, unsigned, "redux.sync.xor.b32")
#undef ISOMEM_WARP_CALL

ISOMEM_INTRINSIC unsigned __ballot_sync(unsigned mask, int holds)
{
    unsigned lanes;
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, %2; }"
                 : "=r"(lanes) : "r"(holds), "r"(mask));
    return lanes;
}
ISOMEM_INTRINSIC int __any_sync(unsigned mask, int holds) { return __ballot_sync(mask, holds) != 0; }
ISOMEM_INTRINSIC int __all_sync(unsigned mask, int holds) { return !__ballot_sync(mask, !holds); }

/* A value of any type goes word by word. */
#define ISOMEM_SHUFFLE(name, mode, last_lane) \
    template <class T> ISOMEM_INTRINSIC T name(unsigned mask, T value, int lane, int width = 32) \
    { \
        unsigned words[(sizeof(T) + 3) / 4] = {}; \
        __builtin_memcpy(words, &value, sizeof value); \
        for (unsigned &word : words) \
            asm volatile("shfl.sync." mode ".b32 %0, %0, %1, %2, %3;" \
                         : "+r"(word) : "r"(lane), "r"((32 - width) << 8 | (last_lane)), "r"(mask)); \
        __builtin_memcpy(&value, words, sizeof value); \
        return value; \
    }
ISOMEM_SHUFFLE(__shfl_sync, "idx", 31)
ISOMEM_SHUFFLE(__shfl_up_sync, "up", 0)
ISOMEM_SHUFFLE(__shfl_down_sync, "down", 31)
ISOMEM_SHUFFLE(__shfl_xor_sync, "bfly", 31)
#undef ISOMEM_SHUFFLE

/* ---- Memory ---- */

#define ISOMEM_IS_IN(name, space) \
    ISOMEM_INTRINSIC __attribute__((const)) unsigned name(const void *address) \
    { \
        unsigned is; \
        asm("{ .reg .pred p; isspacep." space " p, %1; selp.u32 %0, 1, 0, p; }" : "=r"(is) : "l"(address)); \
        return is; \
    }
ISOMEM_IS_IN(__isGlobal, "global")
ISOMEM_IS_IN(__isShared, "shared")
ISOMEM_IS_IN(__isLocal, "local")
#undef ISOMEM_IS_IN

ISOMEM_INTRINSIC size_t __cvta_generic_to_shared(const void *address)
{
    size_t offset;
    asm("cvta.to.shared.u64 %0, %1;" : "=l"(offset) : "l"(address));
    return offset;
}

template <class T> ISOMEM_INTRINSIC T __ldg(const T *address) { return *address; }

/* ---- Bits ---- */

ISOMEM_INTRINSIC int __popc(unsigned x) { return __builtin_popcount(x); }
ISOMEM_INTRINSIC int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
ISOMEM_INTRINSIC int __clz(int x) { return x ? __builtin_clz(unsigned(x)) : 32; }
ISOMEM_INTRINSIC int __clzll(long long x) { return x ? __builtin_clzll((unsigned long long)x) : 64; }
ISOMEM_INTRINSIC int __ffs(int x) { return __builtin_ffs(x); }
ISOMEM_INTRINSIC int __ffsll(long long x) { return __builtin_ffsll(x); }
ISOMEM_INTRINSIC unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
ISOMEM_INTRINSIC unsigned __umulhi(unsigned a, unsigned b) { return unsigned(1ULL * a * b >> 32); }
ISOMEM_INTRINSIC unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __nvvm_mulhi_ull(a, b); }
ISOMEM_INTRINSIC unsigned __byte_perm(unsigned a, unsigned b, unsigned choice) { return unsigned(__nvvm_prmt(int(a), int(b), int(choice & 0x7777))); }

ISOMEM_INTRINSIC unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits)
{
    return unsigned((1ULL * high << 32 | low) >> bits % 32);
}

ISOMEM_INTRINSIC unsigned __funnelshift_l(unsigned low, unsigned high, unsigned bits)
{
    return unsigned((1ULL * high << 32 | low) << bits % 32 >> 32);
}

ISOMEM_INTRINSIC int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
ISOMEM_INTRINSIC float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
ISOMEM_INTRINSIC unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
ISOMEM_INTRINSIC float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
ISOMEM_INTRINSIC long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
ISOMEM_INTRINSIC double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
/* clang-format on */

#undef ISOMEM_INTRINSIC

#endif
