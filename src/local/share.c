#include "local/share.h"

#include "base/copy.h"
#include "base/sanitizer.h"
#include "local/node.h"

#include <stdio.h>

/* A helper returns to its own wait within one chunk. */
#define CHUNK_LEAST (32 * KIB)
#define CHUNK_MOST (512 * KIB)
#define CHUNKS_WANTED 16

/* A cursor packs three fields: the first chunk left, the end of those left, and 0 or else 1 + the
 * only local rank that may help. */
#define CURSOR_BITS 24
#define CURSOR_MASK ((UINT64_C(1) << CURSOR_BITS) - 1)
#define CURSOR_FRONT UINT64_C(1)
#define CURSOR_BACK (UINT64_C(1) << CURSOR_BITS)
#define CURSOR_ONLY (UINT64_C(1) << 2 * CURSOR_BITS)

static size_t cursor_front(uint64_t cursor) { return cursor & CURSOR_MASK; }
static size_t cursor_back(uint64_t cursor) { return cursor / CURSOR_BACK & CURSOR_MASK; }

static void copy_part(char *dest, const char *source, size_t whole, size_t offset, size_t bytes)
{
    bytes = size_min(bytes, whole - offset);
    if (whole >= COPY_STREAM_FROM)
        copy_streaming(dest + offset, source + offset, bytes);
    else
        memcpy(dest + offset, source + offset, bytes);
}

static bool copy_help(const struct share *share, struct shared_copy *copy)
{
    uint64_t cursor = atomic_load_explicit(&copy->cursor, memory_order_relaxed), only;
    do {
        only = cursor / CURSOR_ONLY;
        if (cursor_front(cursor) >= cursor_back(cursor) ||
            (only && only != (uint64_t)share->space->local_rank + 1))
            return false;
        /* Pairs with the release in share_copy(): the copy's other fields belong to this cursor. */
    } while (!atomic_compare_exchange_weak(&copy->cursor, &cursor, cursor - CURSOR_BACK));

    int issuer = copy->issuer;
    bool foreign = issuer != share->space->local_rank;
    if (foreign)
        sanitizer_look_away(true);
    copy_part(only ? (char *)copy->dest : space_import(share->space, copy->dest),
              only ? (char *)copy->source : space_import(share->space, copy->source), copy->bytes,
              (cursor_back(cursor) - 1) * copy->chunk, copy->chunk);
    if (foreign)
        sanitizer_look_away(false);
    /* Pairs with the acquire in share_copy(). */
    atomic_fetch_add_explicit(&copy->done, 1, memory_order_release);
    doorbell_ring(node_doorbell(share->node, issuer));
    return true;
}

bool share_take_chunk(const struct share *share, uint64_t offered)
{
    for (; offered; offered &= offered - 1)
        if (copy_help(share, &share->control->copies[__builtin_ctzl(offered)]))
            return true;
    return false;
}

static int slot_claim(struct share_control *control)
{
    uint64_t taken = atomic_load_explicit(&control->taken, memory_order_relaxed);
    while (~taken)
        if (atomic_compare_exchange_weak(&control->taken, &taken, taken | (taken + 1)))
            return __builtin_ctzl(~taken);
    return -1;
}

/* Returns how many chunks the issuer took. */
static size_t copy_from_front(struct shared_copy *copy, char *dest, const char *source,
                              size_t bytes, size_t chunk)
{
    size_t taken = 0;
    for (;; taken++) {
        uint64_t cursor = atomic_fetch_add(&copy->cursor, CURSOR_FRONT);
        if (cursor_front(cursor) >= cursor_back(cursor))
            return taken;
        copy_part(dest, source, bytes, taken * chunk, chunk);
    }
}

static bool overlap(const char *a, const char *b, size_t bytes)
{
    return (uintptr_t)a - (uintptr_t)b < bytes || (uintptr_t)b - (uintptr_t)a < bytes;
}

/* The blocks of a kernel split one large transfer into pieces that each look small. Together they
 * flush the caches as the whole would, unless a block is repeating its last copy (the sdma example;
 * mte_perftest). */
static bool blocks_exceed_caches(const struct node *node, const void *dest, size_t bytes)
{
    static THREAD_LOCAL const void *last_dest;
    static THREAD_LOCAL unsigned last_epoch;
    unsigned epoch = node->epoch;
    bool repeated = dest == last_dest && epoch == last_epoch;
    last_dest = dest;
    last_epoch = epoch;
    return !repeated && node->own_threads > 1 &&
           size_multiply(bytes, (size_t)node->load->threads) >= COPY_STREAM_FROM;
}

static const void *copy_describe(const void *subject, char *text, size_t room)
{
    (void)subject;
    snprintf(text, room, "a PE of this machine took a part of the copy, and has not finished it");
    return NULL;
}

int share_copy(const struct share *share, void *dest, const void *source, size_t bytes,
               struct doorbell *peer, struct doorbell *engine)
{
    if (overlap(dest, source, bytes)) {
        memmove(dest, source, bytes);
        return 0;
    }
    const struct space *space = share->space;
    uint64_t to = space_export(space, dest, bytes), from = space_export(space, source, bytes);
    bool private = to == SYMADDR_NONE || from == SYMADDR_NONE || space->count == 1;
    size_t chunk =
        size_round_up(size_max(CHUNK_LEAST, size_min(bytes / CHUNKS_WANTED, CHUNK_MOST)), 4 * KIB);
    size_t chunks = size_divide_up(bytes, chunk);
    bool alone = (private && !engine) || chunks >= CURSOR_MASK || node_is_crowded(share->node);
    int slot = alone ? -1 : slot_claim(share->control);
    if (slot < 0) {
        if (blocks_exceed_caches(share->node, dest, bytes))
            copy_streaming(dest, source, bytes);
        else
            copy_part(dest, source, bytes, 0, bytes);
        return 0;
    }

    struct shared_copy *copy = &share->control->copies[slot];
    /* Pairs with the release of the slot's last helpers. Their issuer has done so too, but if that
     * was another process, ThreadSanitizer cannot know. */
    atomic_exchange_explicit(&copy->done, 0, memory_order_acquire);
    copy->dest = private ? (uintptr_t)dest : to;
    copy->source = private ? (uintptr_t)source : from;
    copy->bytes = bytes;
    copy->chunk = chunk;
    copy->issuer = space->local_rank;
    uint64_t only = private ? (uint64_t)space->local_rank + 1 : 0, bit = UINT64_C(1) << slot;
    atomic_store_explicit(&copy->cursor, only * CURSOR_ONLY + chunks * CURSOR_BACK,
                          memory_order_release);
    atomic_fetch_or(&share->control->offered, bit);
    if (peer && !private)
        doorbell_ring(peer);
    if (engine)
        doorbell_ring(engine);

    size_t helped = chunks - copy_from_front(copy, dest, source, bytes, chunk);
    atomic_fetch_and(&share->control->offered, ~bit);
    /* Only our own threads reach private memory. Another PE may die with a chunk in hand, or still
     * be copying it when we give up, so the slot then stays taken. */
    struct wait wait = wait_begin(share->policy, private ? NULL : "a large put or get");
    wait.outlasts_failure = private;
    wait_describe(&wait, copy_describe, NULL);
    int status =
        WAIT_UNTIL(&wait, atomic_load_explicit(&copy->done, memory_order_acquire) == helped);
    if (!status)
        atomic_fetch_and(&share->control->taken, ~bit);
    return status;
}
