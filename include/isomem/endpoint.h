/** Endpoints carry transfers between processes that share no job, so none of their calls needs
 * shmem_init(). <shmemx.h> includes them, and docs/endpoints.md is their manual.
 *
 * A call that fails prints nothing, and shmemx_error_text() has its reason. Any thread may make any
 * call, but none may use a handle while it is released.
 * @file */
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

/** @defgroup endpoints Endpoints
 * @copydetails endpoint.h */

/** The endpoint treats the processes of its own machine like those of any other.
 * @ingroup shmemx_endpoint_create */
#define SHMEMX_ENDPOINT_NO_SHARED_MEMORY 1

/** @brief The options of an endpoint.
 *
 * Zero it, and then set what you need.
 * @ingroup shmemx_endpoint_create */
typedef struct {
    /** The name or IP address of the interface at which other machines can connect. Without one,
     * here or in ISOMEM_NETWORK, the endpoint opens no port. It can still connect to others. */
    const char *interface;
    /** 0, or SHMEMX_ENDPOINT_NO_SHARED_MEMORY. */
    uint64_t flags;
} shmemx_endpoint_attr_t;

/** @defgroup shmemx_endpoint_create Makes and frees an endpoint
 *
 * shmemx_endpoint_create() makes an endpoint, with a thread that serves its peers, and sets
 * `*endpoint`. `attr` may be NULL. Its only flag is SHMEMX_ENDPOINT_NO_SHARED_MEMORY.
 *
 * shmemx_endpoint_destroy() revokes the endpoint's regions, cancels its transfers and drops its
 * peers, and releases the handles of them all. It waits for no other process, and ignores NULL.
 *
 * @return 0, or a negative errno.
 * @topic{endpoints}
 * @{ */
int shmemx_endpoint_create(const shmemx_endpoint_attr_t *attr, shmemx_endpoint_t *endpoint);
void shmemx_endpoint_destroy(shmemx_endpoint_t endpoint);
/** @} */

/** @defgroup shmemx_endpoint_address Gives the address with which others connect to an endpoint
 *
 * The program carries the address to the processes that will call shmemx_endpoint_connect(). It
 * holds a secret, and lasts as long as `endpoint`.
 *
 * @return A pointer to the address, and writes its length to `*bytes`.
 * @topic{endpoints}
 * @{ */
const void *shmemx_endpoint_address(shmemx_endpoint_t endpoint, size_t *bytes);
/** @} */

/** @defgroup shmemx_endpoint_id Gives the number of an endpoint
 *
 * Notifications and descriptors name their endpoint by this number, which is chosen at random.
 *
 * @return The number of `endpoint`.
 * @topic{endpoints}
 * @{ */
uint64_t shmemx_endpoint_id(shmemx_endpoint_t endpoint);
/** @} */

/** @defgroup shmemx_endpoint_connect Connects to another endpoint
 *
 * The call connects `endpoint` to the one whose `address` of `bytes` bytes is given, and sets
 * `*peer`, through which its regions can be read and written. With `transfer` NULL, it waits for
 * the answer for up to ISOMEM_LINK_TIMEOUT, and gives no peer if it fails. Otherwise `*transfer`
 * ends with the answer, and the peer can be used at once.
 *
 * @return 0, or a negative errno: -EINVAL for a damaged address, -EHOSTUNREACH if that has no port
 * for this machine, and -ECONNREFUSED or -ESTALE if its endpoint no longer exists.
 * @topic{endpoints}
 * @{ */
int shmemx_endpoint_connect(shmemx_endpoint_t endpoint, const void *address, size_t bytes,
                            shmemx_peer_t *peer, shmemx_transfer_t *transfer);
/** @} */

/** The longest notification, in bytes.
 * @ingroup shmemx_peer_notify */
#define SHMEMX_NOTIFICATION_MAX 4096

/** @brief A notification that a peer has sent.
 * @ingroup shmemx_endpoint_receive */
