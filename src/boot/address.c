#include "boot/address.h"

#include "base/error.h"
#include "base/system.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <string.h>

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

static void resolved_set_local(struct resolved_address *resolved, const char *name, int port)
{
    struct sockaddr_un *local = &resolved->local;
    local->sun_family = AF_UNIX;
    int length = snprintf(local->sun_path + 1, sizeof local->sun_path - 1, "isomem/%.*s:%d",
                          LOCAL_NAME_MAX, name, port);
    resolved->local_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* True if the host is meant to be loopback, as a number or by one of its usual names. */
static bool names_loopback(const char *host)
{
    return strchr(host, ':') || !host[strspn(host, "0123456789.")] ||
           strcasestr(host, "localhost") || strcasestr(host, "loopback");
}

static void resolved_add(struct resolved_address *resolved, union ip_address address)
{
    for (int i = 0; i < resolved->tcp_count; i++)
        if (ip_same_host(&resolved->tcp[i], &address))
            return;
    if (resolved->tcp_count < (int)COUNT_OF(resolved->tcp))
        resolved->tcp[resolved->tcp_count++] = address;
}

int address_resolve(const struct address *address, struct resolved_address *resolved)
{
    *resolved = (struct resolved_address){0};
    if (!address->is_tcp) {
        resolved_set_local(resolved, address->host, 0);
        return 0;
    }
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(address->host, NULL, &hints, &found);
    if (status)
        return error_set(EHOSTUNREACH, "cannot find the host of '%s': %s", address->text,
                         gai_strerror(status));
    /* Machines order a name's addresses differently. Preferring IPv4 makes them agree. */
    for (int is_v6 = 0; is_v6 < 2; is_v6++)
        for (const struct addrinfo *at = found; at; at = at->ai_next)
            if ((at->ai_family != AF_INET) == is_v6)
                resolved_add(resolved, ip_with_port(ip_from_sockaddr(at->ai_addr), address->port));
    freeaddrinfo(found);
    union ip_address first = ip_with_port(resolved->tcp[0], 0);
    if (ip_is_loopback(&first)) {
        resolved_set_local(resolved, ip_text(&first).text, address->port);
        resolved->is_own_name = !names_loopback(address->host);
    }
    return 0;
}

struct resolved_address address_resolve_token(uint64_t token)
{
    struct address address;
    struct resolved_address resolved;
    address_from_token(&address, token);
    address_resolve(&address, &resolved);
    return resolved;
}
