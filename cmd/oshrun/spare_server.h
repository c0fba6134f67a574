/* Keeps spares waiting, and hands them to the survivors of a failed instance. The messages are in
 * membership/protocol.h. */
#pragma once

#include "base/platform.h"

#define SPARES_MAX 10000

struct spare_server;

struct spare_events {
    /* Starts the process of a spare. Returns false if it cannot. */
    bool (*start)(void *user, int spare);
    void (*placed)(void *user, int spare, int pe);
    void *user;
};

/* `launcher` is the address of the hub. Spares are numbered from 0 to below `most`, and their
 * processes call with that number plus `npes`. Returns 0, or -errno with an error text. */
int spare_server_open(struct spare_server **server, const char *launcher, int npes, int most,
                      struct spare_events events);

/* Call spare_server_serve() when this is readable, and after each exit of a spare. */
int spare_server_descriptor(const struct spare_server *server);
void spare_server_serve(struct spare_server *server);

/* True from its placement on, unless it has come back from a start that failed. */
bool spare_server_is_pe(const struct spare_server *server, int spare);

void spare_server_note_exit(struct spare_server *server, int spare);
