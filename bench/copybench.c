/* Each engine's put and get against memcpy() between the same buffers, from a kernel of one block.
 *
 *     oshrun -np 2 copybench
 */
#include "timing.h"

#include <aclshmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALLEST ((size_t)64 << 10)
#define LARGEST ((size_t)64 << 20)
#define TIMED_BYTES ((size_t)32 << 20)
#define ROUNDS 15
#define WORKSPACE ((void *)1024), 64

enum way { MEMCPY, MTE_PUT, MTE_GET, SDMA_PUT, SDMA_GET, UDMA_PUT, UDMA_GET, WAYS };

static char *source, *dest;

static void move(enum way way, size_t bytes)
{
    switch (way) {
    case MTE_PUT: aclshmemx_mte_put_nbi(dest, source, WORKSPACE, bytes, 1, 0); break;
    case MTE_GET: aclshmemx_mte_get_nbi(dest, source, WORKSPACE, bytes, 1, 0); break;
    case SDMA_PUT: aclshmemx_sdma_put_nbi(dest, source, WORKSPACE, bytes, 1, 0); break;
    case SDMA_GET: aclshmemx_sdma_get_nbi(dest, source, WORKSPACE, bytes, 1, 0); break;
    case UDMA_PUT: aclshmemx_udma_put_nbi(dest, source, WORKSPACE, bytes, 1, 0); break;
    case UDMA_GET: aclshmemx_udma_get_nbi(dest, source, WORKSPACE, bytes, 1, 0); break;
    default: memcpy(aclshmem_ptr(dest, 1), source, bytes);
    }
}

/* In GB/s, with the quiet. */
static double rate(enum way way, size_t bytes, size_t calls)
{
    double start = nanoseconds();
    for (size_t i = 0; i < calls; i++)
        move(way, bytes);
    if (way >= UDMA_PUT)
        aclshmemx_udma_quiet(1);
    else if (way >= SDMA_PUT)
        aclshmemx_sdma_quiet((void *)1024, 64, 0);
    else
        aclshmem_quiet();
    return (double)(bytes * calls) / (nanoseconds() - start);
}

static void compare(__attribute__((unused)) void *arguments)
{
    puts("     KiB memcpy GB/s   MTE put   MTE get  SDMA put  SDMA get  UDMA put  UDMA get");
    for (size_t bytes = SMALLEST; bytes <= LARGEST; bytes *= bytes < 4 * SMALLEST ? 2 : 4) {
        double values[WAYS][ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            for (enum way way = MEMCPY; way < WAYS; way++) {
                rate(way, bytes, 1);
                double found = rate(way, bytes, (TIMED_BYTES + bytes - 1) / bytes);
                values[way][round] = way == MEMCPY ? found : found / values[MEMCPY][round];
            }
        }
        printf("%8zu %11.1f", bytes >> 10, median(values[MEMCPY], ROUNDS));
        for (enum way way = MTE_PUT; way < WAYS; way++)
            printf(" %8.2fx", median(values[way], ROUNDS));
        puts("");
    }
}

int main(void)
{
    aclshmemx_init_attr_t attr = {.option_attr.data_op_engine_type =
                                      ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_UDMA};
    if (aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr) ||
        !(source = aclshmem_malloc(2 * LARGEST)))
        return 1;
    dest = source + LARGEST;
    if (aclshmem_n_pes() != 2 || !aclshmem_ptr(dest, 1 - aclshmem_my_pe())) {
        fputs("copybench: run it on 2 PEs of one machine\n", stderr);
        return 2;
    }
    memset(source, 1, 2 * LARGEST);
    aclshmem_barrier_all();
    if (aclshmem_my_pe() == 0)
        shmemx_launch(NULL, 1, compare, NULL, 0);
    return aclshmem_finalize();
}
