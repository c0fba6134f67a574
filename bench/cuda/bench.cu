/* Puts from a kernel of PE 0 to PE 1, beside cudaMemcpyAsync between the same buffers, and beside
 * the library in the module that the argument names. One way only, since PEs that share a GPU take
 * turns on it. */
#include "contender.cuh"

#include <shmem.h>
#include <shmemx_cuda.cuh>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <functional>
#include <random>
#include <vector>

constexpr int samples = 9;

struct isomem_calls {
    static __device__ void put(char *dest, const char *source, size_t bytes)
    {
        shmemx::put<shmemx::block>(dest, source, bytes, 1);
    }
    static __device__ void put_word(uint64_t *dest, uint64_t value) { shmemx::p(dest, value, 1); }
    static __device__ void quiet() { shmemx::quiet<shmemx::block>(); }
    static void finish() { shmem_finalize(); }
};

static __global__ void grid_kernel(char *dest, const char *source, size_t bytes)
{
    shmemx::put<shmemx::grid>(dest, source, bytes, 1);
    shmemx::quiet<shmemx::block>();
}

static void require(bool holds, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "cuda_bench: %s\n", complaint);
    shmem_global_exit(EXIT_FAILURE);
}

static void require(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }

using work = std::function<void()>;

/* The median time of one call of each, in seconds. They take turns, and the first turn warms up. */
static std::vector<double> measure(int calls, const std::vector<work> &works)
{
    cudaEvent_t start, end;
    require(cudaEventCreate(&start));
    require(cudaEventCreate(&end));
    std::vector<std::vector<float>> milliseconds(works.size(), std::vector<float>(1 + samples));
    for (int sample = 0; sample <= samples; sample++)
        for (size_t w = 0; w < works.size(); w++) {
            require(cudaEventRecord(start));
            for (int i = 0; i < calls; i++)
                works[w]();
            require(cudaGetLastError());
            require(cudaEventRecord(end));
            require(cudaEventSynchronize(end));
            require(cudaEventElapsedTime(&milliseconds[w][sample], start, end));
        }
    require(cudaEventDestroy(start));
    require(cudaEventDestroy(end));
    std::vector<double> medians;
    for (std::vector<float> &times : milliseconds) {
        std::sort(times.begin() + 1, times.end());
        medians.push_back(times[1 + samples / 2] * 1e-3 / calls);
    }
    return medians;
}

static std::vector<contender> contenders; /* isomem, and perhaps the peer */
static std::vector<int> grids;
static std::vector<uint64_t> payload(source_bytes / 8);

static void verify(const contender &library, const void *expected, size_t bytes, const work &put)
{
    static std::vector<char> arrived(largest);
    require(cudaMemset(library.theirs, 0xA5, bytes));
    put();
    require(cudaMemcpy(arrived.data(), library.theirs, bytes, cudaMemcpyDefault));
    require(!memcmp(arrived.data(), expected, bytes), "the data is wrong");
}

static void prepare(const contender &library)
{
    require(cudaMemcpy(library.source, payload.data(), source_bytes, cudaMemcpyDefault));
    for (size_t skew : {0, 3})
        verify(library, reinterpret_cast<char *>(payload.data()) + skew, largest,
               [&] { library.put(grids.back(), library.dest, library.source + skew, largest, 1); });
    const uint64_t numbers[] = {0, 1, 2};
    verify(library, numbers, sizeof numbers,
           [&] { library.put_words(1, reinterpret_cast<uint64_t *>(library.dest), 3); });
}

/* A figure for each grid: `amount` per nanosecond, and how many times the peer's that is. */
static void print_row(const char *name, double amount, int calls,
                      const std::function<void(const contender &, int blocks)> &send)
{
    printf("%-18s", name);
    for (int blocks : grids) {
        std::vector<work> works;
        for (const contender &library : contenders)
            works.emplace_back([&] { send(library, blocks); });
        std::vector<double> times = measure(calls, works);
        printf(" %7.1f", amount / times[0] * 1e-9);
        if (times.size() > 1)
            printf(" (%5.2f)", times[1] / times[0]);
        else
            printf("%8s", "");
    }
    printf("\n");
}

