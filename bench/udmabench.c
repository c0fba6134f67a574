/* What it costs to issue a small UDMA put, alone and in batches, beside shmem_putmem_nbi.
 *
 *     oshrun -np 2 udmabench
 *
 * The cases take turns, and each figure is the median of its rounds. */
#include "timing.h"

#include <aclshmem.h>

#include <stdio.h>
#include <stdlib.h>

#define BUF 1024
#define UB_SIZE 16384
#define BATCH 16
#define BATCHES 4096
#define ROUNDS 101

typedef void sixteen_puts(uint64_t *dst, const uint64_t *src);

static void openshmem(uint64_t *dst, const uint64_t *src)
{
    for (int i = 0; i < BATCH; i++)
        shmem_putmem_nbi(dst + i, src + i, sizeof *src, 1);
}

static void plain(uint64_t *dst, const uint64_t *src)
{
    for (int i = 0; i < BATCH; i++)
        aclshmemx_udma_put_nbi(dst + i, src + i, BUF, UB_SIZE, 1, 1, EVENT_ID0);
}

static void plain_then_quiet(uint64_t *dst, const uint64_t *src)
{
    plain(dst, src);
    aclshmemx_udma_quiet(1);
}

static void batch_then_quiet(uint64_t *dst, const uint64_t *src)
{
    aclshmemx_submit_state_t state = {0};
    for (int i = 0; i < BATCH - 1; i++)
        aclshmemx_udma_put_nbi(dst + i, src + i, BUF, UB_SIZE, 1, 1, EVENT_ID0,
                               ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE, (aclshmemx_defer_t){&state});
    aclshmemx_udma_put_nbi(dst + BATCH - 1, src + BATCH - 1, BUF, UB_SIZE, 1, 1, EVENT_ID0,
                           ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT, (aclshmemx_submit_t){&state});
    aclshmemx_udma_quiet(1);
}

static void quiet_after_each(uint64_t *dst, const uint64_t *src)
{
    for (int i = 0; i < BATCH; i++) {
        aclshmemx_udma_put_nbi(dst + i, src + i, BUF, UB_SIZE, 1, 1, EVENT_ID0);
        aclshmemx_udma_quiet(1);
    }
}

enum { OPENSHMEM, PLAIN, PLAIN_QUIET, BATCH_QUIET, EACH_QUIET, CASES };

static const struct {
    const char *name;
    sixteen_puts *run;
} cases[CASES] = {{"shmem_putmem_nbi", openshmem},
                  {"UDMA put", plain},
                  {"16 UDMA puts, quiet", plain_then_quiet},
                  {"batch of 16, quiet", batch_then_quiet},
                  {"UDMA put, quiet", quiet_after_each}};

static void kernel(void *dst)
{
    static double times[CASES][ROUNDS];
    const uint64_t src[BATCH] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < CASES; i++) {
            double start = nanoseconds();
            for (int batch = 0; batch < BATCHES; batch++)
                cases[i].run(dst, src);
            times[i][round] = (nanoseconds() - start) / (BATCH * BATCHES);
            shmem_quiet();
            aclshmemx_udma_quiet(1);
        }
    }
    double medians[CASES];
    for (int i = 0; i < CASES; i++) {
        medians[i] = median(times[i], ROUNDS);
        printf("%-24s %6.2f ns for each put of 8 bytes\n", cases[i].name, medians[i]);
    }
    printf("UDMA put / shmem_putmem_nbi  %.2f\n", medians[PLAIN] / medians[OPENSHMEM]);
    printf("batch / 16 plain puts        %.2f\n", medians[BATCH_QUIET] / medians[PLAIN_QUIET]);
    printf("batch / a quiet after each   %.2f\n", medians[BATCH_QUIET] / medians[EACH_QUIET]);
}

int main(void)
{
    aclshmemx_init_attr_t attr = {.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_UDMA};
    if (aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr))
        return EXIT_FAILURE;
    if (aclshmem_n_pes() < 2) {
        fprintf(stderr, "usage: oshrun -np 2 udmabench\n");
        return 2;
    }
    uint64_t *dst = aclshmem_malloc(BATCH * sizeof *dst);
    if (aclshmem_my_pe() == 0)
        shmemx_launch(NULL, 1, kernel, dst, 0);
    aclshmem_free(dst);
    return aclshmem_finalize();
}
