/* CCU's types declared with no arguments, in a C++ program that includes only <ccu.h>. */
#include "check.h"

#include <ccu.h>
#include <shmem.h>

using namespace AscendC::ccu;

static ChannelHandle channel;
static int numbers[3];

static CcuResult write_from_memory(CcuKernelArg)
{
    RemoteAddr remote;
    LocalAddr local;
    Variable len;
    Event event;
    CHECK_EQUAL(Write(channel, remote, local, len, event), CCU_SUCCESS);
    return EventWait(event);
}

static CcuResult write_from_buffer(CcuKernelArg)
{
    RemoteAddr remote;
    CcuBuffer buffer;
    Variable len;
    Event event;
    CHECK_EQUAL(Write(channel, remote, buffer, len, event), CCU_SUCCESS);
    return EventWait(event);
}

static CcuResult write_after_assigning(CcuKernelArg)
{
    RemoteAddr remote;
    LocalAddr local;
    Variable len;
    Event event;
    remote.address = Argument(0);
    local = LocalAddr(numbers);
    len = sizeof(int);
    Write(channel, remote, local, len, event);
    return EventWait(event);
}

/* Every PE replays the function once. */
static void replay(CcuResult (*function)(CcuKernelArg))
{
    CcuKernelHandle kernel;
    const uint64_t target = reinterpret_cast<uintptr_t>(&numbers[1]);
    CHECK_EQUAL(HcommCcuKernelRegister(function, nullptr, &kernel), CCU_SUCCESS);
    shmem_barrier_all();
    CHECK_EQUAL(HcommCcuKernelLaunch(kernel, &target, 1, nullptr), CCU_SUCCESS);
    shmem_barrier_all();
}

int main()
{
    shmem_init();
    const int me = shmem_my_pe(), npes = shmem_n_pes();
    EndpointHandle endpoint;
    numbers[0] = me + 1;
    CHECK_EQUAL(HcommEndpointCreate(0, &endpoint), CCU_SUCCESS);
    CHECK_EQUAL(HcommMemReg(endpoint, numbers, sizeof numbers), CCU_SUCCESS);
    CHECK_EQUAL(HcommChannelCreate(endpoint, (me + npes - 1) % npes, &channel), CCU_SUCCESS);
    CHECK_EQUAL(HcommChannelCreate(endpoint, (me + 1) % npes, &channel), CCU_SUCCESS);

    /* A length that nothing was assigned to is 0. */
    replay(write_from_memory);
    replay(write_from_buffer);
    CHECK(numbers[0] == me + 1 && !numbers[1] && !numbers[2]);
    replay(write_after_assigning);
    CHECK(numbers[1] == (me + npes - 1) % npes + 1 && !numbers[2]);
    shmem_finalize();
}
