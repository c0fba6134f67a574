#include "boot/ip.h"

#include "base/error.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_v4(const union ip_address *address) { return address->any.sa_family == AF_INET; }
static bool is_v6(const union ip_address *address) { return address->any.sa_family == AF_INET6; }

static const uint8_t *host_bytes(const union ip_address *address)
{
    return is_v4(address) ? (const uint8_t *)&address->v4.sin_addr : address->v6.sin6_addr.s6_addr;
}

static size_t host_size(const union ip_address *address)
{
    return is_v4(address) ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

socklen_t ip_size(const union ip_address *address)
{
    return is_v4(address) ? sizeof address->v4 : sizeof address->v6;
}

union ip_address ip_from_sockaddr(const struct sockaddr *address)
{
    union ip_address ip = {0};
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return ip;
    ip.any.sa_family = address->sa_family;
    memcpy(&ip, address, ip_size(&ip));
    if (is_v4(&ip) || !IN6_IS_ADDR_V4MAPPED(&ip.v6.sin6_addr))
        return ip;
    union ip_address plain = {0};
    plain.v4 =
        (struct sockaddr_in){AF_INET, ip.v6.sin6_port, .sin_addr = {ip.v6.sin6_addr.s6_addr32[3]}};
    return plain;
}

union ip_address ip_of_socket(int socket)
{
    union ip_address own = {0};
    return ip_from_sockaddr(getsockname(socket, &own.any, &(socklen_t){sizeof own}) ? NULL
                                                                                    : &own.any);
}

union ip_address ip_towards_peer(int socket)
{
    union ip_address own = ip_of_socket(socket), peer = {0}, unknown = {0};
    if (getpeername(socket, &peer.any, &(socklen_t){sizeof peer}))
        return unknown;
    peer = ip_from_sockaddr(&peer.any);
    return ip_is_loopback(&own) || ip_same_host(&own, &peer) ? unknown : ip_with_port(own, 0);
}

union ip_address ip_loopback(void)
{
    struct sockaddr_in loopback = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    return ip_from_sockaddr((const struct sockaddr *)&loopback);
}

bool ip_is_loopback(const union ip_address *address)
{
    return is_v4(address) ? *host_bytes(address) == IN_LOOPBACKNET
                          : is_v6(address) && IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool ip_is_link_local(const union ip_address *address)
{
    return is_v6(address) && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

bool ip_same_host(const union ip_address *a, const union ip_address *b)
{
    return a->any.sa_family == b->any.sa_family &&
           !memcmp(host_bytes(a), host_bytes(b), host_size(a));
}

union ip_address ip_seen_from(union ip_address address, const union ip_address *own)
{
    if (ip_is_link_local(&address) && ip_is_link_local(own))
        address.v6.sin6_scope_id = own->v6.sin6_scope_id;
    return address;
}

struct ip_text ip_text(const union ip_address *address)
{
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(address->any.sa_family, host_bytes(address), host, sizeof host);
    struct ip_text result;
    if (!ip_port(address))
        snprintf(result.text, sizeof result.text, "%s", host);
    else
        snprintf(result.text, sizeof result.text, is_v4(address) ? "%s:%hu" : "[%s]:%hu", host,
                 (unsigned short)ip_port(address));
    return result;
}

/* ---- Interfaces ---- */

static bool interface_is_wanted(const struct ifaddrs *entry, const char *name)
{
    size_t length = strlen(name);
    if (!(entry->ifa_flags & IFF_UP))
        return false;
    if (!length)
        return !(entry->ifa_flags & IFF_LOOPBACK);
    return !strncmp(entry->ifa_name, name, length) && strchr(":", entry->ifa_name[length]);
}

enum rank { RANK_V4, RANK_V6, RANK_LINK_LOCAL, RANKS };

static enum rank rank_of(const union ip_address *address)
{
    if (!ip_is_known(address))
        return RANKS;
    return is_v4(address) ? RANK_V4 : ip_is_link_local(address) ? RANK_LINK_LOCAL : RANK_V6;
}

int interfaces_list(const char *name, struct interface **list)
{
    struct ifaddrs *entries;
    *list = NULL;
    if (getifaddrs(&entries))
        return error_set_errno("cannot list this machine's network interfaces");
    size_t room = 0;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        room++;
    *list = error_calloc(room, sizeof **list, "init");
    int count = 0;
    for (enum rank rank = 0; rank < RANKS; rank++) {
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
            struct interface found = {.address = ip_from_sockaddr(entry->ifa_addr),
                                      .mask = ip_from_sockaddr(entry->ifa_netmask)};
            if (rank_of(&found.address) != rank || !interface_is_wanted(entry, name))
                continue;
            snprintf(found.name, sizeof found.name, "%s", entry->ifa_name);
            (*list)[count++] = found;
        }
    }
    freeifaddrs(entries);
    if (!count && *name)
        return error_set(ENETDOWN,
                         "ISOMEM_NETWORK names the interface '%s', which is down or has no address "
                         "on this machine; 'ip address' lists those that can be used",
                         name);
    return count;
}

bool interface_reaches(const struct interface *interface, const union ip_address *address)
{
    if (interface->address.any.sa_family != address->any.sa_family)
        return false;
    unsigned differ = 0;
    for (size_t i = 0; i < host_size(address); i++)
        differ |= (host_bytes(&interface->address)[i] ^ host_bytes(address)[i]) &
                  host_bytes(&interface->mask)[i];
    return !differ;
}
