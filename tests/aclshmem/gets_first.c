/* An ordered operation never overtakes an earlier get. PE 0 gets a buffer of PE 1's, and then does
 * something that changes the buffer, lets PE 1 change it, or passes the data on. */
#include "check.h"

#include <aclshmem.h>
#include <ccu.h>
#include <stdlib.h>

#define SO ACLSHMEMX_UDMA_OP_CONFIG_SO
#define WORDS (MIB / 4)
#define ROUNDS 3

static uint64_t *buffer, *echo, *got, flag;
static uint64_t round_number;
static CcuKernelHandle read_and_notify, await_notify;
static ChannelHandle channel;

static void get_all(void) { aclshmemx_udma_get_nbi(got, buffer, 0, 64, WORDS, 1, EVENT_ID0, SO); }

static void then_an_atomic(void)
{
    get_all();
    aclshmemx_udma_atomic_inc(&flag, 1, SO);
}

static void then_a_put(void)
{
    get_all();
    aclshmemx_udma_put_nbi(&flag, &round_number, 0, 64, 1, 1, EVENT_ID0, SO);
}

static void then_a_signal(void)
{
    get_all();
    aclshmemx_udma_put_signal_nbi(echo, &round_number, 1, &flag, round_number, 1);
}

static void then_a_put_over_the_source(void)
{
    static uint64_t zero;
    get_all();
    aclshmemx_udma_put_nbi(buffer + WORDS - 1, &zero, 0, 64, 1, 1, EVENT_ID0, SO);
    aclshmemx_udma_atomic_inc(&flag, 1, SO);
}

static void then_a_put_of_the_data(void)
{
    aclshmemx_udma_get_nbi(got + 1, buffer + 1, 0, 64, WORDS - 1, 1, EVENT_ID0, SO);
    aclshmemx_udma_get_nbi(got, buffer, 0, 64, 1, 1, EVENT_ID0, SO);
    aclshmemx_udma_put_nbi(&flag, got, 0, 64, 1, 1, EVENT_ID0, SO);
}

static void then_a_notify(void)
{
    aclshmemx_sdma_get_nbi(got, buffer, 0, 64, WORDS, 1, EVENT_ID0);
    aclshmemx_sdma_notify_record(0, 64, EVENT_ID0);
    CHECK(!aclrtWaitAndResetNotify(aclshmemx_sdma_get_notify(0), NULL, 0));
    aclshmem_signal_set(&flag, round_number, 1);
}

static void then_a_ccu_notify(void)
{
    CHECK(!HcommCcuKernelLaunch(read_and_notify, NULL, 0, NULL));
}

static CcuResult record(CcuKernelArg reads)
{
    if (!reads)
        return CcuNotifyWait(channel, 0);
    Read(channel, CcuLocal(CcuConstant((uintptr_t)got)), CcuRemote(CcuConstant((uintptr_t)buffer)),
         CcuConstant(WORDS * sizeof *got), CcuEventCreate());
    return CcuNotifyRecord(channel, 0);
}

static void connect_ccu(int me)
{
    EndpointHandle endpoint;
    CHECK(!HcommEndpointCreate((uint32_t)me, &endpoint));
    CHECK(!HcommMemReg(endpoint, buffer, WORDS * sizeof *got));
    CHECK(!HcommMemReg(endpoint, got, WORDS * sizeof *got));
    CHECK(!HcommChannelCreate(endpoint, me < 2 ? 1 - me : me, &channel));
    aclshmem_barrier_all();
    CHECK(!HcommCcuKernelRegister(record, &channel, &read_and_notify));
    CHECK(!HcommCcuKernelRegister(record, NULL, &await_notify));
}

static void run_round(int me, void (*method)(void))
{
    round_number++;
    flag = round_number - 1;
    for (size_t i = 0; i < WORDS; i++) {
        buffer[i] = round_number;
        got[i] = UINT32_MAX;
    }
    aclshmem_barrier_all();
    if (me == 0) {
        method();
        aclshmemx_udma_quiet(1);
        for (size_t i = 0; i < WORDS; i++)
            CHECK_EQUAL(got[i], round_number);
    } else if (me == 1) {
        if (method == then_a_ccu_notify)
            CHECK(!HcommCcuKernelLaunch(await_notify, NULL, 0, NULL));
        else
            CHECK_EQUAL(aclshmem_signal_wait_until(&flag, ACLSHMEM_CMP_GE, round_number),
                        round_number);
        for (size_t i = WORDS; i--;) /* from the end, which is read last */
            buffer[i] = 0;
    }
    aclshmem_barrier_all();
}

/* The argument, if any, is the number of the only method to try. */
int main(int argc, char **argv)
{
    static void (*const methods[])(void) = {
        then_an_atomic,         then_a_put,    then_a_signal,    then_a_put_over_the_source,
        then_a_put_of_the_data, then_a_notify, then_a_ccu_notify};
    aclshmemx_init_attr_t attr = {.option_attr.data_op_engine_type =
                                      ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_UDMA};
    CHECK(!aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr));
    buffer = aclshmem_calloc(WORDS, sizeof *buffer);
    got = aclshmem_calloc(WORDS, sizeof *got);
    echo = aclshmem_calloc(1, sizeof *echo);
    connect_ccu(aclshmem_my_pe());
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        for (int round = 0; round < ROUNDS && (argc < 2 || strtoul(argv[1], NULL, 10) == i);
             round++)
            run_round(aclshmem_my_pe(), methods[i]);
    return aclshmem_finalize();
}
