#include "membership/spares.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

struct address spares_address(const char *launcher)
{
    char text[ADDRESS_TEXT_MAX];
    struct address address;
    snprintf(text, sizeof text, "%.100s-spares", launcher);
    address_parse(&address, text);
    return address;
}

int spares_connect(const char *launcher, int pe)
{
    struct address address = spares_address(launcher);
    struct resolved_address resolved;
    if (address.is_tcp || address_resolve(&address, &resolved))
        return -ENOENT;
    /* oshrun answers nobody while it is starting the PEs. */
    int64_t deadline = clock_deadline(pe < 0 ? CONNECT_TIME : 0);
    int socket = resolved_connect_local(&resolved, deadline);
    if (socket < 0)
        return socket;
    int status = socket_is_our_user(socket)
                     ? notice_greet(socket, "", (struct hub_hello){.pe = pe}, deadline)
                     : -EPERM;
    if (status)
        system_descriptor_close(socket);
    return status ?: socket;
}

static int receive(int socket, uint32_t type, struct notice *header, void *out, size_t bytes,
                   int64_t deadline)
{
    int status = notice_read(socket, header, sizeof *header, deadline);
    if (!status && (header->type != type || header->length != bytes))
        return -EPROTO;
    return status ?: notice_read(socket, out, bytes, deadline);
}

struct grant spares_ask(const char *launcher, int wanted, bool may_wait)
{
    struct grant grant = {.socket = wanted && *launcher ? spares_connect(launcher, -1) : -1};
    struct notice header = {NOTICE_WANTED, wanted, may_wait ? WANTED_MAY_WAIT : 0, 0};
    if (grant.socket >= 0 && !notice_send(grant.socket, header, NULL) &&
        !receive(grant.socket, NOTICE_GRANTED, &header, &grant.first, sizeof grant.first,
                 clock_deadline(CONNECT_TIME)))
        grant.count = header.value;
    return grant;
}

void spares_place(const struct grant *grant, const struct pe_assignment *placement)
{
    notice_send(grant->socket, (struct notice){NOTICE_PLACEMENT, .length = sizeof *placement},
                placement);
}

void spares_done(struct grant *grant)
{
    system_descriptor_close(grant->socket);
    *grant = (struct grant){.socket = -1};
}

bool spares_have_ended(const struct grant *grant)
{
    return poll(&(struct pollfd){grant->socket, POLLIN, 0}, 1, 0) > 0;
}

int spares_await_placement(int socket, const struct contact *own, struct pe_assignment *placement)
{
    struct notice header = {NOTICE_SPARE, .length = sizeof *own};
    int status =
        notice_send(socket, header, own)
            ?: receive(socket, NOTICE_PLACEMENT, &header, placement, sizeof *placement, NEVER);
    return status ? error_set(-status, "this spare has lost oshrun: %s", strerror(-status)) : 0;
}

/* The launcher must have heard this before it sees the process exit. */
void spares_resign(int socket)
{
    if (!notice_send(socket, (struct notice){.type = NOTICE_REFUSE}, NULL))
        poll(&(struct pollfd){socket, POLLIN, 0}, 1, CONNECT_TIME / MILLISECOND);
}
