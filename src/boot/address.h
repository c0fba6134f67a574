/* Where PEs meet, and sockets that lead there. */
#pragma once

#include "base/platform.h"

#include <sys/socket.h>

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
struct endpoint {
    struct sockaddr_storage tcp, local;
    socklen_t tcp_size, local_size; /* 0 where there is none */
    /* The machine's own name, which many systems tie to loopback, while others find it elsewhere.
     */
    bool is_own_name;
};

int address_resolve(const struct address *address, struct endpoint *endpoint);
struct endpoint endpoint_from_token(uint64_t token);

/* These return a descriptor that the caller closes with system_descriptor_close(), or -errno.
 * They leave no error text. */
int socket_listen(const struct sockaddr_storage *where, socklen_t size);
int socket_connect(const struct sockaddr_storage *where, socklen_t size, int64_t deadline);
int socket_accept(int listener);

bool socket_is_our_user(int local_socket);

/* Makes a TCP connection prompt, and makes it fail after `timeout` of silence. */
void socket_tune(int tcp_socket, int64_t timeout);
