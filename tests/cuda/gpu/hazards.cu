/* Ways in which a program keeps CUDA from running any more work, while its kernel needs what
 * another machine sends. The argument names one. */
#include "support.cuh"

#include <string>

using namespace shmemx;

/* More than the proxy hands to a waiting kernel at once. */
constexpr unsigned count = 3001;

struct area {
    unsigned sent[count], received[count + 1], fetched[count];
    uint64_t flag, counter;
};

enum manner { waits, tests, fetches };

/* It starts to send only once the other PE's kernel runs. */
static __global__ void exchange(unsigned *failed, area *a, manner how)
{
    int peer = 1 - my_pe();
    barrier<grid>();
    if (grid::block_index() == 0) {
        put_signal<block>(a->received + 1, a->sent, count, &a->flag, 1, SHMEM_SIGNAL_ADD, peer);
        get<block>(a->fetched, a->sent, count, peer);
        EXPECT(a->fetched[count - 1] == count - 1);
    }
    while (how == tests && !test(&a->flag, SHMEM_CMP_EQ, 1)) {}
    while (how == fetches && !atomic_fetch(&a->flag, my_pe())) {}
    wait_until<block>(&a->flag, SHMEM_CMP_EQ, 1);
    EXPECT(a->received[count] == count - 1);
    /* Now only one PE's kernel makes requests, so the other's does nothing but poll. */
    if (my_pe() == 0 && grid::rank() == 0)
        EXPECT(atomic_add(&a->counter, 5, peer) == 0);
    while (my_pe() && how == tests && !test(&a->counter, SHMEM_CMP_EQ, 5)) {}
    while (my_pe() && how == fetches && !atomic_fetch(&a->counter, my_pe())) {}
    wait_until<block>(&a->counter, SHMEM_CMP_EQ, my_pe() * 5);
}

static __global__ void never_used_before() {}

static unsigned blocks_that_fit(unsigned threads)
{
    size_t blocks = 0;
    CHECK(!detail::count_resident(exchange, threads, 0, &blocks));
    return unsigned(blocks);
}

static void run_beside(const std::string &hazard, manner how)
{
    std::vector<area> start(1);
    for (unsigned i = 0; i < count; i++)
        start[0].sent[i] = i;
    gpu_array<area> a(start);
    gpu_array<unsigned> failed(1);
    cudaStream_t stream;
    void *spare = nullptr;
    CHECK(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) && !cudaMalloc(&spare, 1));
    unsigned blocks = blocks_that_fit(2);
    CHECK(!launch(exchange, hazard == "full_grid" ? blocks : 2, 2, 0, stream, failed.data, a.data,
                  how));
    if (hazard == "lazy_loading")
        never_used_before<<<1, 1, 0, stream>>>();
    if (hazard == "one_connection")
        CHECK(!cudaMemsetAsync(spare, 0, 1, stream));
    if (hazard != "free")
        CHECK(!cudaStreamSynchronize(stream));
    CHECK(!cudaFree(spare));
    CHECK_EQUAL(failed.read()[0], 0);
    area end = a.read()[0];
    for (unsigned i = 0; i < count; i++)
        CHECK(end.received[i + 1] == i && end.fetched[i] == i);
    CHECK(end.received[0] == 0 && !cudaStreamDestroy(stream));
}

int main(int, char **argv)
{
    start_gpu();
    for (manner how : {waits, tests, fetches})
        run_beside(argv[1], how);
    shmem_finalize();
}
