/* Reads a neighbour's memory with one copy, which the kernel makes if we may trace that process.
 * The owner takes no part. It clears the region's seal before revoking returns, so data is good if
 * the seal is still there after the copy. Whatever goes wrong, the owner is then asked, and says.
 */
#include "endpoint/endpoint.h"

#include <string.h>

struct batch {
    pid_t process;
    const struct descriptor *region;
    struct link_piece **pieces;
    struct wire_list lists[BATCH_MOST];
    int errors[BATCH_MOST];
};

/* Both lists have room for one more part. Returns 0 or an errno. */
static int read_parts(const struct batch *batch, struct iovec *local, size_t local_count,
                      struct iovec *remote, size_t remote_count, size_t bytes)
{
    uint64_t seal = 0;
    local[local_count] = (struct iovec){&seal, sizeof seal};
    remote[remote_count] =
        (struct iovec){(void *)(uintptr_t)batch->region->seal_address, sizeof seal};
    /* The kernel takes and drops a lock between two remote parts, which keeps them in order. */
    ssize_t got =
        process_vm_readv(batch->process, local, local_count + 1, remote, remote_count + 1, 0);
    if (got < 0 && errno != EFAULT)
        return errno;
    return got == (ssize_t)(bytes + sizeof seal) && seal == descriptor_seal(batch->region) ? 0
                                                                                           : ESTALE;
}

static void read_piece(void *user, size_t index)
{
    struct batch *batch = user;
    const struct link_piece *piece = batch->pieces[index];
    struct wire_list list = batch->lists[index];
    struct iovec local[LINK_PARTS_MAX + 1], remote[LINK_PARTS_MAX + 1];
    memcpy(local, list.parts, list.count * sizeof *local);
    for (size_t i = 0; i < piece->count; i++) {
        struct remote_range range = piece->request.ranges[i];
        remote[i] =
            (struct iovec){(void *)(uintptr_t)(batch->region->start + range.offset), range.bytes};
    }
    batch->errors[index] = read_parts(batch, local, list.count, remote, piece->count, piece->bytes);
    /* What was copied may be newer than the revoking, and is not for the program to see. */
    for (size_t i = 0; batch->errors[index] && i < list.count; i++)
        memset(local[i].iov_base, 0, local[i].iov_len);
}

void direct_read(struct shmemx_peer *peer, struct link_piece **pieces, size_t count)
{
    struct shmemx_transfer *transfer = pieces[0]->transfer;
    struct batch batch = {.process = peer->process, .region = &transfer->region, .pieces = pieces};
    /* A descriptor that was stale from the start must leave the local memory as it is. */
    struct iovec local[1], remote[1];
    int error = transfer->has_seen_seal ? 0 : read_parts(&batch, local, 0, remote, 0, 0);
    for (size_t i = 0; i < count; i++) {
        batch.lists[i] = piece_host_list(peer, pieces[i]);
        batch.errors[i] = error;
    }
    if (!error)
        helper_share(&peer->client->pump.helper, count, read_piece, &batch);
    transfer->has_seen_seal = true;
    /* A transfer that fails has freed its pieces. */
    for (size_t i = 0; i < count && transfer->peer; i++) {
        if (!batch.errors[i]) {
            piece_end(peer, pieces[i], 0);
            continue;
        }
        transfer->has_seen_seal = false;
        peer->is_readable &= batch.errors[i] == ESTALE || batch.errors[i] == ENOMEM;
        piece_send(peer, pieces[i]);
    }
}
