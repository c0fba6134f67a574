#include "boot/address.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/system.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#define LOCAL_NAME_MAX 80

static bool skip_prefix(char **text, const char *prefix)
{
    bool found = !strncasecmp(*text, prefix, strlen(prefix));
    *text += found ? strlen(prefix) : 0;
    return found;
}

/* Returns what is wrong with the text, or NULL. */
static const char *address_split(struct address *address, char *text)
{
    address->is_tcp = !skip_prefix(&text, "unix://");
    if (address->is_tcp) {
        if (!skip_prefix(&text, "tcp://"))
            skip_prefix(&text, "tcp6://");
        if (strstr(text, "://"))
            return "the scheme is not tcp";
        char *colon = strrchr(text, ':');
        if (!colon || strchr(colon, ']'))
            return "the port is missing";
        if (!settings_parse_int(colon + 1, 1, UINT16_MAX, &address->port))
            return "the port is not a number from 1 to 65535";
        *colon = '\0';
        if (*text == '[' && colon[-1] == ']') {
            colon[-1] = '\0';
            text++;
        } else if (strchr(text, ':')) {
            return "an IPv6 host goes in brackets";
        }
    }
    size_t length = strlen(text);
    if (!length)
        return "the host is missing";
    if (length >= (address->is_tcp ? sizeof address->host : LOCAL_NAME_MAX))
        return "the host is too long";
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(".-_:%", *at))
            return "the host has a character that no host name has";
    memcpy(address->host, text, length + 1);
    return NULL;
}

int address_parse(struct address *address, const char *text)
{
    *address = (struct address){0};
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && (isspace((unsigned char)text[length - 1]) || text[length - 1] == '/'))
        length--;
    char pieces[ADDRESS_TEXT_MAX] = {0};
    memcpy(pieces, text, size_min(length, sizeof pieces - 1));
    memcpy(address->text, pieces, sizeof pieces);
    const char *fault = length < sizeof pieces ? address_split(address, pieces) : "it is too long";
    return fault ? error_set(EINVAL, "the address '%s' is malformed: %s; write tcp://HOST:PORT",
                             address->text, fault)
                 : 0;
}

void address_from_token(struct address *address, uint64_t token)
{
    char text[ADDRESS_TEXT_MAX];
    snprintf(text, sizeof text, "unix://%016" PRIx64, token);
    address_parse(address, text);
}

void address_random(struct address *address)
{
    uint64_t token;
    system_random(&token, sizeof token);
    address_from_token(address, token);
}

static void endpoint_set_local(struct endpoint *endpoint, const char *name, int port)
{
    struct sockaddr_un *local = (struct sockaddr_un *)&endpoint->local;
    local->sun_family = AF_UNIX;
    int length = snprintf(local->sun_path + 1, sizeof local->sun_path - 1, "isomem/%.*s:%d",
                          LOCAL_NAME_MAX, name, port);
    endpoint->local_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static bool is_loopback(const struct sockaddr_storage *where)
{
    if (where->ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)where)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)where)->sin6_addr);
}

int address_resolve(const struct address *address, struct endpoint *endpoint)
{
    *endpoint = (struct endpoint){0};
    if (!address->is_tcp) {
        endpoint_set_local(endpoint, address->host, 0);
        return 0;
    }
    char port[16], numeric[NI_MAXHOST] = "";
    snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(address->host, port, &hints, &found);
    if (status)
        return error_set(EHOSTUNREACH, "cannot find the host of '%s': %s", address->text,
                         gai_strerror(status));
    /* Machines order a name's addresses differently. Preferring IPv4 makes them agree. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other; other = other->ai_next)
        if (other->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = other;
    memcpy(&endpoint->tcp, chosen->ai_addr, chosen->ai_addrlen);
    endpoint->tcp_size = chosen->ai_addrlen;
    getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric, sizeof numeric, NULL, 0,
                NI_NUMERICHOST);
    freeaddrinfo(found);
    if (!is_loopback(&endpoint->tcp))
        return 0;
    endpoint_set_local(endpoint, numeric, address->port);
    char name[sizeof address->host] = "";
    gethostname(name, sizeof name - 1);
    endpoint->is_own_name = !strcasecmp(address->host, name) && strcasecmp(name, "localhost") != 0;
    return 0;
}

struct endpoint endpoint_from_token(uint64_t token)
{
    struct address address;
    struct endpoint endpoint;
    address_from_token(&address, token);
    address_resolve(&address, &endpoint);
    return endpoint;
}

static int socket_fail(int descriptor)
{
    int code = errno;
    system_descriptor_close(descriptor);
    return -code;
}

static void socket_set(int descriptor, int level, int option, int value)
{
    setsockopt(descriptor, level, option, &value, sizeof value);
}

int socket_listen(const struct sockaddr_storage *where, socklen_t size)
{
    int listener = system_descriptor_own(
        socket(where->ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (listener < 0)
        return -errno;
    socket_set(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (where->ss_family == AF_INET6)
        socket_set(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(listener, (const struct sockaddr *)where, size) || listen(listener, SOMAXCONN))
        return socket_fail(listener);
    return listener;
}

/* Bounds connect() and send(). */
static void socket_limit_sends(int descriptor, int64_t span)
{
    struct timeval limit = {span / SECOND, span % SECOND / MICROSECOND};
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

int socket_connect(const struct sockaddr_storage *where, socklen_t size, int64_t deadline)
{
    int connection = system_descriptor_own(socket(where->ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connection < 0)
        return -errno;
    if (deadline != NEVER)
        socket_limit_sends(connection, (clock_poll_timeout(deadline) + 1) * MILLISECOND);
    if (connect(connection, (const struct sockaddr *)where, size))
        return socket_fail(connection);
    socket_limit_sends(connection, 0);
    return connection;
}

int socket_accept(int listener)
{
    int connection = system_descriptor_own(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    return connection < 0 ? -errno : connection;
}

bool socket_is_our_user(int local_socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return !getsockopt(local_socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
           peer.uid == geteuid();
}

void socket_tune(int tcp_socket, int64_t timeout)
{
    socket_set(tcp_socket, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!timeout)
        return;
    /* The kernel sends and answers these probes, so a stopped or busy PE is not taken for lost. */
    int every = (int)size_min((size_t)(timeout / SECOND / 8 + 1), 60);
    socket_set(tcp_socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    socket_set(tcp_socket, IPPROTO_TCP, TCP_KEEPIDLE, every);
    socket_set(tcp_socket, IPPROTO_TCP, TCP_KEEPINTVL, every);
    socket_set(tcp_socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
               (int)size_min((size_t)(timeout / MILLISECOND), INT_MAX));
}
