/* Breadth-first search with remote queues that are fed by atomics.
 *
 * A PE that finds vertices for another reserves room in that one's queue with a fetch-and-add, and
 * puts them there with a signal. The owner takes no part, and is told no counts. One reduction ends
 * each level. All room is reserved by then, so the owner only waits until it is filled. */
#include "../workload/job.h"
#include "search.h"

#include <shmemx.h>

struct queue {
    _Alignas(64) uint64_t reserved;
    uint64_t filled;
    uint32_t vertices[];
};

struct explorer {
    struct search search;
    /* They take turns, as a quick PE fills the next while a slow one still empties the last. */
    struct queue *queues[2];
    int turn;
};

static void enqueue(struct queue *queue, const uint32_t *vertices, size_t count, int pe)
{
    uint64_t at = shmem_uint64_atomic_fetch_add(&queue->reserved, count, pe);
    shmem_uint32_put_signal(queue->vertices + at, vertices, count, &queue->filled, count,
                            SHMEM_SIGNAL_ADD, pe);
}

static void drain(struct queue *queue, struct search *search)
{
    uint64_t count = queue->reserved;
    if (!count)
        return;
    shmem_signal_wait_until(&queue->filled, SHMEM_CMP_EQ, count);
    search_accept(search, queue->vertices, count);
    queue->reserved = queue->filled = 0;
}

static void explore(void *state)
{
    static int found, found_by_all;
    struct explorer *explorer = state;
    struct search *search = &explorer->search;
    int me = shmem_my_pe(), npes = shmem_n_pes();
    search_begin(search);
    do {
        struct queue *queue = explorer->queues[explorer->turn ^= 1];
        found = search_expand(search);
        for (int step = 1; step < npes; step++) {
            int pe = (me + step) % npes;
            if (search->found_counts[pe])
                enqueue(queue, search->found + search->first[pe], search->found_counts[pe], pe);
        }
        shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &found_by_all, &found, 1);
        drain(queue, search);
    } while (found_by_all);
}

int main(int argc, char **argv)
{
    struct explorer explorer = {.search.work = job_start()};
    struct search *search = &explorer.search;
    search_open(search, argc, argv);
    /* The queues have room for the worst case, and cost only what this graph needs. */
    size_t bytes = sizeof(struct queue) + search_most_incoming(search) * sizeof(uint32_t);
    for (int i = 0; i < 2; i++) {
        explorer.queues[i] =
            job_need(&search->work, shmem_malloc_with_hints(bytes, SHMEMX_MALLOC_SPARSE));
        *explorer.queues[i] = (struct queue){0};
    }
    shmem_barrier_all();

    search_measure(search, explore);

    for (int i = 0; i < 2; i++)
        shmem_free(explorer.queues[i]);
    search_close(search);
    shmem_finalize();
}
