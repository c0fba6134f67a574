/* Each PE has an inbox in the control segment: a ring of cells that all PEs of the machine write
 * and it alone reads, and beside that a ring of bytes for data that does not fit in a cell. A
 * writer reserves room in both with one atomic operation.
 *
 * Each PE also starts with some buffers. A sender that has one puts its data there, and the
 * receiver keeps it for a message of its own. A PE then writes lines that it has just read, which
 * is quickest (cache.h). */
#pragma once

#include "memory/space.h"

#define INBOX_CELLS 1024
#define INBOX_BYTES (256 * KIB)
#define CELL_DATA 32
#define INBOX_BUFFERS 16
#define INBOX_BUFFER_BYTES (32 * KIB)

struct cell {
    _Alignas(CACHE_LINE) _Atomic uint32_t sequence; /* its position plus one, once it is written */
    uint32_t data_end;                              /* a position in the ring of bytes */
    uint32_t bytes;                                 /* of its data */
    bool has_buffer;
    /* The rest is the writer's to fill in, but for `buffer`. */
    uint8_t kind;
    uint16_t sender; /* a local rank */
    uint64_t key;
    int32_t tag, pe;
    union {
        char data[CELL_DATA];
        struct {
            uint64_t total;
            void *send, *receive; /* each means something only to the PE that made it */
            uint32_t buffer;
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
    char buffers[INBOX_BUFFERS][INBOX_BUFFER_BYTES];
};

/* One PE's view of the machine's inboxes. */
struct inboxes {
    struct inbox *all, *own;
    uint32_t *buffers; /* the numbers of those that it holds; the last came last */
    size_t buffer_count;
};

void inboxes_open(struct inboxes *inboxes, struct space *space);
void inboxes_close(struct inboxes *inboxes);

/* Reserves a cell, and copies the data. With `may_inline` that goes into the cell if it fits.
 * Returns NULL if the inbox is full. `consumed` is what this writer last saw of that word. */
struct cell *inbox_write(struct inboxes *inboxes, int local_rank, uint64_t *consumed,
                         const void *data, size_t bytes, bool may_inline, uint32_t *position);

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

const void *inbox_data(const struct inboxes *inboxes, const struct cell *cell, bool may_inline);

/* The cell and its data are not needed any more. */
void inbox_consume(struct inboxes *inboxes, const struct cell *cell, const void *data);
