/* Stream sockets, local and TCP. Those that return a descriptor give one that the caller closes
 * with system_descriptor_close(), or else -errno. */
#pragma once

#include "base/clock.h"
#include "base/settings.h"
#include "boot/ip.h"

/* An address on a network that we are not part of may never answer, so the next one is tried after
 * this long. It lets TCP repeat a lost first packet once. */
#define CONNECT_TIME (2 * SECOND)

/* These leave no error text. An unknown IP address listens on every interface. */
int socket_listen(const struct sockaddr *where, socklen_t size);
int socket_listen_ip(union ip_address where, int port);
int socket_connect(const struct sockaddr *where, socklen_t size, int64_t deadline);
int socket_accept(int listener);

/* Listens at `*where`, on a free port of the range, and fills that port in. It leaves an error
 * text. */
int socket_listen_in_range(union ip_address *where, struct port_range ports);

/* Starts to connect. The socket never blocks, and can be written once the connection is made. */
int socket_start_connecting(const struct sockaddr *where, socklen_t size);

/* Closes a TCP connection with a reset, so that the other side does not take it for our end. */
void socket_reset(int socket);

bool socket_is_our_user(int local_socket);

#define SOCKET_DESCRIPTORS_MAX 253 /* the most that Linux passes in one message */

/* These are sendmsg() and recvmsg() on a local socket, for data with descriptors attached. The
 * second takes at most `*count` descriptors, and sets `*count` to the number that came. */
ssize_t socket_send_descriptors(int socket, const void *data, size_t bytes, const int *descriptors,
                                int count, int flags);
ssize_t socket_receive_descriptors(int socket, void *data, size_t bytes, int *descriptors,
                                   int *count, int flags);

/* Sets an option that only improves on the default, so a kernel may lack it. */
void socket_prefer(int socket, int level, int option, int value);

/* Makes a TCP connection prompt, and makes it fail after `timeout` of silence. */
void socket_tune(int tcp_socket, int64_t timeout);

/* True if the other machine has acknowledged nothing for `span`, although it was asked to. That of
 * a stopped process still answers. */
bool socket_is_silent(int tcp_socket, int64_t span);
