/* Collectives of a team that spans machines. Each machine's members act through the first of them,
 * their leader, and leaders reach each other in a logarithmic number of steps. */
#pragma once

#include "collective/job.h"

struct span {
    int machines, mine;
    int *first;   /* by machine, and one more: where its members start in `members` */
    int *members; /* team numbers, by machine and then in order */
    int *machine; /* by team number */
};

struct span *span_open(const struct team *team, const char *call);
void span_close(struct span *span);

void span_meet(struct team *team, const struct signature *signature, const struct merge *merge,
               const char *call);

/* The broadcast, collects and alltoall; and the reductions and scans. */
void span_move(const struct job *job);
void span_reduce(const struct job *job);

static inline int span_leader(const struct team *team, int machine)
{
    return team->span->members[team->span->first[machine]];
}

/* Messages between two members of a team, named by their numbers in it. */
struct mail {
    const struct team *team;
    const char *call;
    struct mail_send *unsent;
};

/* The data must hold still until mail_settle(). */
void mail_send(struct mail *mail, int to, const void *data, size_t bytes);
void mail_settle(struct mail *mail);
void mail_receive(const struct mail *mail, int from, void *data, size_t bytes);

struct combination {
    char *out;
    const char *ours; /* may be `out` */
    const struct reducer *reducer;
    bool theirs_first;
};

/* Receives `count` elements and combines them with ours. */
void mail_combine(const struct mail *mail, int from, size_t count, struct combination how);

/* Among the leaders: all end with the same bits in `data`, which may be `input`. The reducer does
 * not widen. */
void span_allreduce(struct mail *mail, void *data, const void *input, size_t count,
                    const struct reducer *reducer);
