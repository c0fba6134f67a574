/* The calls that start a transfer. They check all that they can before anything moves. */
#include "base/error.h"
#include "endpoint/endpoint.h"

#include <inttypes.h>

/* From this size on, a second system call adds little to a transfer. */
#define PROBE_ENDS_FROM (64 * KIB)

static int check_call(const struct shmemx_peer *peer, const void *what, shmemx_transfer_t *handle)
{
    if (handle)
        *handle = NULL;
    if (!peer || !what)
        return error_set(EINVAL, "%s is a null pointer", peer ? "the request" : "the peer");
    return endpoint_check(endpoint_of_client(peer->client));
}

static int check_region(const struct shmemx_peer *peer, const void *data, size_t bytes, bool writes,
                        struct descriptor *region)
{
    int status = descriptor_parse(data, bytes, region);
    if (status)
        return status;
    if (region->owner != peer->id)
        return error_set(ESTALE,
                         "the descriptor is stale: it is of the endpoint %016" PRIx64 ", and the "
                         "peer is %016" PRIx64 "; if the owner has started anew, get a new one",
                         region->owner, peer->id);
    if (writes && !(region->flags & SHMEMX_REGION_WRITABLE))
        return error_set(EACCES, "the region is registered only for reading; its owner must "
                                 "register it as writable");
    return 0;
}

static int check_notification(const void *data, size_t bytes)
{
    if (bytes > SHMEMX_NOTIFICATION_MAX)
        return error_set(EMSGSIZE,
                         "the notification has %zu bytes, and the limit is %d; write the data to "
                         "a region",
                         bytes, SHMEMX_NOTIFICATION_MAX);
    return bytes && !data ? error_set(EINVAL, "the notification is a null pointer") : 0;
}

static uint64_t add_saturating(uint64_t a, uint64_t b) { return a + b < a ? UINT64_MAX : a + b; }

static int refuse_range(size_t index, uint64_t offset, uint64_t bytes, const char *what,
                        uint64_t room)
{
    /* Signed, because a huge number was most likely a negative one. */
    return error_set(ERANGE,
                     "range %zu reaches outside of the %s: it has %" PRId64 " bytes at offset "
                     "%" PRId64 ", and the %s has %" PRIu64,
                     index, what, (int64_t)bytes, (int64_t)offset, what, room);
}

static int check_local(struct shmemx_peer *peer, struct shmemx_transfer *model, char *start,
                       size_t bytes)
{
    struct known_memory *known = &endpoint_of_client(peer->client)->known;
    bool writes = model->kind == REQUEST_READ;
    if (known_memory_has(known, start, bytes, writes, &model->gpu))
        return 0;
    return probe_memory(start, bytes, writes,
                        model->bytes >= PROBE_ENDS_FROM ? PROBE_ENDS : PROBE_START, &model->gpu);
}

/* Checks the ranges and the local memory that they span, and notes their size and its GPU. Strides
 * are never negative, so the last repeat reaches furthest. */
static int check_ranges(struct shmemx_peer *peer, struct shmemx_transfer *model)
{
    const shmemx_access_t *access = &model->access;
    uint64_t region_bytes = model->region.bytes;
    uint64_t local_shift = size_multiply(access->repeats - 1, access->local_stride);
    uint64_t remote_shift =
        add_saturating(size_multiply(access->repeats - 1, access->remote_stride), access->offset);
    uint64_t sum = 0, first = UINT64_MAX, end = 0;
    for (size_t i = 0; i < access->range_count; i++) {
        shmemx_range_t range = access->ranges[i];
        uint64_t local = add_saturating(range.local_offset, local_shift);
        uint64_t remote = add_saturating(range.remote_offset, remote_shift);
        if (UNLIKELY(!range_fits(local, range.bytes, access->local_bytes)))
            return refuse_range(i, local, range.bytes, "local memory", access->local_bytes);
        if (UNLIKELY(!range_fits(remote, range.bytes, region_bytes)))
            return refuse_range(i, remote, range.bytes, "region", region_bytes);
        sum = add_saturating(sum, range.bytes);
        if (range.bytes) {
            first = size_min(first, range.local_offset);
            end = size_max(end, local + range.bytes);
        }
    }
    if ((model->bytes = size_multiply(sum, access->repeats)) > PTRDIFF_MAX)
        return error_set(ERANGE, "the ranges have more than 2^63 bytes; check the repeats");
    return sum ? check_local(peer, model, (char *)access->local + first, end - first) : 0;
}

