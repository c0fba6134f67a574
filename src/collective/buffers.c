#include "collective/buffers.h"

#include "base/error.h"

bool buffers_interleave(const void *dest, const void *source, const struct strides *shape)
{
    for (size_t i = 0, j = 0; i < shape->count && j < shape->count;) {
        uintptr_t to = (uintptr_t)dest + i * shape->dest_step;
        uintptr_t from = (uintptr_t)source + j * shape->source_step;
        if (to + shape->bytes <= from)
            i++;
        else if (from + shape->bytes <= to)
            j++;
        else
            return false;
    }
    return true;
}

void buffers_reject(const void *dest, size_t dest_bytes, const void *source, size_t source_bytes,
                    const char *call)
{
    error_fatal(call,
                "dest %p (%zu bytes) and source %p (%zu bytes) overlap, which would spoil the "
                "result; use two buffers that lie apart",
                dest, dest_bytes, source, source_bytes);
}
