/* Four blocks transpose a matrix of tiles onto the next PE. Each has a UDMA queue pair of its own,
 * and sends one row of tiles as a batch. */
#include "../example.h"

#define QPS 4
#define TILE 1024

struct matrices {
    int source[QPS][QPS][TILE], transposed[QPS][QPS][TILE];
};

static void kernel(void *arguments)
{
    struct matrices *m = arguments;
    int next = (aclshmem_my_pe() + 1) % aclshmem_n_pes(), row = shmemx_block_index(), qp = row;
    aclshmemx_submit_state_t batch = {0};
    for (int column = 0; column < QPS - 1; column++)
        aclshmemx_udma_qp_put_nbi(m->transposed[column][row], m->source[row][column], WORKSPACE,
                                  WORKSPACE_SIZE, TILE, next, qp, EVENT_ID0,
                                  ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE, (aclshmemx_defer_t){&batch});
    aclshmemx_udma_qp_put_nbi(m->transposed[QPS - 1][row], m->source[row][QPS - 1], WORKSPACE,
                              WORKSPACE_SIZE, TILE, next, qp, EVENT_ID0,
                              ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT, (aclshmemx_submit_t){&batch});
    aclshmemx_udma_qp_quiet(next, qp);
    aclshmem_barrier_all();
}

static int value(int pe, int row, int column, int i)
{
    return ((pe * QPS + row) * QPS + column) * TILE + i + 1;
}

int main(int argc, char **argv)
{
    struct example example = example_parse(argc, argv);
    example_try(aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_UDMA, QPS));
    example_start(&example, ACLSHMEM_DATA_OP_UDMA);
    struct matrices *m = example_calloc(1, sizeof *m);
    for (int row = 0; row < QPS; row++)
        for (int column = 0; column < QPS; column++)
            for (int i = 0; i < TILE; i++)
                m->source[row][column][i] = value(example.pe, row, column, i);

    shmemx_launch(example.stream, QPS, kernel, m, 0);
    example_try(aclrtSynchronizeStream(example.stream));

    bool right = true;
    int previous = (example.pe + example.npes - 1) % example.npes;
    for (int row = 0; row < QPS; row++)
        for (int column = 0; column < QPS; column++)
            for (int i = 0; i < TILE; i++)
                right &= m->transposed[column][row][i] == value(previous, row, column, i);
    aclshmem_free(m);
    return example_finish(&example, right);
}
