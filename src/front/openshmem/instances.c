/* <shmemx.h>: starting by address or id, and choosing among instances. */
#include "front/common/calls.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <shmemx.h>

_Static_assert(sizeof(shmemx_uniqueid_t) == UNIQUE_ID_BYTES, "the core fills the whole id");

int shmemx_get_uniqueid(shmemx_uniqueid_t *id) { return call_get_uniqueid(id, CALL); }

int shmemx_init_attr(const shmemx_init_attr_t *attr)
{
    if (!attr)
        return error_report(CALL, error_set(EINVAL, "attr is a null pointer"));
    if (call_check_reserved(attr->reserved, COUNT_OF(attr->reserved)))
        return error_report(CALL, -EINVAL);
    struct runtime_plan plan = {CALL,
                                attr->my_pe,
                                attr->n_pes,
                                attr->address,
                                attr->id,
                                attr->heap_size,
                                .timeout = timeout_from(attr->timeout, CALL)};
    struct instance *instance;
    return runtime_start(&plan, &instance);
}

shmemx_instance_t shmemx_instance_current(void) { return (shmemx_instance_t)instance_find(); }

void shmemx_instance_use(shmemx_instance_t instance)
{
    for (int i = 0; i < INSTANCES_MAX; i++) {
        if (instance == (shmemx_instance_t)&instances[i] && instances[i].live) {
            instance_chosen = &instances[i];
            return;
        }
    }
    error_fatal(CALL, "%p is not a running instance; it may have been finalized", (void *)instance);
}
