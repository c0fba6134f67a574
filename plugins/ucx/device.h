/* What the plugin's files share: UCX's context, and the workers on it.
 *
 *   device.c  configures and opens the context
 *   events.c  finds out whether its transports can wake a thread
 *   worker.c  workers, endpoints, and remote reads and writes
 *   ucx.c     the wire */
#pragma once

#include "transport/rdma_device.h"

#include <stdatomic.h>
#include <ucp/api/ucp.h>

struct ucx_device {
    struct rdma_device base;
    _Atomic int holders;
    int npes;
    ucp_context_h context;
    bool pins;     /* some transport on offer registers memory */
    bool emulates; /* for tests: UCX's imitation of remote reads and writes counts as real */
    bool has_rdma, has_tcp;
    char resources[4096]; /* each as " TRANSPORT/DEVICE", and a last space */
};

struct ucx_worker {
    struct ucx_device *device;
    ucp_worker_h worker;
    const struct rdma_handlers *handlers; /* NULL while it closes */
    void *user;
    bool has_several_lanes; /* for reads and writes, towards some PE */
    ucp_ep_h endpoints[];
};

/* What UCX keeps for us in each request. */
struct ucx_request {
    void *owner;
    int pe;
};

/* While this is above 0, what UCX logs on this thread is dropped, unless it is fatal or the user
 * has asked for more than warnings. It covers failures that we expect and handle. */
extern _Thread_local int ucx_quiet;

/* Returns 0, or -errno and fills in `why`. */
int device_open(const struct wire_plan *plan, struct ucx_device **device, char why[WIRE_TEXT_MAX]);
void device_release(struct rdma_device *device);

/* False unless every transport in use is known to make a worker's descriptor readable. */
bool device_can_wake(const struct ucx_device *device);

/* Reports the loss of a PE, unless the worker is closing. */
void ucx_worker_lose(const struct ucx_worker *worker, int pe, ucs_status_t status);

/* True if the text names a transport that has remote reads and writes. */
bool names_rdma(const char *text);

ucs_status_t ucx_worker_create(struct ucx_device *device, const struct rdma_handlers *handlers,
                               void *user, struct ucx_worker **worker);
ucs_status_t ucx_worker_connect(struct ucx_worker *worker, int pe, const void *address);
void ucx_worker_disconnect(struct ucx_worker *worker);
void ucx_worker_close(struct ucx_worker *worker);

struct rdma_device *wire_hold_device(struct wire *wire);
extern const struct rdma_operations rdma_operations;
