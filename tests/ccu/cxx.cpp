/* <ccu.hpp>: variables behave as numbers do, and a buffer stands for a local address. */
#include "check.h"

#include <ccu.hpp>
#include <shmem.h>

using namespace AscendC::ccu;

static unsigned char source[10000], dest[10001];

/* Fetches argument 0 bytes and sends them back, through a buffer. */
static CcuResult bounce(CcuKernelArg argument)
{
    const ChannelHandle channel = *static_cast<ChannelHandle *>(argument);
    const CcuBuffer buffer;
    const Event event;
    const Variable total = Argument(0);
    Variable left = total, done;
    Loop((total + CCU_BUFFER_SIZE - 1) / CCU_BUFFER_SIZE, [&](const Variable &) {
        const Variable len = Min(left, CCU_BUFFER_SIZE);
        Read(channel, buffer, RemoteAddr(source) + done, len, event);
        EventWait(event);
        Write(channel, RemoteAddr(dest) + done, buffer, len, event, 2);
        EventWait(event, 2);
        done += len;
        left -= len;
    });
    /* `left` was a copy, so `total` is what it was. */
    return Write(channel, RemoteAddr(dest) + Max(total, left), LocalAddr(source) + 1, 1, event);
}

int main()
{
    shmem_init();
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = static_cast<unsigned char>(i % 251);
    EndpointHandle endpoint;
    ChannelHandle channel;
    CcuKernelHandle kernel;
    CHECK_EQUAL(HcommEndpointCreate(0, &endpoint), CCU_SUCCESS);
    CHECK_EQUAL(HcommMemReg(endpoint, source, sizeof source), CCU_SUCCESS);
    CHECK_EQUAL(HcommMemReg(endpoint, dest, sizeof dest), CCU_SUCCESS);
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        CHECK_EQUAL(HcommChannelCreate(endpoint, pe, &channel), CCU_SUCCESS);
    CHECK_EQUAL(HcommChannelCreate(endpoint, (shmem_my_pe() + 1) % shmem_n_pes(), &channel),
                CCU_SUCCESS);
    shmem_barrier_all();
    CHECK_EQUAL(HcommCcuKernelRegister(bounce, &channel, &kernel), CCU_SUCCESS);
    const uint64_t total = sizeof source;
    CHECK_EQUAL(HcommCcuKernelLaunch(kernel, &total, 1, nullptr), CCU_SUCCESS);
    shmem_barrier_all();
    for (size_t i = 0; i < sizeof source; i++)
        CHECK_EQUAL(dest[i], i % 251);
    CHECK_EQUAL(dest[total], 1);
    shmem_finalize();
}
