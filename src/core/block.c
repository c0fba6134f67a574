#include "core/block.h"

THREAD_LOCAL const struct block *block_current;

static const void *gang_describe(const void *subject, char *text, size_t room)
{
    const struct gang *gang = subject;
    snprintf(text, room, "%d of %d blocks have arrived", gang->arrived, gang->blocks);
    return NULL;
}

int block_sync_direct(const char *call)
{
    struct gang *gang = block_current->gang;
    if (UNLIKELY(instance_status(gang->instance)))
        return instance_status(gang->instance);
    unsigned round = gang->round;
    if (++gang->arrived == gang->blocks) {
        gang->arrived = 0;
        gang->round++;
        doorbell_ring(gang->instance->policy.doorbell);
        return 0;
    }
    struct wait wait = instance_wait(gang->instance, call);
    wait_describe(&wait, gang_describe, gang);
    WAIT_UNTIL(&wait, gang->returned || gang->round != round);
    /* A block may well return early when it sees that the instance has failed. */
    int status = instance_status(gang->instance);
    if (!status && gang->round == round)
        error_fatal(call,
                    "block %d waits for all %d blocks, but %d returned without this call; "
                    "every block must make it",
                    block_current->index, gang->blocks, gang->returned);
    return status;
}

void block_refuse(const char *call)
{
    if (block_current)
        error_fatal(call, "called in block %d of a kernel; call it from host code",
                    block_current->index);
}
