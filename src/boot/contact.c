#include "boot/contact.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

/* An address on a network that we are not part of may never answer, so the next one is tried after
 * this long. It lets TCP repeat a lost first packet once. */
#define CONNECT_TIME (2 * SECOND)

static struct in6_addr address_mapped(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)address)->sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, 0xff}};
    mapped.s6_addr32[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
    return mapped;
}

static bool interface_is_usable(const struct ifaddrs *interface)
{
    const struct sockaddr *address = interface->ifa_addr;
    if (!address || !interface->ifa_netmask || !(interface->ifa_flags & IFF_UP) ||
        interface->ifa_flags & IFF_LOOPBACK)
        return false;
    return address->sa_family == AF_INET ||
           (address->sa_family == AF_INET6 &&
            !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr));
}

/* Takes IPv4 and IPv6 alike, where the kernel has both. */
static int contact_listen_tcp(struct listener *listener, struct contact *contact)
{
    struct sockaddr_storage any = {.ss_family = AF_INET6};
    int socket = socket_listen(&any, sizeof(struct sockaddr_in6));
    if (socket == -EAFNOSUPPORT) {
        any.ss_family = AF_INET;
        socket = socket_listen(&any, sizeof(struct sockaddr_in));
    }
    if (socket < 0)
        return error_set(-socket, "cannot open a TCP port: %s", strerror(-socket));
    listener_add_socket(listener, socket, true);
    struct sockaddr_in6 bound = {0};
    getsockname(socket, (struct sockaddr *)&bound, &(socklen_t){sizeof bound});
    contact->port = bound.sin6_port; /* both families have it there */

    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces))
        return error_set_errno("cannot list this machine's network interfaces");
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
        if (interface_is_usable(at) && contact->count < COUNT_OF(contact->addresses))
            contact->addresses[contact->count++] = address_mapped(at->ifa_addr);
    freeifaddrs(interfaces);
    return 0;
}

int contact_listen(struct listener **listener, struct contact *contact, bool tcp,
                   int64_t link_timeout)
{
    memset(contact, 0, sizeof *contact);
    contact->machine = system_machine_id();
    system_random(&contact->token, sizeof contact->token);
    secret_make_text(contact->key);
    struct address local;
    address_from_token(&local, contact->token);
    *listener = NULL;
    int status =
        listener_open(listener, &(struct listener_options){&local, contact->key, link_timeout});
    if (!status && tcp && (status = contact_listen_tcp(*listener, contact))) {
        listener_close(*listener);
        *listener = NULL;
    }
    return status;
}

enum reach { REACH_SAME_NETWORK, REACH_ROUTED, REACH_NONE };

/* An address that we have too, as on a container bridge, would lead back to this machine. */
static enum reach address_reach(const struct in6_addr *address, const struct ifaddrs *interfaces)
{
    enum reach reach = REACH_ROUTED;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        if (!interface_is_usable(at))
            continue;
        struct in6_addr ours = address_mapped(at->ifa_addr), mask = address_mapped(at->ifa_netmask);
        if (IN6_ARE_ADDR_EQUAL(&ours, address))
            return REACH_NONE;
        uint32_t differ = 0;
        for (int i = 0; i < 4; i++)
            differ |= (ours.s6_addr32[i] ^ address->s6_addr32[i]) & mask.s6_addr32[i];
        reach = differ ? reach : REACH_SAME_NETWORK;
    }
    return reach;
}

static int address_connect(const struct in6_addr *address, uint16_t port, int64_t deadline)
{
    struct sockaddr_storage where;
    deadline = clock_earlier(deadline, clock_deadline(CONNECT_TIME));
    if (!IN6_IS_ADDR_V4MAPPED(address)) {
        *(struct sockaddr_in6 *)&where =
            (struct sockaddr_in6){AF_INET6, port, .sin6_addr = *address};
        return socket_connect(&where, sizeof(struct sockaddr_in6), deadline);
    }
    *(struct sockaddr_in *)&where =
        (struct sockaddr_in){AF_INET, port, .sin_addr = {address->s6_addr32[3]}};
    return socket_connect(&where, sizeof(struct sockaddr_in), deadline);
}

/* Passes an error through. */
static int contact_greet(const struct contact *contact, int socket, struct hello hello,
                         int64_t deadline)
{
    char key[SECRET_TEXT_MAX] = "";
    memcpy(key, contact->key, sizeof key - 1);
    int status = socket < 0 ? socket : message_greet(socket, key, hello, deadline);
    if (status)
        system_descriptor_close(socket);
    return status ? status : socket;
}

int contact_connect(const struct contact *contact, struct hello hello, int64_t link_timeout,
                    int64_t deadline)
{
    if (contact->machine == system_machine_id()) {
        struct endpoint local = endpoint_from_token(contact->token);
        return contact_greet(contact, socket_connect(&local.local, local.local_size, deadline),
                             hello, deadline);
    }
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces))
        return -errno;
    int socket = -ENETUNREACH;
    for (enum reach reach = 0; reach < REACH_NONE && socket < 0; reach++) {
        for (size_t i = 0; i < size_min(contact->count, COUNT_OF(contact->addresses)); i++) {
            if (socket >= 0 || address_reach(&contact->addresses[i], interfaces) != reach)
                continue;
            if ((socket = address_connect(&contact->addresses[i], contact->port, deadline)) >= 0)
                socket_tune(socket, link_timeout);
            socket = contact_greet(contact, socket, hello, deadline);
        }
    }
    freeifaddrs(interfaces);
    return socket;
}
