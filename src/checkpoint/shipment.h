/* Copies that travel between PEs in one step of a save or a restore. Both ends know of each. */
#pragma once

#include "checkpoint/copies.h"
#include "team/team.h"

struct shipment_message {
    struct message message;
    struct checkpoint_copy *copy;
    bool arrives, is_kept; /* one that arrives and is not kept is only for reading */
};

/* Set the first four fields, and zero the rest. */
struct shipment {
    struct team *world;
    struct copies *copies;
    const struct generation *generation;
    const char *call;
    struct shipment_message *parcels;
    size_t count;
    bool lacks_memory;
};

/* The PE that holds a PE's second copy: on the next machine, or with only one the next PE. */
int shipment_partner(const struct team *world, int pe);

/* Two PEs add their parcels for each other in the same order. The second gives the copy that will
 * arrive, or NULL if there is no memory for it. */
void shipment_send(struct shipment *shipment, struct checkpoint_copy *copy, int pe);
struct checkpoint_copy *shipment_receive(struct shipment *shipment, int origin, int pe,
                                         bool is_kept);

/* Collective. It moves nothing and gives -ENOMEM, with an error text, if any PE lacks memory. */
int shipment_run(struct shipment *shipment);

/* Keeps what has arrived whole and is to be kept, and frees the rest. */
void shipment_close(struct shipment *shipment);
