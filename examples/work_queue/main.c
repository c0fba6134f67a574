/* Breadth-first search with remote queues that are fed by atomics.
 *
 * A PE that finds vertices for another reserves room in that one's queue with a fetch-and-add, and
 * puts them there. The owner takes no part, and is told no counts. One reduction ends each level.
 */
#include "../workload/job.h"
#include "search.h"

#include <shmemx.h>

struct explorer {
    struct search search;
    /* Two queues take turns, as a quick PE fills the next while a slow one still empties the last.
     */
    uint32_t *queues[2];
    size_t *tails;
    int turn;
};

static void explore(void *state)
{
    static int found, found_by_all;
    struct explorer *explorer = state;
    struct search *search = &explorer->search;
    int me = shmem_my_pe(), npes = shmem_n_pes();
    search_begin(search);
    do {
        explorer->turn = !explorer->turn;
        uint32_t *queue = explorer->queues[explorer->turn];
        size_t *tail = &explorer->tails[explorer->turn];

        found = search_expand(search);
        for (int step = 1; step < npes; step++) {
            int pe = (me + step) % npes;
            size_t count = search->found_counts[pe];
            if (count) {
                size_t at = shmem_size_atomic_fetch_add(tail, count, pe);
                shmem_uint32_put_nbi(queue + at, search->found + search->first[pe], count, pe);
            }
        }
        shmem_quiet();
        shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &found_by_all, &found, 1);
        search_accept(search, queue, shmem_size_atomic_swap(tail, 0, me));
    } while (found_by_all);
}

int main(int argc, char **argv)
{
    struct explorer explorer = {.search.work = job_start()};
    struct search *search = &explorer.search;
    search_open(search, argc, argv);
    /* The queues have room for the worst case, and cost only what this graph needs. */
    size_t bytes = search_most_incoming(search) * sizeof(uint32_t);
    for (int i = 0; i < 2; i++)
        explorer.queues[i] =
            job_need(&search->work, shmem_malloc_with_hints(bytes, SHMEMX_MALLOC_SPARSE));
    explorer.tails = job_need(&search->work, shmem_calloc(2, sizeof(size_t)));

    search_measure(search, explore);

    shmem_free(explorer.tails);
    for (int i = 0; i < 2; i++)
        shmem_free(explorer.queues[i]);
    search_close(search);
    shmem_finalize();
}
