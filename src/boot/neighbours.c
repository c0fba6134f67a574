#include "boot/neighbours.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The kernel counts descriptors in flight against the user's limit on open files, so only one
 * batch travels at a time, and each is acknowledged. */
#define BATCH_PES 64
#define BATCH (BATCH_PES * SEGMENTS_PER_PE)

_Static_assert(BATCH <= SOCKET_DESCRIPTORS_MAX, "a batch travels in one message");

/* A failure to send shows as the peer's death in the receive that follows. */
static void descriptors_send(int socket, int number, const int *descriptors, int count)
{
    if (socket_send_descriptors(socket, &number, sizeof number, descriptors, count, 0) < 0)
        shutdown(socket, SHUT_RDWR);
}

static void close_all(const int *descriptors, int count)
{
    for (int i = 0; i < count; i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
}

/* Returns the number that came with them, or -errno. */
static int descriptors_receive(struct bootstrap *bootstrap, int socket, int *descriptors, int count)
{
    int number = bootstrap_await(bootstrap, socket);
    if (number)
        return number;
    int arrived[BATCH], came = BATCH;
    ssize_t got = socket_receive_descriptors(socket, &number, sizeof number, arrived, &came, 0);
    if (got != sizeof number || number < 0 || came != count) {
        close_all(arrived, came);
        return error_set(ECONNRESET, "a PE of this machine failed while sharing memory; if none "
                                     "died, raise 'ulimit -n'");
    }
    if (count)
        memcpy(descriptors, arrived, (size_t)count * sizeof(int));
    return number;
}

static int batch_size(const struct neighbours *neighbours, int first)
{
    return neighbours->count - first < BATCH_PES ? neighbours->count - first : BATCH_PES;
}

static int take_batch(const struct neighbours *neighbours, int first, int pes, const int *segments)
{
    int status = 0;
    for (int i = 0; i < pes && !status; i++, segments += SEGMENTS_PER_PE)
        status = neighbours->take(neighbours->user, first + i, segments);
    return status;
}

static int admit(struct bootstrap *bootstrap, const struct neighbours *neighbours, int common,
                 int *sockets, int (*segments)[SEGMENTS_PER_PE])
{
    int socket = -1;
    while (socket < 0) {
        int status = bootstrap_await(bootstrap, neighbours->listener);
        if (status)
            return status;
        socket = socket_accept(neighbours->listener);
        if (socket == -EMFILE || socket == -ENFILE)
            return error_set(-socket, "too many open files; raise 'ulimit -n'");
        if (socket < 0 && socket != -EAGAIN && socket != -EINTR && socket != -ECONNABORTED)
            return error_set(-socket, "cannot accept this machine's PEs: %s", strerror(-socket));
        if (socket >= 0 && !socket_is_our_user(socket)) {
            system_descriptor_close(socket);
            socket = -1;
        }
    }
    int theirs[SEGMENTS_PER_PE] = {0};
    descriptors_send(socket, 0, &common, 1);
    int local_rank = descriptors_receive(bootstrap, socket, theirs, SEGMENTS_PER_PE);
    if (local_rank > 0 && local_rank < neighbours->count && sockets[local_rank] < 0) {
        sockets[local_rank] = socket;
        memcpy(segments[local_rank], theirs, sizeof theirs);
        return 0;
    }
    system_descriptor_close(socket);
    if (local_rank < 0)
        return local_rank;
    close_all(theirs, SEGMENTS_PER_PE);
    return error_set(EPROTO, "a process that is not one of this machine's PEs offered memory");
}

static int lead(struct bootstrap *bootstrap, const struct neighbours *neighbours, const int *mine,
                int common)
{
    int count = neighbours->count;
    int status = system_reserve_descriptors((SEGMENTS_PER_PE + 1) * count);
    int *sockets = error_calloc((size_t)count, sizeof *sockets, "init");
    int(*segments)[SEGMENTS_PER_PE] = error_calloc((size_t)count, sizeof *segments, "init");
    memset(sockets, -1, (size_t)count * sizeof *sockets);
    memcpy(segments[0], mine, sizeof *segments);

    for (int joined = 1; joined < count && !status; joined++)
        status = admit(bootstrap, neighbours, common, sockets, segments);
    for (int first = 0; first < count && !status; first += BATCH_PES) {
        int pes = batch_size(neighbours, first);
        for (int local_rank = 1; local_rank < count && !status; local_rank++) {
            descriptors_send(sockets[local_rank], 0, segments[first], pes * SEGMENTS_PER_PE);
            status = descriptors_receive(bootstrap, sockets[local_rank], NULL, 0);
        }
        if (!status)
            status = take_batch(neighbours, first, pes, segments[first]);
    }

    for (int local_rank = 1; local_rank < count; local_rank++) {
        if (sockets[local_rank] >= 0)
            close_all(segments[local_rank], SEGMENTS_PER_PE);
        system_descriptor_close(sockets[local_rank]);
    }
    free(segments);
    free(sockets);
    return status;
}

static int follow(struct bootstrap *bootstrap, const struct neighbours *neighbours, const int *mine,
                  int *common)
{
    struct resolved_address first_pe = address_resolve_token(neighbours->first);
    int socket = resolved_connect_local(&first_pe, NEVER);
    if (socket < 0)
        return error_set(-socket, "cannot reach this machine's first PE: %s", strerror(-socket));
    int status = socket_is_our_user(socket)
                     ? descriptors_receive(bootstrap, socket, common, 1)
                     : error_set(EPERM, "the PEs of one machine belong to different users");
    if (!status)
        descriptors_send(socket, neighbours->local_rank, mine, SEGMENTS_PER_PE);
    for (int first = 0; first < neighbours->count && !status; first += BATCH_PES) {
        int segments[BATCH], pes = batch_size(neighbours, first);
        if ((status = descriptors_receive(bootstrap, socket, segments, pes * SEGMENTS_PER_PE)))
            break;
        descriptors_send(socket, 0, NULL, 0);
        status = take_batch(neighbours, first, pes, segments);
        close_all(segments, pes * SEGMENTS_PER_PE);
    }
    system_descriptor_close(socket);
    return status;
}

int neighbours_listen(uint64_t *token)
{
    system_random(token, sizeof *token);
    struct resolved_address resolved = address_resolve_token(*token);
    int listener = resolved_listen_local(&resolved);
    return listener < 0
               ? error_set(-listener, "cannot open a local socket: %s", strerror(-listener))
               : listener;
}

int neighbours_share(struct bootstrap *bootstrap, const struct neighbours *neighbours,
                     const int mine[SEGMENTS_PER_PE], int *common)
{
    return neighbours->local_rank ? follow(bootstrap, neighbours, mine, common)
                                  : lead(bootstrap, neighbours, mine, *common);
}
