/* A listener at a port that the system chooses, and all that another PE needs to reach it. No host
 * name is involved, since a name may resolve differently on each machine. */
#pragma once

#include "boot/listener.h"

#include <netinet/in.h>

/* Plain bytes, which may be sent to other PEs. */
struct contact {
    uint64_t machine, token; /* the token names the local socket */
    char key[SECRET_TEXT_MAX];
    uint16_t port, count;
    struct in6_addr addresses[12]; /* of the machine's interfaces; IPv4 ones are mapped */
};

/* Without `tcp`, only this machine can connect. */
int contact_listen(struct listener **listener, struct contact *contact, bool tcp,
                   int64_t link_timeout);

/* Connects and greets. Returns the socket, or -errno with no error text. */
int contact_connect(const struct contact *contact, struct hello hello, int64_t link_timeout,
                    int64_t deadline);
