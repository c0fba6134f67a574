/* Not for programs: the kernel of a combine. */
#ifndef ISOMEM_CUDA_MOE_COMBINE_CUH
#define ISOMEM_CUDA_MOE_COMBINE_CUH

#include <cuda_fp16.h>
#include <isomem/cuda/moe_dispatch.cuh>

namespace shmemx::detail::moe
{
struct term {
    row data;
    float weight;
    shmemx_row_type_t type;
};

/* No compiler fuses these two. */
ISOMEM_DEVICE float times(float a, float b)
{
    asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

ISOMEM_DEVICE float plus(float a, float b)
{
    asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

ISOMEM_DEVICE float from_half(unsigned bits)
{
    return __half2float(bit_cast<__half>(static_cast<unsigned short>(bits)));
}

ISOMEM_DEVICE float widen(const char *values, size_t column, shmemx_row_type_t type)
{
    if (type == SHMEMX_ROW_FLOAT)
        return reinterpret_cast<const float *>(values)[column];
    if (type <= SHMEMX_ROW_BFLOAT16) {
        unsigned bits = reinterpret_cast<const unsigned short *>(values)[column];
        return type == SHMEMX_ROW_HALF ? from_half(bits) : __uint_as_float(bits << 16);
    }
    unsigned bits = static_cast<unsigned char>(values[column]), magnitude = bits & 0x7f;
    return type == SHMEMX_ROW_FLOAT8_E5M2
               ? from_half(bits << 8)
               : from_half((bits & 0x80) << 8 | (magnitude == 0x7f ? 0x7e00 : magnitude << 7)) *
                     256;
}

ISOMEM_DEVICE unsigned to_bfloat16(float value)
{
    unsigned bits = __float_as_uint(value);
    return (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Each lane takes eight bfloat16s at a time, in one access. */
ISOMEM_DEVICE void sum_vectors(uint4 *dest, size_t vectors, const term *terms, int count)
{
    for (size_t at = warp::rank(); at < vectors; at += warp_size) {
        float low[4] = {}, high[4] = {};
        for (int i = 0; i < count; i++) {
            uint4 vector = reinterpret_cast<const uint4 *>(terms[i].data.values)[at];
            unsigned pairs[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
            for (int j = 0; j < 4; j++) {
                low[j] = plus(low[j], times(__uint_as_float(pairs[j] << 16), terms[i].weight));
                high[j] =
                    plus(high[j], times(__uint_as_float(pairs[j] & 0xffff0000), terms[i].weight));
            }
        }
        auto pair = [&](int j) { return to_bfloat16(low[j]) | to_bfloat16(high[j]) << 16; };
        dest[at] = {pair(0), pair(1), pair(2), pair(3)};
    }
}

ISOMEM_DEVICE_APART void sum_row(char *dest, shmemx_row_type_t type, size_t hidden, size_t block,
                                 const term *terms, int count)
{
    bool is_plain = type == SHMEMX_ROW_BFLOAT16 && (uintptr_t(dest) | 2 * hidden) % 16 == 0;
    for (int i = 0; i < count; i++)
        is_plain &= terms[i].type == type && !terms[i].data.scales &&
                    uintptr_t(terms[i].data.values) % 16 == 0;
    if (is_plain)
        return sum_vectors(reinterpret_cast<uint4 *>(dest), hidden / 8, terms, count);
    for (size_t column = warp::rank(); column < hidden; column += warp_size) {
        float sum = 0;
        for (const term *at = terms; at < terms + count; at++) {
            float value = widen(at->data.values, column, at->type);
            value = at->data.scales ? times(value, at->data.scales[column / block]) : value;
            sum = plus(sum, times(value, at->weight));
        }
        if (type == SHMEMX_ROW_FLOAT)
            reinterpret_cast<float *>(dest)[column] = sum;
        else
            reinterpret_cast<unsigned short *>(dest)[column] =
                type == SHMEMX_ROW_HALF ? bit_cast<unsigned short>(__float2half(sum))
                                        : static_cast<unsigned short>(to_bfloat16(sum));
    }
}

/* Whose sums a PE adds to its own rows. */
enum reach { own_rows, this_machine, all_machines };

/* The term that this lane's slot brings, and its place in the order; or -1 for none. */
ISOMEM_DEVICE int find_term(const layer &moe, const tables &routing, const transfer &what, int home,
                            size_t token, reach from, term *found)
{
    int host = of_slot(moe, routing.hosts, home, token),
        place = of_slot(moe, routing.places, home, token);
    if (place >= 0) {
        *found = {row_at(what.source, size_t(place)), what.weights ? what.weights[place] : 1,
                  what.source.type};
        return int(warp::rank());
    }
    if (host < 0 || host == moe.me)
        return -1;
    int machine = moe.members[host].machine;
    bool is_near = machine == moe.members[moe.me].machine;
    if (from < (is_near ? this_machine : all_machines))
        return -1;
    int lane = is_near ? home : moe.pes.size + machine;
    *found = {{staged(moe, what, is_near ? host : moe.me, lane, token).values, nullptr},
              1,
              what.dest.type};
    return int(warp_size) + (is_near ? host : lane);
}

/* Returns false, and writes nothing, if a sum for another PE has no terms. */
ISOMEM_DEVICE bool sum_token(const layer &moe, const tables &routing, const transfer &what,
                             int home, size_t token, reach from, char *dest)
{
    __shared__ term of_warps[threads / warp_size][warp_size + 1];
    term *terms = of_warps[block::rank() / warp_size], own{};
    int order = find_term(moe, routing, what, home, token, from, &own), count = 0, before = 0;
    order = is_first_with(order) ? order : -1;
    each_lane(order, [&](int other) { count++, before += other < order; });
    if (!count && from != all_machines)
        return false;
    if (order >= 0)
        terms[before] = own;
    bool adds = from == all_machines && what.addend.hidden;
    if (adds && warp::rank() == 0) {
        row added = row_at(what.addend, token);
        terms[count] = {
            {added.values, nullptr}, added.scales ? *added.scales : 1, what.addend.type};
    }
    __syncwarp();
    size_t hidden = what.dest.hidden, scales = what.source.scales_per_row;
    sum_row(dest, what.dest.type, hidden, scales ? hidden / scales : hidden, terms, count + adds);
    __syncwarp();
    return true;
}

/* As a relay, or else for one. */
ISOMEM_DEVICE void sum_for_others(const layer &moe, const tables &routing, const transfer &what,
                                  size_t first, bool as_relay, const char *call)
{
    each_token(first, routing.size->longest, what.window, 0, moe.pes.size,
               [&](int home, size_t token) {
                   char *sum = staged(moe, what, moe.me, home, token).values;
                   if (home == moe.me || (moe.members[home].relay_here == moe.me) != as_relay ||
                       !sum_token(moe, routing, what, home, token,
                                  as_relay ? this_machine : own_rows, sum) ||
                       !as_relay)
                       return;
                   int lane = moe.pes.size + moe.members[moe.me].machine;
                   shmemx_device::put<warp>(moe.job, staged(moe, what, moe.me, lane, token).values,
                                            sum, value_bytes(what.dest), pe_of(moe, home), call);
               });
}

static __global__ void __launch_bounds__(threads) combine(layer moe, tables routing, transfer what)
{
    const char *call = "shmemx_cuda_moe_combine";
    size_t room = what.addend.hidden && what.addend.count < what.dest.count ? what.addend.count
                                                                            : what.dest.count;
    if (!has_room(moe, routing, what.source.count, room, call))
        return;
    for (size_t first = 0; first == 0 || first < routing.size->longest; first += what.window) {
        sum_for_others(moe, routing, what, first, false, call);
        if (!(first ? meet_all(moe, moe.pes, call) : agree(moe, what.signature, call)))
            return;
        if (moe.machines > 1) {
            sum_for_others(moe, routing, what, first, true, call);
            if (!meet_all(moe, moe.pes, call))
                return;
        }
        each_token(first, routing.size->tokens, what.window, moe.me, 1,
                   [&](int home, size_t token) {
                       sum_token(moe, routing, what, home, token, all_machines,
                                 row_at(what.dest, token).values);
                   });
        if (!meet_all(moe, moe.pes, call))
            return;
    }
}
} // namespace shmemx::detail::moe

#endif
