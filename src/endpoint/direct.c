/* Reads a neighbour's memory with one copy, which the kernel makes if we may trace that process.
 * The owner takes no part. It clears the region's seal before revoking returns, so data is good if
 * the seal is still there after the copy. Whatever goes wrong, the owner is then asked, and says.
 */
#include "endpoint/endpoint.h"

#include <string.h>

static bool read_parts(struct shmemx_peer *peer, const struct descriptor *region,
                       struct iovec *local, size_t local_count, struct iovec *remote,
                       size_t remote_count, size_t bytes)
{
    uint64_t seal = 0;
    local[local_count] = (struct iovec){&seal, sizeof seal};
    remote[remote_count] = (struct iovec){(void *)(uintptr_t)region->seal_address, sizeof seal};
    /* The kernel takes and drops a lock between two remote parts, which keeps them in order. */
    ssize_t got =
        process_vm_readv(peer->process, local, local_count + 1, remote, remote_count + 1, 0);
    if (got < 0 && errno != EFAULT && errno != ENOMEM)
        peer->process = 0;
    return got == (ssize_t)(bytes + sizeof seal) && seal == descriptor_seal(region);
}

bool direct_read(struct shmemx_peer *peer, struct link_piece *piece)
{
    struct shmemx_transfer *transfer = piece->transfer;
    const struct descriptor *region = &transfer->region;
    struct iovec local[LINK_PARTS_MAX + 1], remote[LINK_PARTS_MAX + 1];
    if (region->flags & REGION_ON_GPU)
        return false;
    /* A descriptor that was stale from the start must leave the local memory as it is. */
    if (!transfer->has_seen_seal && !read_parts(peer, region, local, 0, remote, 0, 0))
        return false;
    struct wire_list list = piece_host_list(peer, piece);
    memcpy(local, list.parts, list.count * sizeof *local);
    for (size_t i = 0; i < piece->count; i++) {
        struct remote_range range = piece->request.ranges[i];
        remote[i] = (struct iovec){(void *)(uintptr_t)(region->start + range.offset), range.bytes};
    }
    transfer->has_seen_seal =
        read_parts(peer, region, local, list.count, remote, piece->count, piece->bytes);
    /* What was copied may be newer than the revoking, and is not for the program to see. */
    for (size_t i = 0; !transfer->has_seen_seal && i < list.count; i++)
        memset(local[i].iov_base, 0, local[i].iov_len);
    return transfer->has_seen_seal;
}
