/* How the PEs that are left of a failed instance find each other, although its hub may be gone.
 *
 * At start a few PEs, spread over the machines, become candidates: each keeps a listener, and every
 * PE fetches their contacts. After a failure all report to the first candidate that still answers.
 * That one waits until each PE has reported or is known to be gone, and then numbers those that
 * came, in their old order. */
#pragma once

#include "boot/bootstrap.h"
#include "boot/contact.h"

struct survivors;

/* `machines` gives the first PE of each PE's machine. Collective. After an error the caller still
 * closes. */
int survivors_open(struct survivors **survivors, struct bootstrap *bootstrap,
                   const struct bootstrap_plan *plan, const int *machines,
                   union ip_address own_address);
void survivors_close(struct survivors *survivors);

/* Makes the plan of the new instance, which points to `first`. */
int survivors_gather(struct survivors *survivors, struct bootstrap_plan *plan,
                     struct contact *first);
