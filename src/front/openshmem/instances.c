/* <shmemx.h>: starting by address or id, choosing among instances, and going on after a failure. */
#include "front/common/calls.h"
#include "message/farewell.h"
#include "runtime/change.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <shmemx.h>

_Static_assert(sizeof(shmemx_uniqueid_t) == UNIQUE_ID_BYTES, "the core fills the whole id");
_Static_assert(sizeof(shmemx_join_handle_t) == HANDLE_BYTES, "the core fills the whole handle");
/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(SHMEMX_NOTE_LOST == NOTE_LOST, "notes are passed on as they are");

int shmemx_get_uniqueid(shmemx_uniqueid_t *id) { return call_get_uniqueid(id, NULL, CALL); }

int shmemx_get_uniqueid_at(shmemx_uniqueid_t *id, const char *address)
{
    return call_get_uniqueid(id, address, CALL);
}

void shmemx_set_wait_site(const char *call, const char *file, int line, int is_endless)
{
    call_site = (struct call_site){call ?: "a call", file, line, file && is_endless};
}

const char *shmemx_error_text(void) { return error_text(); }

static int plan_from(struct runtime_plan *plan, const shmemx_init_attr_t *attr, const char *call)
{
    if (!attr)
        return error_report(call, error_set(EINVAL, "attr is a null pointer"));
    const uint64_t leaving = SHMEMX_INIT_RETURN_ERRORS | SHMEMX_INIT_MAY_LEAVE;
    if (attr->flags & ~(leaving | SHMEMX_INIT_OUTLIVE))
        return error_report(
            call, error_set(EINVAL, "attr's flags %#zx are not SHMEMX_INIT_ flags; zero attr first",
                            attr->flags));
    if (attr->flags == SHMEMX_INIT_MAY_LEAVE)
        return error_report(call,
                            error_set(EINVAL, "attr's flags have SHMEMX_INIT_MAY_LEAVE alone; "
                                              "add SHMEMX_INIT_RETURN_ERRORS"));
    if (attr->flags & SHMEMX_INIT_OUTLIVE && ~attr->flags & leaving)
        return error_report(call, error_set(EINVAL, "SHMEMX_INIT_OUTLIVE needs two more flags; add "
                                                    "SHMEMX_INIT_RETURN_ERRORS and "
                                                    "SHMEMX_INIT_MAY_LEAVE"));
    *plan = (struct runtime_plan){call,
                                  attr->my_pe,
                                  attr->n_pes,
                                  attr->address,
                                  attr->id,
                                  attr->heap_size,
                                  .timeout = timeout_from(attr->timeout, call),
                                  .returns_errors = attr->flags & SHMEMX_INIT_RETURN_ERRORS,
                                  .may_leave = attr->flags & SHMEMX_INIT_MAY_LEAVE,
                                  .outlives = attr->flags & SHMEMX_INIT_OUTLIVE,
                                  .wait_timeout = timeout_from(attr->wait_timeout, call)};
    return 0;
}

int shmemx_init_attr(const shmemx_init_attr_t *attr)
{
    struct runtime_plan plan;
    struct instance *instance;
    return plan_from(&plan, attr, CALL) ?: runtime_start(&plan, &instance);
}

int shmemx_get_join_handle(shmemx_join_handle_t *handle)
{
    return handle ? change_make_handle(handle, CALL)
                  : error_report(CALL, error_set(EINVAL, "handle is a null pointer"));
}

int shmemx_instance_join(const shmemx_join_handle_t *handles, int n_pes,
                         const shmemx_init_attr_t *attr)
{
    struct runtime_plan plan;
    return plan_from(&plan, attr ?: &(shmemx_init_attr_t){0}, CALL)
               ?: change_join(&plan, handles, n_pes);
}

shmemx_instance_t shmemx_instance_current(void) { return (shmemx_instance_t)instance_find(); }

/* NULL, with an error text, unless the handle is that of a running instance. */
static struct instance *instance_from(shmemx_instance_t handle)
{
    for (int i = 0; i < instances_used; i++)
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
        uint64_t note = 0;
        if (instance->outlives ? !instance_pe_has_left(instance, pe, &note) || note != NOTE_LOST
                               : bootstrap_pe_state(instance->bootstrap, pe) != PE_LOST)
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

static int check_may_leave(const struct instance *instance, const char *call)
{
    if (instance && instance->may_leave)
        return 0;
    if (instance)
        error_set(EINVAL, "the PEs of this instance end together; start it with the flag "
                          "SHMEMX_INIT_MAY_LEAVE");
    return error_report(call, -EINVAL);
}

int shmemx_instance_leave(shmemx_instance_t handle, uint64_t note, double timeout)
{
    struct instance *instance = instance_from(handle);
    return check_may_leave(instance, CALL)
               ?: call_answer(
                      runtime_leave_alone(instance, note, timeout_from(timeout, CALL), CALL));
}

int shmemx_instance_has_left(shmemx_instance_t handle, int pe, uint64_t *note)
{
    struct instance *instance = instance_from(handle);
    int status = check_may_leave(instance, CALL);
    if (!status && (pe < 0 || pe >= instance->npes))
        status =
            error_report(CALL, error_set(EINVAL, "PE %d is out of range; there are PEs 0 to %d", pe,
                                         instance->npes - 1));
    return status ?: farewell_has_come(instance->messages, pe, note);
}

int shmemx_team_isolate(shmem_team_t handle, double timeout)
{
    if (team_is_stale(handle))
        return stale_report("team", CALL);
    struct team *team = team_from(handle, CALL);
    int status =
        check_returns_errors(team->instance, CALL) ?: call_result(instance_status(team->instance));
    if (status)
        return status;
    status = team_isolate(team, timeout_from(timeout, CALL));
    return instance_status(team->instance) ? call_result(status) : error_report(CALL, status);
}

/* The text goes with the status. */
static int team_failure(shmem_team_t handle, const char **text, const char *call)
{
    *text = "the team's instance is gone";
    if (team_is_stale(handle))
        return -ESTALE;
    const struct team *team = team_from(handle, call);
    if (team->isolation)
        isolation_listen(team->isolation);
    int status = call_answer(atomic_load(&team->instance->policy.status));
    *text = status ? team->instance->failure.text : "";
    if (!isolation_status(team->isolation))
        return status;
    team->isolation->was_seen = true;
    *text = status ? *text : team->isolation->text;
    return status ?: isolation_status(team->isolation);
}

int shmemx_team_status(shmem_team_t team)
{
    return team_failure(team, &(const char *){NULL}, CALL);
}

const char *shmemx_team_error_text(shmem_team_t team)
{
    const char *text;
    team_failure(team, &text, CALL);
    return text;
}

int shmemx_team_interrupt(shmem_team_t handle, const char *reason)
{
    if (team_is_stale(handle))
        return stale_report("team", CALL);
    struct team *team = team_from(handle, CALL);
    if (!team->isolation)
        return error_report(CALL, error_set(EINVAL, "the team fails only with its instance; call "
                                                    "shmemx_team_isolate first"));
    team->isolation->was_seen = true;
    failure_raise_in(team->instance, isolation_scope(team->isolation), EINTR, CALL, "%s",
                     reason ? reason : "the program interrupted the team");
    return 0;
}

static int go_on(bool wants_spares, const char *call)
{
    struct instance *instance = instance_current(call);
    return check_returns_errors(instance, call) ?: change_shrink(instance, wants_spares, call);
}

int shmemx_instance_shrink(void) { return go_on(false, CALL); }
int shmemx_instance_replace(void) { return go_on(true, CALL); }
