/* Seeded phases of a queue. An item's way follows from its value, so each PE can work out alone
 * which items it must get. */
#include "check.h"

#include <errno.h>
#include <isomem/queue.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define ITEM_MOST 300
#define PHASES 2

static const struct plan {
    size_t item_bytes, batch_bytes;
    int items;  /* that each PE starts in a phase */
    int hops;   /* of a chain */
    int blocks; /* 0 for host code */
    bool pops, all_to_one, is_slow, forks, in_arrays;
} plans[] = {
    {8, 0, .items = 0},
    {8, 0, .items = 1, .hops = 20},
    {8, 0, .items = 12000},
    {9, 100, .items = 200, .hops = 6},
    {16, 64, .items = 8, .hops = 6, .forks = true},
    {12, 200, .items = 400, .hops = 1, .all_to_one = true, .is_slow = true},
    {ITEM_MOST, 1, .items = 30, .hops = 1},
    {8, 80, .items = 600, .all_to_one = true, .in_arrays = true},
    {8, 128, .items = 300, .hops = 2, .blocks = 3},
    {8, 64, .items = 400, .pops = true, .all_to_one = true, .is_slow = true, .in_arrays = true},
    {24, 100, .items = 100, .hops = 5, .pops = true, .forks = true},
    {8, 128, .items = 300, .hops = 2, .blocks = 3, .pops = true},
};

/* A loss or a repeat changes the count, and both together change the sum of hashes. */
struct tally {
    uint64_t count, sum;
};

static const struct plan *plan;
static shmemx_queue_t queue;
static int me, npes;
static uint64_t phase;
static struct tally got; /* symmetric, so that the checker watches it */
static pthread_mutex_t got_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 32 ^ 0x5eed) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32;
}

/* The low byte of a value counts the hops that are left. */
static int hops_of(uint64_t value) { return (int)(value & 255); }

static uint64_t first_value(int pe, int index)
{
    return mix(phase << 40 | (uint64_t)pe << 24 | (uint64_t)index) << 8 | (uint64_t)plan->hops;
}

static int children_of(uint64_t value)
{
    return !hops_of(value) ? 0 : plan->forks ? (int)(mix(value) % 3) : 1;
}

static uint64_t child_of(uint64_t value, int child)
{
    return mix(value + 256 * (uint64_t)child) << 8 | (uint64_t)(hops_of(value) - 1);
}

static int target_of(uint64_t value)
{
    return plan->all_to_one && !hops_of(value) ? npes - 1 : (int)((value >> 8) % (uint64_t)npes);
}

static void expect(struct tally *tally, uint64_t value, int pe)
{
    if (target_of(value) == pe)
        *tally = (struct tally){tally->count + 1, tally->sum + mix(value)};
    for (int child = 0; child < children_of(value); child++)
        expect(tally, child_of(value, child), pe);
}

/* What a thread has still to push, because the queue had no room. */
struct pending {
    uint64_t *values;
    size_t count, room;
};

static int push(const uint64_t *values, size_t count)
{
    char items[8 * ITEM_MOST];
    for (size_t i = 0; i < count; i++) {
        char *item = memset(items + i * plan->item_bytes, (char)(values[i] >> 8), plan->item_bytes);
        memcpy(item, &values[i], sizeof *values);
    }
    return shmemx_queue_push(queue, items, count * plan->item_bytes, target_of(*values));
}

static void add_pending(struct pending *pending, uint64_t value)
{
    if (pending->count == pending->room) {
        pending->room = 2 * pending->room + 64;
        CHECK(pending->values = realloc(pending->values, pending->room * sizeof value));
    }
    pending->values[pending->count++] = value;
}

/* Where `pending` is NULL, a push must succeed at once. */
static void take(shmemx_queue_t from, const void *items, size_t count, void *pending)
{
    struct tally tally = {count, 0};
    CHECK(from == queue);
    if (plan->is_slow && me == npes - 1)
        usleep(50);
    for (const char *item = items; count--; item += plan->item_bytes) {
        uint64_t value;
        memcpy(&value, item, sizeof value);
        CHECK_EQUAL(target_of(value), me);
        for (size_t i = sizeof value; i < plan->item_bytes; i++)
            CHECK(item[i] == (char)(value >> 8));
        tally.sum += mix(value);
        for (int child = 0; child < children_of(value); child++) {
            uint64_t next = child_of(value, child);
            if (pending)
                add_pending(pending, next);
            else
                CHECK(!push(&next, 1));
        }
    }
    /* Handlers run one at a time, and need no lock. */
    CHECK(!plan->pops || !pthread_mutex_lock(&got_lock));
    got = (struct tally){got.count + tally.count, got.sum + tally.sum};
    CHECK(!plan->pops || !pthread_mutex_unlock(&got_lock));
}

