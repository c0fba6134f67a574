#include "boot/socket.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/in6.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

static int socket_open(int family)
{
    return system_descriptor_own(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

static int socket_fail(int descriptor, int code)
{
    system_descriptor_close(descriptor);
    return -code;
}

union control_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(SOCKET_DESCRIPTORS_MAX * sizeof(int))];
};

ssize_t socket_send_descriptors(int socket, const void *data, size_t bytes, const int *descriptors,
                                int count, int flags)
{
    union control_message control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, bytes}, .msg_iovlen = 1};
    if (count) {
        size_t length = (size_t)count * sizeof(int);
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), descriptors, length);
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(length);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL));
}

ssize_t socket_receive_descriptors(int socket, void *data, size_t bytes, int *descriptors,
                                   int *count, int flags)
{
    union control_message control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){data, bytes},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN((size_t)*count * sizeof(int))};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
    size_t length =
        control.header.cmsg_type == SCM_RIGHTS ? control.header.cmsg_len - CMSG_LEN(0) : 0;
    if (length)
        memcpy(descriptors, CMSG_DATA(&control.header), length);
    *count = (int)(length / sizeof(int));
    return got;
}

void socket_prefer(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

/* ---- Listening ---- */

int socket_listen(const struct sockaddr *where, socklen_t size)
{
    int listener = socket_open(where->sa_family);
    if (listener < 0)
        return -errno;
    socket_prefer(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (where->sa_family == AF_INET6)
        socket_prefer(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(listener, where, size) || listen(listener, SOMAXCONN))
        return socket_fail(listener, errno);
    return listener;
}

int socket_listen_ip(union ip_address where, int port)
{
    where = ip_with_port(where, port);
    if (ip_is_known(&where))
        return socket_listen(&where.any, ip_size(&where));
    /* IPv6 takes IPv4 too, where the kernel has both. */
    where.any.sa_family = AF_INET6;
    int listener = socket_listen(&where.any, ip_size(&where));
    where.any.sa_family = AF_INET;
    return listener == -EAFNOSUPPORT ? socket_listen(&where.any, ip_size(&where)) : listener;
}

int socket_listen_in_range(union ip_address *where, struct port_range ports)
{
    /* The PEs of a machine begin at different ports, so that few tries fail. */
    int count = ports.last - ports.first + 1, listener = -EADDRINUSE;
    for (int i = 0, start = getpid(); i < count && listener == -EADDRINUSE; i++)
        listener = socket_listen_ip(*where, ports.first + (start + i) % count);
    if (listener == -EADDRINUSE && ports.first)
        return error_set(EADDRINUSE,
                         "all ports from %d to %d are in use; give ISOMEM_PORTS a range with "
                         "three for each PE of a machine",
                         ports.first, ports.last);
    if (listener < 0)
        return error_set(-listener, "cannot listen for other PEs at %s: %s; check %s",
                         ip_is_known(where) ? ip_text(where).text : "any address",
                         strerror(-listener),
                         listener == -EACCES ? "ISOMEM_PORTS" : "that the interface is up");
    union ip_address bound = ip_of_socket(listener);
    if (!ip_port(&bound))
        return socket_fail(listener, -error_set_errno("cannot learn a socket's port"));
    *where = ip_with_port(*where, ip_port(&bound));
    return listener;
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

/* ---- Connecting ---- */

int socket_start_connecting(const struct sockaddr *where, socklen_t size)
{
    int connection = socket_open(where->sa_family);
    if (connection < 0)
        return -errno;
    /* Our end becomes the job's address, which must outlast IPv6's temporary ones. */
    if (where->sa_family == AF_INET6)
        socket_prefer(connection, IPPROTO_IPV6, IPV6_ADDR_PREFERENCES, IPV6_PREFER_SRC_PUBLIC);
    return connect(connection, where, size) && errno != EINPROGRESS ? socket_fail(connection, errno)
                                                                    : connection;
}

int socket_connect(const struct sockaddr *where, socklen_t size, int64_t deadline)
{
    int connection;
    /* A local listener whose queue is full says so at once. */
    while ((connection = socket_start_connecting(where, size)) == -EAGAIN && clock_now() < deadline)
        clock_sleep(MILLISECOND);
    if (connection < 0)
        return connection;
    struct pollfd source = {connection, POLLOUT, 0};
    int ready = TEMP_FAILURE_RETRY(poll(&source, 1, clock_poll_timeout(deadline)));
    int code = ETIMEDOUT;
    if (ready < 0 ||
        (ready && getsockopt(connection, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code})) ||
        fcntl(connection, F_SETFL, 0))
        code = errno;
    return code ? socket_fail(connection, code) : connection;
}

void socket_reset(int socket)
{
    if (socket >= 0 && system_descriptor_is_ours(socket))
        setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    system_descriptor_close(socket);
}

void socket_tune(int tcp_socket, int64_t timeout)
{
    socket_prefer(tcp_socket, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!timeout)
        return;
    /* The kernel sends and answers these probes, so a stopped or busy PE is not taken for lost. */
    int every = (int)size_min((size_t)(timeout / SECOND / 8 + 1), 60);
    socket_prefer(tcp_socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    socket_prefer(tcp_socket, IPPROTO_TCP, TCP_KEEPIDLE, every);
    socket_prefer(tcp_socket, IPPROTO_TCP, TCP_KEEPINTVL, every);
    socket_prefer(tcp_socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
                  (int)size_min((size_t)(timeout / MILLISECOND), INT_MAX));
}

bool socket_is_silent(int tcp_socket, int64_t span)
{
    struct tcp_info info = {0};
    getsockopt(tcp_socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    /* The latest try may simply not have been answered yet. */
    return (info.tcpi_retransmits > 1 || info.tcpi_probes > 1) &&
           info.tcpi_last_ack_recv * MILLISECOND >= span;
}
