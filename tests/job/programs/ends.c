/* Ends without finalize, in the way that its argument names. */
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void on_signal(int number)
{
    (void)number;
    exit(0); /* NOLINT(bugprone-signal-handler): real programs do this. */
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "return";
    shmem_init();
    printf("[PE %d]", shmem_my_pe());
    shmem_barrier_all();
    if (!strcmp(way, "global_exit"))
        shmem_global_exit(0);
    if (!strcmp(way, "signal") && signal(SIGUSR1, on_signal) != SIG_ERR)
        return !raise(SIGUSR1);
    return 0;
}
