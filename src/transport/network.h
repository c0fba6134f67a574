/* Chooses how machines are joined: by our own TCP sockets, or through UCX. */
#pragma once

#include "transport/transport.h"

/* Collective over the job, and opens the same kind of transport on all PEs. After an error the
 * caller still closes the transport, unless that is NULL. */
int network_open(struct transport **transport, const struct transport_plan *plan);

/* Why this machine will not try UCX under these settings, or NULL if it will. */
const char *network_why_not_ucx(const struct settings *settings);

bool network_has_rdma_device(void);
