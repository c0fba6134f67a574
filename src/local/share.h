/* Shared copies. One core cannot beat memcpy(), but two can, so a large copy is offered in chunks
 * to whoever is idle on this machine. The issuer takes chunks from the front and helpers from the
 * back, so that each core meets the same data again when a copy is repeated. If nobody helps, the
 * issuer copies all chunks. */
#pragma once

#include "base/wait.h"
#include "memory/space.h"

/* Below this, sharing costs more than it saves (peerbench: put_64k, put_1m). */
#define SHARE_FROM (128 * KIB)
#define SHARE_SLOTS 64

struct shared_copy {
    /* The chunks not yet taken, and who may take them. The other fields do not change from when it
     * is set until every chunk is done. */
    _Alignas(CACHE_PAIR) _Atomic uint64_t cursor;
    _Atomic uint32_t done; /* by helpers */
    int issuer;
    uint64_t dest, source; /* exported, or addresses if only the issuer's process can help */
    size_t bytes, chunk;
};

struct share_control {
    _Alignas(CACHE_PAIR) _Atomic uint64_t offered; /* a bit for each copy with chunks left */
    _Alignas(CACHE_PAIR) _Atomic uint64_t taken;
    struct shared_copy copies[SHARE_SLOTS];
};

struct share {
    struct share_control *control;
    const struct space *space;
    const struct node *node;
    struct wait_policy *policy; /* where an issuer waits for its helpers */
};

/* Copies `bytes`, at least SHARE_FROM. Sleepers on the doorbells, which may be NULL, are woken to
 * help: `peer` if it can reach both ranges, and `engine` always. Gives 0, or the status with which
 * the wait for a helper gave up. */
int share_copy(const struct share *share, void *dest, const void *source, size_t bytes,
               struct doorbell *peer, struct doorbell *engine);

bool share_take_chunk(const struct share *share, uint64_t offered);

/* Copies one chunk for someone, if any is on offer. */
static inline bool share_help(const struct share *share)
{
    uint64_t offered = atomic_load_explicit(&share->control->offered, memory_order_relaxed);
    return UNLIKELY(offered) && share_take_chunk(share, offered);
}
