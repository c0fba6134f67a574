/* Puts from a kernel of PE 0 to PE 1, beside cudaMemcpyAsync between the same buffers, and beside
 * NVSHMEM, if the argument names its module. One way only, since PEs that share a GPU take
 * turns on it. */
#include "contender.cuh"
#include "measure.cuh"

#include <dlfcn.h>
#include <random>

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

/* Prints `amount` per nanosecond for one block, and for the grid that suits each library best. */
static void print_row(const char *name, const char *unit, double amount, int calls,
                      const std::function<void(const contender &, int blocks)> &send)
{
    std::vector<work> works;
    for (const contender &library : contenders)
        for (int blocks : grids)
            works.emplace_back([=, &library] { send(library, blocks); });
    std::vector<double> times = measure(calls, works);
    auto theirs = times.begin() + ptrdiff_t(grids.size());
    auto best = std::min_element(times.begin(), theirs);
    printf("%s\t%.3g %s from one block, %.3g from %d", name, amount / times[0] * 1e-9, unit,
           amount / *best * 1e-9, grids[size_t(best - times.begin())]);
    if (theirs != times.end())
        printf("; %.3g and %.3g times NVSHMEM's speed", *theirs / times[0],
               *std::min_element(theirs, times.end()) / *best);
    printf("\n");
}

/* Small puts repeat within a kernel, so that its launch does not hide them. */
static void print_puts(size_t bytes, size_t skew)
{
    int times = int(std::clamp<size_t>(largest / 16 / bytes, 1, 200));
    char name[64];
    snprintf(name, sizeof name, "put<block> and quiet, %zu KiB%s", bytes >> 10,
             skew ? ", skewed" : "");
    print_row(name, "GB/s", double(bytes) * times, bytes < largest ? 3 : 1,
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
    auto best = std::min_element(times.begin() + 1, times.end());
    printf("put<grid>, %zu KiB%s\t%.3g GB/s from %d blocks; %.3g times cudaMemcpy's speed\n",
           largest >> 10, skew ? ", skewed" : "", largest / *best * 1e-9,
           grids[size_t(best - times.begin() - 1)], times[0] / *best);
}

static void print_all()
{
    int processors;
    require(
        cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, shmemx_cuda_device()));
    grids = {1, 8, 32, processors, 4 * processors, 8 * processors, 64 * processors};
    std::generate(payload.begin(), payload.end(), std::mt19937_64());
    for (const contender &library : contenders)
        prepare(library);

    print_beside_copy(contenders[0], 0);
    print_beside_copy(contenders[0], 3);
    for (size_t bytes = 4096; bytes <= largest; bytes *= 16)
        print_puts(bytes, 0);
    print_puts(largest, 3);
    constexpr size_t words = largest / 64;
    print_row("p by each thread, 8 bytes", "billion/s", words, 3,
              [](const contender &library, int blocks) {
                  library.put_words(blocks, reinterpret_cast<uint64_t *>(library.dest), words);
              });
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
    require(shmemx_cuda_ptr(dest, 1), "the two GPUs have no peer access");
    contenders.push_back(enter<isomem_calls>(dest, source, shmemx_cuda_ptr(dest, 1)));
    if (argc > 1)
        contenders.push_back(load_peer(argv[1]));
    if (shmem_my_pe() == 0)
        print_all();
    fflush(stdout);
    shmem_barrier_all();
    std::for_each(contenders.rbegin(), contenders.rend(), [](const contender &c) { c.finish(); });
}
