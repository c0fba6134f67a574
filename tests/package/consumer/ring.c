/* What a user builds against an installed isomem: each PE writes its number to the next. */
#include <shmem.h>
#include <stdio.h>

int main(void)
{
    static int from = -1;
    shmem_init();
    int me = shmem_my_pe(), npes = shmem_n_pes();
    shmem_p(&from, me, (me + 1) % npes);
    shmem_barrier_all();
    printf("%d<-%d\n", me, from);
    shmem_finalize();
    return 0;
}
