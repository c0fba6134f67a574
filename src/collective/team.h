/* Teams: ordered sets of PEs, each with its own state for collectives. */
#pragma once

#include "collective/group.h"
#include "core/context.h"

struct team {
    struct instance *instance;
    int size, me;
    int *pes;     /* the job's numbers, ascending or descending */
    uint64_t key; /* the same on all members, and on no other team */
    uint64_t splits;
    int contexts;                  /* the number asked for at its creation */
    bool shared_domain;            /* it is the shared team, or descends from it */
    _Atomic unsigned meeting_site; /* for a tool: of the collective under way, plus one */
    struct context_list live_contexts;
    struct group group;
    struct span *span; /* NULL if all members share this machine */
    LIST_ENTRY(team) entry;
};

struct teams {
    struct team *world, *shared;
    struct seating seating;
    pthread_mutex_t lock;
    LIST_HEAD(, team) all, active_sets;
    struct team *_Atomic last_active_set;
};

/* Takes seats for the predefined teams; once every PE has, teams_connect() completes them. */
void teams_open(struct instance *instance);
void teams_connect(struct instance *instance);
void teams_close(struct instance *instance);

/* Members of a parent team. */
struct triple {
    int start, stride, size;
};

/* These are collective over the parent, and fail on all its members or on none. A PE outside the
 * new team gets NULL. */
int team_split(struct team *parent, struct triple triple, struct team **team, const char *call);
int team_split_2d(struct team *parent, int width, struct team **row, struct team **column,
                  const char *call);

void team_destroy(struct team *team, const char *call);

/* The team that stands for an active set. It is made on first use and kept until finalize. */
struct team *team_of_active_set(int start, int log_stride, int size, const char *call);

/* A PE's number in the team, or -1. */
int team_index(const struct team *team, int pe);

/* As group_meet(), for the whole team. */
static inline int team_meet(struct team *team, const struct signature *signature,
                            const struct merge *merge, const char *call)
{
    return team->instance->ops->team_meet(team, signature, merge, call);
}

__typeof__(team_meet) team_meet_direct;
