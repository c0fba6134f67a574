#include <shmem.h>
#include <stdio.h>

int main(void)
{
    static int inbox, total; /* every PE has one of each */
    shmem_init();
    int me = shmem_my_pe(), npes = shmem_n_pes();

    shmem_int_p(&inbox, me, (me + 1) % npes); /* write into the next PE's memory */
    shmem_barrier_all();
    printf("PE %d heard from PE %d\n", me, inbox);

    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &total, &inbox, 1);
    if (me == 0)
        printf("The numbers add up to %d\n", total);
    shmem_finalize();
    return 0;
}
