/* histogrambench queue|atomics: each PE adds 1 to random bins of a table that is spread over the
 * PEs. It takes its orders from bench/turns. A row is "bins_N", for 2^N bins on each PE, and its
 * time is that of one update. */
#include "orders.h"
#include "timing.h"

#include <isomem/queue.h>
#include <string.h>

#define UPDATES (1 << 20)
#define BINS_LOG_MOST 22

static struct update {
    uint32_t bin;
    int pe;
} updates[UPDATES];

static uint64_t *table;
static shmemx_queue_t queue; /* NULL for atomics */

static void add_ones(shmemx_queue_t from, const void *items, size_t count, void *arg)
{
    (void)from, (void)arg;
    for (const uint32_t *bin = items; count--; bin++)
        table[*bin]++;
}

static void run(void)
{
    shmemx_queue_t to = queue;
    for (int i = 0; to && i < UPDATES; i++)
        shmemx_queue_push(to, &updates[i].bin, sizeof updates[i].bin, updates[i].pe);
    for (int i = 0; !to && i < UPDATES; i++)
        shmem_uint64_atomic_inc(&table[updates[i].bin], updates[i].pe);
    if (to)
        shmemx_queue_finish(to, NULL);
    else
        shmem_barrier_all();
}

static uint64_t weight_of(uint64_t bin, int pe)
{
    uint64_t bits = (bin + 1 + ((uint64_t)pe << 32)) * 0x9e3779b97f4a7c15U;
    return bits ^ bits >> 29;
}

/* Returns the sum of the updates' weights. */
static uint64_t draw_updates(uint32_t bins)
{
    static uint64_t state;
    uint64_t sum = 0, step = 2 * (uint64_t)shmem_my_pe() + 1, npes = (uint64_t)shmem_n_pes();
    for (int i = 0; i < UPDATES; i++) {
        state = state * 6364136223846793005U + step;
        updates[i] = (struct update){(uint32_t)(state >> 20) % bins, (int)((state >> 44) % npes)};
        sum += weight_of(updates[i].bin, updates[i].pe);
    }
    return sum;
}

static double take_turn(const char *row, long count)
{
    static uint64_t missing, all_missing;
    char *end = NULL;
    long log = strncmp(row, "bins_", 5) ? -1 : strtol(row + 5, &end, 10);
    if (log < 0 || log > BINS_LOG_MOST || *end)
        return NAN;
    uint32_t bins = 1U << log;
    double time = 0;
    memset(table, 0, bins * sizeof *table);
    missing = 0;
    for (long round = 0; round < count; round++) {
        missing += draw_updates(bins);
        shmem_barrier_all();
        double start = nanoseconds();
        run();
        time += nanoseconds() - start;
    }
    for (uint32_t bin = 0; bin < bins; bin++)
        missing -= table[bin] * weight_of(bin, shmem_my_pe());
    shmem_uint64_sum_reduce(SHMEM_TEAM_WORLD, &all_missing, &missing, 1);
    if (all_missing) {
        fprintf(stderr, "histogrambench: the table of %s is wrong\n", row);
        shmem_global_exit(1);
    }
    return time / (double)count / UPDATES;
}

int main(int argc, char **argv)
{
    if (argc != 2 || (strcmp(argv[1], "queue") != 0 && strcmp(argv[1], "atomics") != 0)) {
        fprintf(stderr, "usage: histogrambench queue|atomics\n");
        return 2;
    }
    shmem_init();
    if (!(table = shmem_malloc(sizeof *table << BINS_LOG_MOST)))
        return 1;
    shmemx_queue_attr_t attr = {.item_bytes = sizeof(uint32_t), .handler = add_ones};
    if (!strcmp(argv[1], "queue"))
        shmemx_queue_create(SHMEM_TEAM_WORLD, &attr, &queue);
    orders_serve(shmem_my_pe(), shmem_n_pes(), take_turn);
    shmemx_queue_destroy(queue);
    shmem_finalize();
}
