/* The blocks of a running kernel, as the calls that they make see them. kernel/ runs them. */
#pragma once

#include "core/instance.h"

/* The blocks of one launch. All are running at the same time. */
struct grid {
    struct instance *instance;
    int blocks;
    _Atomic int arrived, returned;
    _Atomic unsigned round;
};

struct block {
    struct grid *grid;
    int index;
};

/* NULL in host code. */
extern THREAD_LOCAL const struct block *block_current;

/* Host code counts as block 0. */
static inline int block_index(void) { return block_current ? block_current->index : 0; }

static inline bool block_has_siblings(void)
{
    return UNLIKELY(block_current) && block_current->grid->blocks > 1;
}

int block_sync_direct(const char *call);

/* A barrier among the blocks of this launch. It does nothing in host code. Gives 0, or the status
 * of a failed instance. */
static inline int block_sync(const char *call)
{
    return block_has_siblings() ? block_current->grid->instance->ops->block_sync(call) : 0;
}

/* In a kernel every block calls a collective, and block 0 carries it out:
 *
 *     if (block_lead(call))
 *         ...;
 *     block_rejoin(call);
 */
static inline bool block_lead(const char *call)
{
    if (!block_has_siblings())
        return true;
    block_sync(call);
    return block_current->index == 0;
}

static inline void block_rejoin(const char *call) { block_sync(call); }

/* Ends the job if the caller is a kernel. */
void block_refuse(const char *call);
