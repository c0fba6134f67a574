/* The notifications that have arrived, oldest first. */
#include "base/error.h"
#include "endpoint/endpoint.h"

#include <stdlib.h>
#include <string.h>

#define INBOX_BYTES_MOST (16 * MIB)

struct notification {
    STAILQ_ENTRY(notification) entry;
    uint64_t sender;
    size_t bytes;
    char data[];
};

enum refusal inbox_add(struct server *server, uint64_t sender, const void *data, size_t bytes)
{
    size_t needed = sizeof(struct notification) + bytes;
    struct notification *kept =
        server->inbox_bytes + needed > INBOX_BYTES_MOST ? NULL : malloc(needed);
    if (!kept)
        return REFUSAL_INBOX_FULL;
    *kept = (struct notification){.sender = sender, .bytes = bytes};
    memcpy(kept->data, data, bytes);
    STAILQ_INSERT_TAIL(&server->inbox, kept, entry);
    server->inbox_bytes += needed;
    server->inbox_count++;
    doorbell_ring_surely(&server->pump.doorbell);
    return REFUSAL_NONE;
}

static struct notification *take(struct server *server)
{
    struct notification *kept = STAILQ_FIRST(&server->inbox);
    if (!kept)
        return NULL;
    STAILQ_REMOVE_HEAD(&server->inbox, entry);
    server->inbox_bytes -= sizeof *kept + kept->bytes;
    server->inbox_count--;
    return kept;
}

void inbox_clear(struct server *server)
{
    while (server->inbox_count)
        free(take(server));
}

int shmemx_endpoint_receive(shmemx_endpoint_t endpoint, shmemx_notification_t *notification,
                            double timeout)
{
    DEFER_CANCELLATION;
    int64_t deadline = 0;
    int status = endpoint_check(endpoint) ?: endpoint_deadline(timeout, &deadline);
    if (status)
        return status;
    if (!notification)
        return error_set(EINVAL, "the place for the notification is a null pointer");
    struct server *server = &endpoint->server;
    struct notification *kept = NULL;
    while (!kept) {
        pump_sleep_while(&server->pump, &server->inbox_count, 0, deadline);
        if (server->inbox_count) {
            pump_lock(&server->pump);
            kept = take(server);
            pump_unlock(&server->pump);
        } else if (clock_now() >= deadline) {
            return error_set(ETIME, "no notification has come");
        }
    }
    notification->sender = kept->sender;
    notification->bytes = kept->bytes;
    memcpy(notification->data, kept->data, kept->bytes);
    free(kept);
    return 0;
}
