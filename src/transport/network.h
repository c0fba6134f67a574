/* Chooses how packets travel: over plain TCP sockets, or through UCX. */
#pragma once

#include "transport/transport.h"

#include <netinet/in.h>

/* Collective over the job, and gives all PEs the same answer. */
int network_choose(const struct transport_plan *plan, bool *uses_ucx);

/* Why this machine needs UCX under these settings, or NULL if plain TCP serves it. */
const char *network_need_for_ucx(const struct settings *settings, bool loopback);

/* The address at which plain TCP listens. `interface` is a name, or empty for the first that may
 * lead to other machines. */
int network_address(const char *interface, bool loopback, struct in_addr *address);
