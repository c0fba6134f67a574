/* A stream's put and its five collectives, on float32, beside cudaMemcpyAsync of as many bytes
 * within one GPU, and beside NCCL if it is compiled in. A size is that of the larger buffer. */
#include "measure.cuh"

#ifdef WITH_NCCL
#include <nccl.h>
#endif

enum kind { PUT, ALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL, BROADCAST };

static const char *const names[] = {"putmem",    "allreduce", "reduce_scatter",
                                    "allgather", "alltoall",  "broadcast"};
static int me, npes;

struct call {
    kind what;
    float *dest, *source;
    size_t part; /* elements for each PE */

    size_t count() const { return part * size_t(npes); }
};

static void by_isomem(call it)
{
    shmem_team_t all = SHMEM_TEAM_WORLD;
    size_t part = it.part * sizeof(float), bytes = it.count() * sizeof(float);
    switch (it.what) {
    case PUT: return shmemx_cuda_putmem(it.dest, it.source, bytes, (me + 1) % npes, nullptr);
    case ALLREDUCE:
        return shmemx_cuda_allreduce(all, it.dest, it.source, it.count(), SHMEMX_TYPE_FLOAT,
                                     SHMEMX_OP_SUM, nullptr);
    case REDUCE_SCATTER:
        return shmemx_cuda_reduce_scatter(all, it.dest, it.source, it.part, SHMEMX_TYPE_FLOAT,
                                          SHMEMX_OP_SUM, nullptr);
    case ALLGATHER: return shmemx_cuda_allgather(all, it.dest, it.source, part, nullptr);
    case ALLTOALL: return shmemx_cuda_alltoall(all, it.dest, it.source, part, nullptr);
    case BROADCAST: return shmemx_cuda_broadcast(all, it.dest, it.source, bytes, 0, nullptr);
    }
}

#ifdef WITH_NCCL
static ncclComm_t nccl;

static void require(ncclResult_t result)
{
    require(result == ncclSuccess, ncclGetErrorString(result));
}

static void start_nccl()
{
    /* All PEs are on this machine. From version 2.30 on, they may share a GPU. */
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
    ncclUniqueId id{};
    if (me == 0)
        require(ncclGetUniqueId(&id));
    share(&id, sizeof id);
    require(ncclCommInitRank(&nccl, npes, id, me));
}

static void by_nccl(call it)
{
    switch (it.what) {
    case ALLREDUCE:
        return require(ncclAllReduce(it.source, it.dest, it.count(), ncclFloat, ncclSum, nccl, 0));
    case REDUCE_SCATTER:
        return require(ncclReduceScatter(it.source, it.dest, it.part, ncclFloat, ncclSum, nccl, 0));
    case ALLGATHER: return require(ncclAllGather(it.source, it.dest, it.part, ncclFloat, nccl, 0));
    case BROADCAST:
        return require(ncclBroadcast(it.source, it.dest, it.count(), ncclFloat, 0, nccl, 0));
    default:
        require(ncclGroupStart());
        for (int pe = 0; pe < npes; pe++) {
            require(ncclSend(it.source + size_t(pe) * it.part, it.part, ncclFloat, pe, nccl, 0));
            require(ncclRecv(it.dest + size_t(pe) * it.part, it.part, ncclFloat, pe, nccl, 0));
        }
        require(ncclGroupEnd());
    }
}
#endif

static void settle()
{
    require(cudaDeviceSynchronize());
    shmem_barrier_all();
}

/* Every element of every source is 1. */
static void verify(call it, const work &run)
{
    std::vector<float> got(it.what == REDUCE_SCATTER ? it.part : it.count());
    settle();
    require(cudaMemset(it.dest, 0, got.size() * sizeof(float)));
    settle();
    run();
    settle();
    require(cudaMemcpy(got.data(), it.dest, got.size() * sizeof(float), cudaMemcpyDefault));
    float wanted = it.what == ALLREDUCE || it.what == REDUCE_SCATTER ? float(npes) : 1;
    require(size_t(std::count(got.begin(), got.end(), wanted)) == got.size(), "the data is wrong");
    settle();
}

static void print_row(call it, const char *memory)
{
    size_t bytes = it.count() * sizeof(float);
    std::vector<work> works{[=] { by_isomem(it); }};
#ifdef WITH_NCCL
    if (it.what != PUT)
        works.emplace_back([=] { by_nccl(it); });
#endif
    for (const work &run : works)
        verify(it, run);
    works.emplace_back(
        [=] { require(cudaMemcpyAsync(it.dest, it.source, bytes, cudaMemcpyDefault)); });
    std::vector<double> times = measure(5, works);
    if (me != 0)
        return;
    printf("%s, %zu KiB of %s memory, %d PEs\t%.1f us; %.3g times cudaMemcpy's speed",
           names[it.what], (bytes + 1023) >> 10, memory, npes, times[0] * 1e6,
           times.back() / times[0]);
    if (times.size() > 2)
        printf(", and %.3g times NCCL's", times[1] / times[0]);
    printf("\n");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    shmem_init();
    me = shmem_my_pe(), npes = shmem_n_pes();
    size_t largest = argc > 1 ? strtoul(argv[1], nullptr, 10) : 64 << 20;
    require(argc <= 2 && largest >= 4096 && npes <= 1024,
            "run it as: oshrun -np PES cuda_bench_streams [BYTES], with at least 4096 bytes");
    /* The default heap has the staging area that programs get. */
    if (shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 0))
        return EXIT_FAILURE;
#ifdef WITH_NCCL
    start_nccl();
#endif
    float *symmetric[2], *own[2];
    std::vector<float> ones(largest / sizeof(float), 1);
    for (int i = 0; i < 2; i++) {
        symmetric[i] = static_cast<float *>(shmemx_cuda_malloc(largest));
        require(symmetric[i], "the heap has no room for the buffers");
        require(cudaMalloc(&own[i], largest));
        for (float *buffer : {symmetric[i], own[i]})
            require(
                cudaMemcpy(buffer, ones.data(), ones.size() * sizeof(float), cudaMemcpyDefault));
    }
    for (int what = PUT; what <= BROADCAST; what++)
        for (size_t bytes = 4096; bytes <= largest; bytes *= 128) {
            size_t part = bytes / sizeof(float) / size_t(npes);
            print_row({kind(what), symmetric[0], symmetric[1], part}, "symmetric");
            if (what == ALLREDUCE)
                print_row({kind(what), own[0], own[1], part}, "private");
        }
    settle();
#ifdef WITH_NCCL
    require(ncclCommDestroy(nccl));
#endif
    shmem_finalize();
}
