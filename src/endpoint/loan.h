/* Writes to a neighbour with one copy. The writer lends its memory, and the owner has the kernel
 * read it, so a writer that is stopped can write nothing late.
 *
 * An owner that is stopped must not read late either. So the list of what is lent lies in shared
 * memory, and the owner hands that very list to the kernel, which takes it in as the call begins. A
 * writer that cancels spoils the list. It then waits only for a call that is already running, which
 * no signal can stop half way. */
#pragma once

#include "endpoint/helper.h"
#include "transport/wire_link.h"

/* While the owner copies one batch, the writer fills the next. */
#define LOANS (2 * BATCH_MOST)

struct loan {
    _Atomic uint64_t copier; /* the owner's thread, until its copy has ended */
    /* Where the writer keeps its id, which tells it from a later process of the same number. */
    const uint64_t *id;
    /* The data, and then a zero, with which the kernel itself clears `copier`. */
    struct iovec parts[LINK_PARTS_MAX + 1];
};

_Static_assert(LOANS * sizeof(struct loan) <= LINK_BOARD_BYTES, "the loans lie on a link's board");

/* ---- The writer ---- */

/* True if /proc shows us the threads of this process, without which nothing can be recalled. */
bool loan_can_watch(pid_t owner);

void loan_offer(struct loan *loan, const uint64_t *id, const struct iovec *parts, size_t count);

/* When this returns, the owner no longer reads what was lent. */
void loan_recall(struct loan *loan, pid_t owner);

/* ---- The owner ---- */

/* Copies what is lent to these parts, which have room for one more. Returns false if it cannot. */
bool loan_take(struct loan *loan, pid_t writer, uint64_t writer_id, struct iovec *parts,
               size_t count, size_t bytes);
