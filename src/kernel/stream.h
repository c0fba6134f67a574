/* Streams: queues of kernels that run one after another, beside the host. A stream belongs to no
 * instance; each kernel runs in the one that was current at its launch. NULL is a stream too: what
 * is launched on it runs at once, on the caller. */
#pragma once

#include "base/platform.h"

#define STREAM_ARGUMENTS_MAX (64 * KIB)

struct stream;

int stream_create(struct stream **stream);

/* Copies `bytes` of arguments, and gives all blocks the copy. With 0 bytes they get the pointer
 * itself. Waits if very many kernels are queued already. */
void stream_launch(struct stream *stream, int blocks, void (*kernel)(void *), const void *arguments,
                   size_t bytes, const char *call);

/* Makes the stream's next stream_synchronize() return this error. */
void stream_fail(struct stream *stream, int status);

/* Waits for all that was launched before. If an instance failed before one of those kernels had
 * ended, it gives that status. */
int stream_synchronize(struct stream *stream, const char *call);

/* Synchronizes first. */
int stream_destroy(struct stream *stream, const char *call);
