/* A listener at a port of our choice, and all that another PE needs to reach it. No host name is
 * involved, since a name may resolve differently on each machine. */
#pragma once

#include "boot/bootstrap.h"
#include "boot/listener.h"

/* Plain bytes, which may be sent to other PEs. */
struct contact {
    uint64_t machine, token; /* the token names the local socket */
    char key[SECRET_TEXT_MAX];
    uint32_t count;
    union ip_address addresses[12];
};

/* Listens at the plan's own address. If that is loopback, only this machine can connect. If it is
 * unknown, the listener takes every interface, or the one that ISOMEM_NETWORK names. */
int contact_listen(struct listener **listener, struct contact *contact,
                   const struct bootstrap_plan *plan);

/* Adds this machine's addresses to a contact that nobody will call, for contact_prefer_shared(). */
int contact_add_addresses(struct contact *contact);

/* Moves to the front the addresses whose networks the most of `others` are on too. The address at
 * which two PEs meet carries their data, so all other machines must reach it. */
int contact_prefer_shared(struct contact *contact, const struct contact *others, int count);

/* Connects and greets. Returns the socket, or -errno with a text that names the addresses tried. */
int contact_connect(const struct contact *contact, const struct bootstrap_plan *plan,
                    int64_t deadline);

/* The same, but another machine is tried again until the deadline, since a refusal or a reset may
 * pass. It gives up early if the start fails meanwhile. */
int contact_reach(const struct contact *contact, const struct bootstrap_plan *plan,
                  struct bootstrap *bootstrap, int64_t deadline);

/* Greets on a connection of the caller's, and closes that if it fails. Returns the socket, or
 * -errno with no error text. An error in place of the socket is passed through. */
int contact_greet(const struct contact *contact, int socket, const struct bootstrap_plan *plan,
                  int64_t deadline);
