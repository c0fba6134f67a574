#include "core/block.h"

THREAD_LOCAL const struct block *block_current;

static const void *grid_describe(const void *subject, char *text, size_t room)
{
    const struct grid *grid = subject;
    snprintf(text, room, "%d of %d blocks have arrived", grid->arrived, grid->blocks);
    return NULL;
}

int block_sync_direct(const char *call)
{
    struct grid *grid = block_current->grid;
    if (UNLIKELY(instance_status(grid->instance)))
        return instance_status(grid->instance);
    unsigned round = grid->round;
    if (++grid->arrived == grid->blocks) {
        grid->arrived = 0;
        grid->round++;
        doorbell_ring(grid->instance->policy.doorbell);
        return 0;
    }
    struct wait wait = instance_wait(grid->instance, call);
    wait_describe(&wait, grid_describe, grid);
    wait.depends = wait_depends_on_own_pe;
    WAIT_UNTIL(&wait, grid->returned || grid->round != round);
    /* A block may well return early when it sees that the instance has failed. */
    int status = instance_status(grid->instance);
    if (!status && grid->round == round)
        error_fatal(call,
                    "block %d waits for all %d blocks, but %d returned without this call; "
                    "every block must make it",
                    block_current->index, grid->blocks, grid->returned);
    return status;
}

void block_refuse(const char *call)
{
    /* A global exit may have begun in a block. */
    if (block_current && !exit_runs_handlers())
        error_fatal(call, "called in block %d of a kernel; call it from host code",
                    block_current->index);
}