static void pop_all(struct pending *pending)
{
    char items[7 * ITEM_MOST];
    for (ptrdiff_t count; (count = shmemx_queue_pop(queue, items, 7));) {
        CHECK(count > 0 && count <= 7);
        take(queue, items, (size_t)count, pending);
    }
}

static void run_phase(void *sum)
{
    struct pending pending = {0};
    for (int i = shmemx_block_index(); i < plan->items; i += shmemx_block_count())
        add_pending(&pending, first_value(me, i));
    while (pending.count) {
        size_t count = plan->in_arrays && pending.count >= 8 ? 8 : 1;
        int status = push(pending.values + pending.count - count, count);
        if (plan->pops && status == -EAGAIN) {
            pop_all(&pending);
            continue;
        }
        CHECK_EQUAL(status, 0);
        if ((pending.count -= count) % 97 == 96)
            CHECK(!shmemx_queue_flush(queue));
    }
    free(pending.values);
    for (int status; (status = shmemx_queue_finish(queue, sum));) {
        CHECK(status == 1 ? plan->pops : status == -EINPROGRESS && plan->is_slow);
        if (status == 1)
            pop_all(NULL);
    }
}

/* No barrier lies between the phases, so the next one's items may come early. */
static void run_plan(void)
{
    shmemx_queue_attr_t attr = {plan->item_bytes, plan->pops ? NULL : take, NULL, plan->batch_bytes,
                                plan->is_slow ? 1e-4 : 0};
    CHECK(!shmemx_queue_create(SHMEM_TEAM_WORLD, &attr, &queue));
    struct tally next_wanted = {0};
    for (int round = 0; round < PHASES; round++, phase++) {
        struct tally wanted = next_wanted = (struct tally){0};
        for (int pe = 0; pe < npes; pe++) {
            for (int i = 0; i < plan->items; i++) {
                expect(&wanted, first_value(pe, i), me);
                expect(&next_wanted, first_value(pe, i), (me + 1) % npes);
            }
        }
        int64_t sum = me + round;
        got = (struct tally){0};
        if (plan->blocks)
            shmemx_launch(NULL, plan->blocks, run_phase, &sum, 0);
        else
            run_phase(&sum);
        CHECK_EQUAL(2 * sum, npes * (npes - 1 + 2 * round));
        CHECK_EQUAL(got.count, wanted.count);
        CHECK(got.sum == wanted.sum);
    }
    /* The other PEs' handlers have returned too. */
    CHECK_EQUAL(shmem_uint64_g(&got.count, (me + 1) % npes), next_wanted.count);
    shmemx_queue_destroy(queue);
    shmem_barrier_all();
}

static long letter;

static void read_letter(shmemx_queue_t from, const void *items, size_t count, void *arg)
{
    (void)from, (void)arg;
    CHECK_EQUAL(count, 1);
    CHECK_EQUAL(letter, *(const long *)items);
    letter = -1;
}

/* A put that is complete before a push is there for the item's handler, and is no race with it. */
static void announce_a_put(void)
{
    shmemx_queue_attr_t attr = {.item_bytes = sizeof(long), .handler = read_letter};
    CHECK(!shmemx_queue_create(SHMEM_TEAM_WORLD, &attr, &queue));
    long value = 100 + me;
    shmem_long_p(&letter, value, (me + 1) % npes);
    shmem_quiet();
    CHECK(!shmemx_queue_push(queue, &value, sizeof value, (me + 1) % npes));
    CHECK(!shmemx_queue_finish(queue, NULL));
    CHECK_EQUAL(shmem_long_g(&letter, (me + 1) % npes), -1);
    shmemx_queue_destroy(queue);
}

int main(void)
{
    shmem_init();
    me = shmem_my_pe();
    npes = shmem_n_pes();
    for (plan = plans; plan < plans + sizeof plans / sizeof *plans; plan++)
        run_plan();
    announce_a_put();
    shmem_finalize();
}
