/* Not for programs: the kernel of a dispatch, and what it shares with that of a combine. */
#ifndef ISOMEM_CUDA_MOE_DISPATCH_CUH
#define ISOMEM_CUDA_MOE_DISPATCH_CUH

#include <isomem/cuda/moe_route.cuh>

namespace shmemx::detail::moe
{
/* ---- What dispatch and combine share ---- */

struct transfer {
    shmemx_rows_t dest, source, addend;
    const float *weights;
    size_t stride; /* of a token in the stage: its values, and then its scales */
    size_t window; /* in tokens */
    uint64_t signature;
};

__host__ __device__ constexpr size_t type_bytes(shmemx_row_type_t type)
{
    return type == SHMEMX_ROW_FLOAT ? 4 : type <= SHMEMX_ROW_BFLOAT16 ? 2 : 1;
}

__host__ __device__ constexpr size_t whole_vectors(size_t bytes) { return (bytes + 15) / 16 * 16; }

/* A row anywhere. */
struct row {
    char *values;
    float *scales;
};

ISOMEM_DEVICE size_t value_bytes(const shmemx_rows_t &rows)
{
    return rows.hidden * type_bytes(rows.type);
}

ISOMEM_DEVICE row row_at(const shmemx_rows_t &rows, size_t index)
{
    return {static_cast<char *>(rows.values) + index * value_bytes(rows),
            rows.scales_per_row ? rows.scales + index * rows.scales_per_row : nullptr};
}

/* In the stage of a member of this machine. */
ISOMEM_DEVICE row staged(const layer &moe, const transfer &what, int member, int lane, size_t token)
{
    char *at = shmemx_device::ptr(moe.job, moe.stage, pe_of(moe, member)) +
               (size_t(lane) * what.window + token % what.window) * what.stride;
    return {at, reinterpret_cast<float *>(at + whole_vectors(value_bytes(what.dest)))};
}

/* Calls `visit` from a whole warp for each of the window's tokens of some homes. */
template <class Visit>
ISOMEM_DEVICE void each_token(size_t first, size_t end, size_t window, int first_home, int homes,
                              Visit visit)
{
    size_t count = end < first ? 0 : end - first < window ? end - first : window;
    for (size_t i = warp_index(); i < count * size_t(homes); i += warp_count())
        visit(first_home + int(i % size_t(homes)), first + i / size_t(homes));
}

/* Lane s gets what a table has for slot s of the token, or -1. */
ISOMEM_DEVICE int of_slot(const layer &moe, const int *table, int home, size_t token)
{
    return int(warp::rank()) < moe.top ? table[index_of(moe, home, token, warp::rank())] : -1;
}

/* True in the first of the lanes that give the same value, unless that is negative. */
ISOMEM_DEVICE bool is_first_with(int value)
{
    return !(__match_any_sync(all_lanes, unsigned(value)) & ((1U << warp::rank()) - 1)) &&
           value >= 0;
}

/* Calls `take` from the whole warp with each lane's value that is not negative. */
template <class Take> ISOMEM_DEVICE void each_lane(int value, Take take)
{
    for (unsigned left = __ballot_sync(all_lanes, value >= 0); left; left &= left - 1)
        take(__shfl_sync(all_lanes, value, __popc((left & (0 - left)) - 1)));
}

/* Takes the room of the buffers for rows and for tokens. Returns false in a failed instance. */
ISOMEM_DEVICE bool has_room(const layer &moe, const tables &routing, size_t rows, size_t tokens,
                            const char *call)
{
    const sizes &size = *routing.size;
    if (block::rank() == 0 && size.rows > rows)
        expire(moe.job, ISOMEM_CUDA_TOO_MANY_ROWS, call, 1, nullptr, size.rows, rows);
    if (block::rank() == 0 && size.tokens > tokens)
        expire(moe.job, ISOMEM_CUDA_TOO_MANY_TOKENS, call, 0, nullptr, size.tokens, tokens);
    if (is_sound(moe))
        return true;
    if (grid::block_index() == 0)
        show_no_rows(moe, routing);
    return false;
}

/* ---- Dispatch ---- */

ISOMEM_DEVICE_APART void copy_row(const shmemx_rows_t &format, row to, row from)
{
    move<warp>(to.values, from.values, value_bytes(format));
    if (format.scales_per_row)
        move<warp>(to.scales, from.scales, format.scales_per_row);
}

/* Leaves one of this PE's tokens with each relay whose machine needs it. */
ISOMEM_DEVICE void send_token(const layer &moe, const tables &routing, const transfer &what,
                              size_t token, const char *call)
{
    int host = of_slot(moe, routing.hosts, moe.me, token);
    int relay = host < 0 || host == moe.me ? -1 : moe.members[host].our_relay;
    row to = staged(moe, what, moe.me, moe.me, token), from = row_at(what.source, token);
    each_lane(is_first_with(relay) ? relay : -1, [&](int member) {
        int pe = pe_of(moe, member);
        shmemx_device::put<warp>(moe.job, to.values, from.values, value_bytes(what.source), pe,
                                 call);
        shmemx_device::put<warp>(moe.job, to.scales, from.scales, what.source.scales_per_row, pe,
                                 call);
    });
}

/* A token crosses a link once, and its other rows are copies of the first. */
ISOMEM_DEVICE void spread_token(const layer &moe, const tables &routing, const transfer &what,
                                int home, size_t token)
{
    row from = home == moe.me ? row_at(what.source, token)
                              : staged(moe, what, moe.members[home].relay_here, home, token);
    each_lane(of_slot(moe, routing.places, home, token), [&](int place) {
        row to = row_at(what.dest, size_t(place));
        copy_row(what.dest, to, from);
        from = to;
    });
}

ISOMEM_DEVICE void clear_padding(const layer &moe, const tables &routing, const shmemx_rows_t &dest)
{
    for (size_t index = warp_index(); moe.alignment > 1 && index < routing.size->rows;
         index += warp_count()) {
        if (routing.experts[index] >= 0)
            continue;
        row padding = row_at(dest, index);
        for (size_t i = warp::rank(); i < value_bytes(dest); i += warp_size)
            padding.values[i] = 0;
        for (size_t i = warp::rank(); i < dest.scales_per_row; i += warp_size)
            padding.scales[i] = 0;
    }
}

static __global__ void __launch_bounds__(threads) dispatch(layer moe, tables routing, transfer what)
{
    const char *call = "shmemx_cuda_moe_dispatch";
    if (!has_room(moe, routing, what.dest.count, what.source.count, call))
        return;
    clear_padding(moe, routing, what.dest);
    size_t longest = routing.size->longest;
    for (size_t first = 0; first == 0 || first < longest; first += what.window) {
        each_token(first, routing.size->tokens, what.window, moe.me, 1,
                   [&](int, size_t token) { send_token(moe, routing, what, token, call); });
        if (!(first ? meet_all(moe, moe.pes, call) : agree(moe, what.signature, call)))
            return;
        each_token(first, longest, what.window, 0, moe.pes.size,
                   [&](int home, size_t token) { spread_token(moe, routing, what, home, token); });
        if (!meet_all(moe, moe.pes, call))
            return;
    }
}
} // namespace shmemx::detail::moe

#endif
