#include "message/inbox.h"

#include "base/copy.h"
#include "base/error.h"
#include "base/system.h"
#include "message/cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

_Static_assert(sizeof(struct inbox_cell) == CACHE_LINE, "a small message is one line");
_Static_assert(NEIGHBOURS_MAX *INBOX_BUFFERS < INBOX_NO_BUFFER, "a cell can name every buffer");

size_t inboxes_control_bytes(int local_ranks)
{
    return (size_t)local_ranks * sizeof(struct inbox) + _Alignof(struct inbox);
}

void inboxes_open(struct inboxes *inboxes, struct space *space, bool dirties)
{
    size_t count = (size_t)space->count;
    inboxes->all = (struct inbox *)size_round_up(
        (uintptr_t)space_take_control(space, inboxes_control_bytes(space->count)),
        _Alignof(struct inbox));
    inboxes->local_rank = space->local_rank;
    inboxes->own = &inboxes->all[space->local_rank];
    inboxes->dirties = dirties;
    inboxes->neighbours = error_calloc(count, sizeof *inboxes->neighbours, "init");
    inboxes->buffers = error_calloc(count * INBOX_BUFFERS, sizeof *inboxes->buffers, "init");
    for (int i = 0; i < INBOX_BUFFERS; i++)
        inbox_free_buffer(inboxes, (uint16_t)(space->local_rank * INBOX_BUFFERS + i));
    system_random(&inboxes->token, sizeof inboxes->token);
    inboxes->own->process = getpid();
    inboxes->own->token = inboxes->token;
    inboxes->own->token_address = &inboxes->token;
}

void inboxes_close(struct inboxes *inboxes)
{
    free(inboxes->buffers);
    free(inboxes->neighbours);
}

static char *buffer_at(const struct inboxes *inboxes, uint16_t number)
{
    return inboxes->all[number / INBOX_BUFFERS].buffers[number % INBOX_BUFFERS];
}

static uint32_t outside_bytes(size_t header_bytes, size_t bytes)
{
    return header_bytes + bytes <= INBOX_HEADER_MAX ? 0
                                                    : (uint32_t)size_round_up(bytes, CACHE_LINE);
}

static bool fits(uint64_t end, uint64_t consumed)
{
    return (uint32_t)((end >> 32) - (consumed >> 32)) <= INBOX_CELLS &&
           (uint32_t)(end - consumed) <= INBOX_BYTES;
}

static uint64_t claim_of(int local_rank, uint64_t word)
{
    return (uint64_t)(local_rank + 1) << 32 | word >> 32;
}

bool inbox_write(struct inboxes *inboxes, const struct transport_packet *packet)
{
    struct inbox *inbox = &inboxes->all[packet->pe];
    uint64_t *consumed = &inboxes->neighbours[packet->pe].consumed;
    uint32_t outside = outside_bytes(packet->header_bytes, packet->bytes);
    uint32_t needed = inboxes->buffer_count ? 0 : outside;
    uint64_t start = atomic_load_explicit(&inbox->reserved, memory_order_relaxed), end;
    do {
        /* A body does not wrap round: the rest of the ring is skipped. */
        uint32_t rest = INBOX_BYTES - (uint32_t)start % INBOX_BYTES;
        end = ((start >> 32) + 1) << 32 | (uint32_t)(start + needed + (needed > rest ? rest : 0));
        if (!fits(end, *consumed)) {
            *consumed = atomic_load_explicit(&inbox->consumed, memory_order_acquire);
            if (!fits(end, *consumed)) {
                uint64_t bit = UINT64_C(1) << inboxes->local_rank % 64;
                if (!(inbox->blocked & bit))
                    inbox->blocked |= bit;
                atomic_store_explicit(&inboxes->own->claim, 0, memory_order_release);
                return false;
            }
        }
        /* Both stores pair with the load in inbox_skip_unfinished(). */
        atomic_store_explicit(&inboxes->own->claim, claim_of(packet->pe, start),
                              memory_order_release);
    } while (!atomic_compare_exchange_weak(&inbox->reserved, &start, end));
    uint32_t position = (uint32_t)(start >> 32);
    struct inbox_cell *cell = &inbox->cells[position % INBOX_CELLS];
    uint16_t buffer =
        outside && !needed ? inboxes->buffers[--inboxes->buffer_count] : INBOX_NO_BUFFER;
    /* The owner polls the cell, so that is written last, and all at once. */
    if (packet->bytes)
        copy_bytes(needed    ? &inbox->data[((uint32_t)end - needed) % INBOX_BYTES]
                   : outside ? buffer_at(inboxes, buffer)
                             : cell->header + packet->header_bytes,
                   packet->body, packet->bytes);
    for (size_t at = 0; at < packet->header_bytes; at += sizeof(uint64_t))
        ISOMEM_COPY_AS(uint64_t, cell->header + at, (const char *)packet->header + at);
    cell->data_end = (uint32_t)end;
    cell->bytes = (uint16_t)packet->bytes;
    cell->header_bytes = (uint16_t)packet->header_bytes;
    cell->sender = (uint16_t)inboxes->local_rank;
    cell->buffer = buffer;
    atomic_store_explicit(&cell->sequence, position + 1, memory_order_release);
    return true;
}

