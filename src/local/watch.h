/* Notices the deaths of neighbours with no help from a third process. In each PE a thread holds a
 * robust mutex in shared memory, which the kernel marks when that thread dies. It also looks at the
 * others' mutexes now and then. */
#pragma once

#include "local/node.h"

struct watch;

struct watch_plan {
    struct node *node;
    const struct space *space;
    /* Runs on the thread, at each look, for each neighbour that has ended without leaving. */
    void (*died)(void *user, int local_rank);
    /* Runs on the thread after each look. */
    void (*looked)(void *user);
    void *user;
};

/* From its return on, this PE's death is noticed. Returns 0, or -errno with an error text. */
int watch_open(struct watch **watch, const struct watch_plan *plan);

/* The watch may be NULL. It must be closed before the space is. */
void watch_close(struct watch *watch);
