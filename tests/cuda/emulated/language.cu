/* CUDA's language and runtime, with no isomem. Where it can, the host computes the same values. */
#include "../../support/check.h"

#include <climits>
#include <cmath>
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <initializer_list>

namespace groups = cooperative_groups;

#define OK(call) CHECK_EQUAL(call, cudaSuccess)
#define BOTH __host__ __device__

template <class T> BOTH uint64_t integers(uint64_t x, uint64_t y)
{
    T a = T(x), b = T(y), divisor = b == 0 || b == T(-1) ? 3 : b;
    uint64_t all[] = {uint64_t(a / divisor), uint64_t(a % divisor),          uint64_t(a / 7),
                      uint64_t(a >> y % 8),  uint64_t(T(x << y % 8)),        uint64_t(min(a, b)),
                      uint64_t(max(a, b)),   uint64_t(a >> 3 & 15),          uint64_t(T(x * y)),
                      uint64_t(a <= b),      uint64_t(int64_t(float(a) / 4))};
    uint64_t sum = 0;
    for (size_t i = 0; i < 11; i++)
        sum = sum * 31 + all[(i + y % 11) % 11];
    return sum;
}

static BOTH __attribute__((noinline)) uint64_t recurse(uint64_t x, int depth)
{
    return depth ? recurse(x * 3, depth - 1) ^ recurse(x + 1, depth - 1) << 1 : x;
}

static BOTH uint64_t compute(uint64_t seed)
{
    uint64_t x = seed * 0x9e3779b97f4a7c15, y = (x >> seed % 64) - 2;
    double real = double(int(x)) / 1024;
    float angle = float(seed % 50) / 8;
    return integers<int8_t>(x, y) + integers<uint16_t>(x, y) + integers<int>(x, y) +
           integers<unsigned>(x, y) + integers<int64_t>(x, y) + integers<uint64_t>(x, y) +
           recurse(x, 3) + __builtin_popcountll(x) + __builtin_clzll(y | 1) + __builtin_bswap64(y) +
           (x << 13 | x >> 51) + uint64_t(int64_t(floor(real) + sqrt(fabs(real)))) +
           uint64_t(std::exp(angle) * 64) + uint64_t(powf(angle, 1.5F) * 64) +
           __half_as_ushort(half(angle) * half(real / 4e4)) + __bfloat16_as_ushort(real);
}

static __global__ void arithmetic(uint64_t *results)
{
    results[threadIdx.x] = compute(threadIdx.x);
}

static __constant__ int offsets[2] = {5, 6};
static __device__ int total;

static __global__ void together(int *sums)
{
    extern __shared__ int values[];
    groups::grid_group grid = groups::this_grid();
    auto tile = groups::tiled_partition<8>(groups::this_thread_block());
    int rank = int(threadIdx.x), lane = rank % 32, sum = rank;
    for (int step = 4; step; step /= 2)
        sum += tile.shfl_down(sum, step);
    assert(tile.shfl(sum, 0) == rank / 8 * 64 + 28 && tile.ballot(rank % 2) == 0xaa);
    assert(__shfl_up_sync(~0U, rank, 3) == (lane < 3 ? rank : rank - 3));
    assert(__shfl_xor_sync(~0U, rank + 0.5, 1) == (rank ^ 1) + 0.5);
    assert(__reduce_min_sync(~0U, lane - 4) == -4 && __reduce_add_sync(~0U, 2U) == 64);
    assert(__match_any_sync(~0U, lane / 16) == 0xffffU << lane / 16 * 16);
    assert(__any_sync(~0U, lane == 9) && !__all_sync(~0U, lane));
    float sine, cosine;
    sincosf(float(rank), &sine, &cosine);
    assert(sine == sinf(float(rank)) && cosine == cosf(float(rank)));
    assert(__float2int_rn(__fmaf_rn(__int2float_rn(rank), 1, 0.5F)) == rank + rank % 2);
    assert(__saturatef(float(rank) - 1.5F) == (rank < 2 ? 0 : rank == 2 ? 0.5F : 1));
    values[rank] = rank;
    assert(__syncthreads_count(rank < 10) == 10 && !__syncthreads_and(rank));
    cuda::atomic_ref<int, cuda::thread_scope_device>(total).fetch_add(values[63 - rank]);
    grid.sync();
    sums[grid.thread_rank()] = total + offsets[0] + offsets[1];
}

static __global__ void add(int *word, int value) { *word = *word * 2 + value; }
static __global__ void fail(int *word) { assert(!word); }

