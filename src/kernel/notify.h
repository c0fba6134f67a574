/* A notify tells the host, or another stream, that a context's earlier work is done. Each record
 * satisfies one wait. */
#pragma once

#include "core/context.h"
#include "kernel/stream.h"

/* Starts zeroed. */
struct notify {
    _Atomic uint64_t recorded;
    /* Those of its records, which are always the same. Either may be gone by the time of a wait. */
    struct instance *_Atomic instance;
    struct context *_Atomic context;
};

void notify_record_direct(struct notify *notify, struct context *context, const char *call);

/* Does not block. */
static inline void notify_record(struct notify *notify, struct context *context, const char *call)
{
    context->instance->ops->notify_record(notify, context, call);
}

/* Holds back the stream, or the caller if that is NULL. After `timeout` nanoseconds, unless that is
 * 0, it prints why and gives -ETIME: here for the caller, from the next synchronize for a stream.
 */
int notify_wait(struct notify *notify, struct stream *stream, int64_t timeout, const char *call);
