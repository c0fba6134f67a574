#include "core/block.h"

#include "core/inspect.h"

THREAD_LOCAL const struct block *block_current;

static const void *gang_describe(const void *subject, char *text, size_t room)
{
    const struct gang *gang = subject;
    snprintf(text, room, "%d of %d blocks have arrived", gang->arrived, gang->blocks);
    return NULL;
}

void block_sync(const char *call)
{
    if (!block_has_company())
        return;
    if (inspecting()) {
        inspect_block_sync(call);
        return;
    }
    struct gang *gang = block_current->gang;
    unsigned round = gang->round;
    if (++gang->arrived == gang->blocks) {
        gang->arrived = 0;
        gang->round++;
        doorbell_ring(gang->instance->policy.doorbell);
        return;
    }
    struct wait wait = instance_wait(gang->instance, call);
    wait_describe(&wait, gang_describe, gang);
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
