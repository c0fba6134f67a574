#include "boot/bootstrap.h"

#include "base/clock.h"
#include "base/system.h"
#include "boot/client.h"
#include "boot/hub_client.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(BOOTSTRAP_FINALIZED == LEAVE_FINALIZED, "the status is sent as it is");

int bootstrap_open(struct bootstrap **opened, const struct bootstrap_plan *plan)
{
    struct bootstrap *bootstrap = *opened = error_calloc(1, sizeof *bootstrap, "init");
    *bootstrap = (struct bootstrap){
        .ops = plan->by_pmix ? &pmix_bootstrap_ops : &hub_bootstrap_ops,
        .pe = plan->pe,
        .npes = plan->npes,
        .hosted = plan->hosted,
        .returns_errors = plan->returns_errors,
        .deadline = plan->hosted ? NEVER : clock_deadline(plan->timeout),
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
    *machines = 0;
    return bootstrap->socket < 0 ? 0 : bootstrap->ops->map_machines(bootstrap, machines);
}

int bootstrap_put(struct bootstrap *bootstrap, const char *key, const void *value, size_t bytes)
{
    if (strlen(key) + 1 + bytes > MESSAGE_BODY_MAX)
        return error_set(EMSGSIZE,
                         "this PE's %s takes %zu bytes, and %d can be published; name fewer "
                         "devices in UCX_NET_DEVICES",
                         key, bytes, MESSAGE_BODY_MAX);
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
    struct message header = {MESSAGE_FENCE, .length = (uint32_t)(count * sizeof *words)};
    int status = client_request(bootstrap, header, words, &least, &bytes);
    if (!status)
        message_take_least(words, least, size_min(bytes, header.length));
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
    const int look_every_ms = 20;
    int status = 0;
    while (!status && poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, look_every_ms) <= 0)
        status = client_status(bootstrap);
    return status;
}

void bootstrap_refuse(struct bootstrap *bootstrap)
{
    char text[ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "%s", error_text());
    if (!client_status(bootstrap))
        client_send_text(bootstrap, (struct message){.type = MESSAGE_REFUSE}, text);
    /* The server's answer holds the first PE's reason, and says whether we print it. */
    client_await_close(bootstrap, clock_deadline(ANSWER_TIME));
    client_status(bootstrap);
}

bool bootstrap_may_have_started(struct bootstrap *bootstrap)
{
    pthread_mutex_lock(&bootstrap->lock);
    bool may_have = bootstrap->running || (bootstrap->finishing && bootstrap->disconnected);
    pthread_mutex_unlock(&bootstrap->lock);
    return may_have;
}

bool bootstrap_is_connected(struct bootstrap *bootstrap)
{
    return bootstrap->socket >= 0 && !bootstrap->disconnected;
}

const struct departure *bootstrap_departure(const struct bootstrap *bootstrap)
{
    return bootstrap->departed ? &bootstrap->departure : NULL;
}

enum pe_state bootstrap_pe_state(const struct bootstrap *bootstrap, int pe)
{
    return bootstrap->states[pe];
}

void bootstrap_fail(struct bootstrap *bootstrap, int code, const char *text)
{
    client_send_text(bootstrap, (struct message){MESSAGE_FAIL, code, 0, 0}, text);
    client_note_failure(bootstrap);
}

bool bootstrap_abort(struct bootstrap *bootstrap, int status, const char *text)
{
    client_send_text(bootstrap, (struct message){MESSAGE_END, status, 0, 0}, text);
    return system_descriptor_is_ours(bootstrap->socket);
}

void bootstrap_note_waiting(struct bootstrap *bootstrap, const char *call)
{
    if (bootstrap->hosted)
        client_send_text(bootstrap, (struct message){.type = MESSAGE_WAITING}, call);
}

void bootstrap_note_exiting(struct bootstrap *bootstrap)
{
    if (bootstrap->hosted)
        client_send(bootstrap, (struct message){.type = MESSAGE_EXITING}, NULL);
}

void bootstrap_note_departure(struct bootstrap *bootstrap, int status)
{
    client_send(bootstrap, (struct message){MESSAGE_GONE, bootstrap->pe, (uint32_t)status, 0},
                NULL);
}

bool bootstrap_leave(struct bootstrap *bootstrap, int status, int64_t deadline)
{
    if (bootstrap->socket >= 0 && client_check_socket(bootstrap))
        error_fatal("finalize", "%s", error_text());
    client_send(bootstrap, (struct message){MESSAGE_LEAVE, status, 0, 0}, NULL);
    return client_await_close(bootstrap, deadline);
}

void bootstrap_close(struct bootstrap *bootstrap, enum pe_state state)
{
    /* The server hangs up on the message below, and that must not look like its loss. */
    bootstrap->closing = true;
    if (state != PE_PRESENT) {
        char text[64];
        snprintf(text, sizeof text, "PE %d has dropped the instance", bootstrap->pe);
        uint32_t flags = state == PE_SHRUNK ? FLAG_SHRUNK : 0;
        client_send_text(bootstrap, (struct message){MESSAGE_ABORTED, bootstrap->pe, flags, 0},
                         text);
    }
    client_stop(bootstrap);
    bootstrap->ops->close(bootstrap);
    store_clear(&bootstrap->own);
    pthread_cond_destroy(&bootstrap->changed);
    free((void *)bootstrap->states);
    free(bootstrap);
}

/* Sends one message from outside the launcher's instance, and waits until it has been handled. */
static bool tell_launcher(struct bootstrap_plan plan, struct message header, const char *text)
{
    plan.npes = HELLO_NO_MEMBER;
    int socket = plan.hosted ? hub_connect(&plan, NEVER) : -1;
    if (socket < 0)
        return false;
    char none;
    message_send_text(socket, header, text);
    message_read(socket, &none, 1, clock_deadline(ANSWER_TIME));
    system_descriptor_close(socket);
    return true;
}

bool bootstrap_abort_launcher(const struct bootstrap_plan *plan, int status, const char *text)
{
    return tell_launcher(*plan, (struct message){MESSAGE_END, status, 0, 0}, text);
}

void bootstrap_outlive_pes(const struct bootstrap_plan *plan)
{
    struct bootstrap_plan asking = *plan;
    asking.returns_errors = true;
    tell_launcher(asking, (struct message){.type = MESSAGE_LEAVE}, "");
}
