/* What each PE of a job across machines spends on a collective: TCP segments, connections and
 * private memory. The most that any PE needs is printed.
 *
 *   ISOMEM_NODE_SIZE=1 oshrun -np 64 clusterbench */
#include <linux/tcp.h>
#include <netinet/in.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS 10
#define DESCRIPTORS 8192

enum { SEGMENTS, CONNECTIONS, PRIVATE_KIB, FIGURES };

static long *source, *dest;

static void take_figures(long figures[FIGURES])
{
    memset(figures, 0, FIGURES * sizeof *figures);
    for (int socket = 0; socket < DESCRIPTORS; socket++) {
        struct tcp_info info = {0};
        getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
        figures[SEGMENTS] += info.tcpi_data_segs_out;
        figures[CONNECTIONS] += info.tcpi_data_segs_out + info.tcpi_data_segs_in > 0;
    }
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strstr(line, "RssAnon:"))
            figures[PRIVATE_KIB] = strtol(line + strlen("RssAnon:"), NULL, 10);
    if (status)
        fclose(status);
}

static void allreduce(void) { shmem_sum_reduce(SHMEM_TEAM_WORLD, dest, source, 1); }
static void broadcast(void) { shmem_broadcast(SHMEM_TEAM_WORLD, dest, source, 1, 0); }
static void fcollect(void) { shmem_fcollect(SHMEM_TEAM_WORLD, dest, source, 1); }
static void alltoall(void) { shmem_alltoall(SHMEM_TEAM_WORLD, dest, source, 1); }

static void measure(const char *name, void (*run)(void))
{
    static long ours[FIGURES], most[FIGURES];
    long before[FIGURES];
    run(); /* makes the connections */
    take_figures(before);
    for (int i = 0; i < ROUNDS; i++)
        run();
    take_figures(ours);
    ours[SEGMENTS] -= before[SEGMENTS];
    shmem_max_reduce(SHMEM_TEAM_WORLD, most, ours, FIGURES);
    if (shmem_my_pe() == 0)
        printf("%-10s %6.1f segments each, %4ld connections so far, %6ld KiB\n", name,
               (double)most[SEGMENTS] / ROUNDS, most[CONNECTIONS], most[PRIVATE_KIB]);
}

int main(void)
{
    shmem_init();
    source = shmem_calloc((size_t)shmem_n_pes(), sizeof *source);
    dest = shmem_calloc((size_t)shmem_n_pes(), sizeof *dest);
    measure("barrier", shmem_barrier_all);
    measure("allreduce", allreduce);
    measure("broadcast", broadcast);
    measure("fcollect", fcollect);
    measure("alltoall", alltoall);
    shmem_finalize();
    return 0;
}
