/* The ranges that open requests write, so that a call which is given one of them again can say so.
 * It is a treap of intervals, whose nodes lie in the requests. */
#pragma once

#include "base/platform.h"

struct request;

struct claim_node {
    uintptr_t start, end;
    const struct request *request;
    const void *queue; /* requests of one queue run in turn, so they may share memory; or NULL */
    struct claim_node *children[2];
    /* Of this node and all below it: the highest end, and their queue if all have the same. */
    uintptr_t furthest;
    const void *only_queue;
};

/* These two give the new root. */
struct claim_node *claims_add(struct claim_node *root, struct claim_node *node);
struct claim_node *claims_remove(struct claim_node *root, const struct claim_node *node);

/* A claim that overlaps the range, and is not of that queue; or NULL. */
const struct claim_node *claims_find(const struct claim_node *root, uintptr_t start, uintptr_t end,
                                     const void *queue);
