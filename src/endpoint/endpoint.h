/* An endpoint has two halves, each with a pump and a lock of its own. They share only the card,
 * and what is known of the program's memory.
 *
 *   server.h  the owner's half: regions, and the sessions of those who have connected
 *   client.h  the initiator's half: peers, transfers, and the pieces in which those travel
 *
 * Only the process whose memory is written makes the copy, and it holds its half's lock meanwhile.
 * Revoking and cancelling take that lock, so they are final even if the other process is stopped.
 */
#pragma once

#include "base/cancel.h"
#include "endpoint/client.h"
#include "endpoint/probe.h"
#include "endpoint/server.h"

struct shmemx_endpoint {
    struct endpoint_address address;
    unsigned forks; /* how many the process had behind it */
    int64_t link_timeout;
    const struct card_operations *cards;
    struct card *card; /* NULL without RDMA */
    struct known_memory known;
    _Alignas(CACHE_PAIR) struct server server;
    _Alignas(CACHE_PAIR) struct client client;
};

static inline struct shmemx_endpoint *endpoint_of_server(struct server *server)
{
    return CONTAINER_OF(server, struct shmemx_endpoint, server);
}

static inline struct shmemx_endpoint *endpoint_of_client(struct client *client)
{
    return CONTAINER_OF(client, struct shmemx_endpoint, client);
}

/* Returns 0, or -errno with an error text for a null handle, or one that a child has inherited. */
int endpoint_check(const struct shmemx_endpoint *endpoint);

/* Turns a timeout of the interface into a deadline. Returns 0, or -EINVAL with an error text. */
int endpoint_deadline(double timeout, int64_t *deadline);
