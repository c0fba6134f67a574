/* Atomics exclude each other only if they have one type and one domain. Signals also need one
 * operator. These codes say which an access has; 0 is an access that is not atomic. */
#pragma once

#include "check/checked_context.h"

unsigned atomic_type_of(const struct rma_op *op, bool shared_domain);
bool atomic_types_agree(unsigned a, unsigned b);

/* What two types that do not agree differ in. */
const char *atomic_types_difference(unsigned a, unsigned b);
