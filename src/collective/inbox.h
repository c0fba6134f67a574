/* Each PE has an inbox in the control segment: a ring of cells that all PEs of the machine write
 * and it alone reads, and beside that a ring of bytes for data that does not fit in a cell. A
 * writer reserves room in both with one atomic operation. */
#pragma once

#include "base/platform.h"

#define INBOX_CELLS 1024
#define INBOX_BYTES (256 * KIB)
#define CELL_DATA 32

struct cell {
    _Alignas(CACHE_LINE) _Atomic uint32_t sequence; /* its position plus one, once it is written */
    uint32_t data_end;                              /* a position in the ring of bytes */
    uint32_t bytes;                                 /* of its data */
    /* The rest is the writer's to fill in. */
    uint16_t kind, sender; /* a local rank */
    uint64_t key;
    int32_t tag, pe;
    union {
        char data[CELL_DATA];
        struct {
            uint64_t total;
            void *send, *receive; /* each means something only to the PE that made it */
        };
    };
};

/* Positions count up for ever. A word holds that of the cells above that of the bytes. */
struct inbox {
    _Alignas(CACHE_PAIR) _Atomic uint64_t reserved;
    _Alignas(CACHE_PAIR) _Atomic uint64_t consumed;
    /* The owner holds as much as it will of messages that it has not asked for. */
    _Alignas(CACHE_PAIR) _Atomic bool is_saturated;
    _Alignas(CACHE_PAIR) struct cell cells[INBOX_CELLS];
    char data[INBOX_BYTES];
};

/* Reserves a cell, and copies the data. With `may_inline` that goes into the cell if it fits.
 * Returns NULL if the inbox is full. `consumed` is what this writer last saw of that word. */
struct cell *inbox_write(struct inbox *inbox, uint64_t *consumed, const void *data, size_t bytes,
                         bool may_inline, uint32_t *position);

static inline void inbox_publish(struct cell *cell, uint32_t position)
{
    /* Pairs with the acquire in inbox_peek(). */
    atomic_store_explicit(&cell->sequence, position + 1, memory_order_release);
}

/* The next cell, or NULL. */
static inline struct cell *inbox_peek(struct inbox *inbox)
{
    uint32_t position =
        (uint32_t)(atomic_load_explicit(&inbox->consumed, memory_order_relaxed) >> 32);
    struct cell *cell = &inbox->cells[position % INBOX_CELLS];
    return atomic_load_explicit(&cell->sequence, memory_order_acquire) == position + 1 ? cell
                                                                                       : NULL;
}

const void *inbox_data(const struct inbox *inbox, const struct cell *cell, bool may_inline);

static inline void inbox_consume(struct inbox *inbox, const struct cell *cell)
{
    uint64_t next = atomic_load_explicit(&cell->sequence, memory_order_relaxed);
    /* Pairs with the acquire in inbox_write(). */
    atomic_store_explicit(&inbox->consumed, next << 32 | cell->data_end, memory_order_release);
}
