/* Making and ending an endpoint. */
#include "endpoint/endpoint.h"

#include "base/error.h"
#include "base/plugin.h"
#include "base/process.h"
#include "transport/network.h"

#include <arpa/inet.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static unsigned forks;

static void count_fork(void) { forks++; }

int endpoint_check(const struct shmemx_endpoint *endpoint)
{
    if (UNLIKELY(!endpoint))
        return error_set(EINVAL, "the handle is a null pointer");
    if (UNLIKELY(endpoint->forks != forks))
        return error_set(EBADF, "the endpoint belongs to the process that forked this one; create "
                                "a new endpoint in the child");
    return 0;
}

int endpoint_deadline(double timeout, int64_t *deadline)
{
    if (isnan(timeout))
        return error_set(EINVAL, "the timeout is not a number");
    *deadline = timeout < 0                     ? 0
                : timeout == 0 || timeout > 1e9 ? NEVER
                                                : clock_now() + (int64_t)(timeout * SECOND);
    return 0;
}

static int find_interface(const char *name, union ip_address *address)
{
    if (inet_pton(AF_INET, name, &address->v4.sin_addr) == 1) {
        address->any.sa_family = AF_INET;
    } else if (inet_pton(AF_INET6, name, &address->v6.sin6_addr) == 1) {
        address->any.sa_family = AF_INET6;
    } else {
        struct interface *list;
        int count = interfaces_list(name, &list);
        if (count > 0)
            *address = list->address;
        free(list);
        if (count == -ENETDOWN)
            return error_set(ENETDOWN,
                             "'%s' is no IP address, and no interface that is up and has one; 'ip "
                             "address' lists those that can be used",
                             name);
        return count < 0 ? count : 0;
    }
    if (ip_same_host(address, &(union ip_address){.v6.sin6_family = address->any.sa_family}))
        return error_set(EINVAL, "peers cannot connect to %s; name one interface or its address",
                         name);
    return 0;
}

/* An endpoint on loopback stays off the network. */
static int open_card(struct shmemx_endpoint *endpoint, const struct settings *settings,
                     const union ip_address *near)
{
    const char *why_not = NULL;
    if (settings->rdma == CHOICE_OFF || (ip_is_known(near) && ip_is_loopback(near)))
        return 0;
    if (settings->network.kind == NETWORK_TCP)
        why_not = "ISOMEM_NETWORK is tcp";
    else if (!network_has_rdma_device())
        why_not = "this machine has no RDMA device";
    else if (!(endpoint->cards = plugin_load("verbs")))
        why_not = error_text();
    else if (!(endpoint->card = endpoint->cards->open(near)))
        why_not = "no RDMA device has an active port with reliable connections";
    return why_not && settings->rdma == CHOICE_ON
               ? error_set(ENODEV, "ISOMEM_RDMA is on, but %s", why_not)
               : 0;
}

static int open_halves(struct shmemx_endpoint *endpoint, const shmemx_endpoint_attr_t *attr)
{
    struct settings settings;
    int status = settings_load(&settings);
    if (status)
        return status;
    struct link_plan plan = {.ports = settings.ports,
                             .shares_memory = !(attr->flags & SHMEMX_ENDPOINT_NO_SHARED_MEMORY),
                             .link_timeout = settings.link_timeout};
    const char *interface = attr->interface ?: settings.network.interface;
    if (*interface && (status = find_interface(interface, &plan.own_address)))
        return status;
    endpoint->link_timeout = settings.link_timeout;
    endpoint->client.copies_once = !(settings.flipped & SHORTCUT_READING);
    system_random(&endpoint->address.id, sizeof endpoint->address.id);
    status = open_card(endpoint, &settings, &plan.own_address)
                 ?: server_open(&endpoint->server, plan, &endpoint->address.link)
                 ?: client_open(&endpoint->client, plan);
    endpoint_address_stamp(&endpoint->address);
    return status;
}

int shmemx_endpoint_create(const shmemx_endpoint_attr_t *attr, shmemx_endpoint_t *created)
{
    DEFER_CANCELLATION;
    static const shmemx_endpoint_attr_t defaults;
    if (!created)
        return error_set(EINVAL, "the place for the endpoint is a null pointer");
    *created = NULL;
    attr = attr ?: &defaults;
    if (attr->flags & ~(uint64_t)SHMEMX_ENDPOINT_NO_SHARED_MEMORY)
        return error_set(EINVAL, "the flags %#lx are unknown; zero attr first", attr->flags);
    struct shmemx_endpoint *endpoint = aligned_alloc(CACHE_PAIR, sizeof *endpoint);
    if (!endpoint)
        return error_set(ENOMEM, "no memory is left for an endpoint");
    memset(endpoint, 0, sizeof *endpoint);
    pthread_mutex_init(&endpoint->known.lock, NULL);
    process_on_fork(FORK_STATE, count_fork);
    endpoint->forks = forks;
    int status = open_halves(endpoint, attr);
    if (status)
        shmemx_endpoint_destroy(endpoint);
    else
        *created = endpoint;
    return status;
}

void shmemx_endpoint_destroy(shmemx_endpoint_t endpoint)
{
    DEFER_CANCELLATION;
    if (!endpoint || endpoint_check(endpoint))
        return;
    client_close(&endpoint->client);
    server_close(&endpoint->server);
    if (endpoint->card)
        endpoint->cards->close(endpoint->card);
    pthread_mutex_destroy(&endpoint->known.lock);
    free(endpoint);
}

const void *shmemx_endpoint_address(shmemx_endpoint_t endpoint, size_t *bytes)
{
    if (bytes)
        *bytes = endpoint ? sizeof endpoint->address : 0;
    return endpoint ? &endpoint->address : NULL;
}

uint64_t shmemx_endpoint_id(shmemx_endpoint_t endpoint)
{
    return endpoint ? endpoint->address.id : 0;
}
