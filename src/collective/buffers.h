/* Whether the two buffers of a collective get in each other's way. If so, the instance fails. */
#pragma once

#include "collective/exchange.h"

/* True if no block of `dest` touches a block of `source`. */
bool buffers_interleave(const void *dest, const void *source, const struct strides *shape);

/* For buffers that overlap. */
int buffers_reject(struct instance *instance, const void *dest, size_t dest_bytes,
                   const void *source, size_t source_bytes, const char *call) __attribute__((cold));

/* For unequal parts: checks both buffers, and gives the extent of the source. No part of dest may
 * touch another part, but a member's own two may be the same. */
int buffers_check_parts(struct operation *operation, size_t *source_bytes);
