/* One PE's share of a collective across machines, as a list of things to do. The algorithms write
 * the list without communicating, and an execution (execution.h) carries it out. */
#pragma once

#include "base/copy.h"
#include "collective/exchange.h"

enum action_kind {
    ACTION_SEND,
    ACTION_RECEIVE,
    ACTION_WAIT, /* for all sends and receives so far */
    ACTION_COPY,
    ACTION_ZERO,
    ACTION_COMBINE,
    ACTION_LOCAL, /* an exchange among this machine's members */
};

struct action {
    enum action_kind kind;
    union {
        struct {
            int peer;     /* a team number */
            char *data;   /* to send, to receive into, to zero, or to combine */
            size_t bytes; /* exactly */
            /* A receive with a reducer here combines the data as it comes, and needs no `data`. */
            struct combination how;
        };
        struct {
            char *dest;
            const char *source;
            struct strides shape;
        } copy;
        struct exchange local;
    };
};

/* Starts zeroed. */
struct actions {
    struct action *list;
    size_t count, room;
    struct scratch *scratch;
    size_t lacking; /* bytes of scratch that could not be had; the list is then useless */
    const char *call;
};

/* Empties the list for the next collective, and frees its scratch memory. */
void actions_clear(struct actions *actions);
void actions_free(struct actions *actions);

/* Memory that lasts until the list is cleared. For data, it may be NULL: see `lacking`. */
char *actions_scratch(struct actions *actions, size_t bytes);
void *actions_table(struct actions *actions, size_t count, size_t size);

void actions_send(struct actions *actions, int peer, const void *data, size_t bytes);
void actions_receive(struct actions *actions, int peer, void *data, size_t bytes);
void actions_receive_combining(struct actions *actions, int peer, size_t count,
                               struct combination how);
void actions_wait(struct actions *actions);

void actions_copy(struct actions *actions, void *dest, const void *source, size_t bytes);
void actions_copy_strided(struct actions *actions, void *dest, const void *source,
                          struct strides shape);
void actions_zero(struct actions *actions, void *dest, size_t bytes);

/* out = first OP second, for a type whose partial results are of that type. */
void actions_combine(struct actions *actions, const struct reducer *reducer, void *out,
                     const void *first, const void *second, size_t bytes);

void actions_local(struct actions *actions, const struct exchange *exchange);
