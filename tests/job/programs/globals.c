/* Uses initialised, zeroed and huge globals. With an argument it also forks. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static long initialised = 100, zeroed, huge[1 << 24];

int main(int argc, char **argv)
{
    (void)argv;
    /* The PEs' address spaces differ. */
    const char *pe = getenv("ISOMEM_PE");
    void *volatile extra = malloc(pe && *pe == '1' ? 1 << 26 : 1);
    huge[5] = 5;
    shmem_init();
    int me = shmem_my_pe(), npes = shmem_n_pes(), next = (me + 1) % npes;
    if (argc > 1 && (fork() ? wait(NULL) < 0 : (zeroed = initialised = 1)))
        _exit(0);
    shmem_barrier_all();
    shmem_long_p(&zeroed, next, next);
    shmem_long_p(&huge[(1 << 24) - 1], next, next);
    long before = shmem_long_atomic_fetch_add(&initialised, next, next);
    shmem_quiet();
    shmem_sync_all();
    int wrong = before != 100 || initialised != 100 + me || zeroed != me ||
                huge[(1 << 24) - 1] != me || shmem_long_g(&huge[5], next) != 5;
#ifndef PROFILED
    if (!isomem_fast.pes)
        fputs("the inline calls are switched off\n", stderr);
#endif
    shmem_finalize();
    free(extra);
    return wrong;
}
