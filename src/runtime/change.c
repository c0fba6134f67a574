#include "runtime/change.h"

#include "base/cancel.h"
#include "base/hash.h"
#include "base/system.h"
#include "boot/claim.h"
#include "membership/membership.h"
#include "membership/spares.h"
#include "runtime/ending.h"
#include "runtime/rendezvous.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* A shrink starts over when a PE is lost in the middle of it. The limit is for causes that stay. */
#define SHRINK_ATTEMPTS 8
/* Handles that are not used yet. Beyond this many, the oldest is closed. */
#define HANDLES_MAX 64
#define HANDLE_MAGIC "isojoin"

struct handle {
    char magic[8];
    uint32_t protocol;
    struct contact contact;
    uint64_t check; /* a hash of the above */
};

_Static_assert(sizeof(struct handle) <= HANDLE_BYTES, "the public type must hold a handle");

static struct {
    pthread_mutex_t lock;
    struct open_handle {
        uint64_t token; /* of its contact */
        struct listener *listener;
        pid_t process; /* a forked child has none of its parent's */
    } open[HANDLES_MAX];
    size_t made;
} handles = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool spare_is_used;

/* Takes over the listener of our own handle, at which the first process runs the new hub. */
static int start_placed(struct runtime_plan plan, struct joining *joining,
                        struct listener *listener, const struct pe_assignment *placement,
                        struct instance **started)
{
    if (placement->pe)
        listener_close(listener);
    plan.pe = joining->plan.pe = placement->pe;
    plan.npes = joining->plan.npes = placement->npes;
    plan.agreed[0] = (struct agreed_value){"a hash of the list of handles", placement->proposal};
    joining->plan.listener = placement->pe ? NULL : listener;
    joining->plan.contact = &placement->first;
    return runtime_start_among(&plan, joining, started);
}

/* A start that has failed for one of these reasons would fail again, and take the others along. */
static bool is_own_lack(int status)
{
    return status == -ENOMEM || status == -EMFILE || status == -ENFILE || status == -ENOSPC ||
           status == -EFBIG;
}

static int report_as(int pe, const char *call, int status)
{
    ending_name_pe(pe);
    error_report(call, status);
    ending_name_pe(-1);
    return status;
}

/* For a process whose start owes nothing to the launcher. */
static int plan_alone(struct bootstrap_plan *bootstrap, const struct runtime_plan *plan)
{
    struct settings settings;
    int status = settings_load(&settings);
    *bootstrap = (struct bootstrap_plan){.address = "",
                                         .key = "",
                                         .returns_errors = plan->returns_errors,
                                         .timeout = plan->timeout ?: settings.init_timeout,
                                         .link_timeout = settings.link_timeout,
                                         .wait_timeout = plan->wait_timeout,
                                         .network = settings.network,
                                         .ports = settings.ports};
    return status;
}

/* ---- By a list of handles ---- */

static uint64_t handle_check(const struct handle *handle)
{
    return hash_add(0, handle, offsetof(struct handle, check));
}

int change_make_handle(void *out, const char *call)
{
    DEFER_CANCELLATION;
    struct bootstrap_plan plan;
    struct handle handle;
    struct listener *listener;
    memset(&handle, 0, sizeof handle);
    int status = plan_alone(&plan, &(struct runtime_plan){.call = call})
                     ?: contact_listen(&listener, &handle.contact, &plan);
    if (status)
        return error_report(call, status);
    memcpy(handle.magic, HANDLE_MAGIC, sizeof handle.magic);
    handle.protocol = NOTICE_PROTOCOL;
    handle.check = handle_check(&handle);
    memcpy(memset(out, 0, HANDLE_BYTES), &handle, sizeof handle);

    pthread_mutex_lock(&handles.lock);
    struct open_handle *open = &handles.open[handles.made++ % HANDLES_MAX];
    if (open->listener && open->process == getpid())
        listener_close(open->listener);
    *open = (struct open_handle){handle.contact.token, listener, getpid()};
    pthread_mutex_unlock(&handles.lock);
    return 0;
}

