/* <shmemx.h>: saving objects in a partner's memory, and restoring them. */
#include "checkpoint/checkpoint.h"
#include "front/common/calls.h"

#include <shmemx.h>

_Static_assert(sizeof(shmemx_object_t) == sizeof(struct checkpoint_object) &&
                   SHMEMX_NO_PE == CHECKPOINT_NO_PE, /* NOLINT(misc-redundant-expression) */
               "the core takes the public records as they are");

/* All PEs get the same error, so one prints it. That nothing has been saved yet is no mistake. */
static int result(const struct instance *instance, int status, const char *call)
{
    if (instance_status(instance))
        return call_result(instance_status(instance));
    return instance->pe || status == -ENOENT ? status : error_report(call, status);
}

int shmemx_checkpoint_save(const char *name, const shmemx_object_t *objects, size_t count)
{
    struct instance *instance = instance_current(CALL);
    struct checkpoint_call what = {CALL, name, (const struct checkpoint_object *)objects, count};
    return result(instance, checkpoint_save(instance, &what), what.call);
}

int shmemx_checkpoint_restore(const char *name, const shmemx_object_t *objects, size_t count,
                              int pe, int *n_pes)
{
    struct instance *instance = instance_current(CALL);
    struct checkpoint_call what = {CALL, name, (const struct checkpoint_object *)objects, count};
    return result(instance, checkpoint_restore(instance, &what, pe, n_pes ?: &(int){0}), what.call);
}
