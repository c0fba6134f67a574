/* Dispatch and combine for a mixture of experts, from a kernel and with no barrier.
 *
 * Block b of each PE talks to block b of every other, through two rings of `window` slots. A token
 * goes into the next slot of a ring at its experts' PE, where their sum replaces it, and comes
 * back in the same slot of a ring at home. A signal counts the arrivals in each ring. Both slots
 * are free once the sum has been used, so the rings need no credits, and their size does not depend
 * on the routing. */
#include "../workload/job.h"
#include "layer.h"

#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>

/* Tokens or sums in neighbouring slots travel in one put, which suits a network. */
#define SLOTS_AT_ONCE 16

/* A block has these signals for each peer. All counts run from the start, and none is reset. */
enum { RUNS_BEGUN, TOKENS_ARRIVED, SUMS_ARRIVED, SIGNALS };

/* A block's private records of one peer. */
struct peer {
    uint64_t sent, combined; /* our tokens */
    uint64_t served;         /* its tokens */
    int next;                /* the first of our tokens that it may still lack */
};

struct block {
    const struct layer *layer;
    /* Symmetric, with a part for each peer: */
    bfloat16 *tokens, *sums; /* rings */
    struct route *routes;    /* one for each slot of `tokens` */
    uint64_t (*signals)[SIGNALS];
    uint64_t (*promised)[2]; /* by even and odd runs, as a peer can be one run ahead */
    /* Private: */
    uint64_t (*seen)[SIGNALS]; /* the signals at the last look */
    struct peer *peers;
    const bfloat16 **parts;
    uint64_t run;
    int next, end; /* our tokens that are not yet combined */
};

struct moe {
    struct layer layer;
    struct block *blocks;
};

static size_t slot_index(const struct block *block, int pe, uint64_t number)
{
    size_t window = block->layer->window;
    return pe * window + number % window;
}

static bfloat16 *slot(const struct block *block, bfloat16 *rings, int pe, uint64_t number)
{
    return rings + slot_index(block, pe, number) * block->layer->hidden;
}

static bool starts_a_put(const struct layer *layer, uint64_t number)
{
    return number % layer->window % SLOTS_AT_ONCE == 0;
}

/* Tells a peer how many tokens it will have had by the end of this run, even if none are new. */
static void promise(struct block *block, int pe)
{
    int me = block->layer->work.pe;
    uint64_t total = block->peers[pe].sent;
    for (int token = block->next; token < block->end; token++)
        total += layer_sends(block->layer, token, pe);
    block->peers[pe].next = block->next;
    shmem_uint64_put_signal(&block->promised[me][block->run % 2], &total, 1,
                            &block->signals[me][RUNS_BEGUN], block->run + 1, SHMEM_SIGNAL_SET, pe);
}

static bool can_send(const struct layer *layer, const struct peer *peer, int end)
{
    return peer->next < end && peer->sent - peer->combined < (uint64_t)layer->window;
}

/* Sends a peer as many of its tokens as the ring has room for. */
static void dispatch(struct block *block, int pe)
{
    const struct layer *layer = block->layer;
    struct peer *peer = &block->peers[pe];
    int me = layer->work.pe;
    while (can_send(layer, peer, block->end)) {
        int token = peer->next++;
        if (!layer_sends(layer, token, pe))
            continue;
        uint64_t first = peer->sent++;
        while (can_send(layer, peer, block->end) && layer_sends(layer, peer->next, pe) &&
               !starts_a_put(layer, peer->sent))
            peer->next++, peer->sent++;
        size_t count = peer->sent - first;
        shmem_putmem(&block->routes[slot_index(block, me, first)], &layer->routes[token],
                     count * sizeof(struct route), pe);
        shmem_fence(); /* the signal covers the routes too, and follows the one before it */
        shmem_put16_signal(slot(block, block->tokens, me, first), layer_token(layer, token),
                           count * layer->hidden, &block->signals[me][TOKENS_ARRIVED], peer->sent,
                           SHMEM_SIGNAL_SET, pe);
    }
}

/* Runs our experts on what a peer has sent. Returns true if no more will come in this run. */
static bool serve(struct block *block, int pe)
{
    const struct layer *layer = block->layer;
    struct peer *peer = &block->peers[pe];
    int me = layer->work.pe;
    if (block->seen[pe][RUNS_BEGUN] <= block->run)
        return false;
    uint64_t promised = block->promised[pe][block->run % 2];
    uint64_t arrived = block->seen[pe][TOKENS_ARRIVED],
             end = arrived < promised ? arrived : promised;
    while (peer->served < end) {
        uint64_t first = peer->served;
        do {
            layer_run_experts(layer, slot(block, block->tokens, pe, peer->served),
                              &block->routes[slot_index(block, pe, peer->served)]);
        } while (++peer->served < end && !starts_a_put(layer, peer->served));
        /* A peer on this machine reads the sums where they lie. */
        bfloat16 *home = slot(block, block->sums, me, first);
        size_t count = shmem_ptr(home, pe) ? 0 : (peer->served - first) * layer->hidden;
        shmem_fence();
        shmem_put16_signal(home, slot(block, block->tokens, pe, first), count,
                           &block->signals[me][SUMS_ARRIVED], peer->served, SHMEM_SIGNAL_SET, pe);
    }
    return peer->served == promised;
}

