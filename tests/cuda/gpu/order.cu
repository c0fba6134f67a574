/* Numbered payloads, as many as the argument says, of which none may be stale when its signal
 * comes. PEs that share a GPU take turns on it, which would hide a missing fence. So here the two
 * ends really run at once: they are blocks of one kernel, or a kernel and another PE's host,
 * which sends them back. Run as two machines, both ways lead through the proxies. */
#include "support.cuh"

using namespace shmemx;

constexpr unsigned most = 3000, threads = 64;

struct channel {
    unsigned inbox[most], outbox[most];
    uint64_t sent, taken;
};

static __host__ __device__ unsigned length(unsigned round) { return round * 977 % most + 1; }
static __host__ __device__ unsigned word(unsigned round, unsigned i) { return round * most + i; }

/* `ours` is where the acknowledgements come. */
static ISOMEM_DEVICE void send(channel *ours, unsigned rounds, int pe)
{
    for (unsigned round = 1; round <= rounds; round++) {
        for (unsigned i = block::rank(); i < length(round); i += threads)
            ours->outbox[i] = word(round, i);
        put_signal<block>(ours->inbox, ours->outbox, length(round), &ours->sent, round,
                          SHMEM_SIGNAL_SET, pe);
        wait_until<block>(&ours->taken, SHMEM_CMP_EQ, round);
    }
}

static ISOMEM_DEVICE void receive(unsigned *failed, channel *ours, unsigned rounds, uint64_t *taken)
{
    for (unsigned round = 1; round <= rounds; round++) {
        wait_until<block>(&ours->sent, SHMEM_CMP_EQ, round);
        for (unsigned i = block::rank(); i < length(round); i += threads)
            EXPECT(ours->inbox[i] == word(round, i));
        shmemx::signal<block>(taken, round, SHMEM_SIGNAL_SET, my_pe());
    }
}

static __global__ void between_blocks(unsigned *failed, channel *channels, unsigned rounds)
{
    channel *ours = &channels[grid::block_index() / 2];
    if (grid::block_index() % 2)
        send(ours, rounds, my_pe());
    else
        receive(failed, ours, rounds, &ours->taken);
}

/* The second block takes what the host sends back into GPU memory. */
static __global__ void with_host(unsigned *failed, channel *on_host, channel *on_gpu,
                                 unsigned rounds)
{
    if (grid::block_index() == 0)
        send(on_host, rounds, 1);
    else
        receive(failed, on_gpu, rounds, &on_host->taken);
}

static void echo_on_host(channel *ours, channel *on_gpu, unsigned rounds)
{
    for (unsigned round = 1; round <= rounds; round++) {
        shmem_signal_wait_until(&ours->sent, SHMEM_CMP_EQ, round);
        for (unsigned i = length(round); i--;)
            CHECK_EQUAL(ours->inbox[i], word(round, i));
        if (on_gpu)
            shmem_uint_put_signal(on_gpu->inbox, ours->inbox, length(round), &on_gpu->sent, round,
                                  SHMEM_SIGNAL_SET, 0);
        else
            shmem_signal_set(&ours->taken, round, 0);
    }
}

int main(int, char **argv)
{
    auto payloads = unsigned(strtoul(argv[1], nullptr, 10));
    start_gpu();
    int processors = 0;
    CHECK(!cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    {
        gpu_array<channel> channels(processors);
        run(between_blocks, 2 * processors, threads, channels.data, payloads / processors + 1);
    }

    auto *on_host = static_cast<channel *>(shmemx_cuda_malloc_host(sizeof(channel)));
    CHECK(on_host);
    *on_host = {};
    {
        /* On one machine PE 1's copies would have to take turns with the kernel. */
        bool echoes = !shmem_ptr(on_host, 1 - shmem_my_pe());
        gpu_array<channel> on_gpu(1);
        gpu_array<unsigned> failed(1);
        if (shmem_my_pe() == 0)
            CHECK_EQUAL(launch(with_host, 1 + echoes, threads, 0, nullptr, failed.data, on_host,
                               on_gpu.data, payloads / 10),
                        0);
        else
            echo_on_host(on_host, echoes ? on_gpu.data : nullptr, payloads / 10);
        CHECK_EQUAL(failed.read()[0], 0);
    }
    shmem_finalize();
}