static int handle_read(struct handle *handle, const char *list, int index)
{
    memcpy(handle, list + (size_t)index * HANDLE_BYTES, sizeof *handle);
    if (memcmp(handle->magic, HANDLE_MAGIC, sizeof handle->magic) != 0 ||
        (handle->protocol == NOTICE_PROTOCOL && handle->check != handle_check(handle)))
        return error_set(EINVAL,
                         "handles[%d] is not a handle; make it with shmemx_get_join_handle, and "
                         "copy all its %d bytes",
                         index, HANDLE_BYTES);
    if (handle->protocol != NOTICE_PROTOCOL)
        return error_set(EPROTO, "handles[%d] is of another release of isomem; use one for all",
                         index);
    return 0;
}

static int by_value(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static int check_distinct(uint64_t *tokens, int count)
{
    qsort(tokens, (size_t)count, sizeof *tokens, by_value);
    for (int i = 1; i < count; i++)
        if (tokens[i] == tokens[i - 1])
            return error_set(EINVAL, "the list has one handle twice; list each process once");
    return 0;
}

/* Finds our place in the list, and our handle. The lock is held. */
static int find_place(const char *list, struct pe_assignment *placement, struct open_handle **own)
{
    uint64_t *tokens = error_calloc((size_t)placement->npes, sizeof *tokens, "join");
    pid_t process = getpid();
    int status = 0;
    for (int i = 0; i < placement->npes && !status; i++) {
        struct handle handle;
        status = handle_read(&handle, list, i);
        tokens[i] = handle.contact.token;
        placement->first = i ? placement->first : handle.contact;
        for (struct open_handle *at = handles.open; !status && at < handles.open + HANDLES_MAX;
             at++) {
            if (!at->listener || at->token != tokens[i] || at->process != process)
                continue;
            if (*own && *own != at)
                status = error_set(EINVAL,
                                   "handles[%d] and handles[%d] are both this process's; list "
                                   "each process once",
                                   placement->pe, i);
            *own = at;
            placement->pe = i;
        }
    }
    placement->proposal = hash_add(0, tokens, (size_t)placement->npes * sizeof *tokens);
    status = status ?: check_distinct(tokens, placement->npes);
    free(tokens);
    return status || *own ? status
                          : error_set(EINVAL,
                                      "none of the %d handles is an unused one of this process; "
                                      "make a new handle for each join",
                                      placement->npes);
}

int change_join(const struct runtime_plan *plan, const void *list, int count)
{
    DEFER_CANCELLATION;
    struct joining joining = {0};
    struct pe_assignment placement = {.npes = count};
    struct open_handle *own = NULL;
    if (!list || count < 1 || count > JOB_PES_MAX)
        return error_report(
            plan->call, error_set(EINVAL, "handles is %p and n_pes is %d; give a list of 1 to %d",
                                  list, count, JOB_PES_MAX));
    int status = plan_alone(&joining.plan, plan);
    pthread_mutex_lock(&handles.lock);
    status = status ?: find_place(list, &placement, &own);
    struct listener *listener = !status && own ? own->listener : NULL;
    if (listener)
        own->listener = NULL;
    pthread_mutex_unlock(&handles.lock);
    if (!listener)
        return error_report(plan->call, status);
    if (plan->returns_errors)
        rendezvous_outlive_pes();
    struct instance *started;
    return report_as(placement.pe, plan->call,
                     start_placed(*plan, &joining, listener, &placement, &started));
}

/* ---- Among the survivors ---- */

static int start_among_survivors(const struct runtime_plan *plan, struct membership *membership,
                                 bool wants_spares, struct instance **started)
{
    int status = 0;
    for (int attempt = 0; attempt < SHRINK_ATTEMPTS; attempt++) {
        struct joining joining = {.plan = membership_template(membership)};
        struct listener *listener;
        struct contact contact;
        struct pe_assignment placement;
        if ((status = contact_listen(&listener, &contact, &joining.plan)))
            break;
        if ((status = membership_await_placement(membership, &contact, wants_spares, &placement,
                                                 &joining.plan.is_cancelled))) {
            listener_close(listener);
            break;
        }
        if (!(status = start_placed(*plan, &joining, listener, &placement, started)))
            break;
        /* Another attempt could split the survivors into two instances. */
        if (joining.may_have_started)
            return error_set(-status, "%s; the others may have started without this PE",
                             error_text());
        if (is_own_lack(status))
            break;
    }
    membership_conclude(membership, !status);
    return status;
}

int change_shrink(struct instance *instance, bool wants_spares, const char *call)
{
    DEFER_CANCELLATION;
    if (ending_has_begun() || instance->has_left) {
        int status = error_report(
            call, instance->has_left
                      ? error_set(EINVAL, "this PE has left the instance, so the others do not "
                                          "count on it; to meet them again, use "
                                          "shmemx_instance_join")
                      : error_set(ECANCELED, "the job has ended, so none goes on"));
        runtime_abort(instance, call);
        return status;
    }
    struct runtime_plan plan = {call, .heap_bytes = instance->heap_asked, .returns_errors = true,
                                .wait_timeout = instance->failure.wait_timeout};
    /* The old bootstrap stays until the new instance runs, in case a PE ends the job meanwhile. */
    struct bootstrap *old = runtime_drop(instance, call);
    struct instance *started = NULL;
    int status =
        report_as(instance->pe, call,
                  start_among_survivors(&plan, instance->membership, wants_spares, &started));
    runtime_hand_over(instance, old, status ? NULL : started);
    return status;
}

/* ---- As a spare ---- */

bool change_is_spare(const struct runtime_plan *plan)
{
    struct settings settings;
    settings_load(&settings);
    struct bootstrap_plan launcher = rendezvous_from_settings(&settings);
    return !spare_is_used && !plan->id && !(plan->address && *plan->address) && launcher.hosted &&
           launcher.npes > 0 && launcher.pe >= launcher.npes;
}

/* Returns 1 if the spare may be placed again. */
static int try_as_spare(const struct runtime_plan *plan, int socket, struct instance **started)
{
    struct joining joining = {0};
    struct listener *listener;
    struct contact contact;
    struct pe_assignment placement;
    int status = plan_alone(&joining.plan, plan);
    joining.plan.one_stream = joining.plan.has_spares = true;
    joining.plan.own_address = ip_loopback();
    if (status || (status = contact_listen(&listener, &contact, &joining.plan)))
        return status;
    if ((status = spares_await_placement(socket, &contact, &placement))) {
        listener_close(listener);
        return status;
    }
    status = start_placed(*plan, &joining, listener, &placement, started);
    /* Where its settings are not the survivors', it is the spare that has to go. */
    bool is_unfit = is_own_lack(status) || status == -EINVAL;
    return status && !joining.may_have_started && !is_unfit ? 1 : status;
}

int change_start_spare(const struct runtime_plan *plan, struct instance **started)
{
    DEFER_CANCELLATION;
    struct settings settings;
    settings_load(&settings);
    int socket = spares_connect(settings.address, settings.pe), status = socket;
    if (socket < 0)
        error_set(-socket, "PE %d is out of range; a job of %d has PEs 0 to %d", settings.pe,
                  settings.npes, settings.npes - 1);
    spare_is_used = true;
    claim_all();
    *started = NULL;
    while (socket >= 0 && (status = try_as_spare(plan, socket, started)) > 0) {}
    if (status && socket >= 0)
        spares_resign(socket);
    system_descriptor_close(socket);
    return error_report(plan->call, status);
}
