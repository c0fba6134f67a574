/* A ring allreduce as a CCU schedule: recorded once, replayed for several sizes.
 *
 *     oshrun -np 4 ccu_ring_allreduce
 */
#include <ccu.hpp>
#include <shmemx.h>

#include <cstdio>
#include <initializer_list>

namespace ccu = AscendC::ccu;

namespace
{

struct Ring {
    int pe, n_pes;
    ChannelHandle next, previous;
};

enum Notify : uint32_t { READY, ARRIVED };

/* The launch's arguments: the input, the output, and the count of floats. */
CcuResult allreduce(CcuKernelArg argument)
{
    const Ring &ring = *static_cast<const Ring *>(argument);
    const ccu::LocalAddr input(ccu::Argument(0)), output(ccu::Argument(1));
    const ccu::RemoteAddr next_output(ccu::Argument(1));
    const ccu::Variable count = ccu::Argument(2), n = ring.n_pes;
    const ccu::Event done;

    ccu::LocalCopy(output, input, count * sizeof(float), done);
    ccu::EventWait(done);
    ccu::NotifyRecord(ring.previous, READY);
    ccu::NotifyWait(ring.next, READY);

    /* Each step passes on the part that has just arrived. */
    auto start_of = [&](const ccu::Variable &part) { return count * part / n * sizeof(float); };
    ccu::Variable part = ring.pe;
    for (const bool reducing : {true, false}) {
        ccu::Loop(n - 1, [&](const ccu::Variable &) {
            const ccu::Variable at = start_of(part), len = start_of(part + 1) - at;
            if (reducing)
                ccu::WriteReduce(ring.next, next_output + at, output + at, len, CCU_TYPE_FLOAT,
                                 CCU_REDUCE_SUM, done);
            else
                ccu::Write(ring.next, next_output + at, output + at, len, done);
            ccu::NotifyRecord(ring.next, ARRIVED);
            ccu::NotifyWait(ring.previous, ARRIVED);
            part = (part + n - 1) % n;
        });
    }
    return CCU_SUCCESS;
}

/* The library has printed the reason. */
void require(bool succeeded)
{
    if (!succeeded)
        shmem_global_exit(1);
}

ChannelHandle connect_to(EndpointHandle endpoint, int pe)
{
    ChannelHandle channel;
    require(HcommChannelCreate(endpoint, pe, &channel) == CCU_SUCCESS);
    return channel;
}

} // namespace

int main()
{
    constexpr size_t most = 1 << 20;
    shmem_init();
    const int pe = shmem_my_pe(), n_pes = shmem_n_pes();
    auto *input = static_cast<float *>(shmem_malloc(2 * most * sizeof(float)));
    require(input != nullptr);
    float *output = input + most;

    EndpointHandle endpoint;
    require(HcommEndpointCreate(0, &endpoint) == CCU_SUCCESS);
    require(HcommMemReg(endpoint, input, 2 * most * sizeof(float)) == CCU_SUCCESS);
    Ring ring = {pe, n_pes, connect_to(endpoint, (pe + 1) % n_pes),
                 connect_to(endpoint, (pe + n_pes - 1) % n_pes)};
    shmem_barrier_all(); /* now every channel is ready */

    CcuKernelHandle kernel;
    shmemx_stream_t stream;
    require(HcommCcuKernelRegister(allreduce, &ring, &kernel) == CCU_SUCCESS);
    require(shmemx_stream_create(&stream) == 0);

    size_t wrong = 0;
    for (const size_t count : {size_t{1}, size_t{1001}, most}) {
        for (size_t i = 0; i < count; i++)
            input[i] = static_cast<float>(i % 100 + pe);
        const uint64_t arguments[] = {reinterpret_cast<uintptr_t>(input),
                                      reinterpret_cast<uintptr_t>(output), count};
        require(HcommCcuKernelLaunch(kernel, arguments, 3, stream) == CCU_SUCCESS);
        shmemx_stream_synchronize(stream);
        for (size_t i = 0; i < count; i++) {
            const size_t sum = i % 100 * n_pes + n_pes * (n_pes - 1) / 2;
            wrong += output[i] != static_cast<float>(sum);
        }
    }
    if (wrong)
        std::printf("[FAILED] %zu sums are wrong in pe %d\n", wrong, pe);
    else
        std::printf("[SUCCESS] ring allreduce in pe %d\n", pe);

    shmemx_stream_destroy(stream);
    HcommEndpointDestroy(endpoint);
    shmem_finalize();
    return wrong != 0;
}
