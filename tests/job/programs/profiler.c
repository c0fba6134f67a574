/* Counts calls that are normally inlined. */
#include <pshmem.h>
#include <stdio.h>

static int puts_seen, quiets_seen;

void shmem_long_p(long *dest, long value, int pe)
{
    puts_seen++;
    pshmem_long_p(dest, value, pe);
}

void shmem_quiet(void)
{
    quiets_seen++;
    pshmem_quiet();
}

void shmem_finalize(void)
{
    pshmem_finalize();
    printf("saw %d puts and %d quiet\n", puts_seen, quiets_seen);
}
