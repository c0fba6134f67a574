#include <shmemx.h>
#include <stdio.h>

enum { BLOCKS = 4, PIECE = 1 << 16 };

static uint64_t arrived;

/* Each block fills one piece, and sends it to the next PE with a signal. */
static void produce(void *args)
{
    double *inbox = args, piece[PIECE / 8];
    int me = shmem_my_pe(), next = (me + 1) % shmem_n_pes();
    for (int i = 0; i < PIECE / 8; i++)
        piece[i] = me + 1;
    shmem_putmem_signal(inbox + (size_t)shmemx_block_index() * (PIECE / 8), piece, PIECE, &arrived,
                        1, SHMEM_SIGNAL_ADD, next);
}

int main(void)
{
    shmem_init();
    double *inbox = shmem_malloc((size_t)BLOCKS * PIECE), sum = 0;
    shmemx_stream_t stream;
    if (!inbox || shmemx_stream_create(&stream))
        shmem_global_exit(1);

    shmemx_launch(stream, BLOCKS, produce, inbox, 0);
    shmem_signal_wait_until(&arrived, SHMEM_CMP_EQ, BLOCKS);
    for (int i = 0; i < BLOCKS * PIECE / 8; i++)
        sum += inbox[i];
    printf("PE %d received a sum of %.0f\n", shmem_my_pe(), sum);

    shmemx_stream_destroy(stream);
    shmem_finalize();
    return 0;
}