static int start(struct shmemx_peer *peer, const struct shmemx_transfer *model,
                 shmemx_transfer_t *handle)
{
    struct pump *pump = &peer->client->pump;
    pump_lock(pump);
    int status = peer->status;
    struct shmemx_transfer *transfer = status ? NULL : transfer_add(peer, model);
    if (status)
        error_set(-status, "%s", peer->reason ?: "the peer is lost");
    pump_unlock(pump);
    return status ?: transfer_hand_out(transfer, handle, NEVER);
}

static int move(struct shmemx_peer *peer, enum request_kind kind, const shmemx_access_t *given,
                shmemx_transfer_t *handle)
{
    DEFER_CANCELLATION;
    int status = check_call(peer, given, handle);
    if (status)
        return status;
    struct shmemx_transfer model = {
        .kind = kind, .access = *given, .gpu = NO_GPU, .only_range.bytes = given->local_bytes};
    shmemx_access_t *access = &model.access;
    if (!access->local && access->local_bytes)
        return error_set(EINVAL, "the local memory is a null pointer");
    if (!access->ranges && access->range_count)
        return error_set(EINVAL, "the %zu ranges are a null pointer", access->range_count);
    if (!access->ranges) {
        access->ranges = &model.only_range;
        access->range_count = 1;
    }
    access->repeats += !access->repeats;
    return check_region(peer, access->descriptor, access->descriptor_bytes, kind == REQUEST_WRITE,
                        &model.region)
               ?: check_notification(access->notification, access->notification_bytes)
               ?: check_ranges(peer, &model)
               ?: start(peer, &model, handle);
}

int shmemx_peer_read(shmemx_peer_t peer, const shmemx_access_t *access, shmemx_transfer_t *transfer)
{
    return move(peer, REQUEST_READ, access, transfer);
}

int shmemx_peer_write(shmemx_peer_t peer, const shmemx_access_t *access,
                      shmemx_transfer_t *transfer)
{
    return move(peer, REQUEST_WRITE, access, transfer);
}

int shmemx_peer_atomic(shmemx_peer_t peer, const shmemx_atomic_t *atomic, uint64_t *fetched,
                       shmemx_transfer_t *transfer)
{
    DEFER_CANCELLATION;
    static const enum atomic_kind kinds[] = {[SHMEMX_ATOMIC_FETCH] = ATOMIC_FETCH,
                                             [SHMEMX_ATOMIC_SWAP] = ATOMIC_SWAP,
                                             [SHMEMX_ATOMIC_COMPARE_SWAP] = ATOMIC_COMPARE_SWAP,
                                             [SHMEMX_ATOMIC_ADD] = ATOMIC_ADD,
                                             [SHMEMX_ATOMIC_AND] = ATOMIC_AND,
                                             [SHMEMX_ATOMIC_OR] = ATOMIC_OR,
                                             [SHMEMX_ATOMIC_XOR] = ATOMIC_XOR};
    int status = check_call(peer, atomic, transfer);
    if (status)
        return status;
    if ((size_t)atomic->op >= COUNT_OF(kinds))
        return error_set(EINVAL, "%d is no SHMEMX_ATOMIC_ operation", (int)atomic->op);
    if (atomic->bytes != 4 && atomic->bytes != 8)
        return error_set(EINVAL, "an atomic's word has 4 or 8 bytes, and not %zu", atomic->bytes);
    struct shmemx_transfer model = {
        .kind = REQUEST_ATOMIC,
        .word = {atomic->offset,
                 {kinds[atomic->op], (uint32_t)atomic->bytes, atomic->value, atomic->expected}}};
    model.fetched = fetched;
    if ((status = check_region(peer, atomic->descriptor, atomic->descriptor_bytes,
                               atomic->op != SHMEMX_ATOMIC_FETCH, &model.region)))
        return status;
    if (!range_fits(atomic->offset, atomic->bytes, model.region.bytes))
        return refuse_range(0, atomic->offset, atomic->bytes, "region", model.region.bytes);
    return start(peer, &model, transfer);
}

int shmemx_peer_notify(shmemx_peer_t peer, const void *data, size_t bytes,
                       shmemx_transfer_t *transfer)
{
    DEFER_CANCELLATION;
    struct shmemx_transfer model = {
        .kind = REQUEST_NOTIFY,
        .access = {.notification = data ?: "", .notification_bytes = bytes}};
    return check_call(peer, &model, transfer)
               ?: check_notification(data, bytes) ?: start(peer, &model, transfer);
}
