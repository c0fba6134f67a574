/* Not for programs: the arithmetic of reductions. */
#ifndef ISOMEM_CUDA_FOLD_CUH
#define ISOMEM_CUDA_FOLD_CUH

#include <isomem/cuda/collective.cuh>

namespace shmemx::detail
{
/* CUDA's half and nv_bfloat16, whose headers NVRTC may lack, and other libraries' like them. */
template <class, class = void> inline constexpr bool is_half = false;
template <class T>
inline constexpr bool is_half<T, decltype(void(T(float(T()))))> = sizeof(T) == 2 && !is_integer<T>;

/* The type in which a reduction keeps its running result. */
template <class T> using wide = choose<is_half<T>, float, T>;

template <class T>
inline constexpr bool is_real = is_same<wide<T>, float> || is_same<wide<T>, double>;

/* Integers wrap around. A type that is no number is only added. */
template <class T> ISOMEM_DEVICE T combine(T a, T b, int op)
{
    if constexpr (is_integer<T>) {
        using word = choose<sizeof(T) <= 4, unsigned, choose<sizeof(T) == 8, uint64_t, T>>;
        switch (op) {
        case SHMEMX_OP_PROD: return T(word(a) * word(b));
        case SHMEMX_OP_MIN: return b < a ? b : a;
        case SHMEMX_OP_MAX: return b > a ? b : a;
        case SHMEMX_OP_AND: return T(a & b);
        case SHMEMX_OP_OR: return T(a | b);
        case SHMEMX_OP_XOR: return T(a ^ b);
        default: return T(word(a) + word(b));
        }
    } else if constexpr (is_real<T>) {
        /* As on the host, a NaN wins, and -0 is below +0. */
        bool negative = bit_cast<bits_of<T>>(a) >> (8 * sizeof(T) - 1);
        switch (op) {
        case SHMEMX_OP_PROD: return a * b;
        case SHMEMX_OP_MIN: return a != a || a < b || (a == b && negative) ? a : b;
        case SHMEMX_OP_MAX: return a != a || a > b || (a == b && !negative) ? a : b;
        default: return a + b;
        }
    } else {
        return T(a + b);
    }
}

/* A run of elements that each member of a team contributes to. */
struct run {
    /* With a `step`, member i's lie i steps after `source`. With none they are in the GPU heap, at
     * the same place on each member. */
    const char *source;
    size_t step;
    char *dest;
    size_t bytes;
    bool to_all; /* `dest` is in the GPU heap, and each member's gets the result */
};

/* A member's copy of an address in the GPU heap. */
ISOMEM_DEVICE char *on_member(view job, team members, int index, const char *own)
{
    return job->peers[member_pe(members, index)].heap + (own - job->heap);
}

/* Reduces the Units from byte `start` to byte `end`. The members come in the team's order, so the
 * result does not depend on who computes it, or on where the others' elements were put. */
template <class Scope, class T, class Unit>
ISOMEM_DEVICE void fold_units(view job, team members, run work, size_t start, size_t end, int op)
{
    constexpr unsigned lanes = sizeof(Unit) / sizeof(T);
#pragma unroll 1
    for (size_t at = start + Scope::rank() * sizeof(Unit); at < end;
         at += Scope::size() * sizeof(Unit)) {
        auto from = [=](int i) {
            return *in_global_memory<const Unit>(
                (work.step ? const_cast<char *>(work.source) + size_t(i) * work.step
                           : on_member(job, members, i, work.source)) +
                at);
        };
        Unit unit = from(0), next = members.size > 1 ? from(1) : unit;
        T values[lanes];
        wide<T> totals[lanes];
        memcpy(static_cast<void *>(values), &unit, sizeof unit);
#pragma unroll
        for (unsigned lane = 0; lane < lanes; lane++)
            totals[lane] = wide<T>(values[lane]);
#pragma unroll 1
        for (int i = 2; i <= members.size; i++) {
            memcpy(static_cast<void *>(values), &next, sizeof next);
            /* The next load is under way while this one is combined. */
            if (i < members.size)
                next = from(i);
#pragma unroll
            for (unsigned lane = 0; lane < lanes; lane++)
                totals[lane] = combine(totals[lane], wide<T>(values[lane]), op);
        }
#pragma unroll
        for (unsigned lane = 0; lane < lanes; lane++) {
            if constexpr (is_real<T>)
                if (op == SHMEMX_OP_AVG)
                    totals[lane] /= wide<T>(members.size);
            values[lane] = T(totals[lane]);
        }
        memcpy(static_cast<void *>(&unit), values, sizeof unit);
#pragma unroll 1
        for (int i = 0; i < (work.to_all ? members.size : 1); i++)
            *reinterpret_cast<Unit *>(
                (work.to_all ? on_member(job, members, i, work.dest) : work.dest) + at) = unit;
    }
}

/* In accesses of 16 bytes, as far as the run is aligned for them. */
template <class Scope, class T> ISOMEM_DEVICE void fold(view job, team members, run work, int op)
{
    size_t wide_end = 0;
    if constexpr (16 % sizeof(T) == 0) {
        if ((uintptr_t(work.source) | uintptr_t(work.dest)) % 16 == 0)
            wide_end = work.bytes / 16 * 16;
        fold_units<Scope, T, uint4>(job, members, work, 0, wide_end, op);
    }
    fold_units<Scope, T, T>(job, members, work, wide_end, work.bytes, op);
}
} // namespace shmemx::detail

#endif
