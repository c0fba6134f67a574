/* <shmemx.h>: starting by address or id, choosing among instances, and going on after a failure. */
#include "front/common/calls.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <shmemx.h>

_Static_assert(sizeof(shmemx_uniqueid_t) == UNIQUE_ID_BYTES, "the core fills the whole id");

int shmemx_get_uniqueid(shmemx_uniqueid_t *id) { return call_get_uniqueid(id, NULL, CALL); }

int shmemx_get_uniqueid_at(shmemx_uniqueid_t *id, const char *address)
{
    return call_get_uniqueid(id, address, CALL);
}

const char *shmemx_error_text(void) { return error_text(); }

int shmemx_init_attr(const shmemx_init_attr_t *attr)
{
    if (!attr)
        return error_report(CALL, error_set(EINVAL, "attr is a null pointer"));
    if (attr->flags & ~(uint64_t)SHMEMX_INIT_RETURN_ERRORS)
        return error_report(
            CALL, error_set(EINVAL, "attr's flags %#zx are not SHMEMX_INIT_ flags; zero attr first",
                            attr->flags));
    struct runtime_plan plan = {CALL,
                                attr->my_pe,
                                attr->n_pes,
                                attr->address,
                                attr->id,
                                attr->heap_size,
                                .timeout = timeout_from(attr->timeout, CALL),
                                .returns_errors = attr->flags & SHMEMX_INIT_RETURN_ERRORS,
                                .wait_timeout = timeout_from(attr->wait_timeout, CALL)};
    struct instance *instance;
    return runtime_start(&plan, &instance);
}

shmemx_instance_t shmemx_instance_current(void) { return (shmemx_instance_t)instance_find(); }

/* NULL, with an error text, unless the handle is that of a running instance. */
static struct instance *instance_from(shmemx_instance_t handle)
{
    for (int i = 0; i < INSTANCES_MAX; i++)
        if (handle == (shmemx_instance_t)&instances[i] && instances[i].live)
            return &instances[i];
    error_set(EINVAL, "%p is not a running instance; it may have been finalized", (void *)handle);
    return NULL;
}

void shmemx_instance_use(shmemx_instance_t instance)
{
    if (!instance_from(instance))
        error_fatal(CALL, "%s", error_text());
    instance_chosen = (struct instance *)instance;
}

int shmemx_instance_status(void) { return call_answer(instance_status(instance_current(CALL))); }

const char *shmemx_instance_error_text(void)
{
    const struct instance *instance = instance_current(CALL);
    /* This load pairs with the store that follows the text. */
    return call_answer(atomic_load(&instance->policy.status)) ? instance->failure.text : "";
}

int shmemx_instance_lost_pes(int *pes, int room)
{
    struct instance *instance = instance_current(CALL);
    int count = 0;
    for (int pe = 0; pe < instance->npes; pe++) {
        if (bootstrap_pe_state(instance->bootstrap, pe) != PE_LOST)
            continue;
        if (pes && count < room)
            pes[count] = pe;
        count++;
    }
    if (count)
        failure_notice(instance, FAILURE_SEEN);
    return count;
}

static int check_returns_errors(const struct instance *instance, const char *call)
{
    if (instance && instance->failure.returns)
        return 0;
    if (instance)
        error_set(EINVAL, "this instance ends the job when it fails; start it by shmemx_init_attr "
                          "with the flag SHMEMX_INIT_RETURN_ERRORS");
    return error_report(call, -EINVAL);
}

int shmemx_instance_interrupt(shmemx_instance_t handle, const char *reason)
{
    struct instance *instance = instance_from(handle);
    int status = check_returns_errors(instance, CALL);
    if (status)
        return status;
    failure_notice(instance, FAILURE_SEEN);
    failure_raise(instance, EINTR, CALL, "%s",
                  reason ? reason : "the program interrupted the instance");
    return 0;
}

int shmemx_instance_abort(void)
{
    struct instance *instance = instance_current(CALL);
    int status = check_returns_errors(instance, CALL);
    if (!status)
        runtime_abort(instance, CALL);
    return status;
}

int shmemx_instance_shrink(void)
{
    struct instance *instance = instance_current(CALL);
    int status = check_returns_errors(instance, CALL);
    return status ? status : runtime_shrink(instance, CALL);
}
