#include "boot/bootstrap.h"

#include "base/clock.h"
#include "base/system.h"
#include "boot/client.h"
#include "boot/hub_client.h"
#include "boot/listener.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ADDRESS_KEY "address"

/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(BOOTSTRAP_FINALIZED == LEAVE_FINALIZED, "the status is sent as it is");

int bootstrap_open(struct bootstrap **opened, const struct bootstrap_plan *plan)
{
    struct bootstrap *bootstrap = *opened = error_calloc(1, sizeof *bootstrap, "init");
    *bootstrap = (struct bootstrap){
        .ops = plan->by_pmi ? &pmi_bootstrap_ops : &hub_bootstrap_ops,
        .pe = plan->pe,
        .npes = plan->npes,
        .hosted = plan->hosted,
        .returns_errors = plan->returns_errors,
        .deadline = plan->hosted ? NEVER : clock_deadline(plan->timeout),
        .step_timeout = plan->contact ? plan->timeout : 0,
        .is_cancelled = plan->is_cancelled,
        .wait_timeout = plan->wait_timeout,
        .socket = -1,
        .sending = PTHREAD_MUTEX_INITIALIZER,
        .requesting = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .states = error_calloc((size_t)plan->npes, sizeof *bootstrap->states, "init")};
    clock_condition_init(&bootstrap->changed);
    return bootstrap->ops->open(bootstrap, plan);
}

int bootstrap_map_machines(struct bootstrap *bootstrap, uint64_t *machines)
{
    size_t bytes = (size_t)bootstrap->npes * sizeof *machines;
    *machines = 0;
    int status = bootstrap->socket < 0 ? 0 : bootstrap->ops->map_machines(bootstrap, machines);
    if (status || !memcmp(machines, machines + 1, bytes - sizeof *machines))
        return status;
    bootstrap->machines = memcpy(error_calloc(bytes, 1, "init"), machines, bytes);
    if (!ip_is_known(&bootstrap->own_address) && bootstrap->listener)
        bootstrap->own_address = listener_own_address(bootstrap->listener);
    return bootstrap_put(bootstrap, ADDRESS_KEY, &bootstrap->own_address, sizeof(union ip_address));
}

/* PE 0 has met the other machines if it runs a hub, and in a tree the last PEs have. */
static int address_of_neighbour(struct bootstrap *bootstrap, union ip_address *address)
{
    int status = 0;
    for (int i = bootstrap->npes; i > 0 && !status && !ip_is_known(address); i--) {
        int pe = i % bootstrap->npes;
        if (bootstrap->machines[pe] == bootstrap->machines[bootstrap->pe])
            status = bootstrap_get_into(bootstrap, pe, ADDRESS_KEY, address, sizeof *address);
    }
    return status;
}

static int choose_own_address(struct bootstrap *bootstrap, const char *interface,
                              union ip_address *address)
{
    *address = bootstrap->machines ? bootstrap->own_address : ip_loopback();
    int status = bootstrap->machines ? address_of_neighbour(bootstrap, address) : 0;
    if (status || (!*interface && ip_is_known(address)))
        return status;
    /* PEs that have met through a tunnel on loopback get the first interface. */
    struct interface *interfaces;
    int count = interfaces_list(interface, &interfaces), chosen = 0;
    for (int i = 0; i < count; i++)
        chosen = ip_same_host(&interfaces[i].address, address) ? i : chosen;
    *address = count > 0 ? interfaces[chosen].address : ip_loopback();
    free(interfaces);
    return count < 0 ? count : 0;
}

/* A name with addresses of both families lets machines meet at the hub that cannot reach each
 * other. */
static int check_families(struct bootstrap *bootstrap, const union ip_address *own)
{
    enum { USES, LACKS = 2, WORDS = 4 };
    uint64_t pe = (uint64_t)bootstrap->pe, first[WORDS] = {UINT64_MAX, UINT64_MAX, pe, pe};
    first[USES + (own->any.sa_family == AF_INET6)] = pe;
    struct interface *interfaces;
    int count = interfaces_list("", &interfaces);
    if (count < 0)
        return count;
    for (int i = 0; i < count; i++)
        if (!ip_is_link_local(&interfaces[i].address))
            first[LACKS + (interfaces[i].address.any.sa_family == AF_INET6)] = UINT64_MAX;
    first[LACKS + (own->any.sa_family == AF_INET6)] = UINT64_MAX;
    free(interfaces);
    int status = bootstrap_fence(bootstrap, first, WORDS);
    for (int is_v6 = 0; is_v6 < 2 && !status; is_v6++)
        if (first[USES + is_v6] != UINT64_MAX && first[LACKS + is_v6] != UINT64_MAX)
            status = error_set(
                EAFNOSUPPORT,
                "PE %d has joined over IPv%d, which the machine of PE %d lacks; give "
                "all PEs an IPv%d address to meet at",
                (int)first[USES + is_v6], is_v6 ? 6 : 4, (int)first[LACKS + is_v6], is_v6 ? 4 : 6);
    return status;
}

