/* A growing buffer of text, which is filled at its end and emptied from its front. */
#pragma once

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

struct text_buffer {
    char *text;
    size_t used, size;
};

static inline void buffer_append(struct text_buffer *buffer, const char *text, size_t bytes)
{
    if (!bytes)
        return;
    if (buffer->used + bytes > buffer->size) {
        buffer->size = (buffer->used + bytes) * 3 / 2;
        char *larger = realloc(buffer->text, buffer->size);
        if (!larger)
            error_fatal("oshrun", "no memory is left for %zu bytes of output", buffer->size);
        buffer->text = larger;
    }
    memcpy(buffer->text + buffer->used, text, bytes);
    buffer->used += bytes;
}

/* Also gives back the memory of what is dropped. */
static inline void buffer_drop(struct text_buffer *buffer, size_t bytes)
{
    struct text_buffer rest = {0};
    if (bytes < buffer->used)
        buffer_append(&rest, buffer->text + bytes, buffer->used - bytes);
    free(buffer->text);
    *buffer = rest;
}
