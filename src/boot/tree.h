/* Under PMIx and PMI-1 there is no hub. Neither has a portable way to tell one process of another's
 * death, so the PEs watch each other along a tree, in which each has one parent and a few children.
 * Every PE runs its node on a thread, and talks to that as it would to a hub. */
#pragma once

#include "boot/bootstrap.h"

#define TREE_CHILDREN 4

struct tree;

/* -1 for the root. */
static inline int tree_parent(int pe) { return pe ? (pe - 1) / TREE_CHILDREN : -1; }

struct tree_plan {
    int pe, npes;
    bool returns_errors;
    struct listener *listener; /* where the children connect */
    int parent;                /* a greeted socket; negative for the root */
    int own;                   /* the socket of this PE's client */
};

/* Takes over the listener and the sockets, even if it fails. */
int tree_start(struct tree **tree, const struct tree_plan *plan);

/* The client has hung up. */
void tree_stop(struct tree *tree);