int bootstrap_own_address(struct bootstrap *bootstrap, const char *interface,
                          union ip_address *address)
{
    return choose_own_address(bootstrap, interface, address)
               ?: bootstrap->machines ? check_families(bootstrap, address)
                                      : 0;
}

int bootstrap_put(struct bootstrap *bootstrap, const char *key, const void *value, size_t bytes)
{
    if (strlen(key) + 1 + bytes > NOTICE_BODY_MAX)
        return error_set(EMSGSIZE,
                         "this PE's %s takes %zu bytes, and %d can be published; name fewer "
                         "devices in UCX_NET_DEVICES",
                         key, bytes, NOTICE_BODY_MAX);
    store_put(&bootstrap->own, key, value, bytes);
    bootstrap->uncommitted = true;
    return bootstrap->socket < 0 ? 0 : bootstrap->ops->put(bootstrap, key, value, bytes);
}

int bootstrap_get(struct bootstrap *bootstrap, int pe, const char *key, void **value, size_t *bytes)
{
    *value = NULL;
    *bytes = 0;
    int status = 0;
    if (pe == bootstrap->pe) {
        const void *own = store_get(&bootstrap->own, key, bytes);
        *value = own ? memcpy(error_calloc(*bytes, 1, "init"), own, *bytes) : NULL;
    } else {
        status = bootstrap->ops->get(bootstrap, pe, key, value, bytes);
    }
    if (!status && *bytes)
        return 0;
    free(*value);
    *value = NULL;
    return status ? status : error_set(ENOENT, "PE %d has not published its %s", pe, key);
}

int bootstrap_get_into(struct bootstrap *bootstrap, int pe, const char *key, void *value,
                       size_t bytes)
{
    void *found;
    size_t size;
    int status = bootstrap_get(bootstrap, pe, key, &found, &size);
    if (!status && size != bytes)
        status = error_set(EPROTO,
                           "PE %d does not start as PE %d does; use one release of isomem "
                           "for all",
                           pe, bootstrap->pe);
    if (!status && found)
        memcpy(value, found, bytes);
    free(found);
    return status;
}

static int fence_at_server(struct bootstrap *bootstrap, uint64_t *words, size_t count)
{
    char *least;
    size_t bytes;
    struct notice header = {NOTICE_FENCE, .length = (uint32_t)(count * sizeof *words)};
    int status = client_request(bootstrap, header, words, &least, &bytes);
    if (!status)
        notice_take_least(words, least, size_min(bytes, header.length));
    free(least);
    return status;
}

int bootstrap_fence(struct bootstrap *bootstrap, uint64_t *words, size_t count)
{
    if (bootstrap->socket < 0)
        return 0;
    /* The server's fence comes first, since only that one hears of a PE that refuses to start. The
     * last word says whether any PE has something to commit. */
    uint64_t all[BOOTSTRAP_WORDS_MAX + 1];
    for (size_t i = 0; i < count; i++)
        all[i] = words[i];
    all[count] = !bootstrap->uncommitted;
    bootstrap->uncommitted = false;
    int status = fence_at_server(bootstrap, all, count + 1);
    for (size_t i = 0; i < count; i++)
        words[i] = all[i];
    return status || all[count] || !bootstrap->ops->commit ? status
                                                           : bootstrap->ops->commit(bootstrap);
}

int bootstrap_finish(struct bootstrap *bootstrap, const struct bootstrap_events *events, void *user)
{
    int status = bootstrap->ops->commit ? bootstrap_fence(bootstrap, NULL, 0) : 0;
    pthread_mutex_lock(&bootstrap->lock);
    bootstrap->events = events;
    bootstrap->user = user;
    bootstrap->finishing = true;
    pthread_mutex_unlock(&bootstrap->lock);
    return status || bootstrap->socket < 0 ? status : fence_at_server(bootstrap, NULL, 0);
}

