/* The device header's arithmetic, run on the CPU against simple models. */
#include <cuda_runtime.h>

#include "../../src/gpu/near.h"
#include "../support/check.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

/* The copy needs only the last of these, and its header names the others. */
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads(), __syncwarp(unsigned);
int __syncthreads_or(int);
unsigned __shfl_sync(unsigned, unsigned, int);
static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits)
{
    return unsigned((uint64_t{high} << 32 | low) >> bits);
}

#include <isomem/cuda/copy.cuh>
#include <isomem/cuda/view.h>

using namespace shmemx::detail;

constexpr size_t longest = 700;

static void check_split(uintptr_t dest, uintptr_t source, size_t bytes)
{
    split parts = split_copy(dest, source, bytes);
    size_t done = parts.head + 16 * parts.vectors;
    CHECK(parts.head < 32 && done <= bytes && bytes - done < 32);
    if (!parts.vectors)
        return;
    CHECK_EQUAL((dest + parts.head) % 16, 0);
    CHECK_EQUAL((source + parts.head) % 16, parts.shift);
    /* The aligned loads stay inside the source. */
    CHECK(parts.head >= parts.shift);
    CHECK(parts.head - parts.shift + 16 * (parts.vectors + (parts.shift != 0)) <= bytes);
}

template <class Unit> static void check_copy(size_t to, size_t from, size_t bytes, share team)
{
    alignas(16) static char source[longest + 16], dest[longest + 48], expected[sizeof dest];
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = char(i % 251 + 1);
    memset(dest, 0, sizeof dest);
    memset(expected, 0, sizeof expected);
    memcpy(expected + 16 + to, source + from, bytes);
    for (team.crew = 0; team.crew < team.crews; team.crew++)
        for (team.rank = 0; team.rank < team.size; team.rank++)
            copy<Unit>(dest + 16 + to, source + from, bytes, team);
    CHECK(!memcmp(dest, expected, sizeof dest));
}

template <class Unit> static void test_copies()
{
    constexpr size_t unit = sizeof(Unit);
    constexpr share teams[] = {
        {0, 1, 0, 1}, {0, 3, 0, 1}, {0, 32, 0, 1}, {0, 1, 0, 2}, {0, 2, 0, 3}};
    for (size_t to = 0; to < 16; to += unit) {
        for (size_t from = 0; from < 16; from += unit) {
            for (size_t bytes = 0; bytes < longest; bytes += bytes < 100 ? unit : 16 + unit) {
                check_split(4096 + to, 8192 + from, bytes);
                for (share team : teams)
                    check_copy<Unit>(to, from, bytes, team);
            }
            check_split(to, from, size_t{5} << 32);
        }
    }
}

static void test_translation()
{
    static char memory[400];
    static isomem_cuda_pins pins = {3, {{10, 20}, {50, 0}, {60, 40}}};
    const isomem_cuda_peer peers[] = {{}, {memory + 300, memory + 200, true, false}};
    isomem_cuda_view view{};
    view.npes = 2;
    view.heap = memory + 20, view.heap_bytes = 50;
    view.host_heap = memory + 80, view.host_bytes = 100;
    view.peers = peers, view.pins = &pins;
    for (size_t start = 0; start < 200; start++) {
        for (size_t bytes : {size_t{1}, size_t{2}, size_t{20}, size_t{40}, size_t{50}, SIZE_MAX}) {
            auto inside = [=](size_t low, size_t high) {
                return bytes < 200 && start >= low && start + bytes <= high;
            };
            bool on_gpu = inside(20, 70), pinned = inside(90, 110) || inside(140, 180);
            isomem_cuda_place place;
            CHECK_EQUAL(isomem_cuda_locate(&view, memory + start, bytes, &place),
                        on_gpu || pinned             ? ISOMEM_CUDA_FINE
                        : start >= 80 && start < 180 ? ISOMEM_CUDA_NOT_PINNED
                                                     : ISOMEM_CUDA_NOT_SYMMETRIC);
            if (!on_gpu && !pinned)
                continue;
            CHECK(isomem_cuda_at(&view, place, 1) == memory + start + (on_gpu ? 280 : 120));
            CHECK(isomem_cuda_is_mapped(&view, place, 1) &&
                  !isomem_cuda_is_mapped(&view, place, 0));
            CHECK_EQUAL(isomem_cuda_has_atomics(&view, place, 1), on_gpu);
        }
    }
    CHECK(!isomem_cuda_is_pe(&view, -1) && isomem_cuda_is_pe(&view, 1) &&
          !isomem_cuda_is_pe(&view, 2));
}

/* The machine has PEs `low` to `high`, and also PE 0. */
static void check_near(int low, int high, int me)
{
    constexpr int npes = 100;
    static char memory[npes][8];
    isomem_cuda_peer peers[npes] = {};
    for (int pe = 0; pe < npes; pe++)
        if (pe == 0 || (pe >= low && pe <= high))
            peers[pe] = {memory[pe], nullptr, pe != 50, false};
    isomem_cuda_view view{};
    view.pe = me, view.npes = npes, view.heap = memory[me], view.heap_bytes = 8;
    near_find(&view, peers);
    int count = 0;
    for (int pe = -1; pe <= npes; pe++) {
        if (!isomem_cuda_is_near(&view, view.heap + 3, 5, pe))
            continue;
        count++;
        CHECK(pe >= low && pe <= high &&
              isomem_cuda_near(&view, view.heap + 3, pe) == memory[pe] + 3);
        CHECK(!isomem_cuda_is_near(&view, view.heap + 3, 6, pe));
        CHECK(!isomem_cuda_is_near(&view, view.heap + 8, 0, pe));
    }
    CHECK_EQUAL(count, std::min(high - low + 1, ISOMEM_CUDA_NEAR));
    CHECK_EQUAL(view.near_atomics, !isomem_cuda_is_near(&view, view.heap, 1, 50));
}

static void check_team(shmemx_cuda_team_t team)
{
    for (int pe = 0; pe < 9; pe++) {
        int expected = -1;
        for (int i = team.size - 1; i >= 0; i--)
            expected = team.start + i * team.stride == pe ? i : expected;
        CHECK_EQUAL(isomem_cuda_team_index(team, pe), expected);
    }
}

int main()
{
    test_copies<uint8_t>();
    test_copies<uint16_t>();
    test_copies<uint32_t>();
    test_copies<uint64_t>();
    test_translation();
    for (int low = 2; low < 100; low += 7)
        for (int high = 99; high >= low; high -= 5)
            for (int me = low; me <= high; me += 3)
                check_near(low, high, me);
    for (int start = 0; start < 9; start++)
        for (int stride = -3; stride <= 3; stride++)
            for (int size = 0; size < 5; size++)
                check_team({start, stride, size});
}
