#include "collective/inbox.h"

#include <string.h>

_Static_assert(sizeof(struct cell) == CACHE_LINE, "a small message is one line");

static uint32_t ring_bytes(size_t bytes, bool may_inline)
{
    return may_inline && bytes <= CELL_DATA ? 0 : (uint32_t)size_round_up(bytes, CACHE_LINE);
}

static bool fits(uint64_t end, uint64_t consumed)
{
    return (uint32_t)((end >> 32) - (consumed >> 32)) <= INBOX_CELLS &&
           (uint32_t)(end - consumed) <= INBOX_BYTES;
}

const void *inbox_data(const struct inbox *inbox, const struct cell *cell, bool may_inline)
{
    uint32_t bytes = ring_bytes(cell->bytes, may_inline);
    return bytes ? &inbox->data[(cell->data_end - bytes) % INBOX_BYTES] : cell->data;
}

struct cell *inbox_write(struct inbox *inbox, uint64_t *consumed, const void *data, size_t bytes,
                         bool may_inline, uint32_t *position)
{
    uint32_t needed = ring_bytes(bytes, may_inline);
    uint64_t start = atomic_load_explicit(&inbox->reserved, memory_order_relaxed), end;
    do {
        /* Data does not wrap round: the rest of the ring is skipped. */
        uint32_t rest = INBOX_BYTES - (uint32_t)start % INBOX_BYTES;
        end = ((start >> 32) + 1) << 32 | (uint32_t)(start + needed + (needed > rest ? rest : 0));
        if (!fits(end, *consumed)) {
            *consumed = atomic_load_explicit(&inbox->consumed, memory_order_acquire);
            if (!fits(end, *consumed))
                return NULL;
        }
    } while (!atomic_compare_exchange_weak(&inbox->reserved, &start, end));
    *position = (uint32_t)(start >> 32);
    struct cell *cell = &inbox->cells[*position % INBOX_CELLS];
    if (bytes)
        memcpy(needed ? &inbox->data[((uint32_t)end - needed) % INBOX_BYTES] : cell->data, data,
               bytes);
    cell->data_end = (uint32_t)end;
    cell->bytes = (uint32_t)bytes;
    return cell;
}
