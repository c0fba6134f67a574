#include "core/block.h"

THREAD_LOCAL const struct block *block_current;

void block_sync(const char *call)
{
    if (!block_has_company())
        return;
    struct gang *gang = block_current->gang;
    unsigned round = gang->round;
    if (++gang->arrived == gang->blocks) {
        gang->arrived = 0;
        gang->round++;
        doorbell_ring(gang->instance->host.doorbell);
        return;
    }
    struct wait wait = instance_wait(gang->instance, call);
    WAIT_UNTIL(&wait, gang->returned || gang->round != round);
    if (gang->round == round)
        error_fatal(call,
                    "block %d waits for all %d blocks, but %d returned without this call; "
                    "every block must make it",
                    block_current->index, gang->blocks, gang->returned);
}

void block_refuse(const char *call)
{
    if (block_current)
        error_fatal(call, "called in block %d of a kernel; call it from host code",
                    block_current->index);
}
