/* The wire between the PEs of one machine. Each PE has an inbox in the control segment: a ring of
 * cells that all PEs write and it alone reads, and beside that a ring of bytes for bodies that do
 * not fit in a cell. A writer reserves room in both with one atomic operation.
 *
 * Each PE also starts with some buffers. A sender that has one puts its body there, and the buffer
 * then belongs to the receiver. That may keep the body for as long as it likes, and later sends
 * from lines that it has just read, which is quickest (cache.h).
 *
 * Last, each PE has a shelf, from which any number of neighbours can read what it puts there. */
#pragma once

#include "memory/space.h"
#include "transport/transport.h"

#define INBOX_CELLS 1024
#define INBOX_BYTES (256 * KIB)
#define INBOX_BUFFERS 16
#define INBOX_BODY_MAX (32 * KIB)
#define SHELF_BLOCKS 64
#define SHELF_BLOCK (32 * KIB)
#define INBOX_HEADER_MAX 48
#define INBOX_NO_BUFFER UINT16_MAX

struct inbox_cell {
    _Alignas(CACHE_LINE) _Atomic uint32_t sequence; /* its position plus one, once it is written */
    uint32_t data_end;                              /* a position in the ring of bytes */
    uint16_t bytes, header_bytes;
    uint16_t sender; /* a local rank */
    uint16_t buffer;
    char header[INBOX_HEADER_MAX]; /* followed by the body, if that fits */
};

/* Positions count up for ever. A word holds that of the cells above that of the bytes. */
struct inbox {
    _Alignas(CACHE_PAIR) _Atomic uint64_t reserved;
    _Alignas(CACHE_PAIR) _Atomic uint64_t consumed;
    /* Has a bit for the writers that have found no room: that of their local rank, modulo 64. */
    _Alignas(CACHE_PAIR) _Atomic uint64_t blocked;
    /* The last cell that the owner has tried to reserve, and in whose inbox; or 0. */
    _Alignas(CACHE_PAIR) _Atomic uint64_t claim;
    /* The owner holds as much as it will of messages that it has not asked for. */
    _Alignas(CACHE_PAIR) _Atomic bool is_saturated;
    _Atomic bool cannot_read; /* the kernel does not let the owner read other processes */
    /* The owner's process, and where it has a copy of `token`. */
    pid_t process;
    uint64_t token;
    const uint64_t *token_address;
    _Alignas(4 * KIB) struct inbox_cell cells[INBOX_CELLS];
    char data[INBOX_BYTES];
    char buffers[INBOX_BUFFERS][INBOX_BODY_MAX];
    char shelf[SHELF_BLOCKS][SHELF_BLOCK];
};

/* One PE's view of the machine's inboxes. */
struct inboxes {
    struct inbox *all, *own;
    int local_rank;
    bool dirties;
    uint64_t token;
    struct neighbour {
        uint64_t consumed; /* as we last saw that word of its inbox */
        bool is_identified;
    } * neighbours;
    uint16_t *buffers; /* the numbers of those that it holds; the last came last */
    size_t buffer_count;
    uint64_t shelved; /* a bit for each block of its shelf that is taken */
};

size_t inboxes_control_bytes(int local_ranks);
void inboxes_open(struct inboxes *inboxes, struct space *space, bool dirties);
void inboxes_close(struct inboxes *inboxes);

/* Copies the packet, whose `pe` is a local rank here, and whose header has whole words. Returns
 * false if the inbox is full. */
bool inbox_write(struct inboxes *inboxes, const struct transport_packet *packet);

/* True if so much is unread there that only what matters should be added. */
bool inbox_is_behind(const struct inboxes *inboxes, int local_rank);

/* The next cell, or NULL. */
static inline const struct inbox_cell *inbox_peek(const struct inboxes *inboxes)
{
    struct inbox *inbox = inboxes->own;
    uint32_t position =
        (uint32_t)(atomic_load_explicit(&inbox->consumed, memory_order_relaxed) >> 32);
    struct inbox_cell *cell = &inbox->cells[position % INBOX_CELLS];
    /* Pairs with the release in inbox_write(). */
    return atomic_load_explicit(&cell->sequence, memory_order_acquire) == position + 1 ? cell
                                                                                       : NULL;
}

/* The position after the last cell that is reserved, and whether all before one are consumed. */
uint32_t inbox_end(const struct inboxes *inboxes);
bool inbox_has_reached(const struct inboxes *inboxes, uint32_t position);

/* Passes over the next cell if its writer has died in the middle of it, and then returns true. */
bool inbox_skip_unfinished(struct inboxes *inboxes, int local_ranks,
                           bool (*has_died)(void *user, int local_rank), void *user);

const char *inbox_body(const struct inboxes *inboxes, const struct inbox_cell *cell);

/* The cell is not needed any more. Nor is its body, unless that is in a buffer. */
void inbox_consume(struct inboxes *inboxes, const struct inbox_cell *cell, const char *body);

static inline void inbox_free_buffer(struct inboxes *inboxes, uint16_t buffer)
{
    inboxes->buffers[inboxes->buffer_count++] = buffer;
}

/* The first gives NULL if there is no room. */
char *shelf_take(struct inboxes *inboxes, size_t bytes);
void shelf_give(struct inboxes *inboxes, const char *at, size_t bytes);

/* Has the kernel copy from a neighbour's private memory. Returns false if it will not. */
bool inbox_read_process(struct inboxes *inboxes, int local_rank, void *dest, uint64_t address,
                        size_t bytes);
