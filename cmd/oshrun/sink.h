/* Writes to one of our standard streams without ever waiting for its reader. Other processes share
 * the stream, so it cannot be made non-blocking: a thread does the writing, from a queue. */
#pragma once

#include <stddef.h>

struct sink;

struct sink_state {
    size_t pending; /* bytes that are queued or being written */
    size_t written;
    int error; /* of the write that failed; all later text is dropped */
};

/* The eventfd `changed` is signalled when the state changes. The thread starts with the first
 * text, so the process may fork until then. */
struct sink *sink_open(int stream, int changed);

/* Always takes the text. The caller bounds the queue by looking at `pending`. */
void sink_write(struct sink *sink, const char *text, size_t bytes);

struct sink_state sink_state(struct sink *sink);

/* If the stream is a pipe, enlarges it as far as allowed, so that it takes what is pending. */
void sink_enlarge(struct sink *sink);
