/* oshrun -np 3 --spares 1 recoverybench VICTIM
 *
 * Prints the milliseconds from the kill of a PE to the end of the first good allreduce, with a
 * spare in its place. versus-recovery runs it beside gloo. */
#include <shmemx.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Long enough for the spare to be waiting. */
#define CALM_SECONDS 0.2

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int maximum(double *value)
{
    return shmemx_team_allreduce(SHMEM_TEAM_WORLD, value, value, 1, SHMEMX_TYPE_DOUBLE,
                                 SHMEMX_OP_MAX, NULL);
}

int main(int argc, char **argv)
{
    double started = now();
    if (argc != 2 || shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}))
        return 2;
    const char *launched_as = getenv("ISOMEM_PE");
    double killed_at = 0;
    if (launched_as && strtol(launched_as, NULL, 10) < shmem_n_pes()) {
        killed_at = started + CALM_SECONDS;
        maximum(&killed_at);
        if (shmem_my_pe() == strtol(argv[1], NULL, 10)) {
            while (now() < killed_at - 1e-3)
                usleep(500);
            while (now() < killed_at) {}
            raise(SIGKILL);
        }
        if (!maximum(&(double){0}) || shmemx_instance_replace())
            return 1;
    }
    int status = maximum(&killed_at);
    double taken = now() - killed_at;
    if (status || maximum(&taken) || shmem_n_pes() != 3)
        return 1;
    if (shmem_my_pe() == 0)
        printf("%.3f\n", taken * 1e3);
    shmem_finalize();
    return 0;
}
