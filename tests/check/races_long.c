/* A run that wraps every table of the detector: memory stays level, no race is made up, and one at
 * the very end is still found. */
#include "pair.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS 12000
#define GROWTH_MOST_KIB 512

/* Only shared memory: that is where the tables are, and a sanitizer holds freed memory back. */
static long shared_kib(void)
{
    char text[4096] = "";
    FILE *status = fopen("/proc/self/status", "r");
    if (!status || !fread(text, 1, sizeof text - 1, status) || fclose(status))
        abort();
    return strtol(strstr(text, "RssShmem:") + strlen("RssShmem:"), NULL, 10);
}

static void work(int *block)
{
    for (int round = 0; round < ROUNDS; round++) {
        shmem_int_atomic_add(&data[round % 64], 1, !me);
        shmem_int_put_signal(&block[round % 32], &round, 1, &signal_word, 1, SHMEM_SIGNAL_ADD, !me);
        if (round % 32 != 31)
            continue;
        shmem_barrier_all();
        shmem_signal_fetch(&signal_word);
        shmem_int_atomic_fetch(data, me);
        for (int i = 0; i < 32; i++)
            LOAD(block[i]);
        shmem_sync_all();
    }
    shmem_barrier_all();
}

PAIR(after_a_long_run, 2, "'x'")
{
    int *block = shmem_calloc(32, sizeof *block);
    for (int i = 0; i < 2; i++)
        work(block);
    long before = shared_kib();
    for (int i = 0; i < 2 * fixed; i++)
        work(block);
    if (shared_kib() > before + GROWTH_MOST_KIB)
        abort();
    AT(shmem_int_p(&x, 1, !me));
    EITHER(shmem_sync_all(), shmem_barrier_all());
    AT(LOAD(x));
}
