/* What `oshrun --check` finds in kernels that use queue pairs. */
#include "pair.h"

#include <aclshmem.h>

#define BUF ((void *)1024)
#define UB 1024

void pair_start(void)
{
    aclshmemx_init_attr_t attr = {0};
    attr.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_UDMA;
    aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_SDMA, 2);
    aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_UDMA, 2);
    aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr);
}

/* A pair that is one kernel. */
#define KERNEL(name, blocks, words)                                                                \
    static void name(void *unused);                                                                \
    PAIR(name, 2, words) { shmemx_launch(NULL, blocks, name, NULL, 0); }                           \
    static void name(__attribute__((unused)) void *unused)

static void send(uint32_t qp)
{
    AT(aclshmemx_sdma_qp_put_nbi(&data[shmemx_block_index()], &x, BUF, UB, 1, !me, qp, 0));
}

KERNEL(two_blocks_on_one_qp, 2, "use SDMA QP 0 at once")
{
    uint32_t qp = fixed ? (uint32_t)shmemx_block_index() : 0;
    send(qp);
    aclshmemx_sdma_qp_quiet(BUF, UB, qp, 0);
}

KERNEL(two_blocks_on_one_udma_qp, 2, "use UDMA QP 0 at once")
{
    uint32_t qp = fixed ? (uint32_t)shmemx_block_index() : 0;
    AT(aclshmemx_udma_qp_put_nbi(&data[shmemx_block_index()], &x, BUF, UB, 1, !me, qp, 0));
    aclshmemx_udma_qp_quiet(!me, qp);
}

KERNEL(blocks_take_no_turns, 2, "use SDMA QP 1 at once")
{
    for (int turn = 0; turn < 2; turn++) {
        if (turn == shmemx_block_index()) {
            send(1);
            aclshmemx_sdma_qp_quiet(BUF, UB, 1, 0);
        }
        FIX(shmemx_block_sync());
    }
}

KERNEL(quiet_of_the_wrong_qp, 1, "is for SDMA QP 0")
{
    send(1);
    EITHER(AT(aclshmemx_sdma_quiet(BUF, UB, 0)), aclshmemx_sdma_qp_quiet(BUF, UB, 1, 0));
}

KERNEL(quiet_of_the_wrong_pe, 1, "is for another PE")
{
    AT(aclshmemx_udma_atomic_add(&x, 1, !me));
    AT(aclshmemx_udma_quiet(fixed ? !me : me));
}

KERNEL(neither_quieted_nor_notified, 1, "neither quieted nor notified")
{
    send(0);
    FIX(aclshmemx_sdma_notify_record(BUF, UB, 0));
}

KERNEL(batch_never_submitted, 1, "never submitted")
{
    aclshmemx_submit_state_t batch = {0};
    aclshmemx_udma_op_config_t quietly = ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE;
    aclshmemx_defer_t defer = {&batch};
    AT(aclshmemx_udma_put_nbi(&y, &x, BUF, UB, 1, !me, 0, quietly, defer));
    FIX(aclshmemx_udma_put_nbi(data, &x, BUF, UB, 1, !me, 0, ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT,
                               (aclshmemx_submit_t){&batch}));
    aclshmemx_udma_quiet(!me);
}

KERNEL(source_changed_in_a_kernel, 1, "changed before it was complete")
{
    send(0);
    FIX(aclshmemx_sdma_quiet(BUF, UB, 0));
    STORE(x, 1);
    aclshmemx_sdma_quiet(BUF, UB, 0);
}

KERNEL(udma_on_A2, 1, "A2 has no UDMA")
{
    EITHER(AT(aclshmemx_udma_put_nbi(&y, &x, BUF, UB, 1, !me, 0)), send(0));
    EITHER(aclshmemx_udma_quiet(!me), aclshmemx_sdma_quiet(BUF, UB, 0));
}

KERNEL(sdma_put_on_Ascend950, 1, "Ascend950 has no SDMA put")
{
    EITHER(send(0), aclshmemx_sdma_get_nbi(&y, &x, BUF, UB, 1, !me, 0));
    aclshmemx_sdma_quiet(BUF, UB, 0);
}

PAIR(udma_to_the_host_on_Ascend950, 2, "reaches no host memory")
{
    int *on_host = aclshmemx_malloc(sizeof(int), HOST_SIDE);
    int *on_device = aclshmemx_malloc(sizeof(int), DEVICE_SIDE);
    AT(aclshmemx_udma_put_nbi(fixed ? on_device : on_host, &x, BUF, UB, 1, !me, 0));
    aclshmemx_udma_quiet(!me);
    FIX(aclshmemx_mte_put_nbi(on_host, &x, BUF, UB, 1, !me, 0));
    aclshmem_quiet();
}

KERNEL(concurrent_atomics_on_Ascend950, 2, "use UDMA QP 0 at once")
{
    int pe = fixed ? shmemx_block_index() : 0;
    AT(aclshmemx_udma_atomic_add(&x, 1, pe));
    aclshmemx_udma_quiet(pe);
}
