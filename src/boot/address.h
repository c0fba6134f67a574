/* The address at which the PEs of a job meet: parsing it, and resolving it to sockets. */
#pragma once

#include "boot/socket.h"

#include <sys/un.h>

#define ADDRESS_TEXT_MAX 320

/* tcp://HOST:PORT, or unix://NAME for a local socket that no file system shows. */
struct address {
    char text[ADDRESS_TEXT_MAX];
    bool is_tcp;
    char host[256]; /* or the local socket's name */
    int port;
};

/* Checks the form only. The scheme tcp:// may be left out. */
int address_parse(struct address *address, const char *text);

/* A local address that no one else has. */
void address_random(struct address *address);

/* The local address that stands for a number. */
void address_from_token(struct address *address, uint64_t token);

/* A resolved address. TCP cannot tell who is connecting, so PEs that use loopback without a key
 * talk through a local socket named after the port, where the kernel vouches for the user. */
struct resolved_address {
    union ip_address tcp[8]; /* all addresses of the name, with the port */
    int tcp_count;
    struct sockaddr_un local;
    socklen_t local_size; /* 0 unless the address is a local one, or loopback */
    /* Many systems tie their own name to loopback, while other machines find it elsewhere. */
    bool is_own_name;
};

int address_resolve(const struct address *address, struct resolved_address *resolved);
struct resolved_address address_resolve_token(uint64_t token);

static inline int resolved_listen_local(const struct resolved_address *resolved)
{
    return socket_listen((const struct sockaddr *)&resolved->local, resolved->local_size);
}

static inline int resolved_connect_local(const struct resolved_address *resolved, int64_t deadline)
{
    return socket_connect((const struct sockaddr *)&resolved->local, resolved->local_size,
                          deadline);
}
