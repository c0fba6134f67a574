/* Tagged messages between the members of a team, on any memory. Those between machines are the
 * transport's. Within a machine they pass through the receiver's inbox: a small one at once, and
 * all but the start of a large one in fragments, after the receiver has asked for it. Messages of
 * one sender, team and tag are matched in the order sent, with receives in the order posted. */
#pragma once

#include "collective/inbox.h"
#include "collective/team.h"

#define MESSAGE_ANY_PE (-1)

/* As shmemx_message_t. */
struct message_info {
    int pe;
    size_t bytes;
};

struct message_call {
    const char *call;
    bool is_send;
    void *buffer;
    size_t bytes;
    int pe, tag;               /* `pe` is the team's number */
    struct message_info *info; /* of a receive; may be NULL */
    struct request **request;  /* NULL to block */
};

static inline int message_run(struct team *team, const struct message_call *what)
{
    return team->instance->ops->message(team, what);
}

__typeof__(message_run) message_run_direct;

/* Fails the instance if an argument is bad. */
int message_check(const struct team *team, const struct message_call *what);

bool messages_are_under_way(const struct team *team);

/* ---- For progress ---- */

TAILQ_HEAD(message_list, message);

struct messages {
    struct progress *progress;
    struct inboxes inboxes;
    struct outbox *outboxes; /* by local rank */
    LIST_HEAD(, outbox) busy_outboxes;
    _Atomic bool has_outgoing;
    struct message_list posted;
    TAILQ_HEAD(, unexpected) unexpected;
    size_t unexpected_bytes;
};

size_t messages_control_bytes(int local_ranks);
struct messages *messages_open(struct progress *progress);
void messages_close(struct messages *messages);

/* Needs no lock. */
static inline bool messages_have_work(struct messages *messages)
{
    return inbox_peek(messages->inboxes.own) ||
           atomic_load_explicit(&messages->has_outgoing, memory_order_relaxed);
}

/* Returns true if anything moved. The lock is held. */
bool messages_advance(struct messages *messages);
