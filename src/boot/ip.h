/* IPv4 and IPv6 addresses, and this machine's interfaces. */
#pragma once

#include "base/platform.h"

#include <net/if.h>
#include <netinet/in.h>

/* An address with a port, in plain bytes that may be sent to other PEs. A zeroed one is unknown. */
union ip_address {
    struct sockaddr_in6 v6;
    struct sockaddr_in v4;
    struct sockaddr any;
};

/* An IPv4 address that is mapped into IPv6 becomes a plain one. Any other family is unknown. */
union ip_address ip_from_sockaddr(const struct sockaddr *address);

/* The socket's own end. It is unknown for a local socket. */
union ip_address ip_of_socket(int socket);

/* The same without its port, if the other end is on another machine. Otherwise it is unknown. */
union ip_address ip_towards_peer(int socket);

union ip_address ip_loopback(void);

static inline bool ip_is_known(const union ip_address *address) { return address->any.sa_family; }
bool ip_is_loopback(const union ip_address *address);
bool ip_is_link_local(const union ip_address *address);
bool ip_same_host(const union ip_address *a, const union ip_address *b);
socklen_t ip_size(const union ip_address *address);

/* Both families keep the port in the same place. */
static inline int ip_port(const union ip_address *address) { return ntohs(address->v4.sin_port); }

static inline union ip_address ip_with_port(union ip_address address, int port)
{
    address.v4.sin_port = htons((uint16_t)port);
    return address;
}

/* A link-local address names an interface by a number that only its own machine knows. This gives
 * another machine's address with the interface of our `own`. */
union ip_address ip_seen_from(union ip_address address, const union ip_address *own);

struct ip_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

/* Such as "192.0.2.1:7000" or "[2001:db8::1]:7000". A port of 0 is left out. */
struct ip_text ip_text(const union ip_address *address);

/* One address of an interface that is up. */
struct interface {
    char name[IF_NAMESIZE]; /* may be an alias, such as "eth0:1" */
    union ip_address address, mask;
};

/* Lists the addresses of the interface `name` and its aliases, or with an empty name those of all
 * interfaces but loopback. IPv4 comes first, and link-local IPv6 last. Returns their number, or
 * -errno with an error text; a name without an address is an error. The caller frees the list. */
int interfaces_list(const char *name, struct interface **list);

/* True if the address lies in the interface's own network. */
bool interface_reaches(const struct interface *interface, const union ip_address *address);
