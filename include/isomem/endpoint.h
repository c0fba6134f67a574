/* Transfers between processes that share no job. <shmemx.h> includes this, and docs/endpoints.md
 * is its manual. None of these calls needs shmem_init().
 *
 * A call that returns int gives 0, or a negative errno whose reason shmemx_error_text() has. It
 * prints nothing. Any thread may make any call, but none may use a handle while it is released. */
#ifndef ISOMEM_ENDPOINT_H
#define ISOMEM_ENDPOINT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct shmemx_endpoint *shmemx_endpoint_t;
typedef struct shmemx_peer *shmemx_peer_t;
typedef struct shmemx_region *shmemx_region_t;
typedef struct shmemx_transfer *shmemx_transfer_t;

/* ---- Endpoints ---- */

/* The endpoint treats the processes of its own machine like those of any other. */
#define SHMEMX_ENDPOINT_NO_SHARED_MEMORY 1

/* Zero it, and then set what you need. */
typedef struct {
    /* The name or IP address of the interface at which other machines can connect. Without one,
     * here or in ISOMEM_NETWORK, the endpoint opens no port. It can still connect to others. */
    const char *interface;
    uint64_t flags; /* SHMEMX_ENDPOINT_ flags */
} shmemx_endpoint_attr_t;

/* Makes an endpoint, with a thread that serves its peers. `attr` may be NULL. */
int shmemx_endpoint_create(const shmemx_endpoint_attr_t *attr, shmemx_endpoint_t *endpoint);

/* Revokes the endpoint's regions, cancels its transfers and drops its peers, and releases the
 * handles of them all. It waits for no other process. NULL is ignored. */
void shmemx_endpoint_destroy(shmemx_endpoint_t endpoint);

/* Returns the bytes with which others connect, and writes their number to `bytes`. They hold a
 * secret, and last as long as the endpoint. */
const void *shmemx_endpoint_address(shmemx_endpoint_t endpoint, size_t *bytes);

/* Returns the random number by which notifications and descriptors name the endpoint. */
uint64_t shmemx_endpoint_id(shmemx_endpoint_t endpoint);

/* Connects to the endpoint that has this address, so that this one can read and write its regions.
 * With `transfer` NULL, it waits for the answer for up to ISOMEM_LINK_TIMEOUT, and gives no peer if
 * it fails. Otherwise the transfer ends with the answer, and the peer can be used at once.
 *
 * It fails with -EINVAL for a damaged address, -EHOSTUNREACH if that has no port for this machine,
 * and -ECONNREFUSED or -ESTALE if its endpoint no longer exists. */
int shmemx_endpoint_connect(shmemx_endpoint_t endpoint, const void *address, size_t bytes,
                            shmemx_peer_t *peer, shmemx_transfer_t *transfer);

#define SHMEMX_NOTIFICATION_MAX 4096

typedef struct {
    uint64_t sender; /* the id that the sending endpoint claims */
    size_t bytes;
    char data[SHMEMX_NOTIFICATION_MAX];
} shmemx_notification_t;

/* Takes the oldest notification from any sender, or gives -ETIME if none has come after `timeout`
 * seconds. A timeout of 0 means no limit, and with a negative one it does not wait. */
int shmemx_endpoint_receive(shmemx_endpoint_t endpoint, shmemx_notification_t *notification,
                            double timeout);

/* ---- Regions ---- */

/* Peers may also write the region, and apply atomics to it. */
#define SHMEMX_REGION_WRITABLE 1

/* Lets peers that have the region's descriptor read this memory, which may be a GPU's. It must stay
 * allocated until the region is revoked. Regions may overlap. Memory that is not mapped, or whose
 * first or last byte lacks the rights that `flags` asks for, gives -EFAULT. */
int shmemx_region_register(shmemx_endpoint_t endpoint, void *start, size_t bytes, uint64_t flags,
                           shmemx_region_t *region);

/* Returns the bytes with which a peer names the region, and writes their number to `bytes`. They
 * hold a secret, and last as long as the region's handle. */
const void *shmemx_region_descriptor(shmemx_region_t region, size_t *bytes);

typedef struct {
    uint64_t owner; /* the id of its endpoint */
    uint64_t bytes, flags;
} shmemx_region_info_t;

/* Says what a descriptor describes, without asking its owner. A damaged one gives -EINVAL. */
int shmemx_region_info(const void *descriptor, size_t bytes, shmemx_region_info_t *info);

/* Ends all access to the region, and releases its handle. Once this returns, no peer's write lands
 * in the memory, and no read succeeds with bytes that it holds from now on. Transfers that are cut
 * off fail with -ESTALE. Transfers that this process has started with the same memory go on until
 * they are cancelled. It waits for no other process. NULL is ignored. */
void shmemx_region_revoke(shmemx_region_t region);