static const bfloat16 *oldest_sum(const struct block *block, int pe)
{
    uint64_t number = block->peers[pe].combined;
    const bfloat16 *direct =
        shmem_ptr(slot(block, block->tokens, block->layer->work.pe, number), pe);
    return direct ? direct : slot(block, block->sums, pe, number);
}

/* Finishes our tokens in order, up to the first that still lacks a sum. */
static void combine(struct block *block)
{
    const struct layer *layer = block->layer;
    for (; block->next < block->end; block->next++) {
        int count = 0;
        for (int pe = 0; pe < layer->work.npes; pe++) {
            if (!layer_sends(layer, block->next, pe))
                continue;
            if (block->peers[pe].combined == block->seen[pe][SUMS_ARRIVED])
                return;
            block->parts[count++] = oldest_sum(block, pe);
        }
        layer_combine(layer, block->next, block->parts, count);
        for (int pe = 0; pe < layer->work.npes; pe++)
            block->peers[pe].combined += layer_sends(layer, block->next, pe);
    }
}

/* No step waits by itself, so a PE whose rings are full still serves the others. */
static void kernel(void *blocks)
{
    int index = shmemx_block_index(), me = shmem_my_pe(), npes = shmem_n_pes();
    struct block *block = (struct block *)blocks + index;
    block->next = share_start(block->layer->count, index, shmemx_block_count());
    block->end = share_start(block->layer->count, index + 1, shmemx_block_count());
    for (int step = 1; step < npes; step++)
        promise(block, (me + step) % npes);
    for (;;) {
        for (int pe = 0; pe < npes; pe++)
            for (int which = 0; which < SIGNALS; which++)
                block->seen[pe][which] = shmem_signal_fetch(&block->signals[pe][which]);
        bool all_served = true;
        for (int step = 1; step < npes; step++)
            all_served &= serve(block, (me + step) % npes);
        combine(block);
        if (all_served && block->next == block->end)
            break;
        for (int step = 1; step < npes; step++)
            dispatch(block, (me + step) % npes);
        shmem_uint64_wait_until_any_vector(*block->signals, (size_t)npes * SIGNALS, NULL,
                                           SHMEM_CMP_NE, *block->seen);
    }
    shmem_fence(); /* the next run's signals follow this one's */
    block->run++;
}

static void exchange(void *layer)
{
    const struct moe *moe = layer;
    shmemx_launch(NULL, moe->layer.blocks, kernel, moe->blocks, 0);
}

static struct block block_open(const struct layer *layer)
{
    const struct workload *work = &layer->work;
    struct block block = {.layer = layer};
    size_t slots = (size_t)work->npes * layer->window,
           bytes = slots * layer->hidden * sizeof(bfloat16);
    block.routes = job_need(work, shmem_malloc(slots * sizeof *block.routes));
    block.tokens = job_need(work, shmem_malloc(bytes));
    /* Only peers on other machines use their part of these. */
    block.sums = job_need(work, shmem_malloc_with_hints(bytes, SHMEMX_MALLOC_SPARSE));
    block.signals = job_need(work, shmem_calloc(work->npes, sizeof *block.signals));
    block.promised = job_need(work, shmem_calloc(work->npes, sizeof *block.promised));
    block.seen = workload_allocate(work->npes, sizeof *block.seen);
    block.peers = workload_allocate(work->npes, sizeof *block.peers);
    block.parts = workload_allocate(work->npes, sizeof *block.parts);
    return block;
}

static void block_close(struct block *block)
{
    shmem_free(block->routes);
    shmem_free(block->tokens);
    shmem_free(block->sums);
    shmem_free(block->signals);
    shmem_free(block->promised);
    free(block->seen);
    free(block->peers);
    free(block->parts);
}

int main(int argc, char **argv)
{
    struct moe moe = {.layer = {.work = job_start(), .window = 32, .blocks = 1}};
    layer_open(&moe.layer, argc, argv);
    moe.blocks = workload_allocate(moe.layer.blocks, sizeof *moe.blocks);
    for (int i = 0; i < moe.layer.blocks; i++)
        moe.blocks[i] = block_open(&moe.layer);
    if (shmem_my_pe() == 0)
        printf("moe: %zu symmetric bytes on each PE, for any routing and any number of tokens\n",
               shmemx_heap_usage().allocated);

    layer_measure(&moe.layer, exchange);

    for (int i = 0; i < moe.layer.blocks; i++)
        block_close(&moe.blocks[i]);
    free(moe.blocks);
    layer_close(&moe.layer);
    shmem_finalize();
}
