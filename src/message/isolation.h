/* A key whose failures stay with it, as those of an isolated team do. When it fails on one PE, the
 * others are told, all waits in its scope give up, and its messages are dropped as they arrive. The
 * owners of its sends and receives then abandon them. */
#pragma once

#include "message/message.h"

/* It lasts as long as the instance, since messages for it may still come. */
struct isolation {
    struct wait_scope scope;
    struct messages *messages;
    uint64_t key;
    const int
        *pes; /* who is told; NULL before this PE has isolated the key, and after it has left */
    int size;
    char *text;                     /* the reason; it holds still once the status is set */
    _Atomic bool was_met, was_seen; /* a call has given the status, and the program has asked why */
    int64_t drain_deadline; /* for messages that cannot be abandoned at once; 0 before the first */
    LIST_ENTRY(isolation) entry;
};

/* `pes` stays until isolation_leave(). The key may have failed already. Returns NULL if the
 * instance has. */
struct isolation *isolation_enter(struct messages *messages, uint64_t key, const int *pes, int size,
                                  int64_t timeout);
void isolation_leave(struct isolation *isolation);

/* These two take NULL for no isolation. */
static inline struct wait_scope *isolation_scope(struct isolation *isolation)
{
    return (struct wait_scope *)isolation;
}

static inline int isolation_status(const struct isolation *isolation)
{
    return UNLIKELY(isolation) ? isolation->scope.status : 0;
}

/* Takes what has arrived, which may say that the key has failed. */
void isolation_listen(struct isolation *isolation);

/* Notes that one of the program's calls gives the status, and returns that. */
int isolation_meet(struct isolation *isolation);

/* ---- These need the lock of messages. ---- */

/* As the scope's `fail`. */
int isolation_fail(struct isolation *isolation, int code, const char *call, const char *text);

/* Returns true once the library is done with the message and its buffer. One that is in
 * mid-transfer has to end first, and if that takes too long, the instance fails. A send must have
 * lent nothing but the shelf, and may go on reading that. */
bool isolation_abandon(struct isolation *isolation, struct message *message, bool is_send);
