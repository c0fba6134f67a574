/* Local memory that is registered with the card. That of a region is registered at its first use,
 * and stays so. Other memory is registered for one transfer, if that is large enough to gain. */
#include "base/error.h"
#include "endpoint/endpoint.h"

#include <stdlib.h>

#define PIN_FOR_ONE_LEAST MIB
/* A transfer must move this fraction of the memory that is registered for it. */
#define PIN_FOR_ONE_FRACTION 4

struct pin {
    LIST_ENTRY(pin) entry;
    char *start;
    size_t bytes;
    bool is_offered, was_tried;
    struct card_memory memory;
};

static struct pin *pin_add(struct client *client, char *start, size_t bytes, bool is_offered)
{
    struct pin *pin = error_calloc(1, sizeof *pin, "endpoint");
    pin->start = start;
    pin->bytes = bytes;
    pin->is_offered = is_offered;
    LIST_INSERT_HEAD(&client->pins, pin, entry);
    return pin;
}

static void pin_free(struct client *client, struct pin *pin)
{
    if (pin->memory.handle)
        endpoint_of_client(client)->cards->deregister_memory(pin->memory.handle);
    LIST_REMOVE(pin, entry);
    free(pin);
}

struct pin *pin_offer(struct client *client, char *start, size_t bytes)
{
    pump_lock(&client->pump);
    struct pin *pin = pin_add(client, start, bytes, true);
    pump_unlock(&client->pump);
    return pin;
}

/* Transfers that use the pin go on without the card. */
void pin_withdraw(struct client *client, struct pin *pin)
{
    struct shmemx_transfer *transfer;
    pump_lock(&client->pump);
    LIST_FOREACH (transfer, &client->transfers, entry) {
        if (transfer->pin != pin)
            continue;
        transfer->pin = NULL;
        offload_reset(transfer->peer);
        pump_remind(&client->pump, true);
    }
    pin_free(client, pin);
    pump_unlock(&client->pump);
}

static struct pin *find(struct client *client, const struct shmemx_transfer *transfer)
{
    const shmemx_access_t *access = &transfer->access;
    struct pin *pin;
    LIST_FOREACH (pin, &client->pins, entry) {
        if (pin->is_offered && range_fits((uintptr_t)access->local - (uintptr_t)pin->start,
                                          access->local_bytes, pin->bytes)) {
            LIST_REMOVE(pin, entry);
            LIST_INSERT_HEAD(&client->pins, pin, entry);
            return pin;
        }
    }
    bool gains = transfer->bytes >= PIN_FOR_ONE_LEAST &&
                 transfer->bytes >= access->local_bytes / PIN_FOR_ONE_FRACTION;
    return gains ? pin_add(client, access->local, access->local_bytes, false) : NULL;
}

const struct card_memory *pin_hold(struct shmemx_transfer *transfer)
{
    const struct shmemx_endpoint *endpoint = endpoint_of_client(transfer->client);
    if (!transfer->has_sought_pin)
        transfer->pin = find(transfer->client, transfer);
    transfer->has_sought_pin = true;
    struct pin *pin = transfer->pin;
    if (pin && !pin->was_tried) {
        pin->was_tried = true;
        pin->memory =
            endpoint->cards->register_memory(endpoint->card, pin->start, pin->bytes, CARD_LOCAL);
    }
    return pin && pin->memory.handle ? &pin->memory : NULL;
}

void pin_release(struct shmemx_transfer *transfer)
{
    if (!transfer->pin->is_offered)
        pin_free(transfer->client, transfer->pin);
    transfer->pin = NULL;
}

void pins_close(struct client *client)
{
    for (struct pin *pin = LIST_FIRST(&client->pins), *next; pin; pin = next) {
        next = LIST_NEXT(pin, entry);
        pin_free(client, pin);
    }
}
