/* The device header's arithmetic, run on the CPU against simple models. */
#include <cuda_runtime.h>

#include "../support/check.h"

#include <cstdlib>
#include <cstring>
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

template <class Unit> static void check_copy(size_t to, size_t from, size_t bytes, size_t threads)
{
    alignas(16) static char source[longest + 16], dest[longest + 48], expected[sizeof dest];
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = char(i % 251 + 1);
    memset(dest, 0, sizeof dest);
    memset(expected, 0, sizeof expected);
    memcpy(expected + 16 + to, source + from, bytes);
    for (size_t rank = 0; rank < threads; rank++)
        copy<Unit>(dest + 16 + to, source + from, bytes, rank, threads);
    CHECK(!memcmp(dest, expected, sizeof dest));
}

template <class Unit> static void test_copies()
{
    constexpr size_t unit = sizeof(Unit), threads[] = {1, 3, 8, 32};
    for (size_t to = 0; to < 16; to += unit) {
        for (size_t from = 0; from < 16; from += unit) {
            for (size_t bytes = 0; bytes < longest; bytes += bytes < 100 ? unit : 13 * unit) {
                check_split(4096 + to, 8192 + from, bytes);
                for (size_t count : threads)
                    check_copy<Unit>(to, from, bytes, count);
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
            CHECK_EQUAL(isomem_cuda_has_atomics(&view, place, 1), on_gpu);
        }
    }
    CHECK_EQUAL(isomem_cuda_reach(&view, -1), ISOMEM_CUDA_BAD_PE);
    CHECK_EQUAL(isomem_cuda_reach(&view, 0), ISOMEM_CUDA_OTHER_MACHINE);
    CHECK_EQUAL(isomem_cuda_reach(&view, 1), ISOMEM_CUDA_FINE);
    CHECK_EQUAL(isomem_cuda_reach(&view, 2), ISOMEM_CUDA_BAD_PE);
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
    for (int start = 0; start < 9; start++)
        for (int stride = -3; stride <= 3; stride++)
            for (int size = 0; size < 5; size++)
                check_team({start, stride, size});
}
