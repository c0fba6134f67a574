/* The least that a job does, for timing its start and end. The last PE prints its memory. */
#include <shmem.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
    shmem_init();
    shmem_barrier_all();
    FILE *status = shmem_my_pe() == shmem_n_pes() - 1 ? fopen("/proc/self/status", "re") : NULL;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strstr(line, "VmHWM") || strstr(line, "RssAnon") || strstr(line, "VmPTE"))
            fputs(line, stdout);
    if (status)
        fclose(status);
    shmem_finalize();
    return 0;
}