static void test_halves()
{
    CHECK_EQUAL(__half_as_ushort(1.0), 0x3c00);
    CHECK_EQUAL(__half_as_ushort(2049.0), __half_as_ushort(2048.0));
    CHECK_EQUAL(__half_as_ushort(65520.0), 0x7c00);
    CHECK_EQUAL(__half_as_ushort(-0x1.8p-24), 0x8002);
    CHECK_EQUAL(__bfloat16_as_ushort(-259.0), 0xc382);
    for (unsigned short bits = 0; bits <= 0x7c00; bits++) {
        CHECK_EQUAL(__half_as_ushort(float(__ushort_as_half(bits))), bits);
        CHECK_EQUAL(__bfloat16_as_ushort(float(__ushort_as_bfloat16(bits))), bits);
    }
}

static void test_kernels()
{
    uint64_t *results;
    OK(cudaMallocManaged(&results, 256 * sizeof *results));
    arithmetic<<<1, 256>>>(results);
    OK(cudaDeviceSynchronize());
    for (uint64_t i = 0; i < 256; i++)
        CHECK_EQUAL(results[i], compute(i));

    int hundred = 100, *sums = reinterpret_cast<int *>(results);
    void *arguments[] = {&sums};
    OK(cudaMemcpyToSymbol(offsets, &hundred, sizeof hundred, sizeof hundred));
    OK(cudaLaunchCooperativeKernel(together, 3, 64, arguments, 64 * sizeof(int)));
    OK(cudaDeviceSynchronize());
    for (int i = 0; i < 3 * 64; i++)
        CHECK_EQUAL(sums[i], 3 * 63 * 32 + 105);
    CHECK_EQUAL(cudaLaunchCooperativeKernel(together, 33, 64, arguments),
                cudaErrorCooperativeLaunchTooLarge);
    arithmetic<<<1, 1025>>>(results);
    CHECK_EQUAL(cudaGetLastError(), cudaErrorInvalidConfiguration);
    OK(cudaFree(results));
    CHECK_EQUAL(cudaFree(results), cudaErrorInvalidValue);
}

static void test_reset()
{
    int *word, first;
    OK(cudaMalloc(&word, sizeof *word));
    add<<<1, 1>>>(word, 1);
    OK(cudaDeviceReset());
    CHECK_EQUAL(cudaFree(word), cudaErrorInvalidValue);
    OK(cudaMemcpyFromSymbol(&first, offsets, sizeof first));
    CHECK_EQUAL(first, 5);
}

static void test_graphs()
{
    int *word, *unused, result;
    cudaStream_t one{}, other{};
    cudaEvent_t event{};
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHECK(!cudaMalloc(&word, sizeof *word) && !cudaMemset(word, 0, sizeof *word));
    CHECK(!cudaStreamCreate(&one) && !cudaStreamCreate(&other) && !cudaEventCreate(&event));
    for (bool joins : {false, true}) {
        OK(cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal));
        add<<<1, 1, 0, one>>>(word, 1);
        CHECK(!cudaEventRecord(event, one) && !cudaStreamWaitEvent(other, event));
        add<<<1, 1, 0, other>>>(word, 0);
        CHECK(!joins || (!cudaEventRecord(event, other) && !cudaStreamWaitEvent(one, event)));
        CHECK_EQUAL(cudaStreamEndCapture(one, &graph), joins ? 0 : cudaErrorStreamCaptureUnjoined);
    }
    CHECK(!cudaGraphInstantiateWithFlags(&ready, graph, 0) && !cudaGraphExecDestroy(ready));
    CHECK(!cudaGraphInstantiate(&ready, graph, nullptr, nullptr, 0) && !cudaGraphDestroy(graph));
    CHECK(!cudaGraphLaunch(ready, one) && !cudaGraphLaunch(ready, one));
    OK(cudaMemcpy(&result, word, sizeof result, cudaMemcpyDeviceToHost));
    CHECK_EQUAL(result, 10);
    OK(cudaLaunchHostFunc(
        one, [](void *number) { ++*static_cast<int *>(number); }, &result));
    CHECK(!cudaStreamSynchronize(one) && result == 11);

    OK(cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal));
    CHECK_EQUAL(cudaMalloc(&unused, 1), cudaErrorStreamCaptureUnsupported);
    CHECK_EQUAL(cudaMemset(word, 0, 1), cudaErrorStreamCaptureImplicit);
    CHECK_EQUAL(cudaStreamEndCapture(one, &graph), cudaErrorStreamCaptureInvalidated);

    /* A kernel's fault spoils all later calls. The checker would end the job instead. */
    if (getenv("ISOMEM_CHECK"))
        return;
    fail<<<1, 1>>>(word);
    CHECK_EQUAL(cudaDeviceSynchronize(), cudaErrorAssert);
    CHECK_EQUAL(cudaMalloc(&unused, 1), cudaErrorAssert);
}

int main()
{
    test_halves();
    test_kernels();
    test_reset();
    test_graphs();
}