bool inbox_is_behind(const struct inboxes *inboxes, int local_rank)
{
    const struct inbox *inbox = &inboxes->all[local_rank];
    uint64_t consumed = inbox->consumed;
    return (uint32_t)((inbox->reserved >> 32) - (consumed >> 32)) > INBOX_CELLS / 2;
}

uint32_t inbox_end(const struct inboxes *inboxes)
{
    return (uint32_t)(inboxes->own->reserved >> 32);
}

bool inbox_has_reached(const struct inboxes *inboxes, uint32_t position)
{
    return (uint32_t)(position - (inboxes->own->consumed >> 32) - 1) >= INBOX_CELLS;
}

/* A writer claims a cell before it reserves it, and claims no other until it has written it. */
bool inbox_skip_unfinished(struct inboxes *inboxes, int local_ranks,
                           bool (*has_died)(void *user, int local_rank), void *user)
{
    uint64_t consumed = inboxes->own->consumed, reserved = inboxes->own->reserved;
    if (reserved >> 32 == consumed >> 32 || inbox_peek(inboxes))
        return false;
    for (int rank = 0; rank < local_ranks; rank++)
        if (inboxes->all[rank].claim == claim_of(inboxes->local_rank, consumed) &&
            !has_died(user, rank))
            return false;
    if (inbox_peek(inboxes))
        return false;
    /* If more cells follow, the next one frees the bytes of this one too. */
    uint64_t next = consumed + (UINT64_C(1) << 32);
    inboxes->own->consumed = next >> 32 == reserved >> 32 ? reserved : next;
    return true;
}

const char *inbox_body(const struct inboxes *inboxes, const struct inbox_cell *cell)
{
    if (cell->buffer != INBOX_NO_BUFFER)
        return buffer_at(inboxes, cell->buffer);
    uint32_t outside = outside_bytes(cell->header_bytes, cell->bytes);
    return outside ? &inboxes->own->data[(cell->data_end - outside) % INBOX_BYTES]
                   : cell->header + cell->header_bytes;
}

void inbox_consume(struct inboxes *inboxes, const struct inbox_cell *cell, const char *body)
{
    if (cell->buffer == INBOX_NO_BUFFER && inboxes->dirties)
        cache_dirty(body, cell->bytes);
    uint64_t next = atomic_load_explicit(&cell->sequence, memory_order_relaxed);
    /* Pairs with the acquire in inbox_write(). */
    atomic_store_explicit(&inboxes->own->consumed, next << 32 | cell->data_end,
                          memory_order_release);
}

static uint64_t blocks_of(size_t bytes)
{
    return UINT64_MAX >> (SHELF_BLOCKS - size_divide_up(bytes, SHELF_BLOCK));
}

char *shelf_take(struct inboxes *inboxes, size_t bytes)
{
    for (size_t first = 0; first * SHELF_BLOCK + bytes <= sizeof inboxes->own->shelf; first++) {
        if (!(inboxes->shelved & blocks_of(bytes) << first)) {
            inboxes->shelved |= blocks_of(bytes) << first;
            return inboxes->own->shelf[first];
        }
    }
    return NULL;
}

void shelf_give(struct inboxes *inboxes, const char *at, size_t bytes)
{
    inboxes->shelved &= ~(blocks_of(bytes) << (size_t)(at - *inboxes->own->shelf) / SHELF_BLOCK);
}

static bool read_from(pid_t process, void *dest, uint64_t address, size_t bytes)
{
    return process_vm_readv(process, &(struct iovec){dest, bytes}, 1,
                            &(struct iovec){(void *)address, bytes}, 1, 0) == (ssize_t)bytes;
}

bool inbox_read_process(struct inboxes *inboxes, int local_rank, void *dest, uint64_t address,
                        size_t bytes)
{
    const struct inbox *inbox = &inboxes->all[local_rank];
    struct neighbour *neighbour = &inboxes->neighbours[local_rank];
    /* In another namespace, the same number is another process. */
    uint64_t token = 0;
    if (!neighbour->is_identified &&
        !(neighbour->is_identified =
              read_from(inbox->process, &token, (uintptr_t)inbox->token_address, sizeof token) &&
              token == inbox->token))
        inboxes->own->cannot_read = true;
    return neighbour->is_identified && read_from(inbox->process, dest, address, bytes);
}
