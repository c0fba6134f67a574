/* Fetches a word of table.c from the next PE, and reads its own. */
#include <shmem.h>

extern long table[1 << 16];

int main(void)
{
    shmem_init();
    long next = shmem_long_g(&table[1 << 15], (shmem_my_pe() + 1) % shmem_n_pes());
    shmem_finalize();
    return next != 7 || table[1 << 15] != 7;
}
