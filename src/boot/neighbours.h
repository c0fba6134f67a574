/* PEs of one machine hand each other their segments. The first of them collects every descriptor
 * over a local socket and passes them all on. Only processes of the same user get any. */
#pragma once

#include "boot/address.h"
#include "boot/bootstrap.h"

#define NEIGHBOURS_MAX 1024
#define SEGMENTS_PER_PE 2

struct neighbours {
    int local_rank, count;
    int listener;   /* from neighbours_listen() */
    uint64_t first; /* the token of rank 0's listener */
    /* Called once for each rank, ours too. The descriptors are closed afterwards. */
    int (*take)(void *user, int local_rank, const int segments[SEGMENTS_PER_PE]);
    void *user;
};

/* Every PE listens, since none knows yet who is first. Returns a descriptor or -errno. */
int neighbours_listen(uint64_t *token);

/* `common` is given by rank 0, and received by the others. */
int neighbours_share(struct bootstrap *bootstrap, const struct neighbours *neighbours,
                     const int mine[SEGMENTS_PER_PE], int *common);
