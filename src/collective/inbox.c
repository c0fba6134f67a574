#include "collective/inbox.h"

#include "base/error.h"
#include "collective/cache.h"

#include <stdlib.h>

_Static_assert(sizeof(struct cell) == CACHE_LINE, "a small message is one line");

void inboxes_open(struct inboxes *inboxes, struct space *space)
{
    inboxes->all = space_take_control(space, (size_t)space->count * sizeof(struct inbox));
    inboxes->own = &inboxes->all[space->local_rank];
    inboxes->buffers = error_calloc((size_t)space->count * INBOX_BUFFERS, sizeof(uint32_t), "init");
    for (int i = 0; i < INBOX_BUFFERS; i++)
        inboxes->buffers[inboxes->buffer_count++] =
            (uint32_t)(space->local_rank * INBOX_BUFFERS + i);
}

void inboxes_close(struct inboxes *inboxes) { free(inboxes->buffers); }

static char *buffer_at(const struct inboxes *inboxes, uint32_t number)
{
    return inboxes->all[number / INBOX_BUFFERS].buffers[number % INBOX_BUFFERS];
}

static uint32_t outside_bytes(size_t bytes, bool may_inline)
{
    return may_inline && bytes <= CELL_DATA ? 0 : (uint32_t)size_round_up(bytes, CACHE_LINE);
}

static bool fits(uint64_t end, uint64_t consumed)
{
    return (uint32_t)((end >> 32) - (consumed >> 32)) <= INBOX_CELLS &&
           (uint32_t)(end - consumed) <= INBOX_BYTES;
}

const void *inbox_data(const struct inboxes *inboxes, const struct cell *cell, bool may_inline)
{
    if (cell->has_buffer)
        return buffer_at(inboxes, cell->buffer);
    uint32_t bytes = outside_bytes(cell->bytes, may_inline);
    return bytes ? &inboxes->own->data[(cell->data_end - bytes) % INBOX_BYTES] : cell->data;
}

void inbox_consume(struct inboxes *inboxes, const struct cell *cell, const void *data)
{
    if (cell->has_buffer)
        inboxes->buffers[inboxes->buffer_count++] = cell->buffer;
    else
        cache_finish_reading(data, cell->bytes);
    uint64_t next = atomic_load_explicit(&cell->sequence, memory_order_relaxed);
    /* Pairs with the acquire in inbox_write(). */
    atomic_store_explicit(&inboxes->own->consumed, next << 32 | cell->data_end,
                          memory_order_release);
}

struct cell *inbox_write(struct inboxes *inboxes, int local_rank, uint64_t *consumed,
                         const void *data, size_t bytes, bool may_inline, uint32_t *position)
{
    struct inbox *inbox = &inboxes->all[local_rank];
    bool has_buffer = outside_bytes(bytes, may_inline) && inboxes->buffer_count;
    uint32_t needed = has_buffer ? 0 : outside_bytes(bytes, may_inline);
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
    char *to = needed ? &inbox->data[((uint32_t)end - needed) % INBOX_BYTES] : cell->data;
    if (has_buffer)
        to = buffer_at(inboxes, inboxes->buffers[--inboxes->buffer_count]);
    /* The owner polls the cell, so that is written last, and all at once. */
    if (bytes)
        memcpy(to, data, bytes);
    if ((cell->has_buffer = has_buffer))
        cell->buffer = inboxes->buffers[inboxes->buffer_count];
    cell->data_end = (uint32_t)end;
    cell->bytes = (uint32_t)bytes;
    return cell;
}