typedef struct {
    uint64_t sender;                    /**< The id that the sending endpoint claims to have. */
    size_t bytes;                       /**< The length of the notification. */
    char data[SHMEMX_NOTIFICATION_MAX]; /**< The notification itself. */
} shmemx_notification_t;

/** @defgroup shmemx_endpoint_receive Takes a notification that a peer has sent
 *
 * The call moves the oldest notification of `endpoint`, from any sender, into `*notification`. It
 * waits for one for up to `timeout` seconds. A timeout of 0 means no limit, and with a negative one
 * it does not wait.
 *
 * @return 0, or a negative errno, which is -ETIME if none has come.
 * @topic{endpoints}
 * @{ */
int shmemx_endpoint_receive(shmemx_endpoint_t endpoint, shmemx_notification_t *notification,
                            double timeout);
/** @} */

/** @defgroup regions Regions
 * @copydetails endpoint.h */

/** Peers may also write the region, and apply atomics to it.
 * @ingroup shmemx_region_register */
#define SHMEMX_REGION_WRITABLE 1

/** @defgroup shmemx_region_register Opens a range of memory to the peers of an endpoint
 *
 * Peers that have the descriptor of the new `*region` can read the `bytes` at `start`, which may be
 * a GPU's memory. With SHMEMX_REGION_WRITABLE in `flags`, they can also write it. The memory must
 * stay allocated until the region is revoked. Regions may overlap.
 *
 * @return 0, or a negative errno. Memory that is not mapped, or whose first or last byte lacks the
 * rights that `flags` asks for, gives -EFAULT.
 * @topic{regions}
 * @{ */
int shmemx_region_register(shmemx_endpoint_t endpoint, void *start, size_t bytes, uint64_t flags,
                           shmemx_region_t *region);
/** @} */

/** @defgroup shmemx_region_descriptor Gives the descriptor with which a peer names a region
 *
 * The program carries the descriptor to the peers that may use `region`. It holds a secret, and
 * lasts as long as the region's handle.
 *
 * @return A pointer to the descriptor, and writes its length to `*bytes`.
 * @topic{regions}
 * @{ */
const void *shmemx_region_descriptor(shmemx_region_t region, size_t *bytes);
/** @} */

/** @brief What a region's descriptor describes.
 * @ingroup shmemx_region_info */
typedef struct {
    uint64_t owner; /**< The id of the region's endpoint. */
    uint64_t bytes; /**< The size of the region. */
    uint64_t flags; /**< SHMEMX_REGION_WRITABLE if peers may write the region, and otherwise 0. */
} shmemx_region_info_t;

/** @defgroup shmemx_region_info Says what a descriptor describes
 *
 * The call fills in `*info` from the `descriptor` of `bytes` bytes, without asking the region's
 * owner.
 *
 * @return 0, or -EINVAL if the descriptor is damaged.
 * @topic{regions}
 * @{ */
int shmemx_region_info(const void *descriptor, size_t bytes, shmemx_region_info_t *info);
/** @} */

/** @defgroup shmemx_region_revoke Ends all access to a region, and releases its handle
 *
 * Once this returns, no peer's write lands in the memory of `region`, and no read succeeds with
 * bytes that it holds from now on. Transfers that are cut off fail with -ESTALE. Transfers that
 * this process has started with the same memory go on until they are cancelled. The call waits for
 * no other process, and ignores NULL.
 * @topic{regions}
 * @{ */
void shmemx_region_revoke(shmemx_region_t region);
/** @} */

/** @defgroup peers Peers
 *
 * The calls that start a transfer wait for its end if `transfer` is NULL. Otherwise they give a
 * handle, unless they fail. Transfers that are under way together take effect in any order.
 *
 * @copydetails endpoint.h */

/** @brief One range of a transfer.
 *
 * It is laid out as a row of an N x 3 array of 64-bit integers.
 * @ingroup shmemx_peer_read */
