/* Replays of a CCU schedule against the same writes made directly, from a kernel on one stream.
 *
 *     oshrun -np 2 ccubench
 */
#include "timing.h"

#include <ccu.h>
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>

#define SLOTS 4 /* writes go round this many places */
#define LARGEST (1 << 20)
#define ROUNDS 101

struct load {
    uint64_t bytes, writes;
};

static char *source, *dest;

static void direct(void *arguments)
{
    const struct load *load = arguments;
    for (uint64_t i = 0; i < load->writes; i++) {
        uint64_t offset = i % SLOTS * load->bytes;
        shmem_putmem_nbi(dest + offset, source + offset, load->bytes, 1);
    }
    shmem_quiet();
}

static CcuResult schedule(CcuKernelArg channel)
{
    Variable bytes = CcuArgument(0), slots = CcuConstant(SLOTS);
    Variable from = CcuConstant((uintptr_t)source), to = CcuConstant((uintptr_t)dest);
    Event done = CcuEventCreate();
    Variable i = CcuLoopBegin(CcuArgument(1));
    Variable offset = CcuCompute(CcuCompute(i, CCU_MOD, slots), CCU_MUL, bytes);
    Write(*(ChannelHandle *)channel, CcuRemote(CcuCompute(to, CCU_ADD, offset)),
          CcuLocal(CcuCompute(from, CCU_ADD, offset)), bytes, done);
    CcuLoopEnd();
    return EventWait(done);
}

static void compare(CcuKernelHandle kernel, shmemx_stream_t stream, struct load load, int launches)
{
    double times[2][ROUNDS], ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int replay = 0; replay < 2; replay++) {
            double start = nanoseconds();
            for (int i = 0; i < launches; i++)
                if (!replay)
                    shmemx_launch(stream, 1, direct, &load, sizeof load);
                else if (HcommCcuKernelLaunch(kernel, (uint64_t[]){load.bytes, load.writes}, 2,
                                              stream))
                    shmem_global_exit(1);
            shmemx_stream_synchronize(stream);
            times[replay][round] = (nanoseconds() - start) / launches / (double)load.writes;
        }
        ratios[round] = times[1][round] / times[0][round];
    }
    printf("%9lu %15lu %10.1f %10.1f %7.3f\n", load.bytes, load.writes, median(times[0], ROUNDS),
           median(times[1], ROUNDS), median(ratios, ROUNDS));
}

int main(void)
{
    shmem_init();
    if (shmem_n_pes() != 2) {
        fputs("ccubench: run it on 2 PEs\n", stderr);
        return 2;
    }
    source = shmem_calloc(2, SLOTS * LARGEST);
    dest = source + SLOTS * LARGEST;
    EndpointHandle endpoint;
    ChannelHandle channel;
    CcuKernelHandle kernel;
    shmemx_stream_t stream;
    if (HcommEndpointCreate(0, &endpoint) || HcommMemReg(endpoint, source, 2 * SLOTS * LARGEST) ||
        HcommChannelCreate(endpoint, 1 - shmem_my_pe(), &channel) ||
        HcommCcuKernelRegister(schedule, &channel, &kernel) || shmemx_stream_create(&stream))
        return 1;
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        puts("    bytes writes a launch  direct ns  replay ns   ratio");
        compare(kernel, stream, (struct load){8, 1024}, 16);
        compare(kernel, stream, (struct load){4096, 256}, 16);
        compare(kernel, stream, (struct load){65536, 1}, 256);
        compare(kernel, stream, (struct load){65536, 16}, 16);
        compare(kernel, stream, (struct load){65536, 256}, 1);
        compare(kernel, stream, (struct load){LARGEST, 16}, 2);
    }
    shmemx_stream_destroy(stream);
    shmem_finalize();
}
