/* What the plugin's files share: UCX's context, and the workers on it.
 *
 *   device.c  configures and opens the context
 *   worker.c  workers, endpoints, and remote reads and writes
 *   ucx.c     the wire */
#pragma once

#include "transport/rdma_device.h"

#include <stdatomic.h>
#include <ucp/api/ucp.h>

struct device {
    struct rdma_device base;
    _Atomic int holders;
    int npes;
    ucp_context_h context;
    bool pins;     /* some transport on offer registers memory */
    bool emulates; /* for tests: UCX's imitation of remote reads and writes counts as real */
    char resources[WIRE_TEXT_MAX]; /* each as " TRANSPORT/DEVICE" */
};

struct ucx_worker {
    struct device *device;
    ucp_worker_h worker;
    const struct rdma_handlers *handlers; /* NULL while it closes */
    void *user;
    ucp_ep_h endpoints[];
};

/* What UCX keeps for us in each request. */
struct request {
    void *owner;
    int pe;
};

/* While this is above 0, what UCX logs on this thread is dropped, unless it is fatal or the user
 * has asked for more than warnings. It covers failures that we expect and handle. */
extern _Thread_local int ucx_quiet;

/* Returns NULL and fills in `why` if it fails. */
struct device *device_open(const struct wire_plan *plan, char why[WIRE_TEXT_MAX]);
void device_release(struct rdma_device *device);

/* True if the text names a transport that has remote reads and writes. */
bool names_rdma(const char *text);

ucs_status_t ucx_worker_create(struct device *device, const struct rdma_handlers *handlers,
                               void *user, struct ucx_worker **worker);
ucs_status_t ucx_worker_connect(struct ucx_worker *worker, int pe, const void *address);
void ucx_worker_disconnect(struct ucx_worker *worker);
void ucx_worker_close(struct ucx_worker *worker);

struct rdma_device *wire_hold_device(struct wire *wire);
extern const struct rdma_operations rdma_operations;