typedef struct {
    /** Where the range starts in the local memory, in bytes. */
    uint64_t local_offset;
    /** Where it starts in the region, in bytes from the access's `offset`. */
    uint64_t remote_offset;
    /** The length of the range. */
    uint64_t bytes;
} shmemx_range_t;

/** @brief What a read or a write moves.
 *
 * Zero it, and then set what you need. The local memory and the ranges must stay as they are until
 * the transfer is over; the rest is copied.
 * @ingroup shmemx_peer_read */
typedef struct {
    /** The caller's memory, which may be a GPU's. It need not be registered. */
    void *local;
    /** The size of the local memory. */
    size_t local_bytes;
    /** The descriptor of the peer's region, from its shmemx_region_descriptor(). */
    const void *descriptor;
    /** The length of the descriptor. */
    size_t descriptor_bytes;
    /** The place in the region, in bytes, from which the ranges' remote offsets count. */
    uint64_t offset;
    /** The ranges to move. With NULL, the one range is all of the local memory. */
    const shmemx_range_t *ranges;
    /** The number of ranges. */
    size_t range_count;
    /** The ranges are moved this many times, each time a stride further on. 0 counts as 1. */
    uint64_t repeats;
    /** The bytes from one repeat to the next in the local memory. */
    uint64_t local_stride;
    /** The bytes from one repeat to the next in the region. */
    uint64_t remote_stride;
    /** Unless this is NULL, the region's owner receives it after all the data has been moved. */
    const void *notification;
    /** The length of the notification, at most SHMEMX_NOTIFICATION_MAX. */
    size_t notification_bytes;
} shmemx_access_t;

/** @defgroup shmemx_peer_read Copies data from or to a peer's region
 *
 * shmemx_peer_read() copies from a region of `peer` to local memory, and shmemx_peer_write() from
 * local memory to the region. `access` names the region, the local memory and the ranges to move.
 *
 * @return 0, or a negative errno:
 *
 * - -ERANGE if a range lies outside of the region or the local memory. Nothing has moved.
 * - -EACCES for a write to a region that is not writable.
 * - -ESTALE for a descriptor that was revoked, or is not this peer's.
 * - -EFAULT if the start of the local memory cannot be accessed, or from 64 KiB on, its end.
 * - -ECONNRESET if the peer has died, or -ETIMEDOUT if its machine is silent.
 * @topic{peers}
 * @{ */
int shmemx_peer_read(shmemx_peer_t peer, const shmemx_access_t *access,
                     shmemx_transfer_t *transfer);
int shmemx_peer_write(shmemx_peer_t peer, const shmemx_access_t *access,
                      shmemx_transfer_t *transfer);
/** @} */

/** @ingroup shmemx_peer_atomic */
typedef enum {
    SHMEMX_ATOMIC_FETCH,
    SHMEMX_ATOMIC_SWAP,
    SHMEMX_ATOMIC_COMPARE_SWAP,
    SHMEMX_ATOMIC_ADD,
    SHMEMX_ATOMIC_AND,
    SHMEMX_ATOMIC_OR,
    SHMEMX_ATOMIC_XOR
} shmemx_atomic_op_t;

/** @brief An atomic on a word of a peer's region.
 * @ingroup shmemx_peer_atomic */
typedef struct {
    const void *descriptor;  /**< The descriptor of the peer's region. */
    size_t descriptor_bytes; /**< The length of the descriptor. */
    uint64_t offset;         /**< The place of the word in the region, in bytes. */
    size_t bytes;            /**< The size of the word, which is 4 or 8. */
    shmemx_atomic_op_t op;   /**< The operation, as listed with shmemx_peer_atomic(). */
    uint64_t value;          /**< The value to store in the word, or to combine it with. */
    uint64_t expected;       /**< A compare-swap stores only if the word has this value. */
} shmemx_atomic_t;