int bootstrap_await(struct bootstrap *bootstrap, int descriptor)
{
    int64_t deadline = clock_deadline(bootstrap->step_timeout);
    int status = 0;
    while (!status &&
           poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, LOOK_EVERY / MILLISECOND) <= 0)
        status = clock_now() < deadline
                     ? client_status(bootstrap)
                     : error_set(ETIME, "a PE of this machine did not share its memory in time");
    return status;
}

void bootstrap_refuse(struct bootstrap *bootstrap)
{
    char text[ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "%s", error_text());
    bootstrap->is_cancelled = NULL;
    if (!client_status(bootstrap))
        client_send_text(bootstrap, (struct notice){.type = NOTICE_REFUSE}, text);
    /* The server's answer holds the first PE's reason, and says whether we print it. */
    client_await_close(bootstrap, clock_deadline(ANSWER_TIME));
    client_status(bootstrap);
}

bool bootstrap_may_have_started(struct bootstrap *bootstrap)
{
    pthread_mutex_lock(&bootstrap->lock);
    bool may_have = bootstrap->running || (bootstrap->finishing && !bootstrap->was_refused);
    pthread_mutex_unlock(&bootstrap->lock);
    return may_have;
}

const struct departure *bootstrap_departure(const struct bootstrap *bootstrap)
{
    return bootstrap->departed ? &bootstrap->departure : NULL;
}

enum pe_state bootstrap_pe_state(const struct bootstrap *bootstrap, int pe)
{
    return bootstrap->states[pe];
}

static void change_state(struct bootstrap *bootstrap, int pe, uint8_t from, enum pe_state to)
{
    atomic_compare_exchange_strong(&bootstrap->states[pe], &from, to);
}

bool bootstrap_hub_has_left(struct bootstrap *bootstrap)
{
    pthread_mutex_lock(&bootstrap->lock);
    bool has_left = bootstrap->closed == -ESHUTDOWN;
    pthread_mutex_unlock(&bootstrap->lock);
    return has_left;
}

void bootstrap_note_lost(struct bootstrap *bootstrap, int pe)
{
    change_state(bootstrap, pe, PE_PRESENT, PE_LOST);
    change_state(bootstrap, pe, PE_BROKEN, PE_LOST);
}

void bootstrap_outlive(struct bootstrap *bootstrap) { bootstrap->outlives = true; }

/* The transport's lock is held for this, for bootstrap_excuses() and for the start of leaving. */
void bootstrap_note_left(struct bootstrap *bootstrap, int pe, uint64_t note)
{
    if (bootstrap->states[pe] == PE_LEFT)
        return;
    if (!bootstrap->notes)
        bootstrap->notes = error_calloc((size_t)bootstrap->npes, sizeof note, "leave");
    bootstrap->notes[pe] = note;
    bootstrap->states[pe] = PE_LEFT;
}

bool bootstrap_has_left(const struct bootstrap *bootstrap, int pe, uint64_t *note)
{
    enum pe_state state = bootstrap->states[pe];
    if (state != PE_LEFT && !(state == PE_LOST && bootstrap->outlives))
        return false;
    *note = state == PE_LEFT ? bootstrap->notes[pe] : NOTE_LOST;
    return true;
}

bool bootstrap_excuse_end(struct bootstrap *bootstrap, int pe)
{
    if (bootstrap->excuses_ends)
        change_state(bootstrap, pe, PE_PRESENT, PE_ENDED);
    enum pe_state state = bootstrap->states[pe];
    return state == PE_ENDED || state == PE_LEFT;
}

bool bootstrap_excuses(struct bootstrap *bootstrap, int pe, bool is_silent)
{
    if (is_silent ? bootstrap->states[pe] == PE_ENDED : bootstrap_excuse_end(bootstrap, pe))
        bootstrap_note_left(bootstrap, pe, 0);
    pthread_mutex_lock(&bootstrap->lock);
    /* A quicker PE may end before we hear that the start is over. */
    bool may_be_running = bootstrap->finishing;
    pthread_mutex_unlock(&bootstrap->lock);
    if (may_be_running && bootstrap->outlives)
        bootstrap_note_left(bootstrap, pe, NOTE_LOST);
    else if (may_be_running)
        change_state(bootstrap, pe, PE_PRESENT, PE_BROKEN);
    return bootstrap->states[pe] == PE_LEFT;
}