/* Small puts repeat within a kernel, so that its launch does not hide them. */
static void print_puts(size_t bytes, size_t skew)
{
    int times = int(std::clamp<size_t>((16 << 20) / bytes, 1, 200));
    char name[32];
    snprintf(name, sizeof name, "%zu KiB%s", bytes >> 10, skew ? ", skewed" : "");
    print_row(name, double(bytes) * times, bytes < largest ? 3 : 1,
              [=](const contender &library, int blocks) {
                  library.put(blocks, library.dest, library.source + skew, bytes, times);
              });
}

static void print_beside_copy(const contender &own, size_t skew)
{
    char *source = own.source + skew;
    std::vector<work> works{
        [=] { require(cudaMemcpyAsync(own.theirs, source, largest, cudaMemcpyDefault)); }};
    for (int blocks : grids)
        works.emplace_back([=] { grid_kernel<<<blocks, threads>>>(own.dest, source, largest); });
    verify(own, reinterpret_cast<char *>(payload.data()) + skew, largest, works.back());
    std::vector<double> times = measure(3, works);
    printf("%-18s", skew ? "skewed" : "aligned");
    for (size_t i = 1; i < times.size(); i++)
        printf(" %7.1f (%5.2f)", largest / times[i] * 1e-9, times[0] / times[i]);
    printf("\n");
}

static void print_all()
{
    int device;
    cudaDeviceProp gpu;
    require(cudaGetDevice(&device));
    require(cudaGetDeviceProperties(&gpu, device));
    int processors = gpu.multiProcessorCount;
    grids = {1, 8, 32, processors, 4 * processors, 8 * processors, 64 * processors};
    std::generate(payload.begin(), payload.end(), std::mt19937_64());
    for (const contender &library : contenders)
        prepare(library);

    const char *beside = contenders.size() > 1 ? " (times the peer's)" : "";
    printf("%s, from PE 0 to PE 1\n%-18s", gpu.name, "blocks");
    for (int blocks : grids)
        printf(" %7d%8s", blocks, "");
    printf("\nOne put of 256 MiB by the grid: GB/s (times cudaMemcpy's)\n");
    print_beside_copy(contenders[0], 0);
    print_beside_copy(contenders[0], 3);
    printf("A slice and a quiet by each block: GB/s%s\n", beside);
    for (size_t bytes = 4096; bytes <= largest; bytes *= 4)
        print_puts(bytes, 0);
    print_puts(largest, 3);
    printf("8-byte puts by each thread: billions/s%s\n", beside);
    constexpr size_t words = 1 << 22;
    print_row("32768 KiB", words, 3, [](const contender &library, int blocks) {
        library.put_words(blocks, reinterpret_cast<uint64_t *>(library.dest), words);
    });
}

static void share(void *data, size_t bytes)
{
    void *buffer = shmem_malloc(bytes);
    shmem_broadcastmem(SHMEM_TEAM_WORLD, buffer, memcpy(buffer, data, bytes), bytes, 0);
    memcpy(data, buffer, bytes);
    shmem_free(buffer);
}

static contender load_peer(const char *path)
{
    void *module = dlopen(path, RTLD_NOW);
    void *start = module ? dlsym(module, "start_peer") : nullptr;
    require(start, dlerror());
    contender peer{};
    require(reinterpret_cast<decltype(&start_peer)>(start)(shmem_my_pe(), share, &peer),
            "the peer library does not start");
    return peer;
}

int main(int argc, char **argv)
{
    shmem_init();
    require(shmem_n_pes() == 2 && argc <= 2, "run it as: oshrun -np 2 cuda_bench [PEER_MODULE]");
    if (shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, largest + source_bytes))
        return EXIT_FAILURE;
    void *dest = shmemx_cuda_malloc(largest), *source = shmemx_cuda_malloc(source_bytes);
    contenders.push_back(enter<isomem_calls>(dest, source, shmemx_cuda_ptr(dest, 1)));
    if (argc > 1)
        contenders.push_back(load_peer(argv[1]));
    if (shmem_my_pe() == 0)
        print_all();
    fflush(stdout);
    shmem_barrier_all();
    std::for_each(contenders.rbegin(), contenders.rend(), [](const contender &c) { c.finish(); });
}