/* ---- Peers ----
 *
 * The calls that start a transfer wait for its end if `transfer` is NULL. Otherwise they give a
 * handle, unless they fail. Transfers that are under way together take effect in any order. */

/* A row of an N x 3 array of 64-bit integers. */
typedef struct {
    uint64_t local_offset, remote_offset, bytes;
} shmemx_range_t;

/* What a read or a write moves. Zero it, and then set what you need. The local memory and the
 * ranges must stay as they are until the transfer is over; the rest is copied. */
typedef struct {
    void *local; /* any memory, also a GPU's; it need not be registered */
    size_t local_bytes;
    const void *descriptor;
    size_t descriptor_bytes;
    uint64_t offset; /* in the region, from which remote offsets count */
    /* With NULL, the one range is all of the local memory. */
    const shmemx_range_t *ranges;
    size_t range_count;
    /* The ranges are moved this many times, each time a stride further on. 0 counts as 1. */
    uint64_t repeats, local_stride, remote_stride;
    /* Unless this is NULL, the owner receives it after all the data has been moved. */
    const void *notification;
    size_t notification_bytes;
} shmemx_access_t;

/* Copy from the peer's region to local memory, and from local memory to the region. A range that
 * lies outside of either gives -ERANGE before anything moves. A write to a region that is not
 * writable gives -EACCES, and a descriptor that was revoked, or is not this peer's, gives -ESTALE.
 * Local memory whose start cannot be accessed gives -EFAULT, and from 64 KiB on so does its end.
 * If the peer dies, its transfers fail with -ECONNRESET, or -ETIMEDOUT if its machine is silent. */
int shmemx_peer_read(shmemx_peer_t peer, const shmemx_access_t *access,
                     shmemx_transfer_t *transfer);
int shmemx_peer_write(shmemx_peer_t peer, const shmemx_access_t *access,
                      shmemx_transfer_t *transfer);

typedef enum {
    SHMEMX_ATOMIC_FETCH,
    SHMEMX_ATOMIC_SWAP,
    SHMEMX_ATOMIC_COMPARE_SWAP,
    SHMEMX_ATOMIC_ADD,
    SHMEMX_ATOMIC_AND,
    SHMEMX_ATOMIC_OR,
    SHMEMX_ATOMIC_XOR
} shmemx_atomic_op_t;

typedef struct {
    const void *descriptor;
    size_t descriptor_bytes;
    uint64_t offset;
    size_t bytes; /* of the word: 4 or 8 */
    shmemx_atomic_op_t op;
    uint64_t value, expected; /* only a compare-swap expects a value */
} shmemx_atomic_t;

/* Applies an atomic to an aligned word of the region, and writes the word's old value to `fetched`,
 * unless that is NULL. It is also atomic towards the owner's own atomic instructions. All but a
 * fetch need a writable region. A region in GPU memory gives -ENOTSUP. */
int shmemx_peer_atomic(shmemx_peer_t peer, const shmemx_atomic_t *atomic, uint64_t *fetched,
                       shmemx_transfer_t *transfer);

/* Sends a notification without any data. Like one that a read or write carries, it gives -ENOBUFS
 * while the peer has 16 MiB of them that it has not received. */
int shmemx_peer_notify(shmemx_peer_t peer, const void *data, size_t bytes,
                       shmemx_transfer_t *transfer);

typedef struct {
    uint64_t id;      /* of its endpoint */
    const char *path; /* "shared memory", "tcp" or "rdma" */
} shmemx_peer_info_t;

/* Fills in `info`, and returns 0 or the error with which the peer was lost. */
int shmemx_peer_info(shmemx_peer_t peer, shmemx_peer_info_t *info);

/* Closes the connection, cancels its transfers, and releases the handle. A peer that was lost must
 * be dropped too. It waits for no other process. NULL is ignored. */
void shmemx_peer_drop(shmemx_peer_t peer);

/* ---- Transfers ----
 *
 * Once a transfer is over, in whatever way, the library no longer touches its local memory. One
 * that failed or was cancelled may have moved any part of its data. */

/* Returns -EINPROGRESS, or the result of a transfer that is over. */
int shmemx_transfer_test(shmemx_transfer_t transfer);

/* Returns the transfer's result. After `timeout` seconds it gives -ETIME, and the transfer goes on.
 * A timeout of 0 means no limit, and with a negative one it only looks. */
int shmemx_transfer_wait(shmemx_transfer_t transfer, double timeout);

/* Ends the transfer with -ECANCELED unless it is over, and returns its result. It needs nothing
 * of the other process, which may be stopped. What a write has already sent may still land, until
 * the owner revokes. */
int shmemx_transfer_cancel(shmemx_transfer_t transfer);

/* Cancels the transfer unless it is over, and releases its handle. NULL is ignored. */
void shmemx_transfer_free(shmemx_transfer_t transfer);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