void bootstrap_begin_leaving(struct bootstrap *bootstrap) { bootstrap->excuses_ends = true; }

void bootstrap_leave_alone(struct bootstrap *bootstrap)
{
    /* If PE 0 leaves too, its hub may close with this unread, which resets the connection. */
    bootstrap->closing = true;
    client_send(bootstrap, (struct notice){.type = NOTICE_FAREWELL}, NULL);
    /* The others must hear of the hub's end before it comes, however slow its thread is. */
    client_await_close(bootstrap, bootstrap->pe ? clock_deadline(ANSWER_TIME) : NEVER);
}

void bootstrap_fail(struct bootstrap *bootstrap, int code, const char *text)
{
    client_send_text(bootstrap, (struct notice){NOTICE_FAIL, code, 0, 0}, text);
    client_note_failure(bootstrap);
}

void bootstrap_fail_alone(struct bootstrap *bootstrap)
{
    client_send(bootstrap, (struct notice){.type = NOTICE_FAREWELL}, NULL);
    client_note_failure(bootstrap);
}

bool bootstrap_abort(struct bootstrap *bootstrap, int status, const char *text)
{
    client_send_text(bootstrap, (struct notice){NOTICE_END, status, 0, 0}, text);
    return system_descriptor_is_ours(bootstrap->socket);
}

void bootstrap_note_waiting(struct bootstrap *bootstrap, const char *call)
{
    if (bootstrap->hosted)
        client_send_text(bootstrap, (struct notice){.type = NOTICE_WAITING}, call);
}

void bootstrap_note_exiting(struct bootstrap *bootstrap)
{
    if (bootstrap->hosted)
        client_send(bootstrap, (struct notice){.type = NOTICE_EXITING}, NULL);
}

void bootstrap_note_departure(struct bootstrap *bootstrap, int status)
{
    client_send(bootstrap, (struct notice){NOTICE_GONE, bootstrap->pe, (uint32_t)status, 0}, NULL);
}

void bootstrap_note_deferred_finalize(struct bootstrap *bootstrap)
{
    bootstrap_note_departure(bootstrap, GONE_WITH_FINALIZE);
}

bool bootstrap_leave(struct bootstrap *bootstrap, int status, int64_t deadline)
{
    if (bootstrap->socket >= 0 && client_check_socket(bootstrap))
        error_fatal("finalize", "%s", error_text());
    if (!atomic_exchange(&bootstrap->said_leave, true))
        client_send(bootstrap, (struct notice){NOTICE_LEAVE, status, 0, 0}, NULL);
    return client_await_close(bootstrap, deadline);
}

void bootstrap_close(struct bootstrap *bootstrap, bool aborts)
{
    /* The server hangs up on the message below, and that must not look like its loss. */
    bootstrap->closing = true;
    if (aborts) {
        char text[64];
        snprintf(text, sizeof text, "PE %d has dropped the instance", bootstrap->pe);
        client_send_text(bootstrap, (struct notice){NOTICE_ABORTED, bootstrap->pe, 0, 0}, text);
    }
    client_stop(bootstrap);
    bootstrap->ops->close(bootstrap);
    store_clear(&bootstrap->own);
    pthread_cond_destroy(&bootstrap->changed);
    free((void *)bootstrap->states);
    free(bootstrap->notes);
    free(bootstrap->machines);
    free(bootstrap);
}

/* Sends one message from outside the launcher's instance, and waits until it has been handled. */
static bool tell_launcher(struct bootstrap_plan plan, struct notice header, const char *text)
{
    plan.npes = HELLO_NO_MEMBER;
    int socket = plan.hosted ? hub_connect(&plan, NEVER) : -1;
    if (socket < 0)
        return false;
    char none;
    notice_send_text(socket, header, text);
    notice_read(socket, &none, 1, clock_deadline(ANSWER_TIME));
    system_descriptor_close(socket);
    return true;
}

bool bootstrap_abort_launcher(const struct bootstrap_plan *plan, int status, const char *text)
{
    return tell_launcher(*plan, (struct notice){NOTICE_END, status, 0, 0}, text);
}

void bootstrap_outlive_pes(const struct bootstrap_plan *plan)
{
    struct bootstrap_plan asking = *plan;
    asking.returns_errors = true;
    tell_launcher(asking, (struct notice){.type = NOTICE_LEAVE}, "");
}
