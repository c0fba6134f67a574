/* What the UCX plugin offers for remote reads and writes. A device is the UCX context of a wire,
 * and the wire's worker is the passive end of every endpoint. The functions for a device are
 * thread-safe; one thread at a time calls those for a worker, its endpoints and their keys. */
#pragma once

#include "transport/wire.h"

#include <stdint.h>

#define RDMA_KEY_MAX 512
#define RDMA_ADDRESS_MAX 8000

struct rdma_device {
    char why_not[WIRE_TEXT_MAX]; /* empty if it can read and write remotely */
    bool lacks_locked_memory;    /* that is why not, and it has fallen back on TCP */
    /* What `ulimit -l` leaves for symmetric memory, and for local buffers that are in use. */
    size_t symmetric_most, local_most;
    size_t workers_most;
    size_t address_bytes;
    char address[RDMA_ADDRESS_MAX];
};

struct ucx_worker;

/* These run inside the worker's functions. */
struct rdma_handlers {
    void (*completed)(void *cookie);
    /* A remote access has failed, and will not complete. */
    void (*lost)(void *user, int pe, const char *why);
};

struct rdma_access {
    int pe;
    bool is_put;
    void *local;
    void *registration; /* of the local buffer; may be NULL */
    size_t bytes;
    uint64_t remote;
    void *key;
    void *cookie;
};

enum rdma_outcome { RDMA_COMPLETE, RDMA_STARTED, RDMA_REFUSED };

struct rdma_operations {
    /* The device outlives its wire until it is released. */
    struct rdma_device *(*hold)(struct wire *wire);
    void (*release)(struct rdma_device *device);

    /* Pins a range. Returns NULL, in silence, if it cannot. */
    void *(*register_memory)(struct rdma_device *device, void *address, size_t bytes);
    void (*deregister_memory)(struct rdma_device *device, void *registration);
    /* Returns the key's size, or 0. */
    size_t (*pack_key)(struct rdma_device *device, void *registration, char key[RDMA_KEY_MAX]);

    /* Returns NULL if it cannot. */
    struct ucx_worker *(*worker_open)(struct rdma_device *device,
                                      const struct rdma_handlers *handlers, void *user);
    /* Ends all that is under way, and calls no handler. Keys are destroyed afterwards. */
    void (*worker_disconnect)(struct ucx_worker *worker);
    void (*worker_close)(struct ucx_worker *worker);
    bool (*progress)(struct ucx_worker *worker);

    /* Returns false if only the peer's CPU could serve reads and writes. */
    bool (*connect)(struct ucx_worker *worker, int pe, const void *address);
    void *(*unpack_key)(struct ucx_worker *worker, int pe, const void *packed);
    void (*destroy_key)(void *key);

    /* An access completes when its local buffer is free, and a flush when the PE's card has taken
     * all earlier accesses. Its memory may not be written by then. A flush is never refused. */
    enum rdma_outcome (*access)(struct ucx_worker *worker, const struct rdma_access *access);
    enum rdma_outcome (*flush)(struct ucx_worker *worker, int pe, void *cookie);
    /* After a flush, makes the next read from the PE follow the writes that were flushed, whichever
     * cards they took. It may wait for the network, but not for the PE. */
    void (*fence)(struct ucx_worker *worker, int pe);
};
