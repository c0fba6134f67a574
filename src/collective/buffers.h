/* Whether the buffers of a call make sense. If not, the instance fails. */
#pragma once

#include "base/copy.h"
#include "collective/exchange.h"

struct instance;

int buffers_reject_range(struct instance *instance, const void *buffer, size_t bytes,
                         const char *role, const char *call) __attribute__((cold));

/* More than any address space. */
#define BUFFER_BYTES_MOST ((size_t)1 << 56)

static inline int buffers_check(struct instance *instance, const void *buffer, size_t bytes,
                                const char *role, const char *call)
{
    return UNLIKELY(bytes > BUFFER_BYTES_MOST || (bytes && !buffer))
               ? buffers_reject_range(instance, buffer, bytes, role, call)
               : 0;
}

static inline bool buffers_overlap(const void *dest, size_t dest_bytes, const void *source,
                                   size_t source_bytes)
{
    uintptr_t to = (uintptr_t)dest, from = (uintptr_t)source;
    return dest_bytes && source_bytes && (to - from < source_bytes || from - to < dest_bytes);
}

/* True if no block of `dest` touches a block of `source`. */
bool buffers_interleave(const void *dest, const void *source, const struct strides *shape);

/* For buffers that overlap. It only warns, and returns 0, if they are different heap objects. */
int buffers_reject(struct instance *instance, const void *dest, size_t dest_bytes,
                   const void *source, size_t source_bytes, const char *call) __attribute__((cold));

/* For unequal parts: none of dest may touch another part, but a member's own two may be the same.
 */
int buffers_check_parts(struct instance *instance, const struct exchange *exchange, int me,
                        int size, const char *call);
