/* A stream of bytes in each direction between two processes, through shared memory. The writer and
 * the reader copy at the same time. Neither trusts what the other puts into that memory.
 *
 * A side that has nothing to do says so, and the other then wakes it with a byte on a socket. */
#pragma once

#include "base/platform.h"

#include <sys/types.h>
#include <sys/uio.h>

#define RING_BOARD_BYTES (68 * KIB)

struct link_ring;

/* Returns the descriptor of the memory for the other side, or -errno with an error text. */
int ring_create(int socket, struct link_ring **ring);

/* Returns NULL unless the descriptor is one that ring_create() could have given. */
struct link_ring *ring_attach(int socket, int memory);

void ring_close(struct link_ring *ring);

/* More memory that the two sides share, for their own use. It starts zeroed. */
void *ring_board(const struct link_ring *ring);

/* These behave like writev() and readv() on a socket that does not block. */
ssize_t ring_write(struct link_ring *ring, const struct iovec *parts, size_t count);
ssize_t ring_read(struct link_ring *ring, const struct iovec *parts, size_t count, bool streams);

bool ring_has_data(const struct link_ring *ring);
bool ring_has_room(struct link_ring *ring);

/* Asks to be woken when there is data, or room if that is wanted. Returns false if there is now. */
bool ring_arm(struct link_ring *ring, bool wants_room);
