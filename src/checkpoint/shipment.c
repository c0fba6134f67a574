#include "checkpoint/shipment.h"

#include "collective/collective.h"

#include <stdlib.h>

/* No team has this key, and the tag is none of the program's. */
#define KEY 0
#define TAG (-1)

int shipment_partner(const struct team *world, int pe)
{
    const struct machines *machines = world->machines;
    if (machines->count == 1)
        return (pe + 1) % world->size;
    int next = (machines->machine[pe] + 1) % machines->count;
    return machines_members(machines,
                            next)[machines_local(machines, pe) % machines_size(machines, next)];
}

static struct shipment_message *add(struct shipment *shipment, struct checkpoint_copy *copy, int pe)
{
    size_t count = shipment->count++;
    if (!(count & (count - 1))) {
        struct shipment_message *more = error_calloc(2 * count + 1, sizeof *more, shipment->call);
        if (count)
            memcpy(more, shipment->parcels, count * sizeof *more);
        free(shipment->parcels);
        shipment->parcels = more;
    }
    struct shipment_message *parcel = &shipment->parcels[count];
    parcel->copy = copy;
    message_of(&parcel->message, pe, KEY, TAG, buffer_private(copy->data),
               (size_t)shipment->generation->bytes);
    return parcel;
}

void shipment_send(struct shipment *shipment, struct checkpoint_copy *copy, int pe)
{
    /* A copy may be freed after a failure, so no neighbour may read it in place. */
    add(shipment, copy, pe)->message.never_lends = true;
}

struct checkpoint_copy *shipment_receive(struct shipment *shipment, int origin, int pe,
                                         bool is_kept)
{
    struct checkpoint_copy *copy =
        copies_take(shipment->copies, (size_t)shipment->generation->bytes, origin);
    shipment->lacks_memory |= !copy;
    if (copy) {
        struct shipment_message *parcel = add(shipment, copy, pe);
        parcel->arrives = true;
        parcel->is_kept = is_kept;
    }
    return copy;
}

static const void *describe(const void *subject, char *text, size_t room)
{
    const struct message *message = subject;
    snprintf(text, room, "waits for PE %d to exchange a copy", message->pe);
    return NULL;
}

int shipment_run(struct shipment *shipment)
{
    struct instance *instance = shipment->world->instance;
    int32_t short_pe = shipment->lacks_memory ? instance->pe : INT32_MAX;
    int status = collective_minimum(shipment->world, &short_pe, shipment->call);
    if (!status && short_pe != INT32_MAX)
        return error_set(ENOMEM,
                         "PE %d has no memory for another copy of %zu bytes; the earlier "
                         "checkpoint stays whole",
                         short_pe, (size_t)shipment->generation->bytes);
    if (status || (status = messages_lock(instance->messages)))
        return status;
    struct shipment_message *end = shipment->parcels + shipment->count;
    for (struct shipment_message *parcel = shipment->parcels; parcel < end; parcel++)
        (parcel->arrives ? message_receive : message_send)(instance->messages, &parcel->message);
    messages_unlock(instance->messages);
    for (struct shipment_message *parcel = shipment->parcels; parcel < end; parcel++) {
        struct wait wait = instance_wait(instance, shipment->call);
        wait_describe(&wait, describe, &parcel->message);
        if (WAIT_UNTIL(&wait, message_is_done(&parcel->message)))
            return messages_halt(instance->messages);
    }
    return 0;
}

void shipment_close(struct shipment *shipment)
{
    for (size_t i = 0; i < shipment->count; i++) {
        struct shipment_message *parcel = &shipment->parcels[i];
        if (parcel->is_kept && message_is_done(&parcel->message))
            copies_keep(shipment->copies, parcel->copy, shipment->generation);
        else if (parcel->arrives)
            free(parcel->copy);
    }
    free(shipment->parcels);
}
