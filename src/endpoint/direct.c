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

/* Reads the ranges into the list, and then the seal. Returns 0 or an errno. */
static int read_parts(const struct batch *batch, struct wire_list list,
                      const struct remote_range *ranges, size_t count)
{
    const struct descriptor *region = batch->region;
    struct iovec local[LINK_PARTS_MAX + 1], remote[LINK_PARTS_MAX + 1];
    uint64_t seal = 0;
    size_t bytes = sizeof seal;
    for (size_t i = 0; i < list.count; i++)
        local[i] = list.parts[i];
    for (size_t i = 0; i < count; bytes += ranges[i++].bytes)
        remote[i] =
            (struct iovec){(void *)(uintptr_t)(region->start + ranges[i].offset), ranges[i].bytes};
    local[list.count] = (struct iovec){&seal, sizeof seal};
    remote[count] = (struct iovec){(void *)(uintptr_t)region->seal_address, sizeof seal};
    /* The kernel takes and drops a lock between two remote parts, which keeps them in order. */
    ssize_t got = process_vm_readv(batch->process, local, list.count + 1, remote, count + 1, 0);
    if (got < 0 && errno != EFAULT)
        return errno;
    return got == (ssize_t)bytes && seal == descriptor_seal(region) ? 0 : ESTALE;
}

static void read_piece(void *user, size_t index)
{
    struct batch *batch = user;
    const struct link_piece *piece = batch->pieces[index];
    struct wire_list list = batch->lists[index];
    batch->errors[index] = read_parts(batch, list, piece->request.ranges, piece->count);
    /* What was copied may be newer than the revoking, and is not for the program to see. */
    for (size_t i = 0; batch->errors[index] && i < list.count; i++)
        memset(list.parts[i].iov_base, 0, list.parts[i].iov_len);
}

void direct_read(struct shmemx_peer *peer, struct link_piece **pieces, size_t count)
{
    struct shmemx_transfer *transfer = pieces[0]->transfer;
    struct batch batch = {.process = peer->process, .region = &transfer->region, .pieces = pieces};
    /* A descriptor that was stale from the start must leave the local memory as it is. */
    int error = transfer->has_seen_seal ? 0 : read_parts(&batch, (struct wire_list){0}, NULL, 0);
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
