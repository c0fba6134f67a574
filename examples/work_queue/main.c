/* Breadth-first search and PageRank on a distributed queue. In each step, a PE pushes what it has
 * found for the others' vertices, and the call that ends the phase also tells whether to go on. */
#include "../workload/job.h"
#include "traversal.h"

#include <isomem/queue.h>

static shmemx_queue_t queue;

static void handle(shmemx_queue_t from, const void *items, size_t count, void *state)
{
    struct traversal *traversal = state;
    (void)from;
    traversal->algorithm->accept(traversal, items, count);
}

static void run(void *state)
{
    struct traversal *traversal = state;
    int me = shmem_my_pe(), npes = shmem_n_pes();
    size_t size = traversal->algorithm->item_bytes;
    int64_t sum = 0;
    do {
        sum = traversal_step(traversal, sum);
        for (int step = 1; step < npes; step++) {
            int pe = (me + step) % npes;
            shmemx_queue_push(queue, traversal->items + size * traversal->first[pe],
                              size * traversal->counts[pe], pe);
        }
        shmemx_queue_finish(queue, &sum);
    } while (sum);
}

int main(int argc, char **argv)
{
    struct traversal traversal = {.work = job_start()};
    traversal_open(&traversal, argc, argv);
    shmemx_queue_attr_t attr = {traversal.algorithm->item_bytes, handle, .arg = &traversal};
    shmemx_queue_create(SHMEM_TEAM_WORLD, &attr, &queue);

    traversal_measure(&traversal, run);

    shmemx_queue_destroy(queue);
    traversal_close(&traversal);
    shmem_finalize();
}
