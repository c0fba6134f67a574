/* The program's sends and receives between the members of a team. */
#pragma once

#include "team/team.h"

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

static inline int tagged_run(struct team *team, const struct message_call *what)
{
    return team->instance->ops->message(team, what);
}

__typeof__(tagged_run) tagged_run_direct;

/* Fails the instance if an argument is bad. */
int tagged_check(const struct team *team, const struct message_call *what, struct buffer *buffer);
