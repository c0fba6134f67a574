/* examples/work_queue on MPI_Alltoallv. The test for the end travels with the counts, so a level
 * takes two collectives, and the vertices are sent from where they were found. */
#include "../../examples/work_queue/search.h"
#include "mpi_job.h"

#include <stdlib.h>

struct explorer {
    struct search search;
    struct notice {
        int count, found;
    } * out, *in;
    int *counts, *starts;
    uint32_t *queue;
};

static void explore(void *state)
{
    struct explorer *explorer = state;
    struct search *search = &explorer->search;
    search_begin(search);
    for (;;) {
        int found = search_expand(search), incoming = 0;
        for (int pe = 0; pe < search->work.npes; pe++)
            explorer->out[pe] = (struct notice){search->found_counts[pe], found};
        MPI_Alltoall(explorer->out, 2, MPI_INT, explorer->in, 2, MPI_INT, MPI_COMM_WORLD);
        for (int pe = 0; pe < search->work.npes; pe++) {
            explorer->starts[pe] = incoming;
            incoming += explorer->counts[pe] = explorer->in[pe].count;
            found |= explorer->in[pe].found;
        }
        if (!found)
            return;
        MPI_Alltoallv(search->found, search->found_counts, search->first, MPI_UINT32_T,
                      explorer->queue, explorer->counts, explorer->starts, MPI_UINT32_T,
                      MPI_COMM_WORLD);
        search_accept(search, explorer->queue, incoming);
    }
}

int main(int argc, char **argv)
{
    struct explorer explorer = {.search.work = mpi_start()};
    search_open(&explorer.search, argc, argv);
    int npes = explorer.search.work.npes;
    explorer.out = workload_allocate(npes, 2 * sizeof *explorer.out);
    explorer.in = explorer.out + npes;
    explorer.counts = workload_allocate(npes, 2 * sizeof(int));
    explorer.starts = explorer.counts + npes;
    explorer.queue = workload_allocate(search_most_incoming(&explorer.search), sizeof(uint32_t));
    search_measure(&explorer.search, explore);
    free(explorer.queue);
    free(explorer.counts);
    free(explorer.out);
    search_close(&explorer.search);
    MPI_Finalize();
}
