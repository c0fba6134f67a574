/* examples/work_queue on MPI_Alltoallv. The sum that tells of the end travels with the counts, so a
 * step takes two collectives, and the items are sent from where they were listed. */
#include "../../examples/work_queue/traversal.h"
#include "mpi_job.h"

#include <stdlib.h>

struct exchanger {
    struct traversal traversal;
    struct notice {
        int64_t count, term;
    } * out, *in;
    int *counts, *starts;
    MPI_Datatype item;
    void *items;
};

static void run(void *state)
{
    struct exchanger *exchanger = state;
    struct traversal *traversal = &exchanger->traversal;
    for (int64_t sum = 0;;) {
        int64_t term = traversal_step(traversal, sum);
        for (int pe = 0; pe < traversal->work.npes; pe++)
            exchanger->out[pe] = (struct notice){traversal->counts[pe], term};
        MPI_Alltoall(exchanger->out, 2, MPI_INT64_T, exchanger->in, 2, MPI_INT64_T, MPI_COMM_WORLD);
        int incoming = 0;
        sum = 0;
        for (int pe = 0; pe < traversal->work.npes; pe++) {
            exchanger->starts[pe] = incoming;
            incoming += exchanger->counts[pe] = (int)exchanger->in[pe].count;
            sum += exchanger->in[pe].term;
        }
        if (!sum)
            return;
        MPI_Alltoallv(traversal->items, traversal->counts, traversal->first, exchanger->item,
                      exchanger->items, exchanger->counts, exchanger->starts, exchanger->item,
                      MPI_COMM_WORLD);
        traversal->algorithm->accept(traversal, exchanger->items, incoming);
    }
}

int main(int argc, char **argv)
{
    struct exchanger exchanger = {.traversal.work = mpi_start()};
    struct traversal *traversal = &exchanger.traversal;
    traversal_open(traversal, argc, argv);
    int npes = traversal->work.npes;
    size_t size = traversal->algorithm->item_bytes;
    MPI_Type_contiguous((int)size, MPI_BYTE, &exchanger.item);
    MPI_Type_commit(&exchanger.item);
    exchanger.out = workload_allocate(npes, 2 * sizeof *exchanger.out);
    exchanger.in = exchanger.out + npes;
    exchanger.counts = workload_allocate(npes, 2 * sizeof(int));
    exchanger.starts = exchanger.counts + npes;
    exchanger.items = workload_allocate((size_t)traversal->first[1] * (npes - 1), size);
    traversal_measure(traversal, run);
    free(exchanger.items);
    free(exchanger.counts);
    free(exchanger.out);
    MPI_Type_free(&exchanger.item);
    traversal_close(traversal);
    MPI_Finalize();
}