/** @defgroup shmemx_peer_atomic Applies an atomic to a word of a peer's region
 *
 * `atomic` names an aligned word in a region of `peer`, and the operation. Unless `fetched` is
 * NULL, it gets the word's old value. The operation is also atomic towards the owner's own atomic
 * instructions. All but a fetch need a writable region.
 *
 * @return 0, or a negative errno as shmemx_peer_write() does. A region in GPU memory gives
 * -ENOTSUP.
 * @topic{peers}
 * @{ */
int shmemx_peer_atomic(shmemx_peer_t peer, const shmemx_atomic_t *atomic, uint64_t *fetched,
                       shmemx_transfer_t *transfer);
/** @} */

/** @defgroup shmemx_peer_notify Sends a notification to a peer
 *
 * The notification is the `bytes` at `data`, at most SHMEMX_NOTIFICATION_MAX. `peer` takes it with
 * shmemx_endpoint_receive().
 *
 * @return 0, or a negative errno. Like a read or write that carries a notification, it gives
 * -ENOBUFS while the peer has 16 MiB of them that it has not received.
 * @topic{peers}
 * @{ */
int shmemx_peer_notify(shmemx_peer_t peer, const void *data, size_t bytes,
                       shmemx_transfer_t *transfer);
/** @} */

/** @brief The connection to a peer.
 * @ingroup shmemx_peer_info */
typedef struct {
    uint64_t id;      /**< The id of the peer's endpoint. */
    const char *path; /**< How the data travels: by `shared memory`, `tcp` or `rdma`. */
} shmemx_peer_info_t;

/** @defgroup shmemx_peer_info Describes the connection to a peer
 *
 * The call fills in `*info` for `peer`, and does not communicate.
 *
 * @return 0, or the negative errno with which the peer was lost.
 * @topic{endpoints}
 * @{ */
int shmemx_peer_info(shmemx_peer_t peer, shmemx_peer_info_t *info);
/** @} */

/** @defgroup shmemx_peer_drop Closes the connection to a peer
 *
 * The call cancels the transfers of `peer`, and releases its handle. A peer that was lost must be
 * dropped too. The call waits for no other process, and ignores NULL.
 * @topic{endpoints}
 * @{ */
void shmemx_peer_drop(shmemx_peer_t peer);
/** @} */

/** @defgroup endpoint_transfers Transfers
 *
 * Once a transfer is over, in whatever way, the library no longer touches its local memory. One
 * that failed or was cancelled may have moved any part of its data.
 *
 * @copydetails endpoint.h */

/** @defgroup shmemx_transfer_test Finds out whether a transfer is over, or waits for it
 *
 * shmemx_transfer_test() does not wait. shmemx_transfer_wait() waits for up to `timeout` seconds. A
 * timeout of 0 means no limit, and with a negative one it only looks. Neither call releases
 * `transfer`.
 *
 * @return The result of a transfer that is over, which is 0 or a negative errno. While the transfer
 * goes on, the test gives -EINPROGRESS and the wait -ETIME.
 * @topic{endpoint_transfers}
 * @{ */
int shmemx_transfer_test(shmemx_transfer_t transfer);
int shmemx_transfer_wait(shmemx_transfer_t transfer, double timeout);
/** @} */

/** @defgroup shmemx_transfer_cancel Cancels a transfer, and releases its handle
 *
 * shmemx_transfer_cancel() ends `transfer` unless it is over. It needs nothing of the other
 * process, which may be stopped. What a write has already sent may still land, until the owner
 * revokes the region. shmemx_transfer_free() cancels likewise, and also releases the handle. It
 * ignores NULL.
 *
 * @return -ECANCELED, or the result of a transfer that was over already.
 * @topic{endpoint_transfers}
 * @{ */
int shmemx_transfer_cancel(shmemx_transfer_t transfer);
void shmemx_transfer_free(shmemx_transfer_t transfer);
/** @} */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
