/* NOLINTBEGIN(misc-no-recursion): the depth is that of a balanced tree. */
#include "message/claims.h"

#include "base/hash.h"

static uint64_t priority_of(const struct claim_node *node)
{
    uint64_t hash = (uintptr_t)node * HASH_SPREAD;
    return (hash ^ hash >> 32) * HASH_SPREAD;
}

static bool comes_after(const struct claim_node *a, const struct claim_node *b)
{
    return a->start != b->start ? a->start > b->start : a > b;
}

static struct claim_node *updated(struct claim_node *node)
{
    node->furthest = node->end;
    node->only_queue = node->queue;
    for (int side = 0; side < 2; side++) {
        const struct claim_node *child = node->children[side];
        if (child)
            node->furthest = size_max(node->furthest, child->furthest);
        if (child && child->only_queue != node->queue)
            node->only_queue = NULL;
    }
    return node;
}

struct claim_node *claims_add(struct claim_node *root, struct claim_node *node)
{
    if (!root) {
        node->children[0] = node->children[1] = NULL;
        return updated(node);
    }
    int side = comes_after(node, root);
    struct claim_node *child = root->children[side] = claims_add(root->children[side], node);
    if (priority_of(child) <= priority_of(root))
        return updated(root);
    root->children[side] = child->children[!side];
    child->children[!side] = updated(root);
    return updated(child);
}

static struct claim_node *join(struct claim_node *left, struct claim_node *right)
{
    if (!left || !right)
        return left ?: right;
    if (priority_of(left) > priority_of(right)) {
        left->children[1] = join(left->children[1], right);
        return updated(left);
    }
    right->children[0] = join(left, right->children[0]);
    return updated(right);
}

struct claim_node *claims_remove(struct claim_node *root, const struct claim_node *node)
{
    if (root == node)
        return join(root->children[0], root->children[1]);
    int side = comes_after(node, root);
    root->children[side] = claims_remove(root->children[side], node);
    return updated(root);
}

const struct claim_node *claims_find(const struct claim_node *root, uintptr_t start, uintptr_t end,
                                     const void *queue)
{
    for (; root && root->furthest > start && !(queue && root->only_queue == queue);
         root = root->children[1]) {
        const struct claim_node *found = claims_find(root->children[0], start, end, queue);
        if (found || root->start >= end)
            return found;
        if (root->end > start && (!queue || root->queue != queue))
            return root;
    }
    return NULL;
}
/* NOLINTEND(misc-no-recursion) */
