#include "boot/hub_client.h"

#include "base/system.h"
#include "boot/client.h"
#include "boot/contact.h"
#include "boot/hub.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* Without a launcher, PE 0 runs the hub on a thread. */
struct hub_thread {
    struct hub *hub;
    pthread_t thread;
    _Atomic bool stop;
};

static int plan_resolve(const struct bootstrap_plan *plan, struct address *address,
                        struct resolved_address *resolved)
{
    int status;
    if ((status = address_parse(address, plan->address)) ||
        (status = address_resolve(address, resolved)))
        return status;
    if (!resolved->local_size && !*plan->key)
        return error_set(EACCES,
                         "%s is not a loopback address, so others could join; set "
                         "ISOMEM_JOB_KEY to the same secret for all PEs",
                         address->text);
    return 0;
}

/* Tries each address of the name. Returns the socket, or -errno with no error text. */
static int resolved_connect_tcp(const struct resolved_address *resolved, int64_t deadline)
{
    int socket = -EHOSTUNREACH;
    for (int i = 0; i < resolved->tcp_count && socket < 0; i++)
        socket = socket_connect(&resolved->tcp[i].any, ip_size(&resolved->tcp[i]),
                                clock_earlier(deadline, clock_deadline(CONNECT_TIME)));
    return socket;
}

/* Returns the socket, or -errno with no error text. -EUSERS means another user's job, -EACCES
 * another key, and -EPERM that the system forbids the connection. */
static int hub_connect_once(const struct resolved_address *resolved,
                            const struct bootstrap_plan *plan, int64_t deadline)
{
    bool local = resolved->local_size && !(resolved->tcp_count && *plan->key);
    int socket = local ? resolved_connect_local(resolved, deadline)
                       : resolved_connect_tcp(resolved, deadline);
    if (socket < 0)
        return socket == -EACCES ? -EPERM : socket;
    if (!local)
        socket_tune(socket, plan->link_timeout);
    int status = local && !socket_is_our_user(socket)
                     ? -EUSERS
                     : notice_greet(socket, plan->key, client_hello(plan), deadline);
    if (status)
        system_descriptor_close(socket);
    return status ? status : socket;
}

/* PEs started by hand come in any order, so we try until PE 0 answers. */
int hub_connect(const struct bootstrap_plan *plan, int64_t deadline)
{
    struct address address;
    struct resolved_address resolved;
    int status = plan_resolve(plan, &address, &resolved);
    if (status)
        return status;
    for (int64_t pause = 100 * MICROSECOND;; pause += pause < 50 * MILLISECOND ? pause / 2 : 0) {
        if ((status = hub_connect_once(&resolved, plan, deadline)) >= 0)
            return status;
        if (status == -EPERM)
            return error_set(EPERM, "a sandbox or a firewall forbids connecting to %s; allow it",
                             address.text);
        if (status == -EUSERS)
            return error_set(EPERM, "the job at %s is another user's; choose another port",
                             address.text);
        if (status == -EACCES)
            return error_set(EACCES,
                             "the job at %s has another key; give all PEs the same "
                             "ISOMEM_JOB_KEY or unique id",
                             address.text);
        if (plan->hosted)
            return error_set(-status,
                             "cannot reach oshrun at %s: %s; unset ISOMEM_ADDRESS to run "
                             "without it",
                             address.text, strerror(-status));
        if (clock_now() >= deadline)
            return error_set(ETIME,
                             "PE 0 did not answer at %s within %g s (%s); start it with the "
                             "same address, or raise ISOMEM_INIT_TIMEOUT",
                             address.text, (double)plan->timeout / SECOND, strerror(-status));
        clock_sleep(pause);
    }
}

static void *hub_thread_run(void *argument)
{
    struct hub_thread *running = argument;
    while (!hub_is_done(running->hub) && !running->stop) {
        int64_t deadline = hub_deadline(running->hub);
        poll(&(struct pollfd){hub_descriptor(running->hub), POLLIN, 0}, 1,
             deadline == NEVER ? 1000 : clock_poll_timeout(deadline));
        hub_serve(running->hub);
    }
    return NULL;
}

static int hub_thread_start(struct bootstrap *bootstrap, const struct bootstrap_plan *plan)
{
    struct listener *listener = plan->listener;
    struct address address;
    struct resolved_address resolved;
    struct listener_options options = {&address, plan->key, plan->link_timeout};
    struct hub *hub;
    int status;
    if ((!listener && ((status = plan_resolve(plan, &address, &resolved)) ||
                       (status = listener_open(&listener, &options)))) ||
        (status = hub_open(&hub, listener, plan->npes, false)))
        return status;
    struct hub_thread *running = error_calloc(1, sizeof *running, "init");
    running->hub = hub;
    if ((status = system_thread_start(&running->thread, "isomem-hub", hub_thread_run, running))) {
        hub_close(hub);
        free(running);
        return status;
    }
    bootstrap->state = running;
    bootstrap->listener = listener;
    return 0;
}

static int hub_client_open(struct bootstrap *bootstrap, const struct bootstrap_plan *plan)
{
    bootstrap->server = plan->hosted ? "oshrun" : "PE 0";
    if (!*plan->address && !plan->contact)
        return 0;
    int status = plan->pe == 0 && !plan->hosted ? hub_thread_start(bootstrap, plan) : 0;
    if (status)
        return status;
    int socket = plan->contact ? contact_reach(plan->contact, plan, bootstrap, bootstrap->deadline)
                               : hub_connect(plan, bootstrap->deadline);
    if (socket < 0)
        return plan->contact ? error_set(-socket, "cannot reach the first process of the list (%s)",
                                         error_text())
                             : socket;
    bootstrap->own_address = ip_towards_peer(socket);
    bootstrap->socket = socket;
    return client_start(bootstrap);
}

static int hub_client_map_machines(struct bootstrap *bootstrap, uint64_t *machines)
{
    uint64_t machine = system_machine_id();
    char *all;
    size_t bytes;
    int status = client_request(bootstrap, (struct notice){NOTICE_GATHER, .length = sizeof machine},
                                &machine, &all, &bytes);
    if (!status)
        memcpy(machines, all, size_min(bytes, (size_t)bootstrap->npes * sizeof machine));
    free(all);
    return status;
}

static int hub_client_put(struct bootstrap *bootstrap, const char *key, const void *value,
                          size_t bytes)
{
    char body[NOTICE_BODY_MAX];
    char *end = mempcpy(stpcpy(body, key) + 1, value, bytes);
    client_send(bootstrap, (struct notice){NOTICE_PUT, .length = (uint32_t)(end - body)}, body);
    return 0;
}

static int hub_client_get(struct bootstrap *bootstrap, int pe, const char *key, void **value,
                          size_t *bytes)
{
    char *answer;
    int status = client_request(
        bootstrap, (struct notice){NOTICE_GET, pe, 0, (uint32_t)strlen(key)}, key, &answer, bytes);
    *value = answer;
    return status;
}

static void hub_client_close(struct bootstrap *bootstrap)
{
    struct hub_thread *running = bootstrap->state;
    if (!running)
        return;
    /* A hub that PE 0 was connected to passes on its last message, and then stops by itself. */
    running->stop = !bootstrap->running;
    pthread_join(running->thread, NULL);
    hub_close(running->hub);
    free(running);
}

const struct bootstrap_ops hub_bootstrap_ops = {.open = hub_client_open,
                                                .map_machines = hub_client_map_machines,
                                                .put = hub_client_put,
                                                .get = hub_client_get,
                                                .close = hub_client_close};
